"""What `mlflow.pyfunc.load_model` calls, for a student that a worker has logged."""

import json
import zipfile
from tempfile import TemporaryDirectory
from typing import Any

_PIPELINES = {"causal_lm": "text-generation", "masked_lm": "fill-mask"}


class _Rows:
    """Gives the logits, values or embeddings."""

    def __init__(self, bundle: str) -> None:
        from potstill.student import Student

        self._student = Student(bundle)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        # A server sends everything as a DataFrame, and a string must never be taken for a path.
        preprocessing = self._student.manifest.preprocessing
        if preprocessing.kind == "text":
            model_input = getattr(model_input, "values", model_input)
        return self._student.run(preprocessing.take(model_input))


class _Language:
    """Gives what the transformers pipeline gives."""

    def __init__(self, bundle: zipfile.ZipFile, task: Any) -> None:
        from transformers import pipeline

        self._folder = TemporaryDirectory(prefix="potstill-")
        bundle.extractall(self._folder.name)
        self._run = pipeline(task, self._folder.name, trust_remote_code=False)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        return self._run(
            model_input.iloc[:, 0].tolist() if hasattr(model_input, "iloc") else model_input
        )


def _load_pyfunc(data_path: str) -> _Rows | _Language:
    with zipfile.ZipFile(data_path) as bundle:
        if task := _PIPELINES.get(json.loads(bundle.read("student.json"))["task"]):
            return _Language(bundle, task)
    return _Rows(data_path)

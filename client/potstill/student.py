"""Runs a downloaded student, without torch."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from potstill.errors import InputError, blame, needs_extra
from potstill.limits import Limits
from potstill.readers import archives
from potstill.readers.formats import damaged, identify
from potstill.spec import LANGUAGE_TASKS, DataOptions
from potstill.validation import explain

with needs_extra("predict"):
    import numpy as np

    from potstill.manifest import INT8, MODEL, Manifest
    from potstill.readers.data_file import Array, Chunk, DataFile
    from potstill.runtime import open_session


class Student:
    """A student, from its `student.zip` or from a folder that holds its files.

    `int8` runs `student.int8.onnx` in place of `student.onnx`.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, threads: int = 0, int8: bool = False
    ) -> None:
        source = _existing(path)
        with blame("student", source.name), TemporaryDirectory(prefix="potstill-") as scratch:
            folder = source
            if source.is_file():
                is_bundle = identify(source) == "zip"
                folder = archives.unpack(source, Path(scratch), Limits()) if is_bundle else source
            self.manifest = Manifest.read(folder)
            if self.manifest.task in LANGUAGE_TASKS:
                message = "This is a language model. Unzip it, and load the folder with"
                raise InputError("wrong_task", f"{message} `from_pretrained` of transformers.")
            self.manifest.preprocessing.load(folder)
            if int8 and not (folder / INT8).is_file():
                raise InputError("no_such_file", f"This student has no {INT8}.")
            try:
                self._session = open_session(
                    (folder / (INT8 if int8 else MODEL)).read_bytes(), threads=threads
                )
            except Exception as error:  # ONNX Runtime's errors share no base class.
                raise damaged("student", error) from error

    @property
    def labels(self) -> list[str] | None:
        """The class names, in the order of the columns that `predict` returns."""
        return self.manifest.labels

    def predict(self, data: Any, **options: Any) -> Array:
        """The logits, values or embeddings for rows in memory, or for a file given by its path."""
        if isinstance(data, str | os.PathLike):
            return np.concatenate([chunk.rows for chunk in self.predict_file(data, **options)])
        return self.run(self.manifest.preprocessing.take(data))

    def predict_file(self, path: str | os.PathLike[str], **options: Any) -> Iterator[Chunk]:
        """The outputs in pieces, so that a file of any size fits. `options` are a data set's."""
        source = _existing(path)
        with blame("data", source.name), TemporaryDirectory(prefix="potstill-") as scratch:
            file = DataFile(source, Path(scratch), _data_options(options), filename=source.name)
            for chunk in self.manifest.preprocessing.read(file):
                if chunk.unreadable:
                    message = f"{chunk.unreadable[0]} is not an image that can be read."
                    raise InputError("unreadable_file", message)
                yield Chunk(self.run(chunk.rows), names=chunk.names)

    def run(self, rows: Array) -> Array:
        """The first output, for rows that have already been read and checked."""
        return self.manifest.preprocessing.run(self.run_feed, rows)

    def run_feed(self, feed: dict[str, Array]) -> Array:
        """The first output, for the model's own inputs."""
        outputs: list[Array] = self._session.run(None, feed)
        return outputs[0]

    def run_batch(self, rows: Array) -> Array:
        """As `run`, in one call to the runtime."""
        return self.run_feed(self.manifest.preprocessing.feed(rows))


def _data_options(options: dict[str, Any]) -> DataOptions:
    try:
        return DataOptions(**options)
    except ValidationError as error:
        raise explain(error.errors()) from None


def _existing(path: str | os.PathLike[str]) -> Path:
    if not Path(path).exists():
        raise InputError("no_such_file", f"{path} does not exist.")
    return Path(path)

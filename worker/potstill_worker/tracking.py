"""Copies a finished job to MLflow. It runs after the job has ended, so it cannot fail one."""

import os
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

# Read on import. Deliveries have their own retries, which survive a restart.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

import potstill
from potstill.evidence import flat
from potstill.report import Report
from potstill_models import inputs, results
from potstill_models.backend import Backend
from potstill_models.deliveries import Parcel, Target, Undelivered

_JOB_TAG = "potstill.job"
_FIGURES = {"fidelity", "teacher", "student", "control", "seconds"}
_LONGEST_VALUE = 6000
_TO_RUN = ("numpy", "onnxruntime", "pillow", "pyarrow", "pydantic", "python-calamine", "tokenizers")
_TO_GENERATE = ("pydantic", "torch", "transformers")


def check(backend: Backend) -> None:
    MlflowClient(backend.settings.mlflow_url).search_experiments(max_results=1)


def _send(backend: Backend, parcel: Parcel) -> str:
    job, client = parcel.job, MlflowClient(backend.settings.mlflow_url)
    assert job.report and job.finished_at and job.started_at
    name = f"potstill/{parcel.project.name}"
    known = client.get_experiment_by_name(name)
    if known and known.lifecycle_stage != "active":
        raise Undelivered(f"The experiment {name} has been deleted. Restore it in MLflow.")
    experiment = known.experiment_id if known else client.create_experiment(name)
    started, ended = (int(1000 * time.timestamp()) for time in (job.started_at, job.finished_at))
    # An earlier attempt may have got part of the way.
    runs = client.search_runs([experiment], f"tags.`{_JOB_TAG}` = '{job.id}'")
    run = runs[0] if runs else client.create_run(experiment, started, {_JOB_TAG: job.id}, job.id)
    run_id, report = run.info.run_id, job.report
    settings = flat(report.settings | {"task": report.task})
    parameters = [Param(path, str(value)[:_LONGEST_VALUE]) for path, value in settings.items()]
    client.log_batch(run_id, list(_metrics(report, ended)), parameters)
    for key, value in job.spec.get("metadata", {}).items():
        client.set_tag(run_id, "metadata." + re.sub(r"[^\w-]", "_", key[:200]), value)
    client.set_tag(run_id, "mlflow.note.content", report.verdict)
    with TemporaryDirectory(dir=backend.settings.folder("tracking")) as folder:
        _save_model(backend, parcel, Path(folder))
        client.log_artifacts(run_id, str(Path(folder, "model")), "model")
    client.set_terminated(run_id, end_time=ended)
    return f"runs:/{run_id}/model"


def _metrics(report: Report, time: int) -> Iterator[Metric]:
    """Numbers only: the report's text can show the user's rows."""
    for path, value in flat(report.model_dump(include=_FIGURES)).items():
        if isinstance(value, int | float):
            yield Metric(path, value, time, 0)
    for point in report.evidence.curve:
        yield from (Metric(name, value, time, point.step) for name, value in point.values.items())


def _save_model(backend: Backend, parcel: Parcel, folder: Path) -> None:
    """With a copy of the client's code, and no pickle. The bundle is not opened here."""
    row = results.artifact(backend, parcel.project.id, parcel.job.id, inputs.BUNDLE)
    with (folder / inputs.BUNDLE).open("wb") as file:
        file.writelines(backend.store.get(row.object_key))
    needed = _TO_GENERATE if parcel.job.report and parcel.job.report.language else _TO_RUN
    mlflow.pyfunc.save_model(
        str(folder / "model"),
        loader_module="potstill.mlflow_model",
        data_path=str(folder / inputs.BUNDLE),
        code_paths=[str(Path(potstill.__file__).parent)],
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],
    )


TARGET = Target("mlflow", _send, seconds=600, at_once=1, parting_seconds=15)

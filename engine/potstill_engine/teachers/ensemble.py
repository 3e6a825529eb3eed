"""Several teachers as one. Buciluǎ, Caruana and Niculescu-Mizil 2006, "Model Compression"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.readers.formats import listed
from potstill_engine import tasks, teachers
from potstill_engine.job import Job
from potstill_engine.teachers import common_input
from potstill_engine.teachers.base import Teacher

_TASKS = (None, "classification", "regression")


@dataclass(frozen=True)
class _Member:
    role: str
    job: Job
    teacher: Teacher


class Ensemble(Teacher):
    """The weighted mean of its members' probabilities or values."""

    outputs_logits = True

    def __init__(self, job: Job) -> None:
        assert job.spec.teacher and job.spec.teacher.ensemble
        jobs = {role: job.member(role, spec) for role, spec in job.spec.teachers().items()}
        self._members = [_Member(role, each, teachers.load(each)) for role, each in jobs.items()]
        models = [member.teacher for member in self._members]
        for member in self._members:
            if (task := job.spec.task or member.teacher.task) not in _TASKS:
                message = f"An ensemble averages classes or values, and this is {task}."
                raise InputError("wrong_task", message, member.role)
        weights = np.array([member.weight for member in job.spec.teacher.ensemble])
        self._weights = weights / weights.sum()
        self.input = common_input.choose([model.input for model in models])
        self._adapters = []
        for member in self._members:
            with member.job.reading("teacher", member.job.teacher.hub):
                self._adapters.append(common_input.adapter(self.input, member.teacher.input))
        self.parameters = sum(model.parameters for model in models)
        self.bytes = sum(model.bytes for model in models)
        self.work = sum(model.work or model.parameters for model in models)
        self.sample_rows = min(model.sample_rows for model in models)
        self.fast = next((model.fast for model in models if model.fast), None)
        self.device = max(model.device for model in models)
        self.commit = _joined([model.commit for model in models])
        self.licence = _joined([model.licence for model in models])
        shares = zip(models, self._weights.tolist(), strict=True)
        self.pinned = {"ensemble": [(m.pinned or {}) | {"weight": share} for m, share in shares]}

    def check(self, rows: Array) -> Array:
        """Also finds out what each member's outputs mean."""
        self._tasks, outputs = [], []
        for member, adapt in zip(self._members, self._adapters, strict=True):
            try:
                outputs.append(member.teacher.check(adapt(rows)))
                self._tasks.append(tasks.choose(member.job, member.teacher, outputs[-1]))
                _check_alike(self._tasks[0], self._tasks[-1])
            except InputError as error:
                place = member.role.removeprefix("teacher.")
                raise InputError(error.code, f"In `{place}`: {error.message}", place) from error
        self.task, self.class_names = self._tasks[0].name, self._tasks[0].class_names
        return self._mean(outputs)

    def run(self, rows: Array) -> Array:
        return self._mean(self._each([member.teacher.run for member in self._members], rows))

    def run_fast(self, rows: Array) -> Array:
        models = [member.teacher for member in self._members]
        return self._mean(self._each([m.run_fast if m.fast else m.run for m in models], rows))

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        runtimes, runs = zip(*(member.teacher.deployed() for member in self._members), strict=True)
        return _joined(runtimes) or "", lambda rows: self._each(runs, rows)

    def _each[Out](self, runs: Sequence[Callable[[Array], Out]], rows: Array) -> list[Out]:
        return [run(adapt(rows)) for run, adapt in zip(runs, self._adapters, strict=True)]

    def _mean(self, outputs: list[Array]) -> Array:
        answers = [task.soft_labels(x) for task, x in zip(self._tasks, outputs, strict=True)]
        if not self.class_names:
            return np.tensordot(self._weights, answers, 1).astype(np.float32)
        ordered = [
            logits[:, _columns(self.class_names, task.class_names or [])]
            for task, logits in zip(self._tasks, answers, strict=True)
        ]
        shares = torch.from_numpy(np.log(self._weights))[:, None, None]
        weighted = torch.from_numpy(np.stack(ordered)).double().log_softmax(dim=2) + shares
        return weighted.logsumexp(dim=0).float().numpy()


def _columns(wanted: list[str], names: list[str]) -> list[int]:
    columns = {name: column for column, name in enumerate(names)}
    return [columns[name] for name in wanted]


def _check_alike(first: tasks.Task, other: tasks.Task) -> None:
    if (first.name, first.width) != (other.name, other.width):
        message = (
            f"It does {other.name} with {other.width} outputs, and the first member "
            f"{first.name} with {first.width}."
        )
        raise InputError("members_differ", message)
    if set(first.class_names or ()) != set(other.class_names or ()):
        raise InputError(
            "members_differ",
            f"Its classes are {listed(other.class_names or [])}, and the first member's "
            f"{listed(first.class_names or [])}. Name them alike, with each member's `labels`.",
        )


def _joined(names: Sequence[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, names))) or None

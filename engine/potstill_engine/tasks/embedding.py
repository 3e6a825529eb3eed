"""One vector for each row, compared by direction. Soft labels are the teacher's own vectors."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from potstill.errors import InputError
from potstill.readers.data_file import Array
from potstill.report import Fidelity, Warning
from potstill.spec import CosineMethod, TeacherModel
from potstill_engine.tasks.base import Task
from potstill_engine.teachers import Teacher

_NEIGHBOURS = 10
_QUERIES = 512
_CANDIDATES = 10_000
_LOW_COSINE = 0.8
_COLLAPSED = 0.25


class Embedding(Task):
    name = "embedding"
    default_method = CosineMethod()
    output_name = "embedding"
    takes_labels = False

    def __init__(self, spec: TeacherModel, teacher: Teacher, outputs: Array) -> None:
        super().__init__(spec, teacher, outputs)
        for option in ("labels", "classes"):
            if getattr(spec, option):
                message = f"`teacher.{option}` is for classifiers, and this teacher embeds."
                raise InputError("wrong_task", message, f"teacher.{option}")
        self.width = outputs.shape[1]
        self.unit_length = np.allclose(np.linalg.norm(outputs, axis=1), 1, atol=1e-3)

    def soft_labels(self, outputs: Array) -> Array:
        return outputs

    def read_labels(self, labels: Array) -> Array:
        raise InputError("inapplicable", "Embeddings have no labels. Leave `label` out.", "label")

    def output_scaling(self, soft_labels: Array) -> tuple[Array, Array]:
        spread = np.sqrt(soft_labels.var(axis=0, dtype=np.float64).mean()) or 1
        return soft_labels.mean(axis=0, dtype=np.float64), np.full(self.width, spread)

    def residuals(self, student: Tensor, teacher: Tensor) -> Tensor:
        return student - teacher

    def fidelity(self, student: Array, teacher: Array) -> Fidelity:
        ours, theirs = (functional.normalize(torch.from_numpy(x)) for x in (student, teacher))
        spreads = [float(x.var(dim=0, correction=0).sum()) for x in (ours, theirs)]
        return Fidelity(
            cosine=float((ours * theirs).sum(dim=1).mean()),
            neighbour_recall=_recall(ours[:_CANDIDATES], theirs[:_CANDIDATES]),
            spread=spreads[0] / spreads[1] if spreads[1] > 0 else 1,
        )

    def errors(self, student: Array, teacher: Array) -> Array:
        cosines = functional.cosine_similarity(torch.from_numpy(student), torch.from_numpy(teacher))
        return np.asarray(1 - cosines.double())

    def describe(self, student: Array, teacher: Array) -> tuple[str, str]:
        return f"cosine {1 - self.errors(student[None], teacher[None])[0]:.3f}", ""

    def quality(self, outputs: Array, labels: Array) -> dict[str, float]:
        return {}

    def warnings(self, fidelity: Fidelity, soft_labels: Iterable[Array]) -> list[Warning]:
        found, fix = [], "Try a larger student, more rows, or a higher `training.effort`."
        if fidelity.spread is not None and fidelity.spread < _COLLAPSED:
            message = "The student's embeddings all point nearly one way, unlike the teacher's."
            found.append(Warning(code="embeddings_collapsed", message=f"{message} {fix}"))
        if fidelity.cosine is not None and fidelity.cosine < _LOW_COSINE:
            message = f"The student's mean cosine to the teacher is only {fidelity.cosine:.3f}."
            found.append(Warning(code="low_fidelity", message=f"{message} {fix}"))
        return found


def _recall(student: Tensor, teacher: Tensor) -> float:
    """A neighbour counts if the teacher finds it as near as its own tenth, so that ties do."""
    count = min(_NEIGHBOURS, len(student) - 1)
    if not count:
        return 1
    ours, theirs = ((x[:_QUERIES] @ x.T).fill_diagonal_(-2) for x in (student, teacher))
    found = theirs.gather(1, ours.topk(count).indices)
    return float((found >= theirs.topk(count).values[:, -1:] - 1e-6).double().mean())

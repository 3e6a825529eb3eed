"""Tables of numbers and categories."""

from math import sqrt

import numpy as np

from potstill.inputs.table import STRING, Feature, TableInput
from potstill.readers.data_file import Array
from potstill.spec import Effort, MlpStudent, StudentSpec
from potstill_engine.inputs.array import affordable_rows
from potstill_engine.inputs.base import InputKind, Synthesiser
from potstill_engine.inputs.neighbours import Neighbourhood, neighbourhoods
from potstill_engine.job import Job
from potstill_engine.rows import Rows
from potstill_engine.tasks import Task
from potstill_engine.teachers import Teacher
from potstill_engine.teachers.onnx import OnnxTeacher

# For each unit of `difficulty`.
_SYNTHETIC_ROWS = {"quick": 3_000, "standard": 15_000, "thorough": 60_000}
# A row visits about this many nodes of a tree, where it would meet every weight of a network.
_TREE_WORK = 200
# A forest's votes are much softer than its accuracy warrants.
_VOTES_TEMPERATURE = 0.3
_CATEGORY_AXES = 6
_CATEGORY_DISTANCE = 0.5
_FAR_SHARE = 0.1
_FAR_SWAPS = 0.4
_NEAR_SWAPS = 0.5
_JITTER = 0.35
_RARE_SHARE = 0.05


class TableKind(InputKind):
    default_student = MlpStudent()

    def __init__(self, teacher: Teacher) -> None:
        super().__init__(teacher)
        assert isinstance(teacher.input, TableInput)
        features = teacher.input.features
        self._is_category = np.array([f.dtype == STRING or bool(f.codes) for f in features])
        self._rare = {at: rare for at, each in enumerate(features) if len(rare := _rare(each))}
        self._ensembles = teacher.ensembles if isinstance(teacher, OnnxTeacher) else []
        votes = any(ensemble.votes for ensemble in self._ensembles)
        self.default_temperature = _VOTES_TEMPERATURE if votes else 1.0

    def choose_student(self, job: Job, task: Task, named: StudentSpec | None) -> None:
        self._outputs = task.width
        super().choose_student(job, task, named)

    def show(self, row: Array) -> tuple[str, str | None]:
        source = self.teacher.input
        assert isinstance(source, TableInput)
        cells = (
            [*feature.categories, "(another)"][int(value)]
            if feature.dtype == STRING
            else f"{value:.6g}"
            for feature, value in zip(source.features, row, strict=True)
        )
        names = source.columns or map(str, range(len(row)))
        return ", ".join(f"{name}: {cell}" for name, cell in zip(names, cells, strict=True)), None

    def synthetic_rows(self, effort: Effort, rows: Rows, training_rows: int) -> int:
        wanted = _SYNTHETIC_ROWS[effort] * difficulty(training_rows, self._outputs)
        trees = sum(ensemble.trees for ensemble in self._ensembles)
        work = _TREE_WORK * trees or self.teacher.parameters
        return affordable_rows(wanted, effort, work, rows, self.shard_rows(rows))

    def synthesiser(self, rows: Rows, sources: Array) -> Synthesiser:
        pools = neighbourhoods(rows, sources, self._points)

        def make(count: int, random: np.random.Generator) -> Array:
            made = self._munge(next(pools), count, random)
            if self._rare:
                self._add_rare_values(made, random)
            return made

        return make

    def _points(self, rows: Array) -> Array:
        """Numbers go by their rank, and categories lie about equally far from each other."""
        axes = []
        for column, is_category in zip(rows.T, self._is_category, strict=True):
            _, positions, counts = np.unique(column, return_inverse=True, return_counts=True)
            if is_category:
                corners = np.random.default_rng(0).normal(size=(len(counts), _CATEGORY_AXES))
                axes.append(corners[positions] * (_CATEGORY_DISTANCE / sqrt(2 * _CATEGORY_AXES)))
            else:
                axes.append(((counts.cumsum() - counts / 2) / len(rows))[positions, None])
        return np.concatenate(axes, axis=1)

    def _munge(self, pool: Neighbourhood, count: int, random: np.random.Generator) -> Array:
        """Rows swap values with a near neighbour, and their numbers move by about the difference.

        Buciluă, Caruana and Niculescu-Mizil 2006, "Model Compression". A few rows take values from
        any other row instead, which shows the student combinations that the data lacks.
        """
        starts = random.integers(len(pool.rows), size=count)
        far = int(count * _FAR_SHARE)
        partners = np.r_[random.integers(len(pool.rows), size=far), pool.near(starts[far:], random)]
        made, others = pool.rows[starts], pool.rows[partners]
        noise = _JITTER * random.standard_normal(made.shape, np.float32) * (others - made)
        noise[:far] = noise[:, self._is_category] = 0
        chances = np.r_[random.random(far) * _FAR_SWAPS, np.full(count - far, _NEAR_SWAPS)]
        made = np.where(random.random(made.shape, np.float32) < chances[:, None], others, made)
        moved = (made + np.nan_to_num(noise)).clip(pool.low, pool.high)
        rounded: Array = np.where(pool.whole, moved.round(), moved)
        return rounded

    def _add_rare_values(self, rows: Array, random: np.random.Generator) -> None:
        """Show the student what the teacher does with values that the transfer set lacks."""
        changed = np.flatnonzero(random.random(len(rows)) < _RARE_SHARE)
        columns = random.choice(list(self._rare), len(changed))
        for at in np.unique(columns).tolist():
            chosen = changed[columns == at]
            rows[chosen, at] = random.choice(self._rare[at], len(chosen))


def difficulty(rows: int, outputs: int) -> float:
    """How much there is to learn, which grows with the rows and with the classes to tell apart."""
    return sqrt(max(4, rows / 1250)) * float(np.clip(outputs - 1, 1, 32) ** 0.6)


def _rare(feature: Feature) -> Array:
    """Every value that the teacher takes and that blending real rows might never give."""
    known = feature.codes or list(range(len(feature.categories)))
    unknown = [max(known) + 1] if known and feature.takes_unknown else []
    return np.array([*known, *unknown, *[np.nan] * feature.takes_missing])

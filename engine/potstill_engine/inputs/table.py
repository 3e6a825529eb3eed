"""Tables of numbers and categories."""

from math import ceil, sqrt

import numpy as np

from potstill.inputs.table import STRING, Feature, TableInput
from potstill.readers.data_file import Array
from potstill.spec import Effort, MlpStudent
from potstill_engine.inputs.base import InputKind, Synthesiser
from potstill_engine.inputs.neighbours import Neighbourhood, neighbourhoods
from potstill_engine.rows import Rows
from potstill_engine.teachers import Teacher
from potstill_engine.teachers.onnx import OnnxTeacher

_SYNTHETIC_ROWS = {"quick": 8_000, "standard": 60_000, "thorough": 240_000}
_CATEGORY_AXES = 6


class TableKind(InputKind):
    default_student = MlpStudent()

    def __init__(self, teacher: Teacher) -> None:
        super().__init__(teacher)
        assert isinstance(teacher.input, TableInput)
        self._features = teacher.input.features
        self._is_category = np.array([f.dtype == STRING or bool(f.codes) for f in self._features])
        ensembles = teacher.ensembles if isinstance(teacher, OnnxTeacher) else []
        # A forest's votes are much softer than its accuracy warrants.
        self.default_temperature = 0.5 if any(each.votes for each in ensembles) else 1.0

    def synthetic_rows(self, effort: Effort, rows: Rows, training_rows: int) -> int:
        wanted = _SYNTHETIC_ROWS[effort] * sqrt(max(1, training_rows / 1000))
        shard = self.shard_rows(rows)
        return ceil(wanted / shard) * shard

    def synthesiser(self, rows: Rows, sources: Array) -> Synthesiser:
        pools = neighbourhoods(rows, sources, self._points)

        def make(count: int, random: np.random.Generator) -> Array:
            made = self._munge(next(pools), count, random)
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
                axes.append(corners[positions] * (0.5 / sqrt(2 * _CATEGORY_AXES)))
            else:
                axes.append(((counts.cumsum() - counts / 2) / len(rows))[positions, None])
        return np.concatenate(axes, axis=1)

    def _munge(self, pool: Neighbourhood, count: int, random: np.random.Generator) -> Array:
        """Buciluă, Caruana and Niculescu-Mizil 2006, "Model Compression"."""
        starts = random.integers(len(pool.rows), size=count)
        far = int(count * 0.25)
        partners = np.r_[random.integers(len(pool.rows), size=far), pool.near(starts[far:], random)]
        made, others = pool.rows[starts], pool.rows[partners]
        chances = np.r_[random.random(far) * 0.4, np.full(count - far, 0.5)]
        noise = 0.5 * random.standard_normal(made.shape, np.float32) * (others - made)
        noise[:far] = 0
        noise[:, self._is_category] = 0
        made = np.where(random.random(made.shape, np.float32) < chances[:, None], others, made)
        jittered = (made + np.nan_to_num(noise)).clip(pool.low, pool.high)
        rounded: Array = np.where(pool.whole & True, jittered.round(), jittered)
        return rounded

    def _add_rare_values(self, rows: Array, random: np.random.Generator) -> None:
        """Teach the student what the teacher does with values that the transfer set lacks."""
        open_columns = [at for at, each in enumerate(self._features) if len(_rare(each))]
        if not open_columns:
            return
        changed = np.flatnonzero(random.random(len(rows)) < 0.05)
        columns = random.choice(open_columns, len(changed))
        for at in np.unique(columns):
            chosen = changed[columns == at]
            rows[chosen, at] = random.choice(_rare(self._features[at]), len(chosen))


def _rare(feature: Feature) -> Array:
    """Every value that the teacher takes and that blending real rows might never give."""
    known = feature.codes or list(range(len(feature.categories)))
    unknown = [max(known) + 1] if known and feature.takes_unknown else []
    return np.array([*known, *unknown, *[np.nan] * feature.takes_missing])

"""Numeric arrays."""

from math import ceil, sqrt

import numpy as np

from potstill.readers.data_file import Array
from potstill.spec import Effort, MlpStudent
from potstill_engine.inputs.base import InputKind, Synthesiser
from potstill_engine.inputs.neighbours import Neighbourhood, neighbourhoods
from potstill_engine.rows import Rows

# For about a thousand real rows. It grows with their square root, as the number of steps does.
_SYNTHETIC_ROWS = {"quick": 3_500, "standard": 90_000, "thorough": 360_000}
# The most that labelling them may cost, in the teacher's parameters times rows, and in disk.
_MAX_WORK = {"quick": 2e10, "standard": 5e11, "thorough": 4e12}
_MAX_BYTES = {"quick": 64 << 20, "standard": 512 << 20, "thorough": 2 << 30}


class ArrayKind(InputKind):
    default_student = MlpStudent()

    def synthetic_rows(self, effort: Effort, rows: Rows, training_rows: int) -> int:
        wanted = _SYNTHETIC_ROWS[effort] * sqrt(max(1, training_rows / 1000))
        return affordable_rows(wanted, effort, self.teacher.parameters, rows, self.shard_rows(rows))

    def synthesiser(self, rows: Rows, sources: Array) -> Synthesiser:
        pools = neighbourhoods(rows, sources)
        like = rows[sources[:1]]

        def make(count: int, random: np.random.Generator) -> Array:
            made = _blend(next(pools), count, random)
            if like.dtype.kind != "f":
                made = made.round()
            return made.astype(like.dtype).reshape(count, *like.shape[1:])

        return make


def affordable_rows(wanted: float, effort: Effort, work: int, rows: Rows, shard: int) -> int:
    """About `wanted` synthetic rows, unless labelling them, at `work` each, costs too much."""
    count = min(wanted, _MAX_WORK[effort] / max(1, work), _MAX_BYTES[effort] / rows.row_bytes)
    # Whole shards, so that a job at one effort reuses the soft labels of another.
    return ceil(count / shard) * shard


def _blend(pool: Neighbourhood, count: int, random: np.random.Generator) -> Array:
    """A quarter mixup, a quarter swapped features, and half scattered around near neighbours.

    The first two probe the space between classes, and the last the space around real rows.
    """
    starts = random.integers(len(pool.rows), size=count)
    quarter = count // 4
    partners = np.r_[
        random.integers(len(pool.rows), size=2 * quarter),
        pool.near(starts[2 * quarter :], random),
    ]
    made, others = pool.rows[starts], pool.rows[partners]
    mixed, swapped, scattered = (
        slice(quarter),
        slice(quarter, 2 * quarter),
        slice(2 * quarter, None),
    )

    def noise(part: slice) -> Array:
        return random.standard_normal(made[part].shape, np.float32)

    shares = random.random((2, quarter, 1), np.float32) / 2
    made[mixed] += shares[0] * (others[mixed] - made[mixed])
    taken = random.random(made[swapped].shape, np.float32) < shares[1]
    made[swapped] = np.where(taken, others[swapped], made[swapped])
    made[scattered] += 0.7 * noise(scattered) * (others[scattered] - made[scattered])
    clipped: Array = made.clip(pool.low, pool.high)
    return clipped

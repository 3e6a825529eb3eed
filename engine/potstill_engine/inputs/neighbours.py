"""Near neighbours among real rows, for making synthetic rows that stay close to the data."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import cycle, repeat
from math import ceil

import numpy as np
import torch
from torch import Tensor

from potstill.readers.data_file import Array
from potstill_engine.rows import Rows, pieces

AsPoints = Callable[[Array], Array]
"""Places rows so that alike ones are near each other."""

_NEIGHBOURS = 10
# The search is quadratic, so large data is searched in pools, each of which serves a few shards.
_MAX_POOL_ROWS = 16_384
_MAX_POOL_BYTES = 16 << 20
_SHARDS_A_POOL = 16
_GROUP_SIZE = 32


class Neighbourhood:
    """Some rows, flattened, with each one's nearest others found when first asked for."""

    def __init__(self, rows: Array, as_points: AsPoints) -> None:
        self.rows = rows.reshape(len(rows), -1).astype(np.result_type(rows, np.float32))
        self.low, self.high = np.fmin.reduce(self.rows), np.fmax.reduce(self.rows)
        self._points = torch.from_numpy(as_points(self.rows)).float()
        self._lengths = self._points.square().sum(dim=1)
        self._nearest = np.full((len(rows), max(1, min(_NEIGHBOURS, len(rows) - 1))), -1)

    @cached_property
    def whole(self) -> Array:
        """Which columns hold only whole numbers."""
        return np.asarray(~(self.rows % 1 > 0).any(axis=0))

    def near(self, indices: Array, random: np.random.Generator) -> Array:
        """For each of `indices`, one of its nearest rows."""
        count = self._nearest.shape[1]
        for part in pieces(np.unique(indices[self._nearest[indices, 0] < 0]), 256):
            distances = torch.addmm(self._lengths, self._points[part], self._points.T, alpha=-2)
            distances[torch.arange(len(part)), torch.tensor(part)] = torch.inf
            self._nearest[part] = _smallest(distances, count).numpy()
        chosen: Array = self._nearest[indices, random.integers(count, size=len(indices))]
        return chosen


def _smallest(distances: Tensor, count: int) -> Tensor:
    """As `topk`, which is slow on long rows: those are first narrowed to their best groups."""
    rows, width = distances.shape
    groups = width // _GROUP_SIZE
    if groups < 10 * count:
        return distances.topk(count, largest=False).indices
    grouped = distances[:, : groups * _GROUP_SIZE].view(rows, _GROUP_SIZE, groups)
    best = grouped.amin(dim=1).topk(count, largest=False).indices
    members = (best[:, :, None] + groups * torch.arange(_GROUP_SIZE)).flatten(1)
    members = torch.cat([members, torch.arange(groups * _GROUP_SIZE, width).expand(rows, -1)], 1)
    return members.gather(1, distances.gather(1, members).topk(count, largest=False).indices)


def _by_range(rows: Array) -> Array:
    span = np.ptp(rows, axis=0)
    scaled: Array = (rows - rows.min(axis=0)) / np.where(span > 0, span, 1)
    return scaled


def neighbourhoods(
    rows: Rows, sources: Array, as_points: AsPoints = _by_range
) -> Iterator[Neighbourhood]:
    """The pool to draw each shard from. `sources` must be in no meaningful order."""
    size = max(64, min(_MAX_POOL_ROWS, _MAX_POOL_BYTES // rows.row_bytes))
    parts = np.array_split(sources, ceil(len(sources) / size))
    if len(parts) == 1:
        yield from repeat(Neighbourhood(rows[sources], as_points))
    for part in cycle(parts):
        yield from repeat(Neighbourhood(rows[part], as_points), _SHARDS_A_POOL)

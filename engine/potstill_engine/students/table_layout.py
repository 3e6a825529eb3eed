"""How a table student sees its columns: numbers as ramps, and categories as rows of a table.

A ramp rises from 0 to 1 between two knots, so a weighted sum of ramps can follow a tree's steps:
Gorishniy et al. 2022, "On Embeddings for Numerical Features in Tabular Deep Learning".
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from potstill.inputs.table import STRING, TableInput
from potstill.readers.data_file import Array
from potstill_engine.onnx_graph import Graph
from potstill_engine.teachers import Teacher
from potstill_engine.teachers.onnx import OnnxTeacher

_MAX_CANDIDATES = 1024
_COARSE_STEPS = 20
_UNBOUNDED = np.finfo(np.float32).max


class Layout:
    """`prepare` and `write` do the same, the one to rows and the other in a graph."""

    def __init__(self, teacher: Teacher, sample: Array, most_ramps: int) -> None:
        assert isinstance(teacher.input, TableInput)
        self.source = teacher.input
        features = self.source.features
        self.numbers = [at for at, each in enumerate(features) if each.dtype != STRING]
        self.categories = [at for at, f in enumerate(features) if f.dtype == STRING or f.codes]
        self._codes = {
            at: np.unique(np.array(f.codes, np.float32)) for at, f in enumerate(features) if f.codes
        }
        sizes = [len(self._codes.get(at, features[at].categories)) + 1 for at in self.categories]
        self.embedded = len(self.numbers) + len(self.categories)
        """How many embeddings a row has. A number that stands for a category has both kinds."""
        self.table_rows = sum(sizes)
        self._offsets = np.cumsum([0, *sizes])[:-1]

        columns = [sample[:, at].astype(np.float32) for at in self.numbers]
        columns = [
            each[np.isfinite(each)] if np.isfinite(each).any() else np.zeros(1, np.float32)
            for each in columns
        ]
        self.fills = np.array([np.median(each) for each in columns], np.float32)
        self._missing = [
            place for place, at in enumerate(self.numbers) if features[at].takes_missing
        ]
        trees = teacher if isinstance(teacher, OnnxTeacher) and teacher.ensembles else None
        needs = [_Need.of(each, at, trees) for at, each in zip(self.numbers, columns, strict=True)]
        self.knots = _share(needs, most_ramps)
        """For each number, where its ramps start and end."""

        counts = [len(knots) - 1 for knots in self.knots]
        self.owners = np.r_[np.repeat(np.arange(len(counts)), counts), self._missing].astype(
            np.int64
        )
        """For each ramp, its number. The last ramps flag missing values."""
        flags = len(self._missing)
        self.reads = self.owners + np.repeat([0, len(counts)], [sum(counts), flags])
        """For each ramp, its column in what `prepare` returns."""
        self.starts = np.concatenate(
            [*(k[:-1] for k in self.knots), np.zeros(flags)], dtype=np.float32
        )
        widths = np.concatenate([*map(np.diff, self.knots), np.ones(flags)])
        self.gains = (1 / np.maximum(widths, 1e-30)).astype(np.float32)
        self.floors, self.ceilings = np.zeros_like(self.starts), np.ones_like(self.starts)
        if trees is None:  # Only trees are flat beyond the data.
            ends = np.cumsum(counts, dtype=int)
            self.floors[ends - np.array(counts, int)], self.ceilings[ends - 1] = (
                -_UNBOUNDED,
                _UNBOUNDED,
            )

    def prepare(self, rows: Array) -> Array:
        """Side by side: the numbers, whether each is missing, and the categories' table rows."""
        numbers = rows[:, self.numbers].astype(np.float32)
        missing = np.isnan(numbers)
        positions = rows[:, self.categories].astype(np.float32)
        for place, at in enumerate(self.categories):
            if (codes := self._codes.get(at)) is not None:
                found = codes.searchsorted(positions[:, place]).clip(max=len(codes) - 1)
                positions[:, place] = np.where(
                    codes[found] == positions[:, place], found, len(codes)
                )
        parts = (np.where(missing, self.fills, numbers), missing, positions + self._offsets)
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def write(self, graph: Graph) -> tuple[str | None, str | None]:
        """Declare the teacher's inputs. Returns the ramps and the table rows, if there are any."""
        numeric, strings = [], []
        for tensor in self.source.tensors:
            dtype = object if tensor.dtype == STRING else tensor.dtype
            value = graph.input(tensor.name, dtype, list(tensor.shape))
            value = value if tensor.shape else graph.op("Unsqueeze", value, [1])
            if tensor.dtype == STRING:
                strings += [graph.column(value, at, tensor.width) for at in range(tensor.width)]
            elif tensor.dtype == "float32":
                numeric.append(value)
            else:
                numeric.append(graph.op("Cast", value, to=TensorProto.FLOAT))
        numbers = graph.side_by_side(numeric) if numeric else ""
        positions = []
        for at, offset in zip(self.categories, self._offsets.tolist(), strict=True):
            keys: list[float] | list[str]
            if at in self._codes:
                value = graph.column(numbers, self.numbers.index(at), len(self.numbers))
                kind, keys = "keys_floats", self._codes[at].tolist()
            else:
                value, kind = strings.pop(0), "keys_strings"
                keys = self.source.features[at].categories or [""]
            unknown = offset + len(self._codes.get(at, self.source.features[at].categories))
            lookup = {kind: keys, "values_int64s": list(range(offset, offset + len(keys)))}
            positions.append(
                graph.op(
                    "LabelEncoder", value, domain="ai.onnx.ml", default_int64=unknown, **lookup
                )
            )
        return (
            self._write_ramps(graph, numbers) if numeric else None,
            graph.side_by_side(positions) if positions else None,
        )

    def _write_ramps(self, graph: Graph, numbers: str) -> str:
        if self._missing:
            missing = graph.op("IsNaN", numbers)
            filled = graph.op("Where", missing, self.fills, numbers)
            numbers = graph.side_by_side([filled, graph.op("Cast", missing, to=TensorProto.FLOAT)])
        spread = graph.op("ArrayFeatureExtractor", numbers, self.reads, domain="ai.onnx.ml")
        rising = graph.op("Mul", graph.op("Sub", spread, self.starts), self.gains)
        if not self.floors.any():
            return graph.op("Clip", rising, np.float32(0), np.float32(1))
        return graph.op("Min", graph.op("Max", rising, self.floors), self.ceilings)


@dataclass(frozen=True)
class _Need:
    """Where one column needs knots."""

    values: Array
    """Its distinct values, in order."""
    weights: Array
    """For each gap between them, how often the teacher splits there, or else its share of rows."""

    @classmethod
    def of(cls, column: Array, at: int, trees: OnnxTeacher | None) -> _Need:
        values = np.unique(column)
        if len(values) > _MAX_CANDIDATES:
            ranks = np.linspace(0, len(values) - 1, _MAX_CANDIDATES).round().astype(int)
            values = values[ranks]
        if len(values) == 1:
            return cls(np.r_[values, values + np.maximum(1, np.abs(values))], np.zeros(1))
        # The layers resolve a coarse scale by themselves, and generalise better along a line.
        if np.ptp(values) <= _COARSE_STEPS * np.diff(values).min():
            return cls(values[[0, -1]], np.zeros(1))
        if trees is not None:
            return cls(values, trees.splits(at, values))
        return cls(values, np.diff(np.sort(column).searchsorted(values)) / len(column))

    def knots(self, ramps: int) -> Array:
        if ramps == 1 or not self.weights.any():
            return self.values[[0, -1]]
        # The root, so that a few busy thresholds do not take all the knots.
        at_values = np.convolve(self.weights**0.5, [1, 1])
        used = np.flatnonzero(at_values)
        if len(used) > ramps + 1:
            shares = np.cumsum(at_values[used])
            used = used[shares.searchsorted(np.linspace(shares[0], shares[-1], ramps + 1))]
        return self.values[np.unique(used)]


def _share(needs: list[_Need], most_ramps: int) -> list[Array]:
    """Each column's knots, with more for those that the teacher splits more."""
    claims = np.array([np.sqrt(need.weights).sum() for need in needs])
    shares = claims / (claims.sum() or 1)
    return [
        need.knots(max(1, int(share * most_ramps)))
        for need, share in zip(needs, shares, strict=True)
    ]

"""The decision trees in an ONNX model."""

from functools import cached_property

import numpy as np
from onnx import NodeProto, numpy_helper

from potstill.readers.data_file import Array

_VOTES = ("class_treeids", "class_nodeids", "class_ids", "class_weights")
_SAMPLED_NODES = 200_000
_CELL_ROWS = 32


class Ensemble:
    """One node of trees. ONNX Runtime checks it, so a malformed one only has to pass through."""

    def __init__(self, node: NodeProto) -> None:
        self.input = node.input[0]
        self._attributes = {attribute.name: attribute for attribute in node.attribute}
        transform = self._attributes.get("post_transform")
        is_raw = transform is None or transform.s == b"NONE"
        self.votes = is_raw and node.op_type == "TreeEnsembleClassifier"
        """Whether it adds up its trees' votes for classes, as a forest does."""

    @staticmethod
    def is_one(node: NodeProto) -> bool:
        return node.op_type.startswith("TreeEnsemble") and bool(node.input)

    @property
    def trees(self) -> int:
        numbers = self._values("nodes_treeids")
        return int(numbers.max()) + 1 if len(numbers) else len(self._values("tree_roots"))

    def drop_empty_votes(self) -> None:
        """Exports list every class in every leaf. Without the zeros, a forest loads much faster."""
        if not all(name in self._attributes for name in _VOTES):
            return
        columns = [self._attributes[name].ints or self._attributes[name].floats for name in _VOTES]
        kept = np.flatnonzero(np.asarray(columns[-1])).tolist()
        if len(set(map(len, columns))) > 1 or not 0 < len(kept) < len(columns[-1]) / 2:
            return
        # With two classes, the runtime reads meaning into which of them are listed.
        if not any(class_id > 1 for class_id in columns[2]):
            return
        for column in columns:
            column[:] = [column[at] for at in kept]

    def routes_missing(self) -> bool:
        """Whether the export kept a side for missing values. scikit-learn's forests lose it."""
        # XGBoost, which alone compares with <, has a side even if it is always the default one.
        return bool(self._values("nodes_missing_value_tracks_true").any()) or self._is_strict

    def matched(self) -> dict[int, list[float]]:
        """By feature, the values that it tests for equality: LightGBM's own categories."""
        found: dict[int, list[float]] = {}
        if self._has("BRANCH_EQ"):
            features, values = self._values("nodes_featureids"), self._thresholds()
            for at, mode in enumerate(self._attributes["nodes_modes"].strings):
                if mode == b"BRANCH_EQ":
                    found.setdefault(int(features[at]), []).append(float(values[at]))
        return found

    def splits(self, features: Array) -> Array:
        """How many thresholds lie between each row of `features` and the next."""
        counts = np.zeros(len(features) - 1)
        for feature in np.flatnonzero((features != features[0]).any(axis=0)).tolist():
            thresholds = self._thresholds_by_feature.get(feature, np.empty(0))
            ranks = thresholds.searchsorted(
                features[:, feature], "right" if self._is_strict else "left"
            )
            counts += np.abs(np.diff(ranks))
        return counts

    @cached_property
    def _is_strict(self) -> bool:
        return self._has("BRANCH_LT")

    @cached_property
    def _thresholds_by_feature(self) -> dict[int, Array]:
        features, values = self._values("nodes_featureids"), self._thresholds()
        branches = np.arange(len(features))
        if "nodes_splits" not in self._attributes:  # The older operators list their leaves too.
            sides = self._values("nodes_truenodeids"), self._values("nodes_falsenodeids")
            branches = np.flatnonzero(sides[0] != sides[1])
        branches = branches[:: 1 + len(branches) // _SAMPLED_NODES]
        branches = branches[np.lexsort((values[branches], features[branches]))]
        used, starts = np.unique(features[branches], return_index=True)
        return dict(zip(used.tolist(), np.split(values[branches], starts[1:]), strict=False))

    def _thresholds(self) -> Array:
        names = ("nodes_values", "nodes_values_as_tensor", "nodes_splits")
        return max(map(self._values, names), key=len)

    def _has(self, mode: str) -> bool:
        modes = self._attributes.get("nodes_modes")
        return modes is not None and mode.encode() in modes.SerializeToString()

    def _values(self, name: str) -> Array:
        attribute = self._attributes.get(name)
        if attribute is None:
            return np.empty(0)
        if attribute.HasField("t"):
            return numpy_helper.to_array(attribute.t)
        return np.asarray(attribute.ints or attribute.floats)


def alike_together(rows: Array) -> Array:
    """An order in which alike rows follow each other, and so find their branches in the cache."""
    points = np.nan_to_num(rows.astype(np.float64))
    points /= np.maximum(np.ptp(points, axis=0), 1e-30)

    def halved(indices: Array) -> Array:
        if len(indices) <= _CELL_ROWS:
            return indices
        centred = points[indices] - points[indices].mean(axis=0)
        along = centred @ centred[0]
        for _ in range(3):  # Towards the axis that they spread along most.
            along = centred @ (along @ centred)
        return np.concatenate(list(map(halved, np.array_split(indices[along.argsort()], 2))))

    return halved(np.arange(len(rows)))

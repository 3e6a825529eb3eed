"""Whether two sets of rows could have come from one source."""

from math import sqrt

import numpy as np
import torch

from potstill_engine.datasets import DataSet
from potstill_engine.inputs import InputKind
from potstill_engine.rows import pieces

_SAMPLE_ROWS = 400
_LEAST_ROWS = 30
# From one source, half the rows find their nearest in their own set. This is far beyond chance.
_TOLD_APART = 0.65


def told_apart(first: DataSet, second: DataSet, kind: InputKind) -> float | None:
    """How often a row's nearest neighbour gives its set away, if too often. Schilling 1986."""
    samples = []
    for ours, theirs in ((first, second), (second, first)):
        # Distinct rows that only this set has, in the order of their hashes, which is random.
        prints, indices = np.unique(ours.fingerprints, return_index=True)
        samples.append(indices[~np.isin(prints, theirs.fingerprints)])
    count = min(_SAMPLE_ROWS, *map(len, samples))
    if count < _LEAST_ROWS:
        return None
    sketches = [
        kind.sketch(data.rows[some])
        for data, indices in zip((first, second), samples, strict=True)
        for some in pieces(indices[:count], 64)
    ]
    points = torch.from_numpy(np.concatenate(sketches)).double()
    if kind.sketch_has_units:
        points = points.where(~points.isnan(), points.nanmean(dim=0).nan_to_num())
        points = (points - points.mean(dim=0)) / points.std(dim=0).clamp(min=1e-30)
    nearest = torch.cdist(points, points).fill_diagonal_(torch.inf).argmin(dim=1)
    share = float(((nearest < count) == (torch.arange(2 * count) < count)).double().mean())
    return share if share > max(_TOLD_APART, 0.5 + 2 / sqrt(count)) else None

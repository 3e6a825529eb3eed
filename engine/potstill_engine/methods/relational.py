"""Park et al. 2019, "Relational Knowledge Distillation", equations 5 to 10."""

import torch
from torch import Tensor
from torch.nn import functional

from potstill_engine import layers
from potstill_engine.layers import Layer
from potstill_engine.methods.layered import Layered

# Triplets grow with the cube of this, so a larger batch is cut into groups.
_GROUP_ROWS = 16
_ANGLE_WEIGHT = 2


def relational_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Huber losses on each pair's distance, over the mean distance, and on each triplet's angle."""
    rows = min(len(student), _GROUP_ROWS)
    groups = len(student) // rows
    ours, theirs = (
        _relations(x[: groups * rows].view(groups, rows, -1)) for x in (student, teacher)
    )
    distance, angle = (
        functional.huber_loss(a, b, reduction="sum") for a, b in zip(ours, theirs, strict=True)
    )
    pairs = groups * rows * (rows - 1)
    return distance / max(1, pairs) + _ANGLE_WEIGHT * angle / max(1, pairs * (rows - 2))


def _relations(points: Tensor) -> tuple[Tensor, Tensor]:
    """Both are 0 wherever a row would meet itself."""
    rows = points.shape[1]
    points = points - points.mean(dim=1, keepdim=True)
    products = points @ points.mT
    lengths = products.diagonal(dim1=1, dim2=2)
    squares = (lengths[:, :, None] + lengths[:, None] - 2 * products).clamp(min=0)
    # Equal rows have no angle between them, and the root of 0 has no slope.
    least = 1e-6 * squares.detach().mean(dim=(1, 2), keepdim=True) + 1e-20
    distances = squares.maximum(least).sqrt()
    apart = 1 - torch.eye(rows, device=points.device)
    mean = (distances * apart).sum(dim=(1, 2), keepdim=True) / max(1, rows * (rows - 1))
    # The law of cosines at the vertex j, between i and k.
    sides = squares[:, :, :, None] + squares[:, :, None] - squares[:, None]
    cosines = sides / (2 * distances[:, :, :, None] * distances[:, :, None])
    distinct = apart[:, :, None] * apart[:, None] * apart
    return distances * apart / mean.clamp(min=1e-10), cosines * distinct


class Relational(Layered):
    default_weight = 25
    always_pools = True

    def usual_layers(self, teacher: list[Layer], student: list[Layer]) -> list[tuple[Layer, Layer]]:
        if self._task.name == "embedding":
            return [(teacher[-1], student[-1])]
        return [(layers.penultimate(teacher), layers.penultimate(student))]

    def layer_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        return relational_loss(student, teacher)

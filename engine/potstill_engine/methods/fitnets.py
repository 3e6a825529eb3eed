"""Romero et al. 2015, "FitNets: Hints for Thin Deep Nets", equation 3.

The paper trains on the hint first and on the outputs afterwards. Here both train together.
"""

from torch import Tensor, nn

from potstill_engine import layers
from potstill_engine.layers import MAP, Layer
from potstill_engine.methods.layered import Layered, Pair, same_size


def hint_loss(projected: Tensor, hints: Tensor) -> Tensor:
    """½‖hints − projected‖², over the hints' own spread so that one weight suits any layer."""
    if hints.ndim == MAP:
        projected, hints = same_size(projected, hints)
    spread = (hints - hints.flatten(0, -2).mean(dim=0)).square().sum()
    # The floor is for a batch of one row, which has no spread.
    return (hints - projected).square().sum() / (
        2 * spread.maximum(1e-3 * hints.square().sum()) + 1e-12
    )


class FitNets(Layered):
    default_weight = 1

    def usual_layers(self, teacher: list[Layer], student: list[Layer]) -> list[tuple[Layer, Layer]]:
        """The middle of each."""
        theirs, ours = (each[len(each) // 2] for each in map(layers.blocks, (teacher, student)))
        return [(theirs, ours)]

    def adapter(self, pair: Pair) -> nn.Module:
        """Not random, since its first gradients would undo what a pretrained student knows."""
        projection = nn.Linear(pair.student.shape[-1], pair.teacher.shape[-1])
        is_square = projection.in_features == projection.out_features
        (nn.init.eye_ if is_square else nn.init.zeros_)(projection.weight)
        nn.init.zeros_(projection.bias)
        return projection

    def layer_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        return hint_loss(student, teacher)

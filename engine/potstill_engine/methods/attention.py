"""Zagoruyko and Komodakis 2017, "Paying More Attention to Attention", equation 2.

The distance is squared, as in the authors' own code.
"""

from math import log

from torch import Tensor, nn
from torch.nn import functional

from potstill.errors import InputError
from potstill_engine import layers
from potstill_engine.layers import Layer
from potstill_engine.methods.layered import Layered, Pair, same_size

_MOST_STAGES = 3


def attention_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """A map is the mean square over channels, made of length 1. Averaged over rows."""
    maps = same_size(*(x.square().mean(dim=-1, keepdim=True) for x in (student, teacher)))
    ours, theirs = (functional.normalize(x.flatten(1)) for x in maps)
    return (ours - theirs).square().sum() / len(ours)


class Attention(Layered):
    default_weight = 1

    def usual_layers(self, teacher: list[Layer], student: list[Layer]) -> list[tuple[Layer, Layer]]:
        """The end of each of the student's last stages, with the teacher's nearest in size."""
        # Not all maps: a vision transformer has one too, of its patches.
        theirs, ours = (layers.stages(layers.blocks(each)) for each in (teacher, student))
        if not (theirs and ours):
            whose = "student" if theirs else "teacher"
            message = f"`attention` needs convolutional maps, and the {whose} has none."
            raise InputError("wrong_method", f"{message} Try `fitnets`.", "method.name")

        def nearest(layer: Layer) -> Layer:
            return min(theirs, key=lambda other: abs(log(other.shape[1] / layer.shape[1])))

        return [(nearest(layer), layer) for layer in ours[-_MOST_STAGES:]]

    def adapter(self, pair: Pair) -> nn.Module:
        for layer in (pair.teacher, pair.student):
            if not layers.stages([layer]):
                message = f"`attention` needs convolutional maps, and {layer.name} gives none."
                raise InputError("wrong_method", message, "method.layers")
        return super().adapter(pair)

    def layer_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        return attention_loss(student, teacher)

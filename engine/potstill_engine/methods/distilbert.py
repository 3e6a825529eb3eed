"""Sanh et al. 2019, "DistilBERT, a distilled version of BERT", section 2, for a classifier."""

from torch import Tensor
from torch.nn import functional

from potstill.errors import InputError
from potstill.spec import DistilBertMethod
from potstill_engine import layers
from potstill_engine.layers import TOKENS, Layer
from potstill_engine.methods.base import Setting
from potstill_engine.methods.layered import Layered

# The authors weight soft targets, masked language modelling and alignment as 5, 2 and 1.
ALIGNMENT_WEIGHT = 0.2


def alignment_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """One minus the cosine between each token's two hidden states, averaged over tokens."""
    return 1 - functional.cosine_similarity(student, teacher, dim=-1).mean()


class DistilBert(Layered):
    default_weight = ALIGNMENT_WEIGHT

    def __init__(self, spec: DistilBertMethod, setting: Setting) -> None:
        if setting.teacher.input.kind != "text":
            message = "`distilbert` needs a transformer for text as its teacher. Try `fitnets`."
            raise InputError("wrong_method", message, "method.name")
        super().__init__(spec, setting)

    def usual_layers(self, teacher: list[Layer], student: list[Layer]) -> list[tuple[Layer, Layer]]:
        """The last of each."""
        theirs, ours = (
            layers.blocks([layer for layer in each if layer.kind == TOKENS])[-1]
            for each in (teacher, student)
        )
        return [(theirs, ours)]

    def layer_loss(self, student: Tensor, teacher: Tensor) -> Tensor:
        return alignment_loss(student, teacher)

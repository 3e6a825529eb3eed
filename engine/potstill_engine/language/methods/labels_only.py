"""The control: ordinary fine-tuning on the user's own text."""

from torch import Tensor
from torch.nn import functional

from potstill.spec import MethodSpec
from potstill_engine.language.methods.base import Targets, TokenMethod


class LabelsOnly(TokenMethod):
    objective = "cross_entropy"

    def __init__(self, spec: MethodSpec) -> None:
        self.spec = spec

    def losses(self, logits: Tensor, targets: Targets) -> Tensor:
        return functional.cross_entropy(logits, targets.actual, reduction="none")

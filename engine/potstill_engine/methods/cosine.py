"""Matches the direction of the teacher's embedding, which is what similarity search compares."""

from torch import Tensor
from torch.nn import functional

from potstill.errors import InputError
from potstill.spec import CosineMethod
from potstill_engine.learner import Batch
from potstill_engine.methods.base import Method, Setting

_LENGTH_WEIGHT = 0.1


class Cosine(Method):
    def __init__(self, spec: CosineMethod, setting: Setting) -> None:
        if setting.task.name != "embedding":
            message = f"`cosine` is for embeddings, and this is {setting.task.name}."
            raise InputError("wrong_method", f"{message} Leave `method` out.", "method.name")
        self.spec = spec

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        cosine = functional.cosine_similarity(outputs, batch.soft_labels)
        # Lengths count in a dot product. Where both have length 1, this term is 0.
        ours, theirs = (x.norm(dim=1).clamp(min=1e-9).log() for x in (outputs, batch.soft_labels))
        losses: Tensor = 1 - cosine + _LENGTH_WEIGHT * (ours - theirs).square()
        return losses.mean()

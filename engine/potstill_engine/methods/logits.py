"""Ba and Caruana 2014, "Do Deep Nets Really Need to be Deep?", equation 1."""

from torch import Tensor

from potstill.spec import LogitsMethod
from potstill_engine.learner import Batch
from potstill_engine.methods.base import Method, Setting


class Logits(Method):
    """Half the squared error, averaged over rows. A classifier's logits are made zero-mean."""

    def __init__(self, spec: LogitsMethod, setting: Setting) -> None:
        self.spec = spec
        self._task = setting.task

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return self._task.residuals(outputs, batch.soft_labels).square().sum() / (2 * len(outputs))

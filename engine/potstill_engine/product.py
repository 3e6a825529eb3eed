"""A student as the ONNX file that would ship."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from potstill.readers.data_file import Array
from potstill.runtime import open_session
from potstill_engine import evaluate, int8
from potstill_engine.judge import Estimate, Judge
from potstill_engine.material import Material
from potstill_engine.rows import pieces
from potstill_engine.search import Product
from potstill_engine.students import Student

_CHECKED_ROWS = 512
# How much fidelity to the student itself 8-bit weights may cost.
_MOST_LOSS = 0.005


class OnnxProduct(Product):
    def __init__(self, student: Student, material: Material, sample: Array, threads: int) -> None:
        self.student = student
        self.exported = student.export()
        self.onnx = self.exported.onnx
        self.size = len(self.onnx)
        self.threads = threads
        """For running it on many rows. Its speed is always that of one thread."""
        self._material = material
        self._sample = sample

    @cached_property
    def int8(self) -> bytes | None:
        return int8.quantised(self.onnx)

    @property
    def bytes_at_least(self) -> int:
        return len(self.int8 or self.onnx)

    def latency_ms(self) -> float:
        session, feed = open_session(self.onnx, threads=1), self.exported.input.feed
        return evaluate.latency_ms(lambda rows: session.run(None, feed(rows)), self._sample)

    def estimate_int8(self, judge: Judge) -> Estimate:
        material = self._material
        indices = np.r_[material.split.validation, material.synthetic_validation]
        run = self._runner(self.int8 or self.onnx)
        outputs = np.concatenate([run(material.rows[some]) for some in pieces(indices, 256)])
        return judge.estimate(indices, outputs)

    def int8_if_faithful(self, errors: Callable[[Array, Array], Array]) -> bytes | None:
        """The 8-bit model, if it is smaller and about as near the teacher on validation rows."""
        if self.int8 is None:
            return None
        material = self._material
        indices = material.split.validation[:_CHECKED_ROWS]
        rows, soft_labels = material.rows[indices], material.soft_labels[indices]
        full, small = (
            errors(self._runner(model)(rows), soft_labels) for model in (self.onnx, self.int8)
        )
        return self.int8 if (small - full).mean() <= _MOST_LOSS else None

    def _runner(self, model: bytes) -> Callable[[Array], Array]:
        session = open_session(model, threads=self.threads)
        return lambda rows: self.exported.input.run(lambda feed: session.run(None, feed)[0], rows)

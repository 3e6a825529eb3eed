"""A teacher that is a torch module."""

import copy
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from potstill.readers.data_file import Array
from potstill_engine.job import Job
from potstill_engine.pretrained.folders import refusing
from potstill_engine.teachers.base import Teacher


class ModuleTeacher(Teacher):
    outputs_logits = True
    runs_in_bf16 = True

    def __init__(self, module: nn.Module, job: Job) -> None:
        self._device = job.order.device
        self._pieces = job.micro_batches
        self.module = module.eval().requires_grad_(False).to(self._device)
        self.parameters = sum(parameter.numel() for parameter in module.parameters())

    def run(self, rows: Array) -> Array:
        return self.input.run(partial(self.answer, bf16=False), rows)

    def run_bf16(self, rows: Array) -> Array:
        return self.input.run(partial(self.answer, bf16=True), rows)

    def check(self, rows: Array) -> Array:
        with refusing("run the model on these rows"):
            return self.run(rows)

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        module = self.module if self._device == "cpu" else copy.deepcopy(self.module).cpu()

        @torch.inference_mode()
        def run(rows: Array) -> object:
            feed = self.input.feed(rows)
            return self.call(module, {name: torch.from_numpy(x) for name, x in feed.items()})

        return "torch", run

    @torch.inference_mode()
    def answer(self, feed: dict[str, Array], *, bf16: bool) -> Array:
        """The outputs for the model's own inputs."""
        module = self._in_bf16 if bf16 else self.module
        tensors = [torch.from_numpy(array).to(self._device) for array in feed.values()]
        tensors = [x.bfloat16() if bf16 and x.is_floating_point() else x for x in tensors]
        pieces = zip(*(tensor.chunk(self._pieces) for tensor in tensors), strict=True)
        outputs = [self.call(module, dict(zip(feed, piece, strict=True))) for piece in pieces]
        return torch.cat(outputs).float().cpu().numpy()

    def call(self, module: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
        outputs: Tensor = module(**inputs)
        return outputs

    @cached_property
    def _in_bf16(self) -> nn.Module:
        return copy.deepcopy(self.module).bfloat16()

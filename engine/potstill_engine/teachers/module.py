"""A teacher that is a torch module."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from potstill.readers.data_file import Array
from potstill_engine import devices, layers
from potstill_engine.job import Job
from potstill_engine.precision import wants_bf16
from potstill_engine.pretrained.folders import refusing
from potstill_engine.teachers import eight_bits, onednn, sixteen_bits
from potstill_engine.teachers.base import Teacher


class ModuleTeacher(Teacher):
    outputs_logits = True

    def __init__(self, module: nn.Module, job: Job) -> None:
        self.device = job.order.device
        self._pieces = job.micro_batches
        self._scale = devices.batch_scale(self.device) if self._pieces == 1 else 1
        self.module = module.eval().requires_grad_(False).to(self.device)
        self.parameters = sum(parameter.numel() for parameter in module.parameters())
        self.fast = "bf16" if wants_bf16(job.spec.training, self.device) else None
        self._sizes: eight_bits.Sizes = {}
        self._kernels = onednn.Kernels() if onednn.pays(self.device) else nullcontext()

    def run(self, rows: Array) -> Array:
        return self._run(rows, fast=False)

    def run_fast(self, rows: Array) -> Array:
        return self._run(rows, fast=True)

    def check(self, rows: Array) -> Array:
        with (
            refusing("run the model on these rows"),
            eight_bits.measuring(self._exact, self._sizes),
        ):
            return self.run(rows)

    def deployed(self) -> tuple[str, Callable[[Array], object]]:
        module = self.module if self.device == "cpu" else copy.deepcopy(self.module).cpu()

        @torch.inference_mode()
        def run(rows: Array) -> object:
            feed = self.input.feed(rows)
            return self.call(module, {name: torch.from_numpy(x) for name, x in feed.items()})

        return "torch", run

    def named_layers(self) -> dict[str, nn.Module]:
        return layers.named(self.module)

    def pass_through(self, rows: Array) -> Tensor | None:
        feed = {n: torch.from_numpy(x).to(self.device) for n, x in self.input.feed(rows).items()}
        self.call(self.module, feed)
        return feed["attention_mask"].bool() if "attention_mask" in feed else None

    def _run(self, rows: Array, *, fast: bool) -> Array:
        return self.input.run(partial(self.answer, fast=fast), rows, self._scale)

    def answer(self, feed: dict[str, Array], *, fast: bool) -> Array:
        """The outputs for the model's own inputs."""
        sent = {name: torch.from_numpy(array).to(self.device) for name, array in feed.items()}
        return self._outputs(sent, fast=fast)

    @torch.inference_mode()
    def _outputs(self, feed: dict[str, Tensor], *, fast: bool) -> Array:
        module = self._fast if fast else self._exact
        bf16 = fast and self.fast == "bf16"
        tensors = [x.bfloat16() if bf16 and x.is_floating_point() else x for x in feed.values()]
        pieces = zip(*(tensor.chunk(self._pieces) for tensor in tensors), strict=True)
        with self._kernels:
            outputs = [self.call(module, dict(zip(feed, each, strict=True))) for each in pieces]
        return torch.cat(outputs).float().cpu().numpy()

    def call(self, module: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
        outputs: Tensor = module(**inputs)
        return outputs

    @cached_property
    def _exact(self) -> nn.Module:
        return self.trimmed(layers.twin(self.module))

    @cached_property
    def _fast(self) -> nn.Module:
        if self.fast == "int8":
            return self.trimmed(eight_bits.converted(self.module, self._sizes))
        return self.trimmed(sixteen_bits.converted(self.module))

    def trimmed(self, module: nn.Module) -> nn.Module:
        """Spares a copy of the teacher any work that its outputs do not depend on."""
        return module

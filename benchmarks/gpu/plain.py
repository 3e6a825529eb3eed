"""The loop that a user would write: AdamW, bf16, and the teacher run on every batch."""

import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

Batches = Iterable[tuple[dict[str, Tensor], Tensor | None]]


def logits(model: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    with torch.autocast("cuda", torch.bfloat16):
        outputs = model(**{name: x.cuda(non_blocking=True) for name, x in inputs.items()})
    return getattr(outputs, "logits", outputs).float()


def train(
    model: nn.Module,
    batches: Batches,
    epochs: int,
    rate: float,
    teacher: nn.Module | None = None,
    temperature: float = 3,
) -> nn.Module:
    """From `teacher`, or without one from the labels in `batches`."""
    optimiser = torch.optim.AdamW(model.cuda().train().parameters(), rate, fused=True)
    steps = epochs * len(batches)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(epochs):
        for inputs, labels in batches:
            if teacher is None:
                loss = functional.cross_entropy(logits(model, inputs), labels.cuda())
            else:
                with torch.no_grad():
                    targets = (logits(teacher, inputs) / temperature).softmax(dim=1)
                guesses = (logits(model, inputs) / temperature).log_softmax(dim=1)
                loss = temperature**2 * functional.kl_div(guesses, targets, reduction="batchmean")
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return model.eval()


@torch.no_grad()
def choices(model: nn.Module, batches: Batches) -> Tensor:
    return torch.cat([logits(model, inputs).argmax(dim=1) for inputs, _ in batches]).cpu()


def timed(work: Callable[[], nn.Module]) -> tuple[nn.Module, float]:
    torch.cuda.synchronize()
    started = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return result, time.perf_counter() - started

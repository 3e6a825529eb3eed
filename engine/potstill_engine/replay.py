"""Runs training steps from CUDA graphs, since launching a small student's kernels one by one
takes several times as long as they run."""

from collections import Counter, deque
from collections.abc import Callable

import torch
from torch import Tensor

from potstill_engine.methods import Batch

# The first steps of a shape load kernels and choose algorithms, which cannot be recorded.
EAGER_STEPS = 1
_STEPS_AHEAD = 16


class Replay:
    """`step` must keep all its results in tensors that exist already."""

    def __init__(self) -> None:
        self._seen: Counter[object] = Counter()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Batch]] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()
        self._queued: deque[torch.cuda.Event] = deque()
        self._can_record = True

    def run(self, step: Callable[[Batch], None], batch: Batch) -> None:
        shape = tuple(tensor.shape for tensor in _tensors(batch))
        self._seen[shape] += 1
        if shape not in self._graphs and self._can_record and self._seen[shape] > EAGER_STEPS:
            self._record(step, batch, shape)
        if shape not in self._graphs:
            return step(batch)
        graph, recorded = self._graphs[shape]
        torch._foreach_copy_(_tensors(recorded), _tensors(batch))
        graph.replay()
        # Far ahead of the GPU, the host would pin many batches and misjudge `max_seconds`.
        self._queued.append(torch.cuda.current_stream().record_event())
        if len(self._queued) > _STEPS_AHEAD:
            self._queued.popleft().synchronize()
        return None

    def _record(self, step: Callable[[Batch], None], batch: Batch, shape: object) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool)
            # A model that reads a value back cannot be recorded. This finds that out harmlessly.
            torch.cuda.set_sync_debug_mode("error")
            try:
                step(batch)
            except RuntimeError:
                self._can_record = False
            finally:
                torch.cuda.set_sync_debug_mode("default")
                graph.capture_end()
        if self._can_record:
            self._graphs[shape] = graph, batch


def _tensors(batch: Batch) -> list[Tensor]:
    return [tensor for tensor in vars(batch).values() if tensor is not None]

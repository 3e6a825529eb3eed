"""Trains as few of the candidates as it takes to find the one that was asked for."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, inf, log2

from potstill.evidence import TrialRecord
from potstill.readers.data_file import Array
from potstill.spec import Goal
from potstill_engine import trials
from potstill_engine.checkpoints import Checkpoints
from potstill_engine.loop import Loop, Progress
from potstill_engine.search.candidates import Candidate
from potstill_engine.search.product import Product
from potstill_engine.students import Brief

# Latency is measured again for the report, and varies by about this much.
_LATENCY_HEADROOM = 1.15
# With limits alone, how many of the largest that fit are worth comparing.
_FINALISTS = 2


@dataclass
class Outcome:
    record: TrialRecord
    candidate: Candidate
    trial: trials.Trial
    progress: Progress
    product: Product
    fits: bool
    """Whether it is within the goal's limits."""


class Searcher:
    def __init__(self, brief: Brief, sample: Array) -> None:
        self._brief = brief
        self._job = brief.job
        self._sample = sample
        self._goal = brief.job.spec.goal or Goal.model_construct()
        self._checkpoints = Checkpoints(brief.job)
        self._expected = 1
        self._counts: dict[str, int] = {}
        self._best: Outcome | None = None
        self.records: list[TrialRecord] = []
        self.seconds_left = brief.job.spec.training.max_seconds or inf

    def run(self, ladders: list[list[Candidate]]) -> Outcome:
        if len(ladders) == len(ladders[0]) == 1:
            return self._train(ladders[0][0])
        ladders = [sorted(ladder, key=self._parameters) for ladder in ladders]
        if not self._job.spec.sweep:  # A student as large as its teacher is no use.
            most = self._brief.teacher.parameters
            useful = ([c for c in each if self._parameters(c) < most] for each in ladders)
            ladders = list(filter(None, useful)) or [ladders[0][:1]]
        smallest = min((ladder[0] for ladder in ladders), key=self._parameters)
        if self._goal.min_fidelity:
            self._expected = sum(ceil(log2(len(ladder) + 1)) for ladder in ladders)
            for ladder in ladders:
                self._descend(self._within_limits(ladder))
        else:
            kept = None if self._job.spec.sweep else _FINALISTS
            self._compare(c for each in ladders for c in self._within_limits(each)[::-1][:kept])
        return self._best or self._train(smallest)

    def teach(self, trial: trials.Trial, floor: float | None = None) -> Progress:
        loop = Loop(self._job, trial, self._checkpoints)
        progress = loop.run(seconds=self.seconds_left, floor=floor)
        self.seconds_left -= progress.seconds
        return progress

    def _descend(self, ladder: list[Candidate]) -> None:
        """Bisect for the smallest that reaches the goal."""
        if self._best and self._reaches(self._best):
            ladder = [c for c in ladder if self._parameters(c) <= self._best.record.parameters]
        low, high = 0, len(ladder) - 1
        while low <= high and self.seconds_left > 0:
            middle = (low + high) // 2
            # The largest may be the best that there is, so it runs to the end.
            floor = self._goal.min_fidelity if middle < len(ladder) - 1 else self._to_beat()
            if self._reaches(self._train(ladder[middle], floor)):
                high = middle - 1
            else:
                low = middle + 1

    def _compare(self, candidates: Iterable[Candidate]) -> None:
        waiting = list(candidates)
        self._expected = len(waiting)
        for candidate in waiting:
            if self.seconds_left > 0:
                self._train(candidate, self._to_beat())

    def _to_beat(self) -> float | None:
        if self._best is None:
            return None
        return min(self._best.progress.fidelity, self._goal.min_fidelity or 1)

    def _within_limits(self, ladder: list[Candidate]) -> list[Candidate]:
        """Size and speed do not depend on training, so this trains nothing."""

        def is_over(candidate: Candidate) -> bool:
            if self._parameters(candidate) > (self._goal.max_parameters or inf):
                return True
            if not (self._goal.max_bytes or self._goal.max_latency_ms):
                return False
            student = trials.build(self._brief, candidate.student, candidate.training)
            product = Product(student.eval(), self._sample)
            if self._fits(product, product.bytes_at_least):
                return False
            settings = trials.describe(student, candidate.method)
            self._record(settings, student.parameter_count(), product).outcome = "over_limit"
            return True

        return ladder[: bisect_left(ladder, True, key=is_over)]

    def _fits(self, product: Product, size: int) -> bool:
        most_ms = self._goal.max_latency_ms
        fast = most_ms is None or product.latency_ms * _LATENCY_HEADROOM <= most_ms
        return fast and size <= (self._goal.max_bytes or inf)

    def _train(self, candidate: Candidate, floor: float | None = None) -> Outcome:
        trained = sum(record.fidelity is not None for record in self.records)
        self._job.portion(trained, max(self._expected, trained + 1))
        student = trials.build(self._brief, candidate.student, candidate.training)
        trial = trials.set_up(
            self._brief, len(self.records), student, candidate.method, candidate.training
        )
        progress = self.teach(trial, floor)
        product = Product(student.cpu(), self._sample)
        record = self._record(trial.settings, student.parameter_count(), product)
        record.fidelity, record.margin = progress.fidelity, progress.margin
        record.outcome = "stopped_early" if progress.gave_up else "finished"
        if len(product.onnx) > (self._goal.max_bytes or inf) >= product.bytes_at_least:
            record.int8, record.bytes = True, product.bytes_at_least
            estimate = product.estimate_int8(self._brief.material, trial.judge)
            record.fidelity, record.margin = estimate.fidelity, estimate.margin
        fits = record.parameters <= (self._goal.max_parameters or inf)
        outcome = Outcome(
            record,
            candidate,
            trial,
            progress,
            product,
            fits and self._fits(product, record.bytes or 0),
        )
        self._best = max(filter(None, [self._best, outcome]), key=self._merit)
        return outcome

    def _record(
        self, settings: dict[str, object], parameters: int, product: Product
    ) -> TrialRecord:
        record = TrialRecord(
            number=len(self.records),
            settings=settings,
            parameters=parameters,
            bytes=len(product.onnx),
            latency_ms=product.latency_ms if self._job.spec.goal or self._job.spec.sweep else None,
            outcome="finished",
        )
        self.records.append(record)
        return record

    def _reaches(self, outcome: Outcome) -> bool:
        record, wanted = outcome.record, self._goal.min_fidelity
        return wanted is not None and (record.fidelity or 0) - (record.margin or 0) >= wanted

    def _merit(self, outcome: Outcome) -> tuple[float, ...]:
        reaches, record = self._reaches(outcome), outcome.record
        return (
            outcome.fits,
            reaches,
            -record.parameters * reaches,
            record.fidelity or 0,
            -record.parameters,
        )

    def _parameters(self, candidate: Candidate) -> int:
        key = candidate.student.model_dump_json()
        if key not in self._counts:
            student = trials.build(self._brief, candidate.student, candidate.training)
            self._counts[key] = student.parameter_count()
        return self._counts[key]

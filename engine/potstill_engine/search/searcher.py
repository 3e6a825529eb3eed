"""Trains as few of the candidates as it takes to find the one that was asked for."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil, inf, log2
from typing import Any

from potstill.evidence import TrialRecord
from potstill.spec import Goal
from potstill_engine import trials
from potstill_engine.checkpoints import Checkpoints
from potstill_engine.loop import Loop, Progress
from potstill_engine.search.workshop import Candidate, Product, Workshop

# Latency is measured again for the report, and varies by about this much.
_LATENCY_HEADROOM = 1.15
# With limits alone, how many of the largest that fit are worth comparing.
_FINALISTS = 2


@dataclass
class Outcome[Made: Product]:
    record: TrialRecord
    candidate: Candidate[Any]
    trial: trials.Trial
    progress: Progress
    product: Made
    fits: bool
    """Whether it is within the goal's limits."""
    earlier: list[trials.Trial]
    """The candidate's other trials, which led to this one."""


class Searcher[Made: Product]:
    def __init__(self, workshop: Workshop[Made]) -> None:
        self._workshop = workshop
        self._job = workshop.job
        self._goal = self._job.spec.goal or Goal.model_construct()
        self._checkpoints = Checkpoints(self._job)
        self._expected = 1
        self._counts: dict[str, int] = {}
        self._best: Outcome[Made] | None = None
        self.records: list[TrialRecord] = []
        self.seconds_left = self._job.spec.training.max_seconds or inf

    def run(self, ladders: list[list[Candidate[Any]]]) -> Outcome[Made]:
        chosen = self._choose(ladders)
        chosen.record.outcome = "chosen"
        return chosen

    def _choose(self, ladders: list[list[Candidate[Any]]]) -> Outcome[Made]:
        if len(ladders) == len(ladders[0]) == 1:
            return self._train(ladders[0][0])
        ladders = [sorted(ladder, key=self._parameters) for ladder in ladders]
        if not self._job.spec.sweep:  # A student as large as its teacher is no use.
            most = self._workshop.teacher_parameters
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

    def _descend(self, ladder: list[Candidate[Any]]) -> None:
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

    def _compare(self, candidates: Iterable[Candidate[Any]]) -> None:
        waiting = list(candidates)
        self._expected = len(waiting)
        for candidate in waiting:
            if self.seconds_left > 0:
                self._train(candidate, self._to_beat())

    def _to_beat(self) -> float | None:
        if self._best is None:
            return None
        return min(self._best.progress.fidelity, self._goal.min_fidelity or 1)

    def _within_limits(self, ladder: list[Candidate[Any]]) -> list[Candidate[Any]]:
        """Size and speed do not depend on training, so this trains nothing."""

        def is_over(candidate: Candidate[Any]) -> bool:
            if self._parameters(candidate) > (self._goal.max_parameters or inf):
                return True
            if not (self._goal.max_bytes or self._goal.max_latency_ms):
                return False
            student = self._workshop.build(candidate)
            product = self._workshop.product(student.eval())
            settings = trials.describe(student, candidate.method.spec)
            record = self._record(settings, student.parameter_count(), product)
            if self._fits(record, product.bytes_at_least):
                return False
            record.outcome = "over_limit"
            self.records.append(record)
            return True

        return ladder[: bisect_left(ladder, True, key=is_over)]

    def _fits(self, record: TrialRecord, size: int) -> bool:
        most_ms = self._goal.max_latency_ms
        fast = most_ms is None or (record.latency_ms or 0) * _LATENCY_HEADROOM <= most_ms
        return fast and size <= (self._goal.max_bytes or inf)

    def _train(self, candidate: Candidate[Any], floor: float | None = None) -> Outcome[Made]:
        outcome: Outcome[Made] | None = None
        for trial in self._workshop.trials(candidate, len(self.records)):
            trained = sum(record.fidelity is not None for record in self.records)
            self._job.portion(trained, max(self._expected * candidate.method.rounds, trained + 1))
            progress = self.teach(trial, floor)
            if outcome and progress.step < trial.recipe.steps:
                break  # A finished generation is better than half of the next.
            earlier = [*outcome.earlier, outcome.trial] if outcome else []
            outcome = self._judged(candidate, trial, progress, earlier)
            if progress.step < trial.recipe.steps:
                break
        assert outcome is not None
        self._best = max(filter(None, [self._best, outcome]), key=self._merit)
        return outcome

    def _judged(
        self,
        candidate: Candidate[Any],
        trial: trials.Trial,
        progress: Progress,
        earlier: list[trials.Trial],
    ) -> Outcome[Made]:
        student = trial.learner.student
        product = self._workshop.product(student.cpu())
        record = self._record(trial.settings, student.parameter_count(), product)
        self.records.append(record)
        record.fidelity, record.margin = progress.fidelity, progress.margin
        record.outcome = "stopped_early" if progress.gave_up else "finished"
        if product.size > (self._goal.max_bytes or inf) >= product.bytes_at_least:
            record.int8, record.bytes = True, product.bytes_at_least
            estimate = product.estimate_int8(trial.judge)
            record.fidelity, record.margin = estimate.fidelity, estimate.margin
        fits = record.parameters <= (self._goal.max_parameters or inf)
        fits = fits and self._fits(record, record.bytes or 0)
        return Outcome(record, candidate, trial, progress, product, fits, earlier)

    def _record(
        self, settings: dict[str, object], parameters: int, product: Product
    ) -> TrialRecord:
        return TrialRecord(
            number=len(self.records),
            settings=settings,
            parameters=parameters,
            bytes=product.size,
            latency_ms=product.latency_ms()
            if self._job.spec.goal or self._job.spec.sweep
            else None,
            outcome="finished",
        )

    def _reaches(self, outcome: Outcome[Made]) -> bool:
        record, wanted = outcome.record, self._goal.min_fidelity
        return wanted is not None and (record.fidelity or 0) - (record.margin or 0) >= wanted

    def _merit(self, outcome: Outcome[Made]) -> tuple[float, ...]:
        reaches, record = self._reaches(outcome), outcome.record
        return (
            outcome.fits,
            reaches,
            -record.parameters * reaches,
            record.fidelity or 0,
            -record.parameters,
        )

    def _parameters(self, candidate: Candidate[Any]) -> int:
        key = candidate.student.model_dump_json()
        if key not in self._counts:
            self._counts[key] = self._workshop.build(candidate).parameter_count()
        return self._counts[key]

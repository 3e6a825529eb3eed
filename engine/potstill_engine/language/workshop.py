"""Sets up trials of language models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from xxhash import xxh3_64_hexdigest

from potstill.readers.data_file import Array
from potstill.spec import ShallowStudent, StudentSpec
from potstill_engine import devices
from potstill_engine.job import Job
from potstill_engine.judge import Estimate
from potstill_engine.language import students, tokens
from potstill_engine.language.figures import share_of
from potstill_engine.language.labelling import Labeller
from potstill_engine.language.learner import TokenLearner
from potstill_engine.language.methods import TokenMethod
from potstill_engine.language.product import FolderProduct
from potstill_engine.language.students import LanguageStudent
from potstill_engine.rows import Ragged, Rows, pieces
from potstill_engine.search import Candidate, Workshop
from potstill_engine.sources import Source
from potstill_engine.teachers.language import LanguageTeacher
from potstill_engine.trials import Trial, describe, schedule


@dataclass(frozen=True)
class Lessons:
    """The validation rows, and then the training rows."""

    rows: Rows
    validation_rows: int
    soft_labels: Ragged | None
    """One for each token that is predicted."""


class TokenJudge:
    def estimate(self, indices: Array, student: Array) -> Estimate:
        share, worth = share_of(*student.T)
        return Estimate.of(share, share * (1 - share), worth)


class LanguageWorkshop(Workshop[FolderProduct]):
    def __init__(
        self,
        job: Job,
        teacher: LanguageTeacher,
        labeller: Labeller,
        lessons: Lessons,
        new_tokens: int,
    ) -> None:
        self.job = job
        self.teacher_parameters = teacher.parameters
        self._teacher, self._labeller = teacher, labeller
        self._lessons, self._new_tokens = lessons, new_tokens
        self._encoded: dict[str, tokens.Stored] = {}

    def build(self, candidate: Candidate[TokenMethod]) -> LanguageStudent:
        return students.build(candidate.student, self._teacher.model, self.job)

    def trials(self, candidate: Candidate[TokenMethod], first: int) -> Iterator[Trial]:
        method, training, device = candidate.method, candidate.training, self.job.order.device
        student = self.build(candidate).to(device)
        inputs = self._encode(student.model.tokeniser)
        validation, train = np.split(
            np.arange(len(self._lessons.rows)), [self._lessons.validation_rows]
        )
        student.rows, student.tokens = len(train), int(inputs.lengths(train).sum())
        student.tokens += len(train) * self._new_tokens * (method.answers == "sampled")
        source = Source(
            inputs, self._soft_labels, (train, validation), None, seed=training.seed, device=device
        )
        recipe = student.recipe(training.effort).overridden(training, len(train), device)
        pinned = self._teacher.pinned
        lengths = {
            "max_tokens": self._teacher.tokeniser.positions,
            "max_new_tokens": self._new_tokens,
        }
        settings = {
            **({"teacher": pinned} if pinned else {}),
            **describe(student, method.spec),
            "training": schedule(training, recipe, len(train)) | lengths,
        }
        cut = self.job.micro_batches / devices.batch_scale(device)
        learner = TokenLearner(
            student, method, self._labeller, self._new_tokens, cut, bf16=recipe.bf16
        )
        yield Trial(first, learner, source, TokenJudge(), recipe, settings)

    def product(self, student: LanguageStudent) -> FolderProduct:
        return FolderProduct(student)

    def sizes(self, family: StudentSpec) -> Sequence[StudentSpec]:
        if not isinstance(family, ShallowStudent):
            return [family]
        depth = self._teacher.model.transformer.config.num_hidden_layers
        return [ShallowStudent(layers=layers) for layers in range(1, max(2, depth))]

    def _encode(self, tokeniser: tokens.Tokeniser) -> tokens.Stored:
        key = xxh3_64_hexdigest(tokeniser.backend.to_str().encode())
        if key not in self._encoded:
            self._encoded[key] = tokens.Stored(Ragged(self.job.subfolder("student") / key))
            for indices in pieces(np.arange(len(self._lessons.rows)), 1024):
                self._encoded[key].append(tokeniser.encode(self._lessons.rows[indices]))
                self.job.advance(0)
        return self._encoded[key]

    def _soft_labels(self, indices: Array) -> torch.Tensor:
        if self._lessons.soft_labels is None:
            return torch.empty(0)
        packed, _ = self._lessons.soft_labels.joined(indices)
        return devices.send(torch.from_numpy(packed), self.job.order.device)

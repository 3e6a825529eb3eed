"""Compares a teacher with its student, before and after training, on the evaluated rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from potstill.evidence import Objective, Sample
from potstill.inputs.text import like_lengths
from potstill.readers.data_file import Array
from potstill_engine import devices
from potstill_engine.evidence.groups import plain
from potstill_engine.job import Job
from potstill_engine.language import figures, tokens
from potstill_engine.language.figures import Scores
from potstill_engine.language.methods import TokenMethod
from potstill_engine.language.model import LanguageModel
from potstill_engine.rows import Rows, pieces

_BATCH_TOKENS = 1024
_SAMPLES, _SAMPLE_TOKENS, _OPENING_WORDS = 3, 40, 16


@dataclass(frozen=True)
class Examiner:
    job: Job
    rows: Rows
    method: TokenMethod
    new_tokens: int
    teacher: LanguageModel
    before: LanguageModel
    after: LanguageModel

    @property
    def same_tokens(self) -> bool:
        return self.teacher.tokeniser is self.before.tokeniser

    def scores(self) -> list[Scores]:
        """The teacher's, and the student's before and after."""
        models = [self.teacher, self.before, self.after]
        if self.same_tokens:
            return self._score(models, self.teacher)
        return [self._score([model], model)[0] for model in models]

    def objective(self, before: Scores, after: Scores) -> Objective:
        name = self.method.objective
        if self.method.answers == "sampled":
            before, after = (
                self._score([self.teacher, m], m, sampled=True)[1]
                for m in (self.before, self.after)
            )
        return Objective(name=name, before=before.mean(name), after=after.mean(name))

    def samples(self) -> list[Sample]:
        rows = self.rows[np.arange(min(_SAMPLES, len(self.rows)))]
        write = self._answers if self.teacher.tokeniser.causal else self._fillings
        written = [write(model, rows) for model in (self.teacher, self.before, self.after)]
        return [
            Sample(
                prompt=plain(prompt),
                teacher=plain(theirs),
                student_before=plain(before),
                student=plain(after),
            )
            for (prompt, theirs), (_, before), (_, after) in zip(*written, strict=True)
        ]

    def _score(
        self, models: list[LanguageModel], reader: LanguageModel, *, sampled: bool = False
    ) -> list[Scores]:
        job = self.job
        cut = job.micro_batches / devices.batch_scale(job.order.device)
        is_drawn = sampled or not reader.tokeniser.causal

        def batches() -> Iterator[Tensor]:
            for indices in pieces(np.arange(len(self.rows)), 1024):
                rows = reader.tokeniser.encode(self.rows[indices])
                for group in like_lengths(
                    np.array(list(map(len, rows))), max(1, int(_BATCH_TOKENS / cut))
                ):
                    batch = tokens.padded([rows[at] for at in group]).to(job.order.device)
                    seed = int(indices[group[0]])
                    yield (
                        self.method.rows(batch, reader, self.new_tokens, seed)
                        if is_drawn
                        else batch
                    )

        return figures.score(models, batches(), cut, lambda: job.advance(0))

    def _answers(self, model: LanguageModel, rows: Array) -> list[tuple[str, str]]:
        """Plain text is continued from its first words."""
        tokeniser, most = model.tokeniser, min(_SAMPLE_TOKENS, self.new_tokens)
        shown, prompts = [], []
        for row in rows:
            opening = " ".join(row[1].split()[:_OPENING_WORDS])
            shown.append(json.loads(row[0])[-1]["content"] if row[0] else opening)
            ids = tokeniser.prompt(row, most) if row[0] else tokeniser.backend.encode(opening).ids
            prompts.append(ids if row[0] else ids[-tokeniser.positions // 2 :] or [0])
        return list(zip(shown, map(tokeniser.decode, model.generate(prompts, most)), strict=True))

    @torch.no_grad()
    def _fillings(self, model: LanguageModel, rows: Array) -> list[tuple[str, str]]:
        tokeniser = model.tokeniser
        stored = tokens.padded([row[:_SAMPLE_TOKENS] for row in tokeniser.encode(rows)])
        batch = self.method.rows(stored.to(self.job.order.device), model, 0, 0)
        chosen, mask = model.head()(model(batch)[0]).argmax(dim=2), tokeniser.library.mask_token_id
        return [
            (
                tokeniser.backend.decode(
                    row[:, 0].where(~gaps, mask)[row[:, 0] != tokens.NONE].tolist(), False
                ),
                " | ".join(tokeniser.decode([token]).strip() for token in filled[gaps].tolist()),
            )
            for row, gaps, filled in zip(batch, tokens.scored(batch), chosen, strict=True)
        ]

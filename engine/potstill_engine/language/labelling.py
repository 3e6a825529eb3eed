"""Has a language model answer prompts and label tokens, unless an earlier job already has."""

import json

import numpy as np
import torch
from torch import Tensor

from potstill.errors import InputError
from potstill.inputs.text import like_lengths
from potstill.readers.data_file import Array
from potstill_engine import devices
from potstill_engine.job import Job
from potstill_engine.language import tokens
from potstill_engine.language.methods.reverse_kl import divergences
from potstill_engine.language.rows import UNFINISHED
from potstill_engine.language.top_k import TopK
from potstill_engine.precision import Precision
from potstill_engine.rows import fingerprints
from potstill_engine.shards import Shards
from potstill_engine.teachers import eight_bits
from potstill_engine.teachers.language import LanguageTeacher

_BATCH_TOKENS = 1024
# Decoding reads every weight for each token, so it gains from far larger batches.
_DECODED_TOKENS = 8192
# The KL from its own float32 answers that less precision may cost the teacher, in nats a token.
_TOLERANCE = 0.01


class Labeller:
    def __init__(
        self, job: Job, teacher: LanguageTeacher, top_k: TopK, new_tokens: int, precision: Precision
    ) -> None:
        self._job, self._teacher = job, teacher
        self.top_k = top_k
        self.model, self.head = teacher.at(precision)
        self.precision = precision
        self._new_tokens = new_tokens
        self._scale = devices.batch_scale(job.order.device) / job.micro_batches
        self.answers = Shards(job, teacher, "answers", self.precision, new_tokens)
        self.labels = Shards(job, teacher, "top k", self.precision, top_k.temperatures, top_k.k)

    @torch.no_grad()
    def fastest(self, sample: Tensor) -> Labeller:
        """One at the teacher's fast precision if that agrees on `sample`, or else this one."""
        teacher, sample = self._teacher, sample.to(self._job.order.device)
        if not teacher.fast:
            return self
        real, some = sample[..., 0] != tokens.NONE, next(self.model.chunks(sample[..., 0].numel()))

        def logits(each: Labeller) -> Tensor:
            return each.head(each.model(sample)[0][real][some])

        with eight_bits.measuring(self.model, teacher.sizes):
            exact = logits(self)
        fast = Labeller(self._job, teacher, self.top_k, self._new_tokens, teacher.fast)
        return fast if divergences(exact, logits(fast)).mean() <= _TOLERANCE else self

    def answer(self, role: str, rows: Array) -> list[str]:
        """The teacher's greedy answer to each row's prompt."""
        keys = fingerprints(rows[:, :1])
        answers: list[str] = json.loads(self.answers.get(role, keys, lambda: self._answer(rows)))
        return answers

    def label(self, role: str, rows: list[Array]) -> Array:
        """A packed soft label for each token that is predicted in these encoded rows."""
        keys = np.concatenate([fingerprints(row[None]) for row in rows])
        content = self.labels.get(role, keys, lambda: self._label(rows))
        return np.frombuffer(content, np.uint8).reshape(-1, self.top_k.bytes)

    def _answer(self, rows: Array) -> bytes:
        tokeniser, answers = self.model.tokeniser, [""] * len(rows)
        prompts = [tokeniser.prompt(row, self._new_tokens) for row in rows]
        lengths = np.array(list(map(len, prompts))) + self._new_tokens
        for group in like_lengths(lengths, int(_DECODED_TOKENS * self._scale)):
            written = self.model.generate([prompts[at] for at in group], self._new_tokens)
            for at, ids in zip(group, written, strict=True):
                ended = ids[-1] in tokeniser.stops
                answers[at] = tokeniser.decode(ids[: len(ids) - ended]) + UNFINISHED * (not ended)
            self._job.advance(0)
        return json.dumps(answers).encode()

    @torch.inference_mode()
    def _label(self, rows: list[Array]) -> bytes:
        labels = [b""] * len(rows)
        lengths = np.array(list(map(len, rows)))
        for group in like_lengths(lengths, max(1, int(_BATCH_TOKENS * self._scale))):
            batch = tokens.padded([rows[at] for at in group]).to(self._job.order.device)
            scored = tokens.scored(batch)
            hidden, actual = self.model(batch)[0][scored], batch[..., 1][scored]
            if not hidden.isfinite().all():
                message = "The teacher's output is NaN or infinite. Check its weights."
                raise InputError("teacher_not_finite", message)
            packed = torch.empty(len(hidden), self.top_k.bytes, dtype=torch.uint8)
            for at in self.model.chunks(len(hidden), 1 / self._scale):
                packed[at] = self.top_k.pack(self.head(hidden[at]), actual[at])
            for row, part in zip(group, packed.split(scored.sum(dim=1).tolist()), strict=True):
                labels[row] = part.numpy().tobytes()
            self._job.advance(0)
        return b"".join(labels)

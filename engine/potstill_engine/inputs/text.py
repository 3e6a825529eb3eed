"""Texts and pairs of texts."""

from math import ceil
from zlib import crc32

import numpy as np

from potstill.inputs import TextInput
from potstill.readers.data_file import Array
from potstill.spec import (
    Effort,
    PretrainedStudent,
    ShallowStudent,
    StaticStudent,
    StudentSpec,
    TextCnnStudent,
)
from potstill_engine.inputs.base import InputKind, Synthesiser
from potstill_engine.job import Job
from potstill_engine.rows import Rows
from potstill_engine.tasks import Task

# Synthetic rows for each real one. A transformer already knows the language, so it needs fewer.
_SYNTHETIC_SHARE = {"quick": 1, "standard": 16, "thorough": 64}
_TRANSFORMER_SHARE = {"quick": 0, "standard": 4, "thorough": 16}
# The most that labelling may cost, in multiplications.
_MAX_WORK = {"quick": 3e12, "standard": 6e13, "thorough": 3e14}
_QUICK_ROWS = (1_000, 20_000)
_SHARD_BYTES = 1 << 18
_BYTES_A_TOKEN = 4.5
_HASHED_WORDS = 2048
_VOCABULARY_ROWS = 4096


class TextKind(InputKind):
    default_student: StudentSpec = TextCnnStudent()
    students = ("text_cnn", "static", "shallow", "pretrained")
    sketch_has_units = False

    def choose_student(self, job: Job, task: Task, named: StudentSpec | None) -> None:
        pairs = isinstance(self.teacher.input, TextInput) and self.teacher.input.texts == 2
        if task.name == "embedding":
            self.default_student = StaticStudent()
        elif pairs and job.order.hub and self.teacher.parameters > 18_000_000:
            # Comparing two texts takes attention. The catalogue's model has 4.4M parameters.
            self.default_student = PretrainedStudent()
        self._families: list[StudentSpec] = [StaticStudent()]
        if task.name != "embedding":
            self._families = [TextCnnStudent(), *[PretrainedStudent()] * job.order.hub]
        super().choose_student(job, task, named)

    @property
    def families(self) -> list[StudentSpec]:
        return [*self._families, ShallowStudent()]

    def show(self, row: Array) -> tuple[str, str | None]:
        return " ‖ ".join(text[:400] for text in row), None

    def sketch(self, rows: Array) -> Array:
        """Which words it uses, hashed, as a vector of length 1."""
        counts = np.zeros((len(rows), _HASHED_WORDS))
        for at, row in enumerate(rows):
            words = _words(" ".join(row).lower())[0]
            counts[at, [crc32(word.encode()) % _HASHED_WORDS for word in words]] = 1
        return np.asarray(counts / np.sqrt(counts.sum(axis=1, keepdims=True)).clip(1))

    def most_rows(self, effort: Effort, rows: Rows) -> int | None:
        if effort != "quick":
            return None
        return int(np.clip(_MAX_WORK[effort] / self._work(rows.row_bytes), *_QUICK_ROWS))

    def shard_rows(self, rows: Rows) -> int:
        # Fixed once known, since synthetic rows change the mean length.
        if not hasattr(self, "_shard_rows"):
            self._shard_rows = int(np.clip(_SHARD_BYTES // rows.row_bytes, 64, 4096))
        return self._shard_rows

    def synthetic_rows(self, effort: Effort, rows: Rows, training_rows: int) -> int:
        light = self.student.name in ("text_cnn", "static", "same")
        share = (_SYNTHETIC_SHARE if light else _TRANSFORMER_SHARE)[effort]
        budget = _MAX_WORK[effort]
        if effort == "quick":  # Real rows come first.
            budget = max(0, budget - training_rows * self._work(rows.row_bytes))
        affordable = budget // self._work(rows.row_bytes / 2)  # They are about half as long.
        wanted, shard = min(share * training_rows, affordable), self.shard_rows(rows)
        return ceil(wanted) if wanted < shard else round(wanted / shard) * shard

    def synthesiser(self, rows: Rows, sources: Array) -> Synthesiser:
        assert isinstance(self.teacher.input, TextInput)
        tokenizer = self.teacher.input.tokenizer
        special = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        mask = next((token for token in special if "mask" in token.lower()), "")

        def make(count: int, random: np.random.Generator) -> Array:
            words = [
                word
                for text in rows[random.choice(sources, _VOCABULARY_ROWS)].flat
                for word in _words(text)[0][:200]
            ]
            chosen = rows[random.choice(sources, count)]
            made = [_varied(text, words or [mask], mask, random) for text in chosen.flat]
            return np.array(made, object).reshape(chosen.shape)

        return make

    def _work(self, row_bytes: float) -> float:
        tokens = min(row_bytes / _BYTES_A_TOKEN + 2, 512)
        return tokens * (self.teacher.work or self.teacher.parameters)


def _words(text: str) -> tuple[list[str], str]:
    """The words and what joins them. A script without spaces goes by its characters."""
    words = text.split()
    unspaced = len(text) > 15 * len(words) and not text.isascii()
    return (list(text), "") if unspaced else (words, " ")


def _varied(text: str, vocabulary: list[str], mask: str, random: np.random.Generator) -> str:
    """A span of `text`, with some words masked or replaced. Tang et al. 2019, section 3.3."""
    words, joint = _words(text)
    words = words[:400]
    length = ceil(len(words) * random.random())
    start = random.integers(len(words) - length + 1)
    span = words[start : start + length]
    for at in np.flatnonzero(random.random(len(span)) < 0.15):
        span[at] = mask if random.random() < 0.2 else vocabulary[random.integers(len(vocabulary))]
    return joint.join(span)

"""One text or a pair of texts a row, held as strings in an array of one or two columns."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import PrivateAttr
from tokenizers import Encoding, Tokenizer

from potstill.errors import InputError
from potstill.inputs.base import ModelInput
from potstill.readers import texts
from potstill.readers.data_file import Array, Chunk, DataFile
from potstill.readers.formats import damaged

TOKENIZER = "tokenizer.json"

_BATCH_TOKENS = 4096
# The padding that costs about as much as starting another batch.
_BATCH_PADDING = 48


class TextInput(ModelInput):
    kind: Literal["text"] = "text"
    inputs: list[str]
    """The model's int64 inputs, of shape (rows, tokens) and padded on the right."""
    max_tokens: int
    """A longer row is cut to this many, by the tokenizer."""
    pad_id: int
    texts: Literal[1, 2] | None = None
    """How many texts make a row. None until data fixes it."""
    columns: str | tuple[str, str] | None = None
    """Where the transfer set held them, which is the first place to look in other files."""
    _tokenizer: Tokenizer = PrivateAttr()

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    def use(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        side = (tokenizer.truncation or {}).get("direction", "right")
        tokenizer.enable_truncation(self.max_tokens, direction=side)
        self._tokenizer = tokenizer

    def load(self, folder: Path) -> None:
        try:
            self.use(Tokenizer.from_file(str(folder / TOKENIZER)))
        except Exception as error:  # The library raises nothing narrower.
            raise damaged(TOKENIZER, error) from error

    def read(self, file: DataFile) -> Iterator[Chunk]:
        if self.texts is None:
            self.columns = file.options.input
        for chunk in self._chunks(file):
            self._check_width(chunk.rows)
            yield chunk

    def take(self, rows: Any) -> Array:
        """From a list of strings, or of pairs of strings."""
        array = np.array([rows] if isinstance(rows, str) else rows, object)
        if not (array.size and array.ndim <= 2 and all(isinstance(x, str) for x in array.flat)):
            raise InputError("wrong_type", "Give a list of strings, or of pairs of strings.")
        self._check_width(array := array.reshape(len(array), -1))
        return array

    def tokenize(self, rows: Array) -> list[Encoding]:
        given = rows[:, 0].tolist() if rows.shape[1] == 1 else list(map(tuple, rows))
        encodings: list[Encoding] = self._tokenizer.encode_batch_fast(given)
        return encodings

    def feed(self, rows: Array) -> dict[str, Array]:
        return self._padded(self.tokenize(rows))

    def feeds(self, rows: Array, scale: int = 1) -> Iterator[tuple[Array, dict[str, Array]]]:
        """Rows of like length go together, so that little time is spent on padding."""
        encodings = self.tokenize(rows)
        lengths = np.array(list(map(len, encodings)))
        # On a device that takes larger batches, starting one costs a larger share of it too.
        for indices in like_lengths(lengths, scale * _BATCH_TOKENS, scale**2 * _BATCH_PADDING):
            yield indices, self._padded([encodings[index] for index in indices])

    def _padded(self, encodings: list[Encoding]) -> dict[str, Array]:
        lengths = np.array(list(map(len, encodings)))
        mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
        ids, types = np.full(mask.shape, self.pad_id, np.int64), np.zeros(mask.shape, np.int64)
        ids[mask] = list(chain.from_iterable(encoding.ids for encoding in encodings))
        if "token_type_ids" in self.inputs:
            types[mask] = list(chain.from_iterable(encoding.type_ids for encoding in encodings))
        named = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": types}
        return {name: named[name] for name in self.inputs}

    def _chunks(self, file: DataFile) -> Iterator[Chunk]:
        if self.columns and not file.options.input:
            options = file.options.model_copy(update={"input": self.columns})
            chunks = texts.read(replace(file, options=options))
            try:
                return chain([next(chunks)], chunks)
            except InputError as error:
                if error.param != "input" or self.texts == 2:
                    raise
        return texts.read(file)

    def _check_width(self, rows: Array) -> None:
        self.texts = self.texts or (1 if rows.shape[1] == 1 else 2)
        if rows.shape[1] != self.texts:
            wanted = "one text" if self.texts == 1 else "a pair of texts"
            message = f"The model takes {wanted} for each row, and these have {rows.shape[1]}."
            raise InputError("wrong_shape", message, "input")


def like_lengths(lengths: Array, tokens: int, padding: float = np.inf) -> Iterator[Array]:
    """Groups of indices, shortest rows first, of at most `tokens` with at most `padding`."""
    order = np.argsort(lengths, kind="stable")
    ordered = np.maximum(lengths[order], 1)
    start = 0
    while start < len(order):
        window = ordered[start : start + tokens]
        padded = window * np.arange(1, len(window) + 1)
        count = max(1, int(((padded <= tokens) & (padded - window.cumsum() <= padding)).sum()))
        yield order[start : start + count]
        start += count

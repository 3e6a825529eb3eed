"""Rows as tokens. Each position is a pair: the model's input, and the token to predict there.

Either is `NONE` where there is none: in padding, and in a prompt.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from potstill.readers.data_file import Array
from potstill_engine import devices
from potstill_engine.language.rows import UNFINISHED
from potstill_engine.pretrained.folders import refusing
from potstill_engine.rows import Ragged
from potstill_engine.students import Encoded

NONE = -1


class Tokeniser:
    def __init__(self, library: Any, stops: list[int], positions: int, *, causal: bool) -> None:
        self.library = library
        """As transformers has it, with any chat template."""
        self.stops = stops
        """The tokens that end an answer."""
        self.positions = positions
        """The most tokens in a row."""
        self.causal = causal
        self.backend = Tokenizer.from_str(library.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        self.size = max(self.backend.get_vocab().values()) + 1

    def prompt(self, row: Array, room: int = 1) -> list[int]:
        """A long one loses its start, to leave `room` for an answer or else half the positions."""
        messages = json.loads(row[0])
        if self.library.chat_template:
            with refusing("apply the model's chat template"):
                text = self.library.apply_chat_template(
                    messages, add_generation_prompt=True, tokenize=False
                )
        else:
            text = "\n\n".join(message["content"] for message in messages)
        ids: list[int] = self.backend.encode(
            text, add_special_tokens=not self.library.chat_template
        ).ids
        return ids[-(self.positions - min(room, self.positions // 2)) :] or [0]

    def encode(self, rows: Array) -> list[Array]:
        """For a masked model, every ordinary token is its own target until some are masked."""
        # Not the answers to prompts, which are encoded below without special tokens.
        plain = self.backend.encode_batch_fast(np.where(rows[:, 0] == "", rows[:, 1], "").tolist())
        encoded = []
        for row, encoding in zip(rows, plain, strict=True):
            if not self.causal:
                ids = np.array(encoding.ids)
                kept = np.r_[: min(len(ids), self.positions) - 1, len(ids) - 1]
                targets = np.where(encoding.special_tokens_mask, NONE, ids)
                encoded.append(np.c_[ids, targets][kept].astype(np.int32))
            elif row[0]:
                text = row[1].removesuffix(UNFINISHED)
                answer = self.backend.encode(text, add_special_tokens=False).ids
                answer += self.stops[: text == row[1]]
                encoded.append(self.joined(self.prompt(row, len(answer)), answer))
            else:
                encoded.append(self.joined(encoding.ids[:1] or [0], encoding.ids[1:]))
        return encoded

    def joined(self, prompt: list[int], answer: list[int]) -> Array:
        """A causal model's row, in which only the answer is predicted."""
        ids = np.array([*prompt, *answer][: self.positions], np.int32)
        targets = np.r_[[NONE] * (len(prompt) - 1), ids[len(prompt) :]]
        return (
            np.c_[ids[:-1], targets].astype(np.int32)
            if answer
            else np.c_[ids, [NONE] * len(ids)].astype(np.int32)
        )

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self.backend.decode(list(ids), skip_special_tokens=True)
        return text


class Stored(Encoded):
    """Encoded rows on disk."""

    def __init__(self, store: Ragged) -> None:
        self.store = store

    def __getitem__(self, indices: Array) -> Tensor:
        values, lengths = self.store.joined(indices)
        return padded(np.split(values, np.cumsum(lengths)[:-1]))

    def append(self, rows: list[Array]) -> None:
        self.store.append(np.concatenate(rows), np.array(list(map(len, rows))))

    def on(self, device: str) -> devices.Supply:
        return lambda indices: devices.send(self[indices], device)

    def lengths(self, indices: Array) -> Array:
        return self.store.lengths(indices)


def padded(rows: Sequence[Array]) -> Tensor:
    tensors = [torch.from_numpy(row).long() for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=NONE)


def scored(tokens: Tensor) -> Tensor:
    """Where there is a token to predict. By position, since padding may also be a real token."""
    return tokens[..., 1] != NONE


def predicted(row: Array) -> int:
    return int((row[:, 1] != NONE).sum())


def prompts(tokens: Tensor) -> list[list[int]]:
    """Each row's inputs, up to its first prediction."""
    firsts = scored(tokens).int().argmax(dim=1).tolist()
    return [row[: first + 1] for row, first in zip(tokens[..., 0].tolist(), firsts, strict=True)]

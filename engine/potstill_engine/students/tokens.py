"""What students of text share: rows as one tensor of tokens, and a start from the teacher's."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_64_hexdigest

from potstill.inputs import TextInput
from potstill.inputs.text import TOKENIZER
from potstill.readers.data_file import Array
from potstill_engine import devices
from potstill_engine.onnx_graph import Graph
from potstill_engine.rows import Ragged, Rows, pieces
from potstill_engine.students.base import Brief, Encoded, Student

# A token is its id, plus this if it is in a pair's second text. Padding is −1.
_SECOND = 1 << 30
_ROWS_AT_A_TIME = 4096
_COUNTED_ROWS = 200_000


class TokenStudent(Student):
    def __init__(self, brief: Brief, model_input: TextInput) -> None:
        super().__init__()
        self.brief = brief
        self.input = model_input

    def encode(self, rows: Array) -> Tensor:
        return _padded(*_tokenized(self.input, rows))

    def encoded(self, rows: Rows) -> _Tokens:
        has_types = "token_type_ids" in self.input.inputs
        key = xxh3_64_hexdigest(f"{has_types}{self.input.tokenizer.to_str()}".encode())
        if key not in self.brief.shared:
            store = Ragged(self.brief.job.subfolder("student") / key)
            for indices in pieces(np.arange(len(rows)), _ROWS_AT_A_TIME):
                store.append(*_tokenized(self.input, rows[indices]))
                self.brief.job.advance(0)
            self.brief.shared[key] = _Tokens(store)
        stored: _Tokens = self.brief.shared[key]
        return stored

    def token_counts(self) -> Array:
        """How often each token occurs in the real training rows."""
        material = self.brief.material
        counts = np.zeros(self.input.tokenizer.get_vocab_size())
        store = self.encoded(material.rows).store
        for indices in pieces(material.split.train[:_COUNTED_ROWS], _ROWS_AT_A_TIME):
            tokens, _ = store.joined(indices)
            counts += np.bincount(tokens % _SECOND, minlength=len(counts))
        return counts

    def files(self) -> dict[str, bytes]:
        return {TOKENIZER: self.input.tokenizer.to_str().encode()}

    def declare_inputs(self, graph: Graph) -> dict[str, str]:
        return {name: graph.input(name, np.int64, [None]) for name in self.input.inputs}


def unpacked(tokens: Tensor, pad_id: int = 0) -> dict[str, Tensor]:
    """As a transformer's inputs."""
    real = tokens >= 0
    return {
        "input_ids": torch.where(real, tokens % _SECOND, pad_id),
        "attention_mask": real.long(),
        "token_type_ids": (tokens >= _SECOND).long(),
    }


def narrowed(teacher_input: TextInput) -> TextInput:
    """The teacher's tokenizer, for a student that needs to tell texts apart only in a pair."""
    pairs = teacher_input.texts == 2
    kept = [name for name in teacher_input.inputs if pairs or name != "token_type_ids"]
    return teacher_input.model_copy(update={"inputs": kept})


def single_token_answers(brief: Brief, counts: Array, most: int) -> Tensor | None:
    """The teacher's answer to each token alone, if it can give one.

    It is asked about the `most` commonest. The rest are estimated from their vectors.
    """
    if brief.teacher.token_vectors is None or brief.labeller is None:
        return None
    vectors = brief.teacher.token_vectors[: len(counts)].cpu()
    asked = np.sort(np.argsort(-counts, kind="stable")[:most])
    answers = torch.from_numpy(
        np.concatenate([brief.labeller.label_tokens(ids) for ids in pieces(asked, 4096)])
    ).nan_to_num(0, 0, 0)
    if len(asked) == len(counts):
        return answers
    centre, mean = vectors[asked].mean(dim=0), answers.mean(dim=0)
    known = vectors[asked] - centre
    gram = known.T @ known
    gram.diagonal().add_(0.1 * gram.diagonal().mean())
    estimates: Tensor = mean + (vectors - centre) @ torch.linalg.solve(
        gram, known.T @ (answers - mean)
    )
    estimates[asked] = answers
    return estimates


def principal_axes(vectors: Tensor, count: int) -> Tensor:
    """The `count` directions that hold most of `vectors`, as columns. Missing ones are zero."""
    axes: Tensor = torch.linalg.eigh((vectors.T @ vectors).double()).eigenvectors.flip(1).float()
    return torch.nn.functional.pad(axes, (0, count - axes.shape[1]))


class _Tokens(Encoded):
    def __init__(self, store: Ragged) -> None:
        self.store = store

    def on(self, device: str) -> devices.Supply:
        return lambda indices: devices.send(_padded(*self.store.joined(indices)), device)

    def lengths(self, indices: Array) -> Array:
        return self.store.lengths(indices)


def _tokenized(model_input: TextInput, rows: Array) -> tuple[Array, Array]:
    encodings = model_input.tokenize(rows)
    tokens = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32)
    if "token_type_ids" in model_input.inputs and rows.shape[1] == 2:
        types = np.fromiter(chain.from_iterable(each.type_ids for each in encodings), np.int32)
        tokens += _SECOND * types.clip(0, 1)
    return tokens, np.fromiter(map(len, encodings), np.int64, len(rows))


def _padded(tokens: Array, lengths: Array) -> Tensor:
    real = np.arange(lengths.max(initial=1)) < lengths[:, None]
    padded = np.full(real.shape, -1, np.int64)
    padded[real] = tokens
    return torch.from_numpy(padded)

"""A language model's rows, as text: a prompt in JSON or nothing, and what follows it."""

import json
from collections.abc import Iterator
from itertools import batched, groupby

import numpy as np
from tokenizers import Tokenizer

from potstill.errors import InputError
from potstill.readers import passages
from potstill.readers.data_file import Chunk, DataFile
from potstill.readers.passages import Passage

UNFINISHED = "\0"
"""Ends an answer that was cut off, which must not teach the student to stop there."""

_CHUNK_ROWS = 1024
_BUFFERED_CHARACTERS = 1 << 16
# A short text is cut finer, so that there are rows to validate and evaluate on.
_LEAST_WINDOWS, _LEAST_TOKENS = 48, 16


def read(
    file: DataFile,
    tokenizer: Tokenizer,
    window: int,
    *,
    as_prompts: bool,
    may_shorten: bool,
    has_template: bool = True,
) -> Iterator[Chunk]:
    """Plain text is cut into windows of `window` tokens."""

    def rows() -> Iterator[tuple[str, str]]:
        for runs_on, some in groupby(
            passages.read(file, as_prompts=as_prompts), lambda p: p.runs_on
        ):
            if runs_on:
                yield from _windows(some, tokenizer, window, may_shorten)
                continue
            for passage in some:
                if passage.prompt:
                    last = passage.prompt[-1]
                    # Nothing else would part them. An answer that starts with a space runs on.
                    if (
                        not has_template
                        and last["content"][-1:].strip()
                        and passage.text[:1].strip()
                    ):
                        last["content"] += "\n\n"
                    yield json.dumps(passage.prompt, ensure_ascii=False), passage.text
                else:
                    yield from _windows(iter([passage]), tokenizer, window, False)

    found = False
    for part in batched(rows(), _CHUNK_ROWS, strict=False):
        found = True
        yield Chunk(np.array(part, object))
    if not found:
        raise InputError("no_rows", "The file holds no text of two tokens or more.")


def _windows(
    parts: Iterator[Passage], tokenizer: Tokenizer, window: int, may_shorten: bool
) -> Iterator[tuple[str, str]]:
    rest, has_ended = "", False
    while not has_ended:
        buffer, size = [rest], 0
        while size < _BUFFERED_CHARACTERS and (part := next(parts, None)):
            buffer.append(part.text)
            size += len(part.text)
        text, has_ended = "".join(buffer), size < _BUFFERED_CHARACTERS
        if not text.strip():
            continue
        ends = [end for _, end in tokenizer.encode(text, add_special_tokens=False).offsets]
        if has_ended and may_shorten:
            window = min(window, max(_LEAST_TOKENS, len(ends) // _LEAST_WINDOWS))
        may_shorten, start = False, 0
        # The last tokens may run on into the next lines, so they wait for those.
        for end in ends[window - 1 : len(ends) - (not has_ended) : window]:
            if text[start:end].strip():
                yield "", text[start:end]
            start = end
        rest = text[start:]
        if has_ended and len(ends) % window > 1 and rest.strip():
            yield "", rest

"""What a language model learns from: running text, documents, prompts and chats."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from potstill.errors import InputError
from potstill.readers import columnar, json_lines, lines, tables, texts, wrappers
from potstill.readers.data_file import DataFile
from potstill.readers.table import Table, as_text, matches

Message = dict[str, str]

_CHATS = ("messages", "conversations", "conversation")
_PROMPTS = ("prompt", "instruction", "question")
_CONTEXTS = ("input", "context")
_ANSWERS = ("completion", "output", "response", "answer")


@dataclass(frozen=True)
class Passage:
    prompt: list[Message]
    """Empty for plain text."""
    text: str
    """After a prompt, its answer, which may be empty."""
    runs_on: bool = False
    """Whether it belongs to one text with its neighbours, as the lines of a book do."""


def read(file: DataFile, *, as_prompts: bool) -> Iterator[Passage]:
    """With `as_prompts`, each line or cell of plain text is a prompt."""
    for option in ("label", "label_folders", "slice"):
        if getattr(file.options, option):
            raise InputError("inapplicable", f"A language model has no use for `{option}`.", option)
    file = wrappers.unwrap(file)
    kind = tables.format_of(file)
    if kind in ("json", "parquet") and (
        keys := _chat_keys(file, next(_records(file), ("", {}))[1])
    ):
        return (_chat(place, record, keys) for place, record in _records(file))
    if (
        kind == "text"
        and lines.suffix(file) in (".json", ".jsonl", ".ndjson")
        and lines.first(file)
    ):
        next(json_lines.records(file))  # Which names the line that is not JSON.
    if kind == "text" and texts.is_lines(file) and not _has_prompt_header(file):
        if not as_prompts:
            return (Passage([], line, runs_on=True) for line in lines.read(file))
    elif found := _prompt_columns(file):
        return _answered(*found)
    cells = (cell for chunk in texts.read(file) for cell in chunk.rows[:, 0])
    return (Passage([_user(cell)], "") if as_prompts else Passage([], cell) for cell in cells)


def _user(content: str) -> Message:
    return {"role": "user", "content": content}


def _records(file: DataFile) -> Iterator[tuple[str, dict[str, Any]]]:
    if tables.format_of(file) == "json":
        return ((f"Line {line}", record) for line, record in json_lines.records(file))
    return ((f"Row {at} (counting from 0)", x) for at, x in enumerate(columnar.records(file)))


def _chat_keys(file: DataFile, first: dict[str, Any]) -> list[str]:
    """Where the turns and the answer are, if it holds chats. Refuses other nested cells."""
    given = file.options.input
    named = [given] if isinstance(given, str) else list(given or ())
    keys = named or [*_CHATS, *_PROMPTS, *_ANSWERS]
    if any(isinstance(first.get(key), list) for key in keys):
        return keys
    for key in named or [*keys, *_CONTEXTS, *texts.USUAL_NAMES]:
        if isinstance(first.get(key), list | dict):
            raise InputError("wrong_type", f"The column {key!r} holds nested values, not text.")
    return []


def _chat(place: str, record: dict[str, Any], keys: list[str]) -> Passage:
    """Chats often repeat their first turn as `prompt`, so only the first list of turns counts."""
    cells = [(key, record[key]) for key in keys if record.get(key)]
    at = next((at for at, (_, cell) in enumerate(cells) if isinstance(cell, list)), None)
    turns = [] if at is None else list(cells[at][1])
    answers = [cell for key, cell in cells[(at or 0) + 1 :] if key not in (*_CHATS, *_PROMPTS)]
    if answers and not (
        turns and isinstance(turns[-1], dict) and turns[-1].get("role") == "assistant"
    ):
        turns += (
            answers[0]
            if isinstance(answers[0], list)
            else [{"role": "assistant", "content": answers[0]}]
        )
    is_plain = all(
        isinstance(turn, dict)
        and all(isinstance(turn.get(key), str) for key in ("role", "content"))
        for turn in turns
    )
    messages = [{"role": turn["role"], "content": turn["content"]} for turn in turns * is_plain]
    answer = messages.pop()["content"] if messages and messages[-1]["role"] == "assistant" else ""
    if not any(message["content"].strip() for message in messages):
        raise InputError(
            "unreadable_file",
            f'{place} is not a chat. Write each as {{"messages": [{{"role": "user", '
            '"content": "…"}, …]}, with text for content and at least one turn to answer.',
        )
    return Passage(messages, answer)


def _has_prompt_header(file: DataFile) -> bool:
    """Of a table whose name does not say that it is one."""
    cells = lines.first(file).replace("\t", ",").replace('"', "").split(",")
    return any(matches(_PROMPTS, cells)) and (len(cells) == 1 or any(matches(_ANSWERS, cells)))


def _prompt_columns(file: DataFile) -> tuple[Table, list[int], list[int]] | None:
    """The table, the columns that make a prompt, and that of the answer if there is one."""
    given = file.options.input
    names = [given] if isinstance(given, str) else list(given or ())
    if len(names) == 1 and not any(matches(_PROMPTS, names)):
        return None
    table = tables.read(file, names or [*_PROMPTS, *_ANSWERS, *texts.USUAL_NAMES])
    if names:
        prompt, *answer = table.find(names, "input")
        return table, [prompt], answer
    prompts, contexts, answers = (
        table.find([n for n, at in zip(usual, matches(usual, table.names), strict=True) if at][:1])
        for usual in (_PROMPTS, _CONTEXTS, _ANSWERS)
    )
    return (table, prompts + contexts, answers) if prompts else None


def _answered(table: Table, prompt: list[int], answer: list[int]) -> Iterator[Passage]:
    for block in table.blocks(prompt + answer):
        for row, cells in enumerate(zip(*map(as_text, block.columns), strict=True)):
            if not cells[0].strip():
                place = block.place(row, table.names[prompt[0]])
                raise InputError("missing_value", f"{place} is empty. Fill in or drop such rows.")
            asked = "\n\n".join(filter(str.strip, cells[: len(prompt)]))
            yield Passage([_user(asked)], cells[-1] if answer and cells[-1].strip() else "")

import json

import pyarrow.parquet
import pytest

from potstill import InputError
from potstill.readers import passages
from potstill.readers.data_file import DataFile
from potstill.spec import DataOptions
from potstill_engine.language import rows
from tests.support import language, text

ASK, ANSWER = {"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}


def file_of(folder, name, content, **options):
    path = text.file_of(folder, name, content if isinstance(content, str) else json.dumps(content))
    return DataFile(path, folder, DataOptions(**options), filename=name)


def read(*arguments, as_prompts=False, **options):
    found = passages.read(file_of(*arguments, **options), as_prompts=as_prompts)
    return [(each.prompt, each.text) for each in found]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", {"messages": [ASK, ANSWER]}, {}),
        ("a.jsonl", {"prompt": [ASK], "completion": [ANSWER]}, {}),
        ("a.jsonl", {"prompt": [ASK], "completion": "So."}, {}),
        ("a.jsonl", {"prompt": "Why?", "messages": [ASK, ANSWER]}, {}),
        ("a.jsonl", {"turns": [ASK, ANSWER]}, {"input": "turns"}),
        ("a.jsonl", {"prompt": "Why?", "completion": "So.", "votes": [{"a": 1}]}, {}),
        ("a.jsonl", {"id": 1, "instruction": "Why?", "input": "", "output": "So."}, {}),
        ("a.csv", "Question;Answer\r\nWhy?;So.\r\n", {}),
        ("a.txt", "prompt\tresponse\nWhy?\tSo.\n", {}),
        ("a.csv", "q,a\nWhy?,So.\n", {"input": ("q", "a")}),
    ],
)
def test_the_usual_forms_give_a_prompt_and_its_answer(tmp_path, name, content, options):
    assert read(tmp_path, name, content, **options) == [([ASK], "So.")]


def test_chats_in_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"messages": [[ASK, ANSWER]]}), tmp_path / "a")
    found = passages.read(DataFile(tmp_path / "a", tmp_path), as_prompts=False)
    assert list(found) == [passages.Passage([ASK], "So.")]


@pytest.mark.parametrize(
    ("answer", "prompt"), [("So.", "Why?\n\n"), (" So.", "Why?"), ("", "Why?")]
)
def test_without_a_template_an_answer_is_set_apart(tmp_path, answer, prompt):
    file = file_of(tmp_path, "a.jsonl", {"prompt": "Why?", "completion": answer})
    (chunk,) = rows.read(file, None, 8, as_prompts=False, may_shorten=False, has_template=False)
    assert json.loads(chunk.rows[0, 0])[0]["content"] == prompt


def test_context_joins_the_instruction_and_earlier_turns_the_prompt(tmp_path):
    ((prompt, answer),) = read(tmp_path, "a.jsonl", {"instruction": "Add.", "input": "1 2"})
    assert (prompt[0]["content"], answer) == ("Add.\n\n1 2", "")
    assert read(tmp_path, "a.jsonl", {"messages": [ASK, ANSWER, ASK]}) == [([ASK, ANSWER, ASK], "")]


@pytest.mark.parametrize(("name", "content"), [("a.txt", "Why?"), ("a.csv", "text\nWhy?\n")])
def test_plain_text_is_a_prompt_only_for_a_method_that_needs_one(tmp_path, name, content):
    assert read(tmp_path, name, content) == [([], "Why?")]
    assert read(tmp_path, name, content, as_prompts=True) == [([ASK], "")]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"conversations": [{"from": "human", "value": "Why?"}]}, "Line 1 is not a chat"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "Line 1 is not a chat"),
        ({"messages": [ANSWER]}, "Line 1 is not a chat"),
        ({"prompt": "Why?", "answer": {"text": "So."}}, "nested"),
        ('// A note\n{"prompt": "Why?"}', "Line 1 is not a valid JSON"),
        ({"prompt": " ", "completion": "So."}, "line 1.*is empty"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, content, reason):
    with pytest.raises(InputError, match=reason):
        read(tmp_path, "a.jsonl", content)


def test_running_text_is_cut_into_full_windows_and_none_is_lost(tmp_path):
    book = "\n".join(text.sentences(9000))
    tokenizer = language.tokenizer().backend_tokenizer
    chunks = rows.read(
        file_of(tmp_path, "a.txt", book), tokenizer, 100, as_prompts=False, may_shorten=True
    )
    windows = [window for chunk in chunks for window in chunk.rows[:, 1]]
    assert "".join(windows) == book
    assert {len(window.split()) for window in windows[:-1]} == {100}

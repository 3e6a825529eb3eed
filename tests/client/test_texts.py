import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from potstill.errors import InputError
from potstill.limits import Limits
from potstill.readers import texts
from potstill.readers.data_file import DataFile
from potstill.spec import DataOptions
from tests.support.tables import written, zipped

TEXTS = ["a fine film, really", 'she said "no"; twice', "NA", "café", "12"]
LABELS = ["1", "0", "", "1", "0"]
FRAME = pd.DataFrame({"id": range(5), "Sentence": TEXTS, "y": LABELS})


def read(folder, content, name="data.csv", limits=None, **options):
    path = folder / "upload"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    file = DataFile(path, folder, DataOptions(**options), limits or Limits(), filename=name)
    chunks = list(texts.read(file))
    labels = [label for chunk in chunks if chunk.labels is not None for label in chunk.labels]
    return np.concatenate([chunk.rows for chunk in chunks]).tolist(), labels


SAVED = {
    "data.csv": lambda: FRAME.to_csv(index=False),
    "index.csv": lambda: FRAME.to_csv(),
    "windows.csv": lambda: "\ufeff" + FRAME.to_csv(index=False, sep=";", lineterminator="\r\n"),
    "title.csv": lambda: "Reviews, 2024\n\n" + FRAME.to_csv(index=False) + ",,\n\n",
    "data.tsv": lambda: FRAME.to_csv(index=False, sep="\t"),
    "excel.txt": lambda: FRAME.to_csv(index=False, sep="\t"),
    "data.jsonl": lambda: FRAME.to_json(orient="records", lines=True),
    "data.parquet": lambda: written(FRAME.to_parquet),
    "data.xlsx": lambda: written(FRAME.to_excel, startrow=2),
    "data.csv.gz": lambda: gzip.compress(FRAME.to_csv(index=False).encode()),
    "data.zip": lambda: zipped({"in/a.csv": FRAME.to_csv(), "__MACOSX/in/._a.csv": "x"}),
    "no extension": lambda: FRAME.to_csv(index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_texts(tmp_path, name):
    expected = [[text] for text in TEXTS]
    assert read(tmp_path, SAVED[name](), name) == (expected, [])
    assert read(tmp_path, SAVED[name](), name, input="sentence", label="Y") == (expected, LABELS)


@pytest.mark.parametrize("name", ["rows.txt", "rows.TXT.gz"])
def test_each_line_of_a_text_file_is_a_row(tmp_path, name):
    content = '\ufefftext, with commas\r\n\r\n  "quoted \rlast'.encode()
    rows, _ = read(tmp_path, gzip.compress(content) if name.endswith("gz") else content, name)
    assert rows == [["text, with commas"], ['"quoted'], ["last"]]


def test_a_one_column_csv_has_a_header_and_keeps_its_commas(tmp_path):
    rows, _ = read(tmp_path, 'phrase\none, two\n"three, four"\n')
    assert rows == [["one, two"], ["three, four"]]


def test_the_only_text_column_is_taken(tmp_path):
    assert read(tmp_path, "n,utterance,mood\n1,hello,good\n", label="mood")[0] == [["hello"]]


def test_a_row_that_spells_a_usual_name_is_not_the_header(tmp_path):
    rows, _ = read(tmp_path, "phrase\nfirst\nmessage\nlast\n")
    assert rows == [["first"], ["message"], ["last"]]


def test_two_columns_are_pairs(tmp_path):
    assert read(tmp_path, "a,b,c\nx,y,z\n", input=("c", "a"))[0] == [["z", "x"]]


def test_quotes_in_an_unquoted_tsv_are_text(tmp_path):
    rows, _ = read(tmp_path, 'text\ty\n"open\t1\nplain\t0\nclose"\t1\n', "a.tsv")
    assert rows == [['"open'], ["plain"], ['close"']]


def test_encoding_decodes_what_is_otherwise_refused(tmp_path):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        content = "text\ncafé\n".encode(encoding)
        assert read(tmp_path, content, encoding=encoding)[0] == [["café"]]
        with pytest.raises(InputError, match="`encoding`") as refusal:
            read(tmp_path, content)
        assert refusal.value.param == "encoding"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("title,body\na,b\n", {}, "Several columns hold text.*title, body"),
        ("a,b\n1,2\n", {}, "No column holds text"),
        (
            "text,y\nfine,1\n\n ,0\n",
            {},
            r"Row 1 \(counting from 0; line 4\), column 'text' is empty",
        ),
        ('text\nfine\n""\n', {}, "Row 1 .* is empty"),
        ("text,y\na,1\n", {"input": "body"}, "no column 'body'. Its columns are: text, y"),
        ("text,Text\na,b\n", {"input": "text"}, "'text' and 'Text' both match"),
        ("text,y\na,1\nb, c,0\nd,1\n", {}, r"line 3\) has 3 cells"),
        ('text,y\na,1\n"b,0\nc,1\n', {}, "line 3 has a quote"),
        ("what a fine film it is\nand so on\n", {}, "reads like a row"),
        ("text\n", {}, "no rows"),
        ('{"text": "a"}\n{"text": \n', {}, "Line 2 is not a valid JSON object"),
        ('{"text": "\\ud800"}\n', {}, "Line 1 is not a valid JSON object"),
        ('[{"text": "a"}]', {}, "one object on each line"),
        ("text\na\n", {"encoding": "rot13"}, "not a text encoding"),
        (zipped({"a.csv": "x", "b.csv": "y"}), {}, r"2 files \(a.csv, b.csv\)"),
        (gzip.compress(b"text\n" * 99)[:-9], {}, "damaged or truncated"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **options)


@pytest.mark.parametrize("name", ["data.csv.gz", "data.xlsx", "data.zip", "data.parquet"])
def test_unpacked_bytes_are_limited(tmp_path, name):
    with pytest.raises(InputError, match="POTSTILL_MAX_UNPACKED_BYTES"):
        read(tmp_path, SAVED[name](), name, Limits(max_unpacked_bytes=40))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.text('ab1 ,;\t|"\n{é', min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from([",", ";", "json"]),
)
def test_any_texts_come_back_as_written(tmp_path_factory, rows, form):
    buffer = io.StringIO()
    if form == "json":
        buffer.writelines(json.dumps({"text": row}) + "\n" for row in rows)
    else:
        csv.writer(buffer, delimiter=form).writerows([("n", "text"), *enumerate(rows)])
    assert read(tmp_path_factory.getbasetemp(), buffer.getvalue())[0] == [[row] for row in rows]

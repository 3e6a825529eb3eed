import io
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from potstill import InputError
from potstill.inputs import ArrayInput, TableInput
from potstill.inputs.table import UNKNOWN, Feature, TensorInput
from potstill.readers import grids
from potstill.readers.data_file import DataFile
from potstill.spec import DataOptions
from tests.support import tables

ROWS = tables.frame(30)
HEADER = "age,job,hours_worked,region,visits\n"
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def staff():
    features = {
        "age": Feature(dtype="float32", takes_missing=True),
        "job": Feature(dtype="string", categories=["cook", "nan", "nurse, night", "pilot"]),
        "hours_worked": Feature(dtype="float32"),
        "region": Feature(dtype="string", categories=["EU", "NA", "Zürich"], takes_unknown=False),
        "visits": Feature(dtype="int64"),
    }
    return TableInput(
        tensors=[TensorInput(name=name, dtype=f.dtype, shape=[1]) for name, f in features.items()],
        features=list(features.values()),
        columns=list(features),
    )


def array(width=2, **fields):
    return ArrayInput(name="x", dtype="float64", shape=[width], **fields)


def chunks(folder, content, model, **options):
    path = folder / "upload"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(model.read(DataFile(path, folder, DataOptions(**options))))


def read(folder, content, model=None, **options):
    return np.concatenate([c.rows for c in chunks(folder, content, model or staff(), **options)])


def test_a_clean_file_is_fed_with_the_models_names_and_types(tmp_path):
    fed = staff().feed(read(tmp_path, tables.csv(ROWS)))
    expected = ROWS.fillna({"job": "nan"}).rename(columns={"hours-worked": "hours_worked"})
    assert list(fed) == list(expected)
    for name, column in expected.items():
        np.testing.assert_array_equal(fed[name], column.to_numpy()[:, None], strict=True)


@pytest.mark.parametrize("way", tables.SAVED)
def test_a_saved_file_gives_the_same_bytes_as_the_clean_one(tmp_path, way):
    rows = ROWS.assign(age=ROWS["age"].mask(ROWS.index % 7 == 3))
    clean = read(tmp_path, tables.csv(rows))
    assert np.isnan(clean[3, 0])
    assert read(tmp_path, tables.SAVED[way](rows)).tobytes() == clean.tobytes()


@pytest.mark.parametrize(
    "hold",
    [
        lambda rows: rows,
        lambda rows: rows.convert_dtypes(),
        lambda rows: rows.astype({"job": "category"}).iloc[:, ::-1],
        pyarrow.table,
        lambda rows: rows.to_dict("list"),
        lambda rows: rows.to_dict("records"),
        lambda rows: {name: column.to_numpy()[:, None] for name, column in rows.items()},
    ],
)
def test_tables_in_memory_give_the_same_rows(tmp_path, hold):
    np.testing.assert_array_equal(staff().take(hold(ROWS)), read(tmp_path, tables.csv(ROWS)))


def test_one_dict_of_values_is_one_row():
    row = ROWS.to_dict("records")[0]
    np.testing.assert_array_equal(staff().take(row), staff().take(ROWS[:1]))


def test_categories_get_the_models_own_spelling():
    feature = Feature(dtype="string", categories=[" Private", "01", "1", "2.0", "True", "NA"])
    model = TableInput(
        tensors=[TensorInput(name="c", dtype="string", shape=[])], features=[feature]
    )
    fed = model.feed(model.take({"c": ["Private", "01", 1.0, 2, "TRUE", "NA", None, "private"]}))
    assert fed["c"].tolist() == [" Private", "01", "1", "2.0", "True", "NA", UNKNOWN, UNKNOWN]


@pytest.mark.parametrize(
    ("row", "code", "message"),
    [
        ("3 kg,cook,2,EU,1", "wrong_type", "column 'age' is '3 kg', and a number is needed"),
        ("1_000,cook,2,EU,1", "wrong_type", "is '1_000'"),
        ('"1,234.5",cook,2,EU,1', "wrong_type", "thousands separators"),
        ('"1,234",cook,2,EU,1', "ambiguous_number", "'age' is '1,234', where the comma could"),
        ('"1,5",cook,2.5,EU,1', "ambiguous_number", "'1,5', but row 1 .* is '2.5'"),
        ("1,cook,,EU,1", "missing_value", "column 'hours_worked' is empty, a missing value"),
        ("1,cook,2,EU,NA", "missing_value", "column 'visits' is 'NA'"),
        ("1,cook,2,EU,1.5", "wrong_type", "is '1.5', which does not fit the model's type, int64"),
        ("1,cook,2,EU,9007199254740993", "wrong_type", "int64"),
        ("1e39,cook,2,EU,1", "wrong_type", "float32"),
        ("inf,cook,2,EU,1", "wrong_type", "is 'inf'"),
        ("1,cook,2,Asia,1", "unknown_category", "'Asia', and .* only .*: EU, NA, Zürich"),
        ("1,nurse, night,2,EU,1", "ragged_row", "has 6 cells, and the table has 5"),
        ("1,cook,2", "ragged_row", "has 3 cells"),
    ],
)
def test_a_bad_cell_is_refused_by_its_row_and_line(tmp_path, row, code, message):
    content = f"{HEADER}\n1,cook,2,EU,1\n{row}\n1,cook,2,EU,1\n"
    with pytest.raises(
        InputError, match=rf"^Row 1 \(counting from 0; line 4\).*{message}"
    ) as error:
        read(tmp_path, content)
    assert error.value.code == code


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("age,job,region\n1,cook,EU\n", {}, "no column 'hours_worked', 'visits'. .*age, job, r"),
        (f"Age,{HEADER}1,1,cook,2,EU,1\n", {}, "'Age' and 'age' both match"),
        (HEADER, {}, "no rows"),
        (tables.csv(ROWS), {"label": "y"}, "no column 'y'"),
        (tables.csv(ROWS), {"label": "job"}, "one of the model's inputs"),
        (tables.csv(ROWS), {"input": "job"}, "`input` does not apply"),
        (tables.csv(ROWS, encoding="cp1252"), {}, "set `encoding`"),
        (tables.written(np.save, arr=np.zeros((3, 5))), {}, "takes named columns"),
        (tables.written(ROWS.to_parquet)[:-20], {}, "Parquet file is damaged"),
    ],
    ids=range(9),
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, **options)


def test_a_sheets_error_is_not_a_missing_value(tmp_path):
    book = openpyxl.Workbook()
    book.active["B3"], book.active["C3"], book.active["B4"] = "a", "b", 1
    book.active["C4"] = "#DIV/0!"
    with pytest.raises(InputError, match=r"line 4\), column 'b' is '#DIV/0!'"):
        read(tmp_path, tables.written(book.save), array())


def test_one_late_cell_settles_the_decimal_mark_for_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "BLOCK_CELLS", 2)
    assert read(tmp_path, "a;b\n1,234;2\n3;0,5\n", array()).tolist() == [[1.234, 2], [3, 0.5]]
    for content in ("a;b\n1,234;2\n3;5\n", "a;b\n1.234;2\n3;5\n"):
        with pytest.raises(InputError, match="decimals or thousands"):
            read(tmp_path, content, array())


def test_rows_come_in_pieces_that_keep_their_numbers_and_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "BLOCK_CELLS", 6)
    content = "a,y,b\n" + "".join(f"{n}, c{n} ,0\n" for n in range(5))
    pieces = chunks(tmp_path, content, array(), label="Y")
    assert [chunk.labels.tolist() for chunk in pieces] == [["c0", "c1"], ["c2", "c3"], ["c4"]]
    with pytest.raises(InputError, match=r"Row 5 \(counting from 0; line 7\)"):
        read(tmp_path, content + "x,c,0\n", array(), label="y")


def test_the_first_file_names_the_columns_and_later_ones_follow_it(tmp_path):
    model = array()
    assert read(tmp_path, ",b,a\n0,1,2\n", model).tolist() == [[1, 2]]
    assert model.columns == ["b", "a"]
    assert read(tmp_path, "a,c,b\n2,9,1\n", model).tolist() == [[1, 2]]
    assert model.take(pd.DataFrame([[1, 2]])).tolist() == [[1, 2]]


def test_a_later_file_names_nothing(tmp_path):
    model = array()
    read(tmp_path, tables.written(np.save, arr=np.ones((2, 2))), model)
    assert read(tmp_path, "b,a\n1,2\n", model).tolist() == [[1, 2]]
    assert model.columns == []


@pytest.mark.parametrize("header", ["", "0,1\n", "Measurements\n\n"])
def test_a_table_without_names_loses_no_row(tmp_path, header):
    assert read(tmp_path, f"{header}5,6\n7,8\n", array()).tolist() == [[5, 6], [7, 8]]


def test_without_names_the_width_must_match(tmp_path):
    with pytest.raises(InputError, match=r"3 columns \(a, b, y\), and the model takes 2"):
        read(tmp_path, "a,b,y\n1,2,3\n", array())


def test_names_that_differ_only_in_case_are_matched_exactly(tmp_path):
    assert read(tmp_path, "X,x\n1,2\n", array(columns=["x", "X"])).tolist() == [[2, 1]]


@seeded
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, numbers, marks):
    rows = [(0.5, 1.0), *numbers]
    lines = [marks[0].join(repr(value).replace(".", marks[1]) for value in row) for row in rows]
    content = "\n".join([marks[0].join("ab"), *lines])
    assert read(tmp_path_factory.getbasetemp(), content, array()).tolist() == list(map(list, rows))


FORMATS = ["title", "tabs", "gzip", "zip", "Parquet", "JSON Lines", "xlsx"]
SAMPLES = [tables.SAVED[way](ROWS[:4]) for way in FORMATS]


@seeded
@given(
    st.sampled_from(range(len(SAMPLES))), st.floats(0, 1), st.binary(max_size=4), st.integers(0, 9)
)
def test_damage_gives_rows_or_a_refusal(tmp_path_factory, which, where, patch, cut):
    content = io.BytesIO()
    start = int(where * len(SAMPLES[which]))
    content.writelines([SAMPLES[which][:start], patch, SAMPLES[which][start + cut :]])
    with suppress(InputError):
        rows = read(tmp_path_factory.getbasetemp(), content.getvalue())
        assert rows.shape[1] == 5
        assert np.isfinite(rows[:, 1:]).all()

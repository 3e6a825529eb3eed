"""Reading `.npy` and `.npz` files as the rows that a model takes."""

import io
import pickle
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

from potstill import InputError
from potstill.inputs import ArrayInput
from potstill.readers.data_file import DataFile
from potstill.spec import DataOptions

ROWS = np.arange(24, dtype=np.float32).reshape(4, 6)
LABELS = np.array([2, 0, 1, 1])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def npy(array, version=None):
    np.lib.format.write_array(buffer := io.BytesIO(), np.asanyarray(array), version)
    return buffer.getvalue()


def npz(*unnamed, save=np.savez, **named):
    save(buffer := io.BytesIO(), *unnamed, **named)
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def chunks(content, shape=(6,), dtype="float32", **options):
    with TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(content)
        file = DataFile(path, Path(folder), DataOptions(**options))
        return list(ArrayInput(name="x", dtype=dtype, shape=list(shape)).read(file))


def refusal(content, **options):
    with pytest.raises(InputError) as caught:
        chunks(content, **options)
    return caught.value


FORMS = {
    "npy": npy(ROWS),
    "npy version 3": npy(ROWS, (3, 0)),
    "float16": npy(ROWS.astype(np.float16)),
    "big-endian float64": npy(ROWS.astype(">f8")),
    "uint8": npy(ROWS.astype(np.uint8)),
    "fortran order": npy(np.asfortranarray(ROWS)),
    "not flattened": npy(ROWS.reshape(4, 2, 3)),
    "npz": npz(ROWS),
    "compressed": npz(save=np.savez_compressed, pixels=ROWS),
    "a usual name among others": npz(y=LABELS, X=ROWS),
    "beside a pickled array that is not needed": npz(x=ROWS, notes=np.array({"by": "script"})),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_rows_reads_the_same(form):
    (chunk,) = chunks(FORMS[form])
    np.testing.assert_array_equal(chunk.rows, ROWS, strict=True)
    assert chunk.labels is None


def test_named_arrays_are_the_rows_and_labels():
    (chunk,) = chunks(npz(x=-ROWS, test=ROWS, answers=LABELS), input="test", label="answers")
    assert (chunk.rows == ROWS).all() and (chunk.labels == LABELS).all()
    (chunk,) = chunks(npz(pixels=ROWS, answers=LABELS), label="answers")
    assert (chunk.rows == ROWS).all()


def test_a_large_file_comes_in_pieces_with_its_labels_and_row_numbers_in_step():
    numbers = np.arange(5000)
    rows = np.repeat(numbers[:, None], 1000, axis=1).astype(np.float32)
    pieces = chunks(npz(x=rows, y=numbers), shape=[1000], label="y")
    assert len(pieces) > 1
    assert all((piece.rows[:, -1] == piece.labels).all() for piece in pieces)
    assert (np.concatenate([piece.labels for piece in pieces]) == numbers).all()
    rows[4321, 7] = np.nan
    assert "Row 4321, column 7 " in refusal(npy(rows), shape=[1000]).message


@pytest.mark.parametrize(
    ("given_shape", "wanted", "fits"),
    [
        ((), (1,), True),
        ((6,), (2, 3), True),
        ((2, 3), (1, 2, 3), True),
        ((2, 3), (None, 3), True),
        ((2, 3), (3, 2), False),
        ((4, 5, 3), (3, 4, 5), False),
        ((60,), (3, 4, 5), False),
    ],
)
def test_rows_are_reshaped_only_when_that_has_one_reading(given_shape, wanted, fits):
    content = npy(np.ones((4, *given_shape)))
    if fits:
        assert chunks(content, wanted)[0].rows.shape == (4, *(size or 2 for size in wanted))
    else:
        assert refusal(content, shape=wanted).code == "wrong_shape"


@pytest.mark.parametrize(("value", "dtype"), [(0.5, "int64"), (256, "uint8"), (1e300, "float32")])
def test_a_value_that_the_models_type_would_change_is_refused(value, dtype):
    rows = ROWS.astype(np.float64)
    rows[2, 3] = value
    error = refusal(npy(rows), dtype=dtype)
    assert error.code == "wrong_type"
    assert "Row 2, column 3" in error.message and dtype in error.message


REFUSED = {
    "truncated npy": (npy(ROWS)[:-1], {}, "unreadable_file", "truncated"),
    "truncated header": (npy(ROWS)[:30], {}, "unreadable_file", "truncated"),
    "truncated npz": (npz(ROWS)[:-30], {}, "unreadable_file", "truncated"),
    "pickle": (pickle.dumps(ROWS), {}, "unsupported_data", "numpy.save"),
    "objects in npz": (npz(ROWS.astype(object)), {}, "unsupported_data", ".astype(float)"),
    "strings": (npy(ROWS.astype(str)), {}, "wrong_type", "takes numbers"),
    "complex": (npy(ROWS + 1j), {}, "wrong_type", "takes numbers"),
    "one number": (npy(1.0), {}, "no_rows", "no rows"),
    "transposed": (npy(ROWS.T), {}, "wrong_shape", "(rows, 6)"),
    "no arrays": (npz(), {}, "no_rows", "no array"),
    "two arrays": (npz(train=ROWS, test=ROWS), {}, "ambiguous_array", "train, test"),
    "wrong name": (npz(x=ROWS, y=LABELS), {"label": "z"}, "unknown_array", "x, y"),
    "a name in npy": (npy(ROWS), {"label": "y"}, "unknown_array", "numpy.savez"),
    "too few labels": (npz(x=ROWS, y=LABELS[:3]), {"label": "y"}, "label_count", "each row"),
    "a pair of names": (npz(a=ROWS, b=ROWS), {"input": ("a", "b")}, "unknown_array", "a, b"),
    "an option for text": (npy(ROWS), {"encoding": "cp1252"}, "inapplicable", "`encoding`"),
    "arrays saved in turn": (npy(ROWS) + npy(ROWS), {}, "unsupported_data", "numpy.concatenate"),
    "sparse": (
        npz(
            data=np.ones(3), indices=np.arange(3), indptr=np.arange(4), format=b"csr", shape=[3, 6]
        ),
        {},
        "unsupported_data",
        ".toarray()",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_cause_or_the_fix(case):
    content, options, code, hint = REFUSED[case]
    error = refusal(content, **options)
    assert error.code == code
    assert hint in error.message


def test_a_changed_byte_in_an_npz_is_noticed():
    content = npz(ROWS).replace(ROWS[3].tobytes(), ROWS[0].tobytes())
    assert refusal(content).code == "unreadable_file"


def assert_usable_or_refused(content, **options):
    try:
        pieces = chunks(content, **options)
    except InputError as error:
        assert error.message
        return
    assert pieces
    for piece in pieces:
        assert piece.rows.dtype == np.float32 and piece.rows.shape[1:] == (6,)
        assert np.isfinite(piece.rows).all()


@settings(seeded, max_examples=500)
@given(st.sampled_from(["npy", "npz", "compressed"]), st.data())
def test_a_damaged_file_raises_nothing_but_input_errors(form, data):
    content = bytearray(FORMS[form])
    edits = st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255))
    for place, byte in data.draw(st.lists(edits, min_size=1, max_size=3)):
        content[place] = byte
    assert_usable_or_refused(bytes(content))


@seeded
@given(
    st.sampled_from(["<f4", "O", "V0", "U0", "", "nonsense", "(2,3)f4", None, [], [("a", "f4")]]),
    st.lists(st.sampled_from([-1, 0, 1, 4, 6, 2**31, 2**63, 2**70, 1.5, True]), max_size=3),
)
def test_any_header_raises_nothing_but_input_errors(descr, shape):
    header = repr({"descr": descr, "fortran_order": False, "shape": tuple(shape)}).encode()
    content = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + ROWS.tobytes()
    assert_usable_or_refused(content)
    assert_usable_or_refused(zipped({"x.npy": content, "y.npy": npy(LABELS)}), label="y")


@pytest.mark.filterwarnings("ignore:Stored array in format")
@settings(seeded, max_examples=60)
@given(
    st_numpy.arrays(
        st_numpy.scalar_dtypes() | st_numpy.unicode_string_dtypes() | st_numpy.array_dtypes(),
        st.just((2, 6)) | st_numpy.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
    )
)
def test_any_array_is_usable_or_refused(array):
    assert_usable_or_refused(npy(array))
    assert_usable_or_refused(npz(x=ROWS, y=array), label="y")

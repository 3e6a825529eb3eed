import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from potstill_engine import split
from tests.support import models


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.dictionaries(st.integers(0, 2**64 - 1), st.integers(1, 20), min_size=10, max_size=60),
    st.booleans(),
)
def test_every_row_is_in_one_part_together_with_its_duplicates(copies, hold_out):
    prints = np.repeat(np.array(list(copies), np.uint64), list(copies.values()))
    np.random.default_rng(0).shuffle(prints)
    divided = split.divide(prints, hold_out=hold_out)
    parts = [divided.train, divided.validation, divided.held_out]
    assert sorted(np.concatenate(parts)) == list(range(len(prints)))
    assert sum(len(set(prints[part])) for part in parts) == len(copies)
    assert [len(part) > 0 for part in parts] == [True, True, hold_out]


def test_a_large_set_gives_up_a_bounded_number_of_rows():
    divided = split.divide(np.arange(200_000, dtype=np.uint64), hold_out=True)
    assert (len(divided.validation), len(divided.held_out)) == (2_000, 10_000)


def test_a_job_keeps_duplicate_rows_on_one_side(tmp_path):
    parts = models.distill(tmp_path, data=np.tile(models.rows(60), (3, 1))).soft_labels("part")
    assert set(parts) == {"train", "validation", "held_out"}
    assert (parts.reshape(3, 60) == parts[:60]).all()


@pytest.mark.parametrize(
    "rewrite",
    [np.random.default_rng(0).permutation, np.float64, np.asfortranarray, lambda x: {"x": x}],
    ids=["shuffled", "float64", "fortran order", "npz"],
)
def test_the_student_depends_on_the_rows_and_not_on_the_file(tmp_path, rewrite):
    training = {"epochs": 2, "synthetic_rows": 100}
    original = models.distill(tmp_path, training=training)
    rewritten = models.distill(tmp_path, data=rewrite(models.rows()), training=training)
    assert rewritten.report.fidelity == original.report.fidelity
    assert rewritten.onnx == original.onnx


def test_minus_zero_is_the_same_value_as_zero(tmp_path):
    data = models.rows(60)
    data[:, 0] = 0
    twins = data * np.float32([-1, 1, 1, 1, 1, 1])
    parts = models.distill(tmp_path, data=np.r_[data, twins]).soft_labels("part")
    assert (parts[:60] == parts[60:]).all()


def test_changing_the_eval_set_never_changes_the_student(tmp_path):
    training = {"epochs": 60, "synthetic_rows": 100}
    first, second = (
        models.distill(tmp_path, eval_data=data, training=training)
        for data in (models.rows(50, seed=1), 10 * models.rows(120, seed=2))
    )
    assert first.report.fidelity != second.report.fidelity
    assert first.onnx == second.onnx


def test_held_out_rows_never_reach_training_synthesis_or_the_choice_of_weights(tmp_path):
    training = {"epochs": 60, "synthetic_rows": 100}
    whole = models.distill(tmp_path, training=training)
    held_out = whole.soft_labels("part") == "held_out"
    # Many more copies of them leave the split as it is, but would move anything that read them.
    data = np.concatenate([models.rows(), *[models.rows()[held_out]] * 10])
    heavier = models.distill(tmp_path, data=data, training=training)
    assert heavier.report.rows.evaluated == 11 * whole.report.rows.evaluated
    assert heavier.onnx == whole.onnx


def test_too_few_distinct_rows_are_refused(tmp_path):
    error = models.refusal(tmp_path, None, np.tile(models.rows(9), (50, 1)))
    assert (error.code, error.param) == ("too_few_rows", "transfer_set")
    assert "9 distinct rows. Give at least 10" in error.message


def test_the_fewest_rows_allowed_make_a_student_and_a_warning(tmp_path):
    done = models.distill(tmp_path, data=models.rows(10), training={"epochs": 1})
    assert done.student.predict(models.rows(4)).shape == (4, models.CLASSES)
    assert "too_few_rows_to_judge" in done.warnings

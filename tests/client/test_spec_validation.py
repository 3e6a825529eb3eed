import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from potstill import InputError, Spec
from potstill.validation import check_before_upload, parse_spec

LEAST = {"teacher": {"file": "file_t"}, "transfer_set": {"file": "file_d"}}


def refusal(**fields):
    with pytest.raises(InputError) as caught:
        parse_spec(LEAST | fields)
    assert caught.value.code == "invalid_request"
    return caught.value


def test_a_teacher_and_a_transfer_set_are_enough():
    spec = parse_spec(LEAST)
    assert (spec.training.effort, spec.training.seed, spec.device) == ("standard", 0, "auto")
    assert spec.uploads() == {"teacher": "file_t", "transfer_set": "file_d"}


def test_options_imply_the_name_of_a_student_or_method():
    spec = parse_spec(LEAST | {"student": {"hidden": [16]}, "method": {"temperature": 3}})
    assert (spec.student.name, spec.method.name) == ("mlp", "kd")


@pytest.mark.parametrize(
    ("fields", "param", "meant"),
    [
        ({"studnet": {}}, "studnet", "student"),
        ({"student": {"hiden": [16]}}, "student.hiden", "hidden"),
        ({"method": {"name": "kd", "temprature": 3}}, "method.temprature", "temperature"),
        ({"training": {"epoch": 3}}, "training.epoch", "epochs"),
        ({"teacher": {"fiel": "file_t"}}, "teacher.fiel", "file"),
        ({"transfer_set": {"file": "file_d", "labels": "y"}}, "transfer_set.labels", "label"),
        (
            {"teacher": {"file": "file_t", "architecture": {"name": "mlp", "activaton": "relu"}}},
            "teacher.architecture.activaton",
            "activation",
        ),
    ],
)
def test_a_misspelt_field_gets_a_suggestion(fields, param, meant):
    error = refusal(**fields)
    assert error.param == param
    assert f"did you mean `{meant}`?" in error.message


def test_a_misplaced_field_is_pointed_to_its_place():
    assert refusal(epochs=3).message == "epochs: unknown field; it belongs in `training`"


def test_a_field_of_another_method_does_not_apply():
    error = refusal(method={"name": "logits", "temperature": 3})
    assert error.message == "method.temperature: this field does not apply here"


@pytest.mark.parametrize(
    ("fields", "param", "hint"),
    [
        ({"teacher": {}}, "teacher", "exactly one"),
        ({"teacher": {"file": "file_t", "job": "job_j"}}, "teacher", "exactly one"),
        ({"teacher": {"file": "file_t", "labels": ["a", "a"]}}, "teacher", "twice"),
        ({"method": {"name": "magic"}}, "method", "'kd'"),
        ({"method": {"temperature": 0}}, "method.temperature", "greater than"),
        ({"method": {"alpha": float("nan")}}, "method.alpha", "finite"),
        ({"student": {"hidden": [0]}}, "student.hidden.0", "greater than"),
        ({"training": {"effort": "max"}}, "training.effort", "'thorough'"),
        ({"training": {"seed": True}}, "training.seed", "integer"),
        ({"task": "regression", "method": {"name": "kd"}}, None, "needs classes"),
        (
            {"teacher": {"file": "f", "architecture": "mlp"}},
            "teacher.architecture.activation",
            "required",
        ),
        ({"teacher": {"file": "f", "architecture": "vgg"}}, "teacher.architecture.name", "timm"),
        ({"transfer_set": {"file": "f", "input": 3}}, "transfer_set.input", "string"),
        ({"method": {"alpha": 0}}, None, "transfer_set.label"),
    ],
)
def test_a_bad_value_is_explained(fields, param, hint):
    error = refusal(**fields)
    assert error.param == param
    assert hint in error.message


def test_all_problems_come_at_once_with_unknown_fields_first():
    error = refusal(device="tpu", training={"seed": -1}, zzz=1)
    assert error.param == "zzz"
    assert "device: " in error.message and "training.seed: " in error.message


def test_a_spec_can_be_checked_before_its_files_exist():
    roles = ["teacher", "transfer_set", "eval_set"]
    check_before_upload({"eval_set": {"label": "y"}}, roles)
    with pytest.raises(InputError, match="did you mean `label`"):
        check_before_upload({"eval_set": {"lable": "y"}}, roles)


SCHEMA = Spec.model_json_schema()
FIELDS = sorted({name for part in SCHEMA["$defs"].values() for name in part.get("properties", ())})
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 3, -1, 2**70, 0.5, float("inf"), "", "\0", "\ud800"])
    | st.sampled_from(["kd", "logits", "mlp", "relu", "quick", "cpu", "regression"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*FIELDS, "name", "", "\ud800"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.dictionaries(st.sampled_from(sorted(SCHEMA["properties"])), VALUES, max_size=2))
def test_any_json_is_a_spec_that_survives_storage_or_an_input_error(fields):
    try:
        spec = parse_spec(LEAST | fields)
    except InputError as error:
        assert error.message.encode()
    else:
        assert Spec.model_validate_json(spec.model_dump_json()) == spec

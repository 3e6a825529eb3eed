"""`potstill convert`. Every result is run here on rows that the command never saw."""

import pickle
import sys
import zipfile

import joblib
import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from click.testing import CliRunner
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor
from torch import nn

from potstill import InputError
from potstill.convert.scikit_learn import from_scikit_learn
from potstill_cli.main import main
from tests.support import models

ROWS, UNSEEN = models.rows(), models.rows(37, seed=1)
ANSWERS = models.outputs(models.mlp(), ROWS).argmax(axis=1)
NUMBERS, TEXTS = ["age", "hours-per week"], ["zip", "label"]


def people(count, seed):
    random = np.random.default_rng(seed)
    return pandas.DataFrame(
        {
            "name": [f"person {number}" for number in range(count)],
            "age": random.integers(18, 80, count),
            "zip": random.choice(["01234", "1234", "99999"], count),
            "hours-per week": random.choice([12.5, 20, 40, np.nan], count),
            "label": random.choice(np.array(["NA", "São Paulo", np.nan], object), count),
            "floor": random.integers(3, size=count),
        }
    )


PEOPLE = people(200, seed=0)
RICH = np.where((PEOPLE["age"] > 50) ^ PEOPLE["label"].isna(), "yes", PEOPLE["zip"])


class Noisy(nn.Linear):
    def forward(self, rows):
        return rows @ self.weight.T + torch.rand_like(rows[:, :1])


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Runs the command in `tmp_path`, where it writes `out.onnx`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        command = ["convert", "-o", "out.onnx", *map(str, arguments)]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return run


def converted(result, data=UNSEEN):
    """The scores of `out.onnx` for an array or a DataFrame."""
    assert result.exit_code == 0, result.stderr
    session = onnxruntime.InferenceSession("out.onnx")
    if isinstance(data, np.ndarray):
        return session.run(None, {"input": data})[-1]
    feed = {
        source.name: data[[source.name]].fillna("").to_numpy(object)
        if source.type == "tensor(string)"
        else data[[source.name]].to_numpy(np.float32)
        for source in session.get_inputs()
    }
    return session.run(None, feed)[-1]


def assert_refused(result, folder, *words):
    assert result.exit_code == 1
    assert [word for word in words if word not in result.stderr] == []
    assert not [*folder.glob("out.onnx*"), *folder.glob(".potstill-*")]


TORCH_FORMS = {
    "whole module": lambda model, path: torch.save(model.train(), path),
    "pt2 with a fixed batch": lambda model, path: torch.export.save(
        torch.export.export(model, (torch.ones(5, 6),)), path
    ),
}


@pytest.mark.parametrize("form", TORCH_FORMS)
def test_a_torch_model_becomes_a_teacher_in_eval_mode(convert, tmp_path, form):
    model = nn.Sequential(*models.mlp(), nn.BatchNorm1d(3), nn.Dropout()).eval()
    expected = models.outputs(model, UNSEEN)
    TORCH_FORMS[form](model, path := tmp_path / "model.pt2")
    assert "potstill convert" in models.refusal(tmp_path, path).message

    result = convert(path)
    np.testing.assert_allclose(converted(result), expected, atol=1e-4)
    assert "made-up rows" in result.stderr
    done = models.distill(tmp_path, tmp_path / "out.onnx", UNSEEN)
    np.testing.assert_allclose(done.soft_labels(), expected, atol=1e-4)


def test_torchscript_is_named_as_the_cause(convert, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "model.pt", "w") as archive:
        for name in ("data.pkl", "constants.pkl", "version"):
            archive.writestr(f"model/{name}", "")
    assert_refused(convert(path), tmp_path, "TorchScript", "that saved it")
    assert "TorchScript" in models.refusal(tmp_path, path).message


def test_a_convolution_needs_an_example_of_the_right_shape(convert, tmp_path):
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten(), nn.Linear(4, 3))
    torch.save(model, "model.pt")
    assert_refused(convert("model.pt"), tmp_path, "--example")
    np.save("flat.npy", ROWS)
    assert_refused(convert("model.pt", "--example", "flat.npy"), tmp_path, "does not run")

    np.save("images.npy", ROWS.reshape(-1, 1, 2, 3).astype(float))
    images = UNSEEN.reshape(-1, 1, 2, 3)
    outputs = converted(convert("model.pt", "--example", "images.npy"), images)
    np.testing.assert_allclose(outputs, models.outputs(model, images), atol=1e-5)


def test_token_numbers_stay_integers(convert):
    model = nn.Sequential(nn.Embedding(9, 2), nn.Flatten(), nn.Linear(8, 3))
    torch.save(model, "model.pt")
    tokens = np.random.default_rng(0).integers(9, size=(30, 4))
    np.save("tokens.npy", tokens[:10])
    outputs = converted(convert("model.pt", "--example", "tokens.npy"), tokens)
    np.testing.assert_allclose(outputs, models.outputs(model, tokens), atol=1e-5)


def test_a_class_from_the_training_script_is_found_through_code(convert, tmp_path, monkeypatch):
    source = (
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x): return {'logits': -super().forward(x)}\n"
    )
    (tmp_path / "train.py").write_text(f"{source}if __name__ == '__main__': raise SystemExit(9)\n")
    script = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    exec(source, vars(script))
    torch.save(model := script.Net(6, 3), "model.pt")
    del script.Net

    assert_refused(convert("model.pt"), tmp_path, "Net", "--code")
    outputs = converted(convert("model.pt", "--code", "train.py"))
    np.testing.assert_allclose(outputs, model(torch.tensor(UNSEEN))["logits"].detach(), atol=1e-5)


def test_a_model_that_answers_differently_is_refused(convert, tmp_path):
    torch.save(Noisy(6, 3), "model.pt")
    assert_refused(convert("model.pt"), tmp_path, "differs from the original", "row 0 ", "random")


def test_a_batch_size_that_cannot_be_freed_is_refused(convert, tmp_path):
    class Fixed(nn.Linear):
        def forward(self, rows):
            return super().forward(rows.view(rows.size(0), -1))

    torch.export.save(torch.export.export(Fixed(6, 3), (torch.ones(5, 6),)), "model.pt2")
    assert_refused(convert("model.pt2"), tmp_path, "dynamic_shapes")


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (RandomForestClassifier(5, random_state=0), "predict_proba"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "predict_proba"),
        (GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2), "predict_proba"),
        (make_pipeline(StandardScaler(), LinearSVC()), "decision_function"),
        (GradientBoostingRegressor(n_estimators=5), "predict"),
    ],
    ids=["forest", "pipeline", "search", "no probabilities", "regressor"],
)
def test_a_scikit_learn_model_on_arrays(convert, model, method):
    joblib.dump(model.fit(ROWS, ANSWERS), "model.joblib", compress=3)
    np.save("rows.npy", ROWS)
    result = convert("model.joblib", "--example", "rows.npy")
    expected = getattr(model, method)(UNSEEN).reshape(len(UNSEEN), -1)
    np.testing.assert_allclose(converted(result), expected, atol=1e-4)
    assert "200 example rows" in result.stderr


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (LogisticRegression(), ["moth", "ant", "zebra"]),
        (LinearSVC(), ["yes", "no", "no"]),
        (SVC(), ["yes", "no", "no"]),
    ],
    ids=["three classes", "one score", "libsvm's sign"],
)
def test_a_pickled_classifier_teaches_with_its_class_names(convert, tmp_path, model, names):
    model.fit(ROWS, np.array(names)[ANSWERS])
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    assert convert("model.pkl").exit_code == 0
    done = models.distill(tmp_path, tmp_path / "out.onnx", UNSEEN)
    assert (done.soft_labels("label") == model.predict(UNSEEN)).all()


def pipeline(*for_text):
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
        (make_pipeline(*for_text), TEXTS),
        (OneHotEncoder(), ["floor"]),
    )
    return make_pipeline(prepare, RandomForestClassifier(10, random_state=0)).fit(PEOPLE, RICH)


@pytest.mark.parametrize(
    ("example", "for_text"),
    [
        ("people.csv", [SimpleImputer(strategy="most_frequent"), OneHotEncoder()]),
        ("people.csv.gz", [OneHotEncoder(handle_unknown="ignore")]),
        ("people.parquet", [SimpleImputer(strategy="constant"), OrdinalEncoder()]),
        ("people.csv", [OrdinalEncoder()]),
        ("people.csv", [OrdinalEncoder(encoded_missing_value=-5)]),
        (None, [OneHotEncoder()]),
    ],
)
def test_a_pipeline_takes_the_columns_that_it_uses_by_name(convert, example, for_text):
    joblib.dump(model := pipeline(*for_text), "model.joblib")
    shuffled = PEOPLE.drop(columns="name").assign(income=RICH).iloc[:, ::-1]
    if example:
        (shuffled.to_parquet if "parquet" in example else shuffled.to_csv)(example, index=False)
    result = convert("model.joblib", *(["--example", example] if example else []))

    others = people(50, seed=1)
    np.testing.assert_allclose(converted(result, others), model.predict_proba(others), atol=1e-5)
    inputs = onnxruntime.InferenceSession("out.onnx").get_inputs()
    assert [source.name for source in inputs] == list(PEOPLE.columns[1:])


@pytest.mark.parametrize(
    "scaler",
    [StandardScaler(), StandardScaler(with_mean=False), RobustScaler(), MinMaxScaler(clip=True)],
    ids=repr,
)
def test_scaled_values_that_lie_on_a_split_go_the_same_way(convert, scaler):
    evens = np.arange(0.0, 400, 2)[:, None]
    model = make_pipeline(scaler, DecisionTreeRegressor()).fit(evens, evens[:, 0] % 4)
    joblib.dump(model, "model.joblib")
    outputs = converted(convert("model.joblib"), np.float32(evens + 1))
    assert (outputs[:, 0] == model.predict(evens + 1)).all()


def test_trees_get_no_pass_for_more_than_rounding(convert, tmp_path):
    timestamps = 1.7e9 + 10 * ROWS.astype(float)
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0))
    joblib.dump(model.fit(timestamps, ANSWERS), "model.joblib")
    np.save("rows.npy", timestamps)
    assert_refused(convert("model.joblib", "--example", "rows.npy"), tmp_path, "differs")


def test_a_live_pipeline_is_converted_with_a_data_frame(tmp_path):
    model, path = pipeline(OneHotEncoder()), tmp_path / "out.onnx"
    check = from_scikit_learn(model, path, PEOPLE.astype({"zip": "category", "age": "Int64"}))
    assert (check.rows, check.differing_rows) == (200, 0)
    with pytest.raises(InputError, match="lacks the model's columns zip"):
        from_scikit_learn(model, path, PEOPLE.drop(columns="zip"))


def test_a_bare_model_keeps_the_names_of_its_columns(convert):
    names = ["a b", "a-b", "input", "variable", "é", "1"]
    model = LinearRegression().fit(pandas.DataFrame(ROWS, columns=names), ANSWERS)
    joblib.dump(model, "model.joblib")
    unseen = pandas.DataFrame(UNSEEN, columns=names)
    outputs = converted(convert("model.joblib"), unseen)
    np.testing.assert_allclose(outputs[:, 0], model.predict(unseen), atol=1e-5)


@pytest.mark.parametrize(
    ("example", "words"),
    [
        (PEOPLE.drop(columns="zip"), ["people.csv: ", "no column 'zip'"]),
        (PEOPLE.assign(age="old"), ["line 2", "'age'", "'old'", "number"]),
        (PEOPLE.assign(zip="00000"), ["does not run", "00000"]),
        (PEOPLE[:0], ["no rows"]),
    ],
    ids=["column", "type", "category", "empty"],
)
def test_an_example_that_does_not_fit_is_explained(convert, tmp_path, example, words):
    joblib.dump(pipeline(OneHotEncoder()), "model.joblib")
    example.to_csv("people.csv", index=False)
    assert_refused(convert("model.joblib", "--example", "people.csv"), tmp_path, *words)


def test_a_model_that_needs_float64_is_refused(convert, tmp_path):
    timestamps = 1.7e9 + 10 * ROWS.astype(float)
    joblib.dump(LinearRegression().fit(timestamps, ANSWERS), "model.joblib")
    np.save("rows.npy", timestamps)
    result = convert("model.joblib", "--example", "rows.npy")
    assert_refused(result, tmp_path, "differs from the original", "float64")


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (pickle.dumps(LogisticRegression()), "fitted"),
        (pickle.dumps(StandardScaler().fit(ROWS)), "neither a classifier nor a regressor"),
        (
            pickle.dumps(
                make_pipeline(FunctionTransformer(np.tanh), LinearSVC()).fit(ROWS, ANSWERS)
            ),
            "FunctionTransformer",
        ),
        (models.mlp().state_dict(), "`architecture`"),
        (pickle.dumps(LogisticRegression())[:-20], "could not be loaded"),
        (models.onnx_model(), "already ONNX"),
        (ROWS, "not a pickled model"),
        (b"", "empty"),
    ],
    ids=["unfitted", "scaler", "own step", "weights", "truncated", "onnx", "data", "empty"],
)
def test_anything_else_is_refused_with_the_reason(convert, tmp_path, content, hint):
    name = "model.onnx" if hint == "already ONNX" else "model.pkl"
    assert_refused(convert(models.save(tmp_path, name, content)), tmp_path, hint)

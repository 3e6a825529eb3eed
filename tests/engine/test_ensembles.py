import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from tests.support import images, models, tables, text

DATA = models.rows(200)
FIRST, SECOND = models.mlp(seed=1), models.mlp(seed=2)
FILES = [models.onnx_model(FIRST, then=[("Softmax",)]), SECOND.state_dict()]


def members(first=None, second=None, **shared):
    return {
        "teacher": {
            "ensemble": [first or {}, {"architecture": models.RELU} | (second or {})],
            **shared,
        }
    }


def probabilities(model):
    return softmax(models.outputs(model, DATA), axis=1)


def test_members_of_mixed_formats_are_weighted_and_matched_by_name(tmp_path):
    spec = members({"labels": ["a", "b", "c"], "weight": 3}, {"labels": ["c", "a", "b"]})
    done = models.distill(tmp_path, FILES, DATA, training=models.ENOUGH, **spec)
    expected = 0.75 * probabilities(FIRST) + 0.25 * probabilities(SECOND)[:, [1, 2, 0]]
    np.testing.assert_allclose(softmax(done.soft_labels(), axis=1), expected, atol=1e-5)
    assert done.student.labels == ["a", "b", "c"]
    assert np.mean(done.student.predict(DATA).argmax(axis=1) == expected.argmax(axis=1)) > 0.9
    assert done.report.teacher.parameters == 2 * (7 * 32 + 33 * 3)


def test_other_weights_do_not_reuse_the_soft_labels(tmp_path):
    def cached(weight):
        spec = members({"weight": weight})
        return models.distill(
            tmp_path, FILES, DATA, job=tmp_path / "job", **spec
        ).report.soft_labels.cached

    assert [cached(1), cached(2), cached(1)] == [False, False, True]


def test_values_are_averaged(tmp_path):
    files = [models.onnx_model(FIRST), SECOND.state_dict()]
    done = models.distill(tmp_path, files, DATA, task="regression", **members())
    expected = (models.outputs(FIRST, DATA) + models.outputs(SECOND, DATA)) / 2
    np.testing.assert_allclose(done.soft_labels("values"), expected, atol=1e-4)


def test_members_may_take_the_same_columns_in_another_order(tmp_path):
    names = list("uvwxyz")
    spec = members({"columns": names}, {"columns": names[::-1]})
    done = models.distill(tmp_path, FILES, DATA, **spec)
    flipped = softmax(models.outputs(SECOND, DATA[:, ::-1].copy()), axis=1)
    expected = (probabilities(FIRST) + flipped) / 2
    np.testing.assert_allclose(softmax(done.soft_labels(), axis=1), expected, atol=1e-5)


def test_pipelines_over_raw_columns(tmp_path):
    fitted = [
        tables.pipeline(model, tables.classes)
        for model in (LogisticRegression(), DecisionTreeClassifier(max_depth=3))
    ]
    rows = tables.frame(100).dropna()
    done = models.distill(
        tmp_path, [x for _, x in fitted], tables.csv(rows), teacher={"ensemble": [{}, {}]}
    )
    expected = np.mean([pipeline.predict_proba(rows) for pipeline, _ in fitted], axis=0)
    np.testing.assert_allclose(softmax(done.soft_labels(), axis=1), expected, atol=1e-4)


def test_transformers_and_images_of_two_sizes(tmp_path):
    pair, texts = [text.classifier(), text.classifier("distilbert")], text.sentences(40)
    spec = {"teacher": {"ensemble": [{}, {}]}, "training": models.BRIEF | {"precision": "fp32"}}
    files = [text.saved(tmp_path, model) for model in pair]
    done = models.distill(tmp_path, files, text.file_of(tmp_path, "a.txt", texts), **spec)
    expected = np.mean([softmax(text.outputs(model, texts), axis=1) for model in pair], axis=0)
    np.testing.assert_allclose(softmax(done.soft_labels(), axis=1), expected, atol=1e-4)

    files = [text.zipped(images.timm_folder(tmp_path, size=size)[1]) for size in (24, 32)]
    done = models.distill(tmp_path, files, images.pictures(30, 40, 40), **spec)
    assert done.student.manifest.preprocessing.size == (32, 32)


@pytest.mark.parametrize(
    ("second", "options", "reason"),
    [
        (SECOND, {"labels": ["0", "1", "two"]}, "Name them alike"),
        (models.mlp((models.WIDTH, 8, 4)), {}, "4 outputs"),
        (models.mlp((5, 8, 3)), {}, "5 values"),
    ],
)
def test_members_that_differ_are_refused_by_their_place(tmp_path, second, options, reason):
    error = models.refusal(
        tmp_path, [FILES[0], second.state_dict()], DATA, **members(second=options)
    )
    assert (error.code, error.param) == ("members_differ", "teacher.ensemble.1")
    assert reason in error.message

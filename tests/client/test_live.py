"""Models and data in memory, as `Client.distill` takes them."""

import numpy as np
import pytest
import torch
import transformers
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

from potstill import InputError, Student, live
from tests.support import images, models, tables, text
from tests.support.samples import QUICK

SENTENCES = text.sentences(40)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.last = nn.Linear(6, 16), nn.Dropout(), nn.Linear(8, 3)

    def forward(self, rows):
        return self.last(self.drop(nn.functional.glu(self.first(rows)))).squeeze(-1)


def as_files(folder, model, rows, tokenizer=None, **spec):
    data = live.data(rows, folder / "transfer_set")
    teacher = live.teachers(model, folder, data, tokenizer, spec)
    return text.zipped(teacher) if teacher.is_dir() else teacher, data


def soft_labels(folder, *given, **spec):
    training = models.BRIEF | {"precision": "fp32"}
    return models.distill(
        folder, *as_files(folder, *given, **spec), training=training, **spec
    ).soft_labels()


def test_a_module_is_copied_in_eval_mode_and_left_as_it_was(tmp_path):
    model, rows = Gated(), torch.from_numpy(models.rows()).requires_grad_()
    found = soft_labels(tmp_path, model, rows)
    assert model.training
    np.testing.assert_allclose(found, model.eval()(rows).detach(), atol=1e-5)


def test_a_module_that_onnx_cannot_follow_is_refused(tmp_path):
    model = Gated()
    model.drop.forward = lambda values: values + torch.rand_like(values)
    with pytest.raises(InputError, match="Gated: The converted model differs"):
        as_files(tmp_path, model, models.rows())


@pytest.mark.parametrize("wrapped", [False, True], ids=["model", "pipeline"])
def test_a_transformer_and_a_list_of_strings(tmp_path, wrapped):
    model, texts = text.classifier(), [*SENTENCES, 'ba\n"be"']
    given = (
        (
            transformers.pipeline(
                "text-classification", model, tokenizer=text.tokenizer(), device="cpu"
            ),
            texts,
        )
        if wrapped
        else (model, texts, text.tokenizer())
    )
    np.testing.assert_allclose(soft_labels(tmp_path, *given), text.outputs(model, texts), atol=1e-3)


def test_a_transformer_that_was_loaded_by_name_brings_its_tokenizer(tmp_path):
    folder = text.folder_of(tmp_path, text.classifier())
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert (live.teachers(model, tmp_path, None, None, {}) / "tokenizer.json").exists()


def test_a_transformer_that_would_change_on_saving_is_refused(tmp_path):
    model = text.classifier()
    with pytest.raises(InputError, match="`tokenizer`"):
        as_files(tmp_path, model, SENTENCES)
    model.classifier.register_forward_hook(lambda *given: -given[-1])
    (folder := tmp_path / "again").mkdir()
    with pytest.raises(InputError, match="answers differently"):
        as_files(folder, model, SENTENCES, text.tokenizer())


def test_image_files_for_timm_and_for_a_module_of_ones_own(tmp_path):
    pictures = images.pictures(20)
    archive = images.archive(tmp_path, images.named(pictures))
    found = soft_labels(tmp_path, images.convnet(), archive, teacher={"preprocess": {"size": 16}})
    np.testing.assert_allclose(
        found, models.outputs(images.convnet(), images.as_floats(pictures)), atol=1e-3
    )
    (folder := tmp_path / "again").mkdir()
    assert soft_labels(folder, images.timm_folder(folder)[0], archive).shape == (20, 3)


@pytest.mark.parametrize(
    ("model", "rows"), [(len, models.rows()), ("a.onnx", ["a", None]), ("a.onnx", [[1], [1, 2]])]
)
def test_what_cannot_be_sent_is_named(tmp_path, model, rows):
    with pytest.raises(InputError, match=r"Give a|Row 1"):
        as_files(tmp_path, model, rows)


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_pipeline_and_a_data_frame_are_uploaded_once(service, tmp_path):
    pipeline, _ = tables.pipeline(RandomForestClassifier(5, random_state=0), tables.classes)
    rows, spec = tables.frame().set_axis(range(300, 0, -1)), {"training": QUICK | {"epochs": 100}}
    first, second = (
        service.client.distill(pipeline, rows, spec=spec, output=tmp_path) for _ in range(2)
    )
    assert len(list(service.client.files())) == 2
    assert (first.report.soft_labels.cached, second.report.soft_labels.cached) == (False, True)
    student = Student(tmp_path / "student.zip")
    chosen = np.array(student.labels)[student.predict(rows).argmax(axis=1)]
    assert np.mean(chosen == pipeline.predict(rows)) > 0.8


def test_mixed_values_in_arrays(tmp_path):
    rows = tables.frame()[["age", "region"]].assign(member=[True, False, False] * 100)
    target = rows["member"] | (rows["region"] == "NA")
    forms = [
        (rows, {name: rows[name].to_numpy() for name in rows}),
        (rows.to_numpy(), rows.to_numpy()),
    ]
    for at, (fitted_on, given) in enumerate(forms):
        columns = make_column_transformer((OneHotEncoder(), [1, 2]), remainder="passthrough")
        model = make_pipeline(columns, LogisticRegression()).fit(fitted_on, target)
        (folder := tmp_path / str(at)).mkdir()
        found = np.exp(soft_labels(folder, model, given))
        np.testing.assert_allclose(found, model.predict_proba(fitted_on), atol=1e-4)

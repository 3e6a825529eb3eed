import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from potstill import InputError
from potstill.spec import TeacherSpec
from potstill_engine.inputs.text import _varied
from potstill_engine.students.token_table import TokenTable
from potstill_engine.tasks.embedding import Embedding
from tests.support import models, text

TEXTS, UNSEEN = text.sentences(400), text.sentences(200, seed=1)
ENOUGH = {"epochs": 8, "synthetic_rows": 2000, "precision": "fp32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return text.file_of(tmp_path_factory.mktemp("data"), "texts.txt", TEXTS)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return text.saved(tmp_path_factory.mktemp("classifier"), text.classifier())


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = text.folder_of(tmp_path_factory.mktemp("encoder"), text.encoder())
    return text.zipped(text.add_sentence_modules(folder))


def agreement(done):
    theirs = text.outputs(text.classifier(), UNSEEN).argmax(axis=1)
    return np.mean(done.student.predict(UNSEEN).argmax(axis=1) == theirs)


def assert_ignores_padding(student):
    together = student.predict(UNSEEN[:20])
    assert np.concatenate([student.predict([one]) for one in UNSEEN[:20]]) == pytest.approx(
        together, abs=1e-3
    )


def test_a_text_cnn_copies_a_classifier_and_runs_without_torch(tmp_path, classifier, data):
    done = models.distill(tmp_path, classifier, data, training=ENOUGH)
    assert done.report.settings["student"]["name"] == "text_cnn"
    assert agreement(done) > 0.7
    assert_ignores_padding(done.student)
    script = (
        "import sys, potstill; print(potstill.Student(sys.argv[1]).predict(sys.argv[2]).shape, "
        "{'torch', 'transformers'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, done.artifact("student.zip"), data]
    assert subprocess.check_output(command, text=True) == "(400, 3) set()\n"
    for wrong in ([("a", "pair")], [1.5], []):
        with pytest.raises(InputError):
            done.student.predict(wrong)

    pupil = models.distill(tmp_path, done.artifact("student.zip"), data)
    assert pupil.soft_labels() == pytest.approx(done.student.predict(TEXTS), abs=1e-3)


@pytest.mark.parametrize("name", ["shallow", "pretrained"])
def test_a_transformer_student_also_loads_with_from_pretrained(tmp_path, classifier, data, name):
    options = {"student": {"name": name}}
    if name == "pretrained":
        bare = transformers.AutoModel.from_config(text.config("xlm-roberta", layers=1))
        options["student_file"] = text.saved(tmp_path, bare, text.tokenizer(text.WORDS[::-1]))
    training = ENOUGH | {"epochs": 4, "learning_rate": 0.005}
    done = models.distill(tmp_path, classifier, data, training=training, **options)
    assert agreement(done) > 0.5
    assert_ignores_padding(done.student)
    folder = done.artifact("")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    loaded = text.outputs(model, UNSEEN, using=transformers.AutoTokenizer.from_pretrained(folder))
    assert loaded == pytest.approx(done.student.predict(UNSEEN), abs=1e-3)
    assert (model.config.num_hidden_layers, model.config.id2label[2]) == (1, "glad")

    training = models.BRIEF | {"precision": "fp32"}
    pupil = models.distill(tmp_path, done.artifact("student.zip"), data, training=training)
    assert pupil.soft_labels() == pytest.approx(done.student.predict(TEXTS), abs=1e-3)


@pytest.mark.parametrize("student", [{"width": 32, "name": "static"}, {"layers": 1}])
def test_an_embedding_student_keeps_direction_and_length(tmp_path, encoder, data, student):
    unseen = text.file_of(tmp_path, "unseen.txt", UNSEEN)
    training = ENOUGH | {"epochs": 3, "batch_size": 64}
    done = models.distill(tmp_path, encoder, data, unseen, student=student, training=training)
    ours = done.student.predict(UNSEEN)
    theirs = np.array([text.outputs(text.encoder(), [one])[0].mean(axis=0) for one in UNSEEN])
    cosine = np.mean((ours * theirs).sum(axis=1) / np.linalg.norm(theirs, axis=1))
    assert np.linalg.norm(ours, axis=1) == pytest.approx(1, abs=1e-4)
    assert done.report.fidelity.cosine == pytest.approx(cosine, abs=1e-4)
    assert done.report.fidelity.neighbour_recall > 0.3
    assert "embeddings_collapsed" not in done.warnings
    assert_ignores_padding(done.student)


def test_collapsed_embeddings_are_caught_even_at_a_high_cosine():
    random = np.random.default_rng(0)
    teacher = (3 + random.standard_normal((300, 16))).astype(np.float32)
    task = Embedding(TeacherSpec(file="teacher"), None, teacher)
    collapsed = task.fidelity(
        (3 + random.standard_normal((300, 16)) / 99).astype(np.float32), teacher
    )
    assert collapsed.cosine > 0.9 and collapsed.neighbour_recall < 0.1
    assert [warning.code for warning in task.warnings(collapsed, teacher)] == [
        "embeddings_collapsed"
    ]
    assert task.fidelity(teacher, teacher).neighbour_recall == 1


def test_a_regressor_is_copied_in_its_own_units(tmp_path, data):
    model = text.classifier(labels=["price"], problem_type="regression")
    model.classifier.weight *= 1000
    model.classifier.bias.mul_(1000).add_(50_000)
    done = models.distill(tmp_path, text.saved(tmp_path, model), data, training=ENOUGH)
    assert done.report.task == "regression"
    assert done.report.fidelity.r2 > 0.5


def test_the_same_seed_gives_the_same_student_whatever_the_order_of_rows(
    tmp_path, classifier, data
):
    training = {"epochs": 1, "synthetic_rows": 100}
    reordered = text.file_of(tmp_path, "texts.csv", ["id,text", *(f"1,{x}" for x in TEXTS[::-1])])
    first, second = (
        models.distill(tmp_path, classifier, x, training=training) for x in (data, reordered)
    )
    assert first.onnx == second.onnx


@pytest.mark.parametrize(
    ("spec", "param"),
    [
        ({"student": {"name": "cnn"}}, "student.name"),
        ({"student": {"layers": 3}}, "student.layers"),
        ({"method": {"name": "cosine"}}, "method.name"),
        ({"teacher": {"preprocess": {"size": 8}}}, "teacher.preprocess"),
        ({"transfer_set": {"label_folders": True}}, "transfer_set.label_folders"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, classifier, data, spec, param):
    assert models.refusal(tmp_path, classifier, data, **spec).param == param


def test_a_word_that_no_row_uses_learns_from_words_like_it():
    torch.manual_seed(0)
    vectors, table = torch.randn(300, 16), TokenTable(300, 2)
    meanings, seen, unseen = (
        vectors @ torch.randn(16) / 4,
        torch.arange(200),
        torch.arange(200, 300),
    )
    table.start(torch.zeros(300, 2), vectors)
    optimiser = torch.optim.Adam(table.parameters(), 0.02)
    for _ in range(200):
        optimiser.zero_grad()
        (table(seen)[:, 0] - meanings[seen]).square().mean().backward()
        optimiser.step()
    assert np.corrcoef(table.folded()[unseen, 0], meanings[unseen])[0, 1] > 0.9
    torch.testing.assert_close(table.folded()[seen], table(seen))


def test_synthetic_texts_are_spans_with_some_words_changed():
    random, words = np.random.default_rng(0), list("abcdefghij")
    made = [_varied(" ".join(words), ["new"], "[MASK]", random).split() for _ in range(500)]
    assert {len(span) for span in made} == set(range(1, 11))
    assert {word for span in made for word in span} == {*words, "new", "[MASK]"}
    assert all(
        len({words.index(w) - at for at, w in enumerate(s) if w in words}) <= 1 for s in made
    )


def test_an_uploaded_student_keeps_its_training_when_the_file_is_read_again(
    tmp_path, classifier, data
):
    """A sweep reads it for each trial. The first one's weights are mapped from that file."""
    done = models.distill(
        tmp_path,
        classifier,
        data,
        student_file=text.saved(tmp_path, text.encoder()),
        student={"name": "pretrained"},
        training={"epochs": 2, "synthetic_rows": 0},
        sweep={"training.learning_rate": [0.003, 1e-9]},
    )
    assert done.report.settings["training"]["learning_rate"] == 0.003

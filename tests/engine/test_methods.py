"""Jobs with each method, for teachers of rows."""

import numpy as np
import pytest
import safetensors.numpy
import torch
import torchvision
from torch import nn

from potstill import InputError, protocol
from potstill_engine import layers
from potstill_engine.optimiser import Optimiser
from tests.support import images, models, tables, text

TEACHER = models.mlp((models.WIDTH, 32, 24, models.CLASSES))
DATA, UNSEEN = models.rows(400), models.rows(300, seed=1)
LABELS, UNSEEN_LABELS = (models.outputs(TEACHER, x).argmax(axis=1) for x in (DATA, UNSEEN))
LABELLED = {"transfer_set": {"label": "y"}, "eval_set": {"label": "y"}}
FILES = {"x": DATA, "y": LABELS}, {"x": UNSEEN, "y": UNSEEN_LABELS}
MLP = {"teacher": {"architecture": models.RELU}}
SHORT = {"epochs": 60, "synthetic_rows": 0, "precision": "fp32"}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """A teacher with layers, its data and the rest of a spec, for each kind of input."""
    folder = tmp_path_factory.mktemp("teachers")
    texts = text.file_of(folder, "texts.txt", text.sentences(150))
    encoder = text.add_sentence_modules(text.folder_of(folder, text.encoder()))
    brief = {"training": SHORT | {"epochs": 10}}
    return {
        "array": (TEACHER.state_dict(), DATA, MLP | {"training": SHORT}),
        "image": (text.zipped(images.timm_folder(folder)[1]), images.pictures(100, 40, 40), brief),
        "text": (text.saved(folder, text.classifier()), texts, brief),
        "embedding": (text.zipped(encoder), texts, brief),
    }


def run(folder, kind, **spec):
    teacher, data, usual = kind
    return models.distill(folder, teacher, data, **usual | spec)


def last(done, name):
    return list(done.host.curve(name).values())[-1]


@pytest.mark.parametrize(
    ("name", "kind", "student"),
    [
        ("fitnets", "array", {"hidden": [16]}),
        ("fitnets", "image", {"channels": [8, 16]}),
        ("fitnets", "text", {"name": "text_cnn"}),
        ("attention", "image", {"channels": [8, 16]}),
        ("relational", "array", {"hidden": [16]}),
        ("relational", "embedding", {"name": "static"}),
        ("distilbert", "text", None),
    ],
)
def test_a_method_improves_what_it_matches(tmp_path, kinds, name, kind, student):
    without, matched = (
        run(tmp_path, kinds[kind], student=student, method={"name": name, "weight": weight})
        for weight in (1e-20, 100)
    )
    assert last(matched, "validation_layer_loss") < 0.9 * last(without, "validation_layer_loss")
    shapes = [
        {
            n: t.shape
            for n, t in safetensors.numpy.load_file(x.artifact("student.safetensors")).items()
        }
        for x in (without, matched)
    ]
    assert shapes[0] == shapes[1] and not any("adapter" in name for name in shapes[0])


def test_the_projection_is_no_part_of_the_student_and_the_layers_are_recorded(tmp_path, kinds):
    done = run(tmp_path, kinds["array"], student={"hidden": [16]}, method={"name": "fitnets"})
    assert done.report.student.parameters == 7 * 16 + 17 * 3
    assert done.report.settings["method"]["layers"] == [{"teacher": "2", "student": "layers.0"}]


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("resnet50", ["layer1", "layer2", "layer3", "layer4"]),
        ("mobilenet_v2", ["features.3", "features.6", "features.13", "features"]),
    ],
)
def test_a_networks_blocks_are_the_ends_of_its_stages_and_not_its_head(name, ends):
    with torch.device("meta"):
        model = torchvision.models.get_model(name).eval()
        found = layers.traced(layers.named(model), lambda: model(torch.zeros(3, 3, 96, 96)), 3)
    assert [layer.name for layer in layers.blocks(found)][-4:] == ends


def test_named_layers_are_used(tmp_path, kinds):
    layers = [{"teacher": "bert.embeddings", "student": "bert.encoder.layer.0"}]
    method = {"name": "fitnets", "layers": layers}
    done = run(tmp_path, kinds["text"], student={"layers": 1}, method=method)
    assert done.report.settings["method"]["layers"] == layers


def refusal(folder, kind, **spec):
    host = models.RecordingHost()
    with pytest.raises(InputError) as caught:
        run(folder, kind, host=host, **spec)
    assert {told.stage for told in host.told(protocol.Progress)} <= {"read"}
    return caught.value


@pytest.mark.parametrize(
    ("side", "listed"), [("teacher", ": 0, 2."), ("student", ": layers.0, layers.2.")]
)
def test_a_wrong_layer_lists_the_right_ones_before_labelling(tmp_path, kinds, side, listed):
    layers = [{"teacher": "0", "student": "layers.0", side: "fc9"}]
    method = {"name": "relational", "layers": layers}
    error = refusal(tmp_path, kinds["array"], student={"hidden": [8, 8]}, method=method)
    assert (error.code, error.param) == ("unknown_layer", f"method.layers.0.{side}")
    assert error.message.endswith(listed)


@pytest.mark.parametrize("name", ["fitnets", "attention", "relational", "born_again"])
def test_an_onnx_teacher_is_refused_with_the_formats_that_work(tmp_path, name):
    error = refusal(tmp_path, (None, DATA, {}), method={"name": name})
    assert "state dict" in error.message and "Hugging Face" in error.message


@pytest.mark.parametrize(
    ("kind", "spec", "reason"),
    [
        ("array", {"method": {"name": "attention"}}, "convolutional"),
        ("array", {"method": {"name": "distilbert"}}, "transformer"),
        ("array", {"method": {"name": "sequence"}}, "causal language"),
        ("array", {"method": {"name": "labels_only"}}, "no training row"),
        ("array", {"method": {"name": "born_again"}, "student": {"hidden": [4]}}, "`same`"),
        ("array", {"method": {"name": "fitnets"}, "student": {"hidden": []}}, "hidden layer"),
        ("array", {"method": {"name": "mutual"}}, "no teacher"),
        ("array", {"training": {"max_tokens": 64}}, "language models"),
        ("array", {"task": "causal_lm"}, "not a Hugging Face"),
        ("text", {"method": {"name": "distilbert"}, "student": {"name": "static"}}, "`shallow`"),
        ("embedding", {"method": {"name": "fitnets", "temperature": 2}}, "needs classes"),
    ],
)
def test_a_method_that_does_not_fit_is_refused_with_the_reason(tmp_path, kinds, kind, spec, reason):
    assert reason in refusal(tmp_path, kinds[kind], **spec).message


def test_each_generation_learns_from_the_one_before_and_is_reported(tmp_path, monkeypatch):
    teacher, step, steps = models.mlp(activation=nn.Tanh), Optimiser.step, []

    def spoil_the_first(self, gradients, number, rate):
        steps.append(number)
        step(self, gradients, number, rate * (steps.count(0) > 1))

    spec = {
        "teacher": {"architecture": {"name": "mlp", "activation": "tanh"}},
        "method": {"name": "born_again", "generations": 3},
        "training": SHORT | {"epochs": 40},
    }
    done = models.distill(tmp_path, teacher.state_dict(), DATA, UNSEEN, **spec)
    assert [each.number for each in done.report.generations] == [1, 2, 3]
    assert min(each.fidelity for each in done.report.generations) > 0.9
    assert done.report.generations[-1].fidelity == done.report.fidelity.agreement
    assert done.report.student.parameters == done.report.teacher.parameters
    assert done.student.manifest.architecture["activation"] == "tanh"
    assert "student_not_much_smaller" not in done.warnings
    assert "Generations" in done.artifact("report.html").read_text()

    monkeypatch.setattr(Optimiser, "step", spoil_the_first)
    spoilt = models.distill(tmp_path, teacher.state_dict(), DATA, UNSEEN, **spec)
    assert max(each.fidelity for each in spoilt.report.generations) < 0.7


@pytest.mark.parametrize("kind", ["image", "text"])
def test_the_same_architecture_starts_afresh_and_learns(tmp_path, kinds, kind):
    training = SHORT | {"epochs": 8, "batch_size": 16, "learning_rate": 1e-3}
    done = run(tmp_path, kinds[kind], student={"name": "same"}, training=training)
    assert done.report.student.parameters == done.report.teacher.parameters
    # A copy of the teacher would have next to no loss.
    assert last(done, "train_loss") > 1e-4 and done.report.training.best_step > 0


def test_labels_only_learns_the_labels_and_not_the_teacher(tmp_path):
    files = ({"x": each["x"], "y": (each["y"] + 1) % 3} for each in FILES)
    spec = LABELLED | {"method": {"name": "labels_only"}, "training": {"effort": "quick"}}
    report = models.distill(tmp_path, models.onnx_model(TEACHER), *files, **spec).report
    assert report.student.accuracy > 0.75 and report.fidelity.agreement < 0.2
    assert (report.rows.synthetic, report.rows.labelled, report.control) == (
        0,
        report.rows.trained,
        None,
    )


def mutual(folder, *files, **spec):
    usual = {"method": {"name": "mutual"}, "transfer_set": {"label": "y"}, "training": SHORT}
    return models.distill(folder, [], *files, **usual | spec)


def test_peers_need_no_teacher_and_draw_together(tmp_path, monkeypatch):
    names = np.array(["cat", "dog", "eel"])
    files = [{"x": each["x"], "y": names[each["y"]]} for each in FILES]
    spec = LABELLED | {
        "method": {"name": "mutual", "peers": 3},
        "training": SHORT | {"epochs": 150},
    }
    done = mutual(tmp_path, *files, **spec)
    assert done.student.labels == names.tolist()
    assert done.report.student.accuracy > 0.75 and done.report.teacher.accuracy > 0.75
    assert done.report.teacher.parameters == 3 * done.report.student.parameters
    assert "peers" in done.report.verdict and done.report.control.accuracy > 0.7
    assert not done.host.told(protocol.WroteShard)

    from potstill_engine.methods import mutual as method

    def apart(self, batch, *outputs):
        return sum(self._method.loss(each, batch) for each in outputs)

    monkeypatch.setattr(method.Cohort, "loss", apart)
    alone = mutual(tmp_path, *files, **spec)
    mimicry = [x.report.evidence.curve[-1].values["validation_mimicry"] for x in (done, alone)]
    assert mimicry[0] < 0.8 * mimicry[1]


def test_peers_learn_a_table_with_categories(tmp_path):
    rows, unseen = tables.frame(400), tables.frame(200, seed=1)
    done = mutual(tmp_path, tables.csv(rows.assign(y=tables.classes(rows))))
    chosen = np.array(done.student.labels)[done.student.predict(unseen).argmax(axis=1)]
    assert np.mean(chosen == tables.classes(unseen)) > 0.8


def test_peers_learn_images_and_texts(tmp_path):
    pictures = images.archive(tmp_path, images.named(images.pictures(40), ("a", "b")))
    spec = {"student": {"channels": [4, 4]}, "training": models.BRIEF}
    done = mutual(tmp_path, pictures, transfer_set={"label_folders": True}, **spec)
    assert done.student.predict(pictures).shape == (40, 2)

    lines = [f"{line},{int('ba' in line)}" for line in text.sentences(60)]
    data, start = (
        text.file_of(tmp_path, "a.csv", ["text,y", *lines]),
        text.saved(tmp_path, text.encoder()),
    )
    done = mutual(
        tmp_path, data, student_file=start, student={"name": "pretrained"}, training=models.BRIEF
    )
    assert done.student.predict(["ba be"]).shape == (1, 2)


def test_peers_refuse_values_for_labels(tmp_path):
    with pytest.raises(InputError, match="regression"):
        mutual(tmp_path, {"x": DATA, "y": DATA[:, 0]})

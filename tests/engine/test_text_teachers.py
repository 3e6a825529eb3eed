"""Each teacher must answer as its own library would, and its files must stay data."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from potstill import hub, protocol
from potstill.spec import Training
from potstill_engine import labelling
from potstill_engine.pretrained import hugging_face
from potstill_engine.teachers import eight_bits, sixteen_bits
from potstill_engine.teachers.text import TextTeacher
from tests.support import models, text

TEXTS = [*text.sentences(40), "BA " * 100, "unknown words, ünïcode"]
FP32 = {"epochs": 1, "synthetic_rows": 0, "precision": "fp32"}


@pytest.fixture
def data(tmp_path):
    return text.file_of(tmp_path, "texts.txt", TEXTS)


@pytest.fixture
def folder(tmp_path):
    return text.folder_of(tmp_path, text.classifier())


@pytest.mark.parametrize("kind", hugging_face.TEXT_TYPES)
def test_a_classifier_answers_as_in_transformers(tmp_path, data, kind):
    model = text.classifier(
        kind, **({"embedding_size": 32} if kind in ("albert", "electra") else {})
    )
    done = models.distill(tmp_path, text.saved(tmp_path, model), data, training=FP32)
    assert done.soft_labels() == pytest.approx(text.outputs(model, TEXTS), abs=2e-3)
    assert done.student.labels == text.LABELS


@pytest.mark.parametrize("kind", hugging_face.TEXT_TYPES)
def test_the_work_that_bf16_skips_changes_no_answer(tmp_path, data, monkeypatch, kind):
    model = text.classifier(kind, **({"embedding_size": 32} if kind == "albert" else {}))
    monkeypatch.setattr(torch.nn.Module, "bfloat16", lambda module: module)
    teacher, training = text.saved(tmp_path, model), FP32 | {"precision": "bf16"}
    done = models.distill(tmp_path, teacher, data, training=training)
    assert done.report.soft_labels.precision == "bf16"
    assert done.soft_labels() == pytest.approx(text.outputs(model, TEXTS), abs=2e-3)


def test_pairs_are_joined_as_in_transformers(tmp_path):
    model, firsts, seconds = text.classifier(), text.sentences(40), text.sentences(40, seed=1)
    data = text.file_of(
        tmp_path, "pairs.csv", ["q,a", *map(",".join, zip(firsts, seconds, strict=True))]
    )
    spec = {"training": FP32, "transfer_set": {"input": ["q", "a"]}}
    done = models.distill(tmp_path, text.saved(tmp_path, model), data, **spec)
    assert done.soft_labels() == pytest.approx(text.outputs(model, firsts, seconds), abs=2e-3)
    pairs = list(zip(firsts, seconds, strict=True))
    assert np.array_equal(done.student.predict(data), done.student.predict(pairs))


@pytest.mark.parametrize(
    ("mode", "pool", "has_dense", "normalize"),
    [
        ("mean_tokens", lambda tokens: tokens.mean(axis=0), False, True),
        ("cls_token", lambda tokens: tokens[0], True, False),
        ("max_tokens", lambda tokens: tokens.max(axis=0), True, True),
        ("mean_sqrt_len_tokens", lambda x: x.sum(axis=0) / len(x) ** 0.5, False, False),
    ],
)
def test_an_encoder_keeps_its_own_pooling(tmp_path, data, mode, pool, has_dense, normalize):
    model, dense = text.encoder(), torch.nn.Linear(32, 8) if has_dense else None
    folder = text.add_sentence_modules(text.folder_of(tmp_path, model), mode, dense, normalize)
    done = models.distill(tmp_path, text.zipped(folder), data, training=FP32)
    expected = np.array([pool(text.outputs(model, [one])[0]) for one in TEXTS], np.float32)
    if dense:
        expected = np.tanh(models.outputs(dense, expected))
    if normalize:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert done.report.task == "embedding"
    assert done.soft_labels("embedding") == pytest.approx(expected, abs=1e-4)


def test_an_older_folder_with_a_pickled_state_dict_and_a_vocabulary(tmp_path, data, folder):
    torch.save(
        safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin"
    )
    (folder / "vocab.txt").write_text("\n".join([*text.SPECIAL, "a", *text.WORDS]))
    for newer in ("model.safetensors", "tokenizer.json"):
        (folder / newer).unlink()
    done = models.distill(tmp_path, text.zipped(folder), data, training=FP32)
    assert done.soft_labels() == pytest.approx(text.outputs(text.classifier(), TEXTS), abs=2e-3)


def test_settings_that_could_load_code_or_other_files_are_dropped(tmp_path, data, folder):
    text.edit_json(
        folder / "config.json",
        _attn_implementation_internal="absent/kernel",
        attn_implementation="absent/kernel",
        transformers_weights="absent.safetensors",
    )
    text.edit_json(
        folder / "tokenizer_config.json",
        auto_map={"AutoTokenizer": ["absent.Tokenizer", None]},
        vocab_file=str(tmp_path / "absent.txt"),
    )
    done = models.distill(tmp_path, text.zipped(folder), data, training=FP32)
    assert done.soft_labels() == pytest.approx(text.outputs(text.classifier(), TEXTS), abs=2e-3)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"auto_map": {"AutoModel": "own.Model"}}, "unsupported_model"),
        ({"model_type": "own"}, "unsupported_model"),
        ({"hidden_size": "wide"}, "unsupported_model"),
        ({"num_hidden_layers": 10**9}, "unsupported_model"),
        ({"vocab_size": 10**12}, "over_limit"),
        ({"vocab_size": 5}, "wrong_tokenizer"),
        ({"num_hidden_layers": 3}, "missing_weights"),
        ({"num_hidden_layers": 1}, "missing_weights"),
        ({"id2label": {"0": "a", "1": "b"}, "label2id": {}}, "missing_weights"),
        ({"problem_type": "multi_label_classification"}, "multi_label_teacher"),
        ({"architectures": ["BertForQuestionAnswering"]}, "unsupported_teacher"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(tmp_path, data, folder, changes, code):
    text.edit_json(folder / "config.json", **changes)
    assert models.refusal(tmp_path, text.zipped(folder), data).code == code


@pytest.mark.parametrize(
    ("name", "code"),
    [("tokenizer.json", "missing_tokenizer"), ("model.safetensors", "missing_weights")],
)
def test_a_missing_file_is_named(tmp_path, data, folder, name, code):
    (folder / name).unlink()
    assert models.refusal(tmp_path, text.zipped(folder), data).code == code


def test_modules_are_read_as_data(tmp_path, data):
    folder = text.add_sentence_modules(text.folder_of(tmp_path, text.encoder()))
    text.write_json(folder / "modules.json", [{"type": "own.Module", "path": ""}])
    assert (
        "Only Transformer and Pooling"
        in models.refusal(tmp_path, text.zipped(folder), data).message
    )


@pytest.mark.parametrize(("noise", "precision"), [(0, "bf16"), (1, "fp32")])
def test_bf16_is_used_only_if_a_sample_agrees(
    tmp_path, data, folder, monkeypatch, noise, precision
):
    run = TextTeacher.run_fast
    monkeypatch.setattr("potstill_engine.teachers.eight_bits.wants_bf16", lambda *_: True)
    monkeypatch.setattr(TextTeacher, "run_fast", lambda *given: run(*given) * (1 + noise))
    done = models.distill(tmp_path, text.zipped(folder), data, data)
    assert done.report.soft_labels.precision == precision
    # The report is against the full-precision teacher either way.
    log_p, log_q = (
        torch.from_numpy(x).log_softmax(dim=1)
        for x in (text.outputs(text.classifier(), TEXTS), done.student.predict(TEXTS))
    )
    kl = (log_p.exp() * (log_p - log_q)).sum(dim=1).mean()
    assert done.report.fidelity.kl == pytest.approx(float(kl), rel=1e-4)


def test_a_hub_teacher_is_pinned_and_its_labels_follow_the_commit(tmp_path, data, folder):
    (folder / "README.md").write_text("---\nlicense: mit\n---\nlicense: other\n")

    def run(commit):
        class Hub(models.RecordingHost):
            def ask(self, message):
                if isinstance(message, protocol.WantModel):
                    shutil.copytree(folder, fetched)
                    (fetched / hub.COMMIT_FILE).write_text(commit)

        fetched = tmp_path / "job" / protocol.MODELS / hub.folder_name("team/model", None)
        shutil.rmtree(fetched, ignore_errors=True)
        return models.distill(tmp_path, "team/model", data, job=tmp_path / "job", host=Hub())

    provenance = run("abc").student.manifest.provenance
    assert provenance["settings"]["teacher"] == {"hub": "team/model", "revision": "abc"}
    assert provenance["teacher_licence"] == "mit"
    assert run("abc").report.soft_labels.cached
    assert not run("def").report.soft_labels.cached_rows


@pytest.mark.parametrize(("steps", "precision"), [(63, "int8"), (1, "fp32")])
def test_without_bf16_a_wide_teacher_labels_in_int8_if_that_agrees(
    tmp_path, monkeypatch, steps, precision
):
    model, texts = text.classifier(width=256, layers=1, initializer_range=0.1), text.sentences(150)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    if eight_bits.or_bf16(model, Training(), models.DEVICE) != "int8":
        pytest.skip("int8 is for x86 processors")
    # With random weights, rows differ far less than they do for a trained model.
    monkeypatch.setattr(labelling, "_TOLERANCE", 0.15)
    monkeypatch.setattr(eight_bits, "_WEIGHT_STEPS", steps)
    done = models.distill(
        tmp_path, text.saved(tmp_path, model), text.file_of(tmp_path, "a.txt", texts)
    )
    assert done.report.soft_labels.precision == precision
    expected = text.outputs(model, texts)
    error = np.linalg.norm(done.soft_labels() - expected) / np.linalg.norm(expected)
    assert 1e-4 < error < 0.15 if precision == "int8" else error < 1e-4


def test_a_job_with_every_label_cached_runs_nothing_at_less_precision(tmp_path, data, monkeypatch):
    def run():
        training = {"epochs": 1, "synthetic_rows": 0, "precision": "bf16"}
        return models.distill(tmp_path, teacher, data, job=tmp_path / "job", training=training)

    teacher = text.saved(tmp_path, text.classifier())
    assert run().report.soft_labels.precision == "bf16"
    monkeypatch.delattr(sixteen_bits, "converted")
    again = run().report.soft_labels
    assert (again.precision, again.cached) == ("bf16", True)


def test_bf16_leaves_rotary_frequencies_whole():
    model = text.classifier("modernbert")
    frequencies = {name: x.clone() for name, x in model.named_buffers() if "inv_freq" in name}
    twin = sixteen_bits.converted(model)
    assert frequencies
    assert all(torch.equal(twin.get_buffer(name), x) for name, x in frequencies.items())
    assert {each.dtype for each in twin.parameters()} == {torch.bfloat16}

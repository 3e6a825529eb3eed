import html
import itertools

import numpy as np
import pytest
import torch
import transformers

from potstill import InputError, Student, protocol
from potstill.limits import Limits
from potstill.spec import Training
from potstill_engine import checkpoints
from potstill_engine.language import model, rows, tokens
from potstill_engine.pretrained import hugging_face
from potstill_engine.pretrained.folders import Folder
from potstill_engine.teachers import eight_bits
from tests.engine.test_training import DyingHost, Interrupted
from tests.support import language, models, text

SENTENCES, UNSEEN = text.sentences(300), text.sentences(40, seed=1)
TRAINING = {"epochs": 4, "max_new_tokens": 8, "batch_size": 16, "precision": "fp32"}
CHATTY = language.tokenizer(template=language.TEMPLATE)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    prompts = [{"instruction": each, "input": "", "output": "ba be"} for each in SENTENCES[:120]]
    return {
        "teacher": text.saved(folder, language.causal(), CHATTY),
        "text": text.file_of(folder, "book.txt", SENTENCES),
        "prompts": language.json_lines(folder, prompts),
        "unseen": text.file_of(folder, "unseen.csv", ["text", *UNSEEN]),
    }


def run(folder, files, data="text", eval_data=None, **spec):
    return models.distill(
        folder, files["teacher"], files[data], eval_data, **{"training": TRAINING} | spec
    )


@pytest.fixture(scope="module")
def done(tmp_path_factory, files):
    return run(tmp_path_factory.mktemp("kd"), files, eval_data=files["unseen"])


def loaded(done, auto_class=transformers.AutoModelForCausalLM):
    folder = language.unzipped(done.artifact("student.zip"))
    return auto_class.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


@torch.no_grad()
def test_the_figures_are_those_of_the_folder_that_from_pretrained_loads(done):
    student, tokenizer = loaded(done)
    encoded = [torch.tensor([tokenizer(each).input_ids]) for each in UNSEEN]
    actual = torch.cat([ids[0, 1:] for ids in encoded])
    log_p, log_q = (
        torch.cat([each(ids).logits[0, :-1, :39] for ids in encoded]).log_softmax(dim=1)
        for each in (language.causal(), student)
    )
    report = done.report
    assert report.language.tokens == len(actual)
    for figures, logs in ((report.teacher, log_p), (report.student, log_q)):
        assert figures.perplexity == pytest.approx(
            float(torch.nn.functional.nll_loss(logs, actual).exp()), rel=1e-4
        )
    assert report.fidelity.kl == pytest.approx(
        float((log_p.exp() * (log_p - log_q)).sum(1).mean()), rel=1e-3
    )
    assert report.fidelity.agreement == pytest.approx(
        float((log_p.argmax(1) == log_q.argmax(1)).double().mean())
    )
    assert student.config.num_hidden_layers == 1 and tokenizer.chat_template == language.TEMPLATE
    assert (
        student.generate(encoded[0], max_new_tokens=3, min_new_tokens=3).shape[1]
        == encoded[0].shape[1] + 3
    )


def test_kd_lowers_the_kl_and_the_report_shows_it(done):
    figures = done.report.language
    assert (
        figures.objective.name == "kl" and figures.objective.after < 0.9 * figures.objective.before
    )
    assert done.report.soft_labels.bytes_per_token <= 400
    assert figures.trained_tokens > 0 and done.report.student.tokens_per_second > 0
    page = done.artifact("report.html").read_text()
    assert len(figures.samples) == 3 and all(
        html.escape(each.student) in page for each in figures.samples
    )
    assert "unseen tokens" in done.report.verdict and not done.artifact("student.onnx").exists()
    with pytest.raises(InputError, match="from_pretrained"):
        Student(done.artifact("student.zip"))


def test_a_student_with_every_layer_starts_with_no_loss(tmp_path, files):
    """Which it would not if soft labels were paired with other tokens."""
    done = run(tmp_path, files, "prompts", student={"layers": 2}, method={"temperature": 2})
    assert done.host.curve("validation_loss")[0] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "objective"),
    [("sequence", "cross_entropy"), ("reverse_kl", "reverse_kl"), ("labels_only", "cross_entropy")],
)
def test_a_method_lowers_its_own_objective(tmp_path, files, name, objective):
    found = run(tmp_path, files, "prompts", method={"name": name}).report.language.objective
    assert found.name == objective and found.after < 0.9 * found.before


def test_another_tokenizer_needs_sequence(tmp_path, files):
    other = text.saved(
        tmp_path, language.causal(layers=1, seed=1), language.tokenizer(text.WORDS[::-1])
    )
    spec = {"student_file": other, "student": {"name": "pretrained"}}
    error = models.refusal(tmp_path, files["teacher"], files["prompts"], **spec)
    assert "Use `sequence`" in error.message
    done = run(tmp_path, files, "prompts", method={"name": "sequence"}, **spec)
    assert done.report.student.perplexity < done.report.language.perplexity_before
    assert done.report.fidelity.kl is None
    assert loaded(done)[1].convert_tokens_to_ids(text.WORDS[-1]) == 4


def test_a_student_with_the_same_tokens_may_be_padded_otherwise(tmp_path, files):
    other = text.saved(
        tmp_path, language.causal(layers=1, vocabulary=64, seed=1), language.tokenizer()
    )
    done = run(tmp_path, files, student_file=other, student={"name": "pretrained"})
    assert done.report.language.objective.after < done.report.language.objective.before
    assert loaded(done)[1].chat_template == language.TEMPLATE


def test_answers_and_soft_labels_are_cached(tmp_path, files):
    bare = files | {"bare": language.json_lines(tmp_path, [{"prompt": x} for x in SENTENCES[:40]])}
    first, second = (run(tmp_path, bare, "bare", job=tmp_path / "job").report for _ in range(2))
    assert (first.soft_labels.cached, second.soft_labels.cached) == (False, True)
    assert first.fidelity == second.fidelity


def test_all_answers_to_a_prompt_stay_on_one_side_of_the_split(tmp_path, files):
    records = [{"prompt": x, "completion": y} for x in SENTENCES[:20] for y in text.WORDS[:7]]
    counts = run(tmp_path, files | {"a": language.json_lines(tmp_path, records)}, "a").report.rows
    assert counts.evaluated % 7 == counts.validation % 7 == 0


def test_a_resumed_job_gives_the_same_student(tmp_path, files, done):
    asked, spec = itertools.count(1), {"job": tmp_path / "job", "eval_data": files["unseen"]}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(checkpoints.Checkpoints, "due", lambda self: next(asked) == 5)
        run(tmp_path, files, host=DyingHost(), **spec)
    resumed = run(tmp_path, files, **spec)
    assert resumed.report.training.resumed_from_step == 5
    assert resumed.report.language.trained_tokens == done.report.language.trained_tokens
    weights = [each.artifact("student.safetensors").read_bytes() for each in (resumed, done)]
    assert weights[0] == weights[1]


def test_a_student_can_teach_in_turn_in_bf16_and_with_a_sweep(tmp_path, files, done):
    spec = {"sweep": {"method.temperature": [1, 4]}, "training": TRAINING | {"precision": "bf16"}}
    report = run(tmp_path, files | {"teacher": done.artifact("student.zip")}, **spec).report
    assert (len(report.goal.trials), report.soft_labels.precision) == (2, "bf16")
    assert report.fidelity.kl < 0.01


def test_a_wide_teacher_answers_and_labels_in_int8(tmp_path, files, monkeypatch):
    wide = language.causal("gpt2", hidden_size=256, initializer_range=0.03)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    if eight_bits.or_bf16(wide, Training(), models.DEVICE) != "int8":
        pytest.skip("int8 is for x86 processors")
    prompts = language.json_lines(tmp_path, [{"prompt": each} for each in SENTENCES[:30]])
    given = {"teacher": text.saved(tmp_path, wide, CHATTY), "text": prompts}
    done = run(tmp_path, given, student={"layers": 2}, training={"epochs": 1, "max_new_tokens": 4})
    assert done.report.soft_labels.precision == "int8"
    assert 1e-6 < done.host.curve("validation_loss")[0] < 0.01


def test_logits_are_held_only_a_chunk_at_a_time(tmp_path, files, monkeypatch):
    linear, widest = torch.nn.functional.linear, []

    def watched(inputs, weight, bias=None):
        if len(weight) == 39:
            widest.append(inputs.shape[:-1].numel())
        return linear(inputs, weight, bias)

    monkeypatch.setattr(torch.nn.functional, "linear", watched)
    monkeypatch.setattr(model, "_LOGITS_AT_A_TIME", 39 * 20)
    monkeypatch.setattr("potstill_engine.devices.batch_scale", lambda device: 1)
    run(tmp_path, files, training=TRAINING | {"epochs": 1})
    assert max(widest) == 20


@pytest.mark.parametrize("kind", hugging_face.CAUSAL_TYPES)
@torch.no_grad()
def test_each_type_gives_its_librarys_logits_also_when_thinned(tmp_path, kind):
    original = language.causal(kind, layers=3)
    folder = text.folder_of(tmp_path, original, language.tokenizer())
    ours, ids = model.load(Folder(folder), Limits(), None, causal=True), torch.arange(4, 20)[None]
    logits = ours.head()(ours(ids[..., None])[0])
    torch.testing.assert_close(
        logits, original(ids).logits[..., : logits.shape[2]], atol=1e-4, rtol=1e-4
    )
    thin, whole = (
        getattr(each.base_model, "h", None) or each.base_model.layers
        for each in (hugging_face.with_layers(original, [0, 2], {}), original)
    )
    torch.testing.assert_close(thin[1].state_dict(), whole[2].state_dict())


def test_only_answers_are_predicted_and_only_finished_ones_end():
    tokeniser = tokens.Tokeniser(CHATTY, [0], 48, causal=True)
    prompt = '[{"role": "user", "content": "ba"}]'
    given = np.array([[prompt, "be"], [prompt, f"be{rows.UNFINISHED}"], ["", "ba be bi"]], object)
    ended, cut, plain = (each.T.tolist() for each in tokeniser.encode(given))
    assert ended == [[1, 4, 0, 2, 5], [-1, -1, -1, 5, 0]]
    assert cut == [[1, 4, 0, 2], [-1, -1, -1, 5]]
    assert plain == [[4, 5], [5, 6]]


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_distilbert_trains_a_shallow_masked_model(tmp_path, files, kind):
    teacher = text.saved(tmp_path, language.masked(kind))
    done = models.distill(
        tmp_path, teacher, files["text"], training={"epochs": 10, "precision": "fp32"}
    )
    report = done.report
    assert (report.task, report.settings["method"]["name"]) == ("masked_lm", "distilbert")
    assert report.student.perplexity < report.language.perplexity_before
    assert "[MASK]" in report.language.samples[0].prompt
    assert loaded(done, transformers.AutoModelForMaskedLM)[0].config.num_hidden_layers == 1
    assert done.artifact("student.onnx").exists()


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"method": {"name": "fitnets"}}, "Choose kd"),
        ({"student": {"name": "text_cnn"}}, "`shallow`, or `pretrained`"),
        ({"student": {"name": "pretrained"}}, "with its `hub`"),
        ({"student": {"layers": 9}}, "only 2 layers"),
        ({"task": "classification"}, "Leave `task` out"),
        ({"training": {"synthetic_rows": 5}}, "does not apply"),
        ({"transfer_set": {"label": "y"}}, "no use for `label`"),
        ({"sweep": {"method.name": ["kd", "sequence"]}}, "a job each"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, files, spec, reason):
    host = models.RecordingHost()
    with pytest.raises(InputError, match=reason):
        run(tmp_path, files, host=host, **spec)
    assert {told.stage for told in host.told(protocol.Progress)} <= {"read"}


def test_a_chat_that_the_template_refuses_is_refused(tmp_path, files):
    chats = [{"messages": [{"role": "system", "content": each}]} for each in SENTENCES]
    error = models.refusal(tmp_path, files["teacher"], language.json_lines(tmp_path, chats))
    assert "No system turns" in error.message

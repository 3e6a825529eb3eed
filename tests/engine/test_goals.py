import numpy as np
import pytest

from potstill import InputError, protocol
from potstill.validation import check_before_upload
from potstill_engine import checkpoints
from tests.support import images, models, text

TEACHER = models.mlp((models.WIDTH, 128, 128, models.CLASSES))
DATA, UNSEEN = models.rows(2500), models.rows(1000, seed=1)
TRAINING = {"epochs": 15, "synthetic_rows": 1000}


def search(folder, eval_data=UNSEEN, **spec):
    spec = {"training": TRAINING} | spec
    return models.distill(folder, models.onnx_model(TEACHER), DATA, eval_data, **spec)


def trained(done):
    return [trial for trial in done.report.goal.trials if trial.fidelity is not None]


def chosen(done):
    (trial,) = (trial for trial in done.report.goal.trials if trial.outcome == "chosen")
    assert trial.parameters == done.report.student.parameters
    return trial


@pytest.fixture(scope="module")
def met(tmp_path_factory):
    return search(tmp_path_factory.mktemp("met"), goal={"min_fidelity": 0.75})


def test_the_smallest_student_that_clears_the_goal_by_its_margin_is_chosen(met):
    clearing = [trial for trial in trained(met) if trial.fidelity - trial.margin >= 0.75]
    assert chosen(met) is clearing[0]
    assert trained(met)[0].parameters < chosen(met).parameters
    assert len(trained(met)) <= 4
    ours, theirs = met.student.predict(UNSEEN), models.outputs(TEACHER, UNSEEN)
    assert met.report.goal.met and np.mean(ours.argmax(1) == theirs.argmax(1)) >= 0.75
    assert met.report.verdict.startswith("The goal is met")


def test_trials_share_one_set_of_soft_labels(tmp_path, met):
    plain = search(tmp_path)
    shards = [[shard.digest for shard in x.host.told(protocol.WroteShard)] for x in (met, plain)]
    assert shards[0] == shards[1]
    progress = [message.progress for message in met.host.told(protocol.Progress)]
    assert progress == sorted(progress)


def test_the_search_never_sees_the_eval_set_and_the_verdict_does(tmp_path, met):
    ours, theirs = met.student.predict(UNSEEN), models.outputs(TEACHER, UNSEEN)
    hard = search(tmp_path, UNSEEN[ours.argmax(1) != theirs.argmax(1)], goal={"min_fidelity": 0.75})
    assert hard.onnx == met.onnx
    assert (hard.report.goal.met, hard.report.goal.missed) == (False, ["min_fidelity"])
    assert "on the validation rows" in hard.report.goal.advice


def test_a_goal_out_of_reach_returns_the_best_and_says_what_to_try(tmp_path):
    done = search(tmp_path, goal={"min_fidelity": 0.999, "max_parameters": 200})
    assert done.report.goal.met is False and "goal_not_met" in done.warnings
    assert "a higher `max_parameters`" in done.report.goal.advice
    assert chosen(done).fidelity == max(trial.fidelity for trial in trained(done))
    assert chosen(done).outcome == "chosen" and done.report.student.parameters <= 200
    assert "stopped_early" in {trial.outcome for trial in trained(done)}


def test_limits_alone_give_the_most_faithful_within_them(tmp_path):
    done = search(tmp_path, goal={"max_parameters": 170})
    assert [trial.settings["student"]["hidden"] for trial in trained(done)] == [[12], [16]]
    assert chosen(done).fidelity == max(trial.fidelity for trial in trained(done))
    assert done.report.goal.met


def test_eight_bit_weights_count_towards_a_limit_on_bytes(tmp_path):
    done = search(tmp_path, student={"hidden": [64, 64]}, goal={"max_bytes": 12_000})
    assert chosen(done).int8 and done.report.goal.met
    assert len(done.onnx) == done.report.student.bytes <= 12_000 < 4 * chosen(done).parameters
    ours, theirs = done.student.predict(UNSEEN), models.outputs(TEACHER, UNSEEN)
    assert done.report.fidelity.agreement == np.mean(ours.argmax(1) == theirs.argmax(1)) > 0.85


@pytest.mark.parametrize("limit", ["max_bytes", "max_parameters", "max_latency_ms"])
def test_a_limit_that_nothing_fits_is_reported_as_missed(tmp_path, limit):
    done = search(tmp_path, goal={limit: 1e-6 if limit == "max_latency_ms" else 1})
    assert (done.report.goal.met, done.report.goal.missed) == (False, [limit])
    assert done.report.settings["student"]["hidden"] == [2]


def test_a_sweep_tries_every_combination_and_shows_the_collapse(tmp_path):
    done = search(tmp_path, sweep={"student.hidden": [[32], [1]], "method.temperature": [1, 4]})
    settings = [trial.settings for trial in trained(done)]
    tried = {(each["student"]["hidden"][0], each["method"]["temperature"]) for each in settings}
    assert tried == {(32, 1), (32, 4), (1, 1), (1, 4)}
    assert done.report.goal.met is None
    assert done.report.goal.collapses_at == trained(done)[0].parameters
    assert done.report.settings == chosen(done).settings
    alone = search(tmp_path, **{part: done.report.settings[part] for part in ("student", "method")})
    assert alone.onnx == done.onnx


def test_a_resumed_search_does_not_train_finished_trials_again(tmp_path, met, monkeypatch):
    class Dying(models.RecordingHost):
        def tell(self, message):
            if isinstance(message, protocol.Measured) and message.trial == 2:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        calls = iter(range(10**6))
        patch.setattr(checkpoints.Checkpoints, "due", lambda _: next(calls) % 20 == 0)
        search(tmp_path, goal={"min_fidelity": 0.75}, job=tmp_path / "job", host=Dying())
    resumed = search(tmp_path, goal={"min_fidelity": 0.75}, job=tmp_path / "job")
    assert resumed.onnx == met.onnx
    assert min(point.trial for point in resumed.host.told(protocol.Measured)) == 2


def test_text_and_images_are_searched_too(tmp_path):
    texts = text.file_of(tmp_path, "texts.txt", text.sentences())
    teacher, goal = text.saved(tmp_path, text.classifier()), {"max_parameters": 9000}
    done = models.distill(tmp_path, teacher, texts, goal=goal, hub=False)
    assert {trial.settings["student"]["name"] for trial in trained(done)} == {"text_cnn"}
    assert done.report.goal.met
    pixels = images.as_floats(images.pictures())
    done = models.distill(tmp_path, images.onnx_convnet(), pixels, goal={"max_parameters": 2500})
    assert done.report.settings["student"]["name"] == "cnn"
    assert done.report.student.parameters <= 2500 and done.report.goal.met


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"goal": {}}, "give at least one of"),
        ({"goal": {"min_fidelity": 98}}, "goal.min_fidelity"),
        ({"sweep": {"method.temperature": [1, -1]}}, "cannot use"),
        ({"sweep": {"method.heat": [1]}}, "cannot use"),
        ({"sweep": {"training.effort": ["quick"]}}, "sweep"),
        ({"sweep": {"training.seed": list(range(65))}}, "more than 64"),
    ],
)
def test_a_goal_or_sweep_that_cannot_work_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        check_before_upload(fields, ["teacher", "transfer_set"])

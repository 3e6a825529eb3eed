"""Jobs whose inputs or outputs are not one teacher and one ONNX file, through the whole service."""

import numpy as np
import pytest

from potstill import ApiError
from tests.support import language, models, text
from tests.support.samples import QUICK


def test_an_ensemble_of_a_file_and_an_earlier_student(service, samples):
    earlier, spec = service.finish().id, {"training": QUICK}
    first, second = (
        service.client.distill([samples.onnx, earlier], samples.rows, spec=spec) for _ in range(2)
    )
    assert first.report.provenance["sha256"].keys() >= {"teacher.ensemble.0", "teacher.ensemble.1"}
    assert (first.report.soft_labels.cached, second.report.soft_labels.cached) == (False, True)

    members = [{"job": earlier}, {"file": "file_none"}]
    with pytest.raises(ApiError) as caught:
        service.submit(teacher={"ensemble": members})
    assert caught.value.param == "teacher.ensemble.1.file"


def test_peers_with_no_teacher(service, tmp_path):
    np.savez(data := tmp_path / "rows.npz", x=(rows := models.rows()), y=rows[:, 0] > 0)
    spec = {"method": {"name": "mutual"}, "transfer_set": {"label": "y"}, "training": QUICK}
    job = service.client.distill(None, data, spec=spec)
    assert "teacher" not in job.spec and job.report.student.accuracy is not None


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_confined_runner_distils_a_chat_model(service, tmp_path):
    teacher = text.folder_of(
        tmp_path, language.causal(), language.tokenizer(template=language.TEMPLATE)
    )
    chats = [{"messages": [{"role": "user", "content": each}]} for each in text.sentences(30)]
    spec = {"training": {"epochs": 1, "max_new_tokens": 4}}
    job = service.client.distill(teacher, language.json_lines(tmp_path, chats), spec=spec)
    assert job.report.language.samples
    assert {"student.zip", "config.json", "chat_template.jinja"} <= service.checksums(job.id).keys()

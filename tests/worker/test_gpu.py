"""A confined runner on a real GPU."""

import pytest

from tests.support import models, text
from tests.support.service import Service


@pytest.mark.skipif(models.DEVICE == "cpu", reason="TEST_DEVICE names no GPU")
@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_gpu_worker_runs_one_job_after_another(stack, samples, tmp_path):
    served = stack.start("serve", "--port", 0, "--device", models.DEVICE, preload=True).ready()
    sentences = text.file_of(tmp_path, "rows.txt", "\n".join(text.sentences()))
    jobs = (samples.onnx, samples.rows), (text.saved(tmp_path, text.classifier()), sentences)
    with Service(stack, stack.backend(), served.url).new_project(samples) as project:
        for files in jobs:
            spec = {"device": "gpu", "training": {"effort": "quick"}}
            report = project.client.distill(*files, spec=spec).report
            assert report.training.device == models.DEVICE
        (worker,) = project.client.workers()
        assert {"landlock", "seccomp"} <= set(worker.protections)

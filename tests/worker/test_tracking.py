"""Against a real tracking server on loopback."""

import subprocess
import sys
from contextlib import suppress

import httpx2
import numpy as np
import pytest

from potstill import Student
from tests.support.service import Process
from tests.support.system import free_ports, wait_until

LOAD = """
import sys, mlflow.pyfunc, numpy
model = mlflow.pyfunc.load_model(sys.argv[1])
numpy.save("answers.npy", model.predict(numpy.load(sys.argv[2])))
import potstill
assert "site-packages" not in potstill.__file__ and "/code/" in potstill.__file__
"""


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_job_outlives_an_outage_and_then_reaches_mlflow(stack, samples):
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    stack.environment |= {"POTSTILL_MLFLOW_URL": url, "POTSTILL_RETRY_SECONDS": "1"}
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment = stack.environment | quiet | {"MLFLOW_TRACKING_URI": url}

    def ask(path, **query):
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/{path}", params=query, trust_env=False)

    with stack.serve().operator(samples) as project:
        job = project.finish(student={"hidden": [5]}, metadata={"../team": "search"})
        wait_until(lambda: project.client.deliveries(job.id)[0].outcome)
        assert project.client.deliveries(job.id)[0].status == "pending"
        options = [
            "--port",
            str(port),
            "--workers",
            "1",
            "--backend-store-uri",
            "sqlite:///runs.db",
        ]
        server = Process(
            [sys.executable, "-m", "mlflow", "server", *options],
            environment,
            stack.folder / "mlflow.log",
        )
        stack.callback(server.stop)
        wait_until(lambda: server.says("") and (ask("health") or server.popen.poll()))
        assert server.popen.poll() is None, server.log
        wait_until(lambda: project.client.deliveries(job.id)[0].status == "delivered")
        model = project.client.deliveries(job.id)[0].outcome
        bundle = project.client.download(job.id, "student.zip", stack.folder / "student.zip")

    run_id = model.split("/")[1]
    run = ask("api/2.0/mlflow/runs/get", run_id=run_id).json()["run"]
    logged = {each["key"]: each["value"] for kind in run["data"].values() for each in kind}
    assert (run["info"]["status"], logged["student.hidden"]) == ("FINISHED", "[5]")
    assert (logged["fidelity.agreement"], logged["metadata.___team"]) == (
        job.report.fidelity.agreement,
        "search",
    )
    curve = ask("api/2.0/mlflow/metrics/get-history", run_id=run_id, metric_key="train_loss").json()
    assert len(curve["metrics"]) == len(job.report.evidence.curve)
    subprocess.run(
        [sys.executable, "-c", LOAD, model, samples.rows],
        env=environment,
        cwd=stack.folder,
        check=True,
    )
    np.testing.assert_array_equal(
        np.load(stack.folder / "answers.npy"), Student(bundle).predict(samples.rows)
    )

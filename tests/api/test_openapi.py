import json
import re
import subprocess
import sys
from pathlib import Path


def test_every_example_runs(service):
    samples = service.samples
    operation = service.http.get("/openapi.json").json()["paths"]["/v1/jobs"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    text = json.dumps([example["value"] for example in examples.values()])
    files = {
        "file_ONNX": samples.onnx,
        "file_WEIGHTS": samples.weights,
        "file_ROWS": samples.rows,
        "file_LABELLED": samples.labelled,
    }
    for placeholder, path in files.items():
        text = text.replace(placeholder, service.client.upload(path).id)
    jobs = [service.client.result(service.client.submit(spec).id) for spec in json.loads(text)]
    assert len(jobs) >= 3
    assert all(job.report.fidelity.agreement > 0.8 for job in jobs)


def test_generated_requests_meet_no_server_error(stack, samples):
    # With no worker, so that no generated job runs or asks the hub for anything.
    with stack.serve_here().new_project(samples) as project:
        job_id = project.submit()
        project.client.cancel(job_id)
        config = stack.folder / "schemathesis.toml"
        config.write_text(
            "[[operations]]\ninclude-method = ['GET', 'POST']\n"
            f"parameters = {{ 'path.job_id' = '{job_id}' }}\n"
        )
        command = [
            Path(sys.executable).with_name("schemathesis"),
            f"--config-file={config}",
            "run",
            f"{project.host.url}/openapi.json",
            f"--header=Authorization: Bearer {project.key}",
            "--checks=not_a_server_error,status_code_conformance,response_schema_conformance",
            "--phases=examples,fuzzing",
            "--max-examples=15",
            "--seed=0",
            "--generation-database=none",
            "--suppress-health-check=all",
        ]
        result = subprocess.run(
            command, cwd=stack.folder, env=stack.environment, capture_output=True, text=True
        )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_document_has_nothing_that_trips_client_generators(service):
    document = service.http.get("/openapi.json")
    schemas = document.json()["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/([\w-]+)", document.text)) <= schemas.keys()
    # Generators have a `File` of their own, no reader for */*, and no name for a schema's copies.
    assert "File" not in schemas and "*/*" not in document.text
    assert document.text.count('"title":"Problem"') == 1

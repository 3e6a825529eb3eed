import io
import pickle

import numpy as np

from tests.support.service import refusal


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_a_bad_spec_is_refused_with_the_field_at_fault(service):
    faults = {
        "trainng": {"trainng": {}},
        "training.epochs": {"training": {"epochs": 0}},
        "teacher": {"teacher": {}},
        "teacher.file": {"teacher": {"file": "file_unknown"}},
        "teacher.job": {"teacher": {"job": "job_unknown"}},
        "metadata.a": {"metadata": {"a": "\0"}},
    }
    for param, fields in faults.items():
        response = service.http.post("/v1/jobs", json=service.spec(**fields))
        assert (refusal(response)[0], response.json()["param"]) == (422, param)
    misspelt = service.http.post("/v1/jobs", json=service.spec(trainng={}))
    assert "did you mean `training`?" in misspelt.json()["detail"]
    assert list(service.client.jobs()) == []


def test_a_malformed_request_is_refused(service):
    def post(content, kind="application/json"):
        return refusal(
            service.http.post("/v1/jobs", content=content, headers={"Content-Type": kind})
        )

    assert post(b"{") == (422, "invalid_json")
    assert post(b"{}", "application/x-www-form-urlencoded") == (415, "unsupported_media_type")
    assert post(rb'{"\ud800": NaN}') == (422, "invalid_request")
    assert post(b"\xff\xfe\xfd")[0] == 400
    for path in (
        "/v1/jobs?limit=0",
        "/v1/jobs?status=done",
        "/v1/jobs/a%00",
        "/v1/files?after=%00",
    ):
        assert refusal(service.http.get(path)) == (422, "invalid_request")
    assert refusal(service.http.get("/v1/nothing")) == (404, "not_found")
    assert refusal(service.http.put("/v1/jobs")) == (405, "method_not_allowed")


def test_a_bad_file_fails_its_job_once_and_says_why(service):
    samples = service.samples
    cases = [
        ("transfer_set", "narrow.npy", npy(np.ones((50, 5), np.float32)), "6"),
        ("transfer_set", "gaps.npy", npy(np.full((50, 6), np.nan, np.float32)), "NaN"),
        ("transfer_set", "none.npy", npy(np.ones((0, 6), np.float32)), "rows"),
        ("transfer_set", "cut.npy", samples.rows.read_bytes()[:500], "truncated"),
        ("teacher", "cut.onnx", samples.onnx.read_bytes()[:100], "ONNX"),
        ("teacher", "model.pkl", pickle.dumps(range(3)), "potstill convert"),
        ("teacher", "bare.safetensors", samples.weights.read_bytes(), "architecture"),
    ]
    for role, name, content, cause in cases:
        file = service.http.post("/v1/files", params={"filename": name}, content=content).json()
        job = service.client.wait(service.submit(**{role: {"file": file["id"]}}))
        assert (job.status, job.attempt) == ("failed", 1), name
        assert name in job.error.message
        assert cause in job.error.message
        assert job.error.param.startswith(role)
    assert "Traceback" not in service.host.worker.log

"""A worker keeps to its container's cores, and a job to its slot's."""

import pytest

from potstill_worker import devices

QUOTA, PERIOD = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "350000 100000\n"}, 3),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 16),
        ({QUOTA: "-1\n", PERIOD: "100000\n"}, 16),
        ({QUOTA: "200000\n", PERIOD: "50000\n"}, 4),
    ],
)
def test_a_containers_limit_bounds_the_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert devices.usable_cores(tmp_path) == cores


@pytest.mark.parametrize("stack_name", ["embedded"])
def test_a_tokenizer_keeps_to_its_slots_threads(desk, bench):
    script = """
import tokenizers
def threads():
    return int(Path("/proc/self/status").read_text().split("Threads:")[1].split()[0])
before = threads()
tokenizers.Tokenizer(tokenizers.models.BPE()).encode_batch(["a"] * 1000)
answer(str(threads() - before))
"""
    assert desk.run(bench, script).error.message == str(bench.threads)

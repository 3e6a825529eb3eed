import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from sqlalchemy import select

from potstill.resources import JobError
from potstill_models import jobs, sweeper
from potstill_models.errors import Conflict
from potstill_models.leases import LeaseLost
from potstill_models.tables import ArtifactRow, JobRow
from tests.support.backend import Desk
from tests.support.system import wait_until

ERROR = JobError(code="test", message="It broke.")
ALLOWED = {
    "queued": {"running", "cancelled"},
    "running": {"queued", "succeeded", "failed", "cancelled"},
}


def test_racing_workers_claim_each_job_once(desk):
    submitted = [desk.submit() for _ in range(20)]
    with ThreadPoolExecutor(6) as pool:
        claims = pool.map(lambda _: [lease.job_id for lease in iter(desk.claim, None)], range(6))
    assert sorted(job_id for claimed in claims for job_id in claimed) == submitted


def test_each_queue_takes_its_own_jobs_and_auto(desk):
    gpu, cpu, auto = (desk.submit(device=device) for device in ("gpu", "cpu", "auto"))
    assert [lease.job_id for lease in iter(desk.claim, None)] == [cpu, auto]
    desk.submit(device="cpu")
    auto = desk.submit()
    assert [lease.job_id for lease in iter(lambda: desk.claim("gpu"), None)] == [gpu, auto]


def test_projects_take_turns_whatever_their_backlog(desk, samples):
    other = Desk(desk.backend, samples)
    backlog = [desk.submit() for _ in range(5)]
    late = [other.submit() for _ in range(2)]
    order = []
    for lease in iter(desk.claim, None):
        order.append(lease.job_id)
        lease.fail([], ERROR)
    assert order == [backlog[0], late[0], backlog[1], late[1], *backlog[2:]]


def test_a_project_with_fewer_running_jobs_goes_first(desk, samples):
    other = Desk(desk.backend, samples)
    for project in (desk, desk, other, other):
        project.submit()
    assert desk.claim().project_id == desk.project_id
    desk.claim().fail([], ERROR)
    assert desk.claim().project_id == other.project_id


def test_a_delayed_retry_waits(desk):
    job_id = desk.submit()
    desk.claim().retry(ERROR, delay=1000)
    assert desk.claim() is None
    desk.skip_ahead(job_id)
    assert desk.claim().attempt == 2


def test_leases_are_spared_just_after_an_outage(desk):
    job_id = desk.submit()
    lease = desk.claim()
    desk.skip_ahead(job_id)
    sweeper.sweep(desk.backend, spare_leases=True)
    lease.renew()
    sweeper.sweep(desk.backend)
    assert desk.job(job_id).status == "running"


@pytest.mark.parametrize("stack_name", ["production"])
def test_a_process_frozen_in_a_transaction_loses_its_lock(stack, desk):
    job_id = desk.submit()
    frozen = stack.backend(lease_seconds=1).database.engine.connect()
    frozen.execute(select(JobRow).with_for_update())
    assert wait_until(desk.claim).job_id == job_id
    frozen.invalidate()


@pytest.mark.parametrize("seed", range(2))
def test_random_histories_follow_the_state_machine(desk, bench, seed):
    """Current and stale attempts, users and sweepers act in any order, against a plain model."""
    desk.configure(lease_seconds=1000)
    report = desk.run(bench).report
    chance = random.Random(seed)
    for _ in range(15):
        job_id, held = desk.submit(), []
        status, failures, winner = "queued", 0, None
        while status in ALLOWED or chance.random() < 0.7:
            action = chance.choices(
                ["claim", "expire", "cancel", "renew", "hand_back", "retry", "fail", "succeed"],
                [8, 3, 0.5, 2, 2, 3, 0.5, 1.5],
            )[0]
            lost = False
            if action == "claim":
                lease = desk.claim()
                assert (lease is not None) == (status == "queued")
                if lease:
                    held.append(lease)
                    status = "running"
            elif action == "expire":
                desk.skip_ahead(job_id)
                sweeper.sweep(desk.backend)
                lost = status == "running"
            elif action == "cancel" and status in ("succeeded", "failed"):
                with pytest.raises(Conflict):
                    jobs.cancel(desk.backend, desk.project_id, job_id)
            elif action == "cancel":
                status = jobs.cancel(desk.backend, desk.project_id, job_id).status
                assert status == "cancelled"
            elif held:
                lease = chance.choice([*held, held[-1]])
                if status == "running" and lease is held[-1]:
                    status = _act(lease, action, report)
                    lost = action == "retry"
                    winner = str(lease.attempt) if action == "succeed" else None
                else:
                    with pytest.raises(LeaseLost):
                        _act(lease, action, report)
            if lost:
                failures += 1
                status = "queued" if failures < 3 else "failed"
            row = desk.row(job_id)
            assert (row.status, row.attempt, row.failures) == (status, len(held), failures)

        history = [event.status for event in desk.events(job_id)]
        assert all(after in ALLOWED[before] for before, after in pairwise(history))
        with desk.backend.database.read() as session:
            published = select(ArtifactRow.object_key).where(ArtifactRow.job_id == job_id)
            assert session.scalar(published) == winner


def _act(lease, action, report):
    """Returns the status that the action leaves, if the lease is current."""
    artifact = ArtifactRow(
        job_id=lease.job_id, name="a", object_key=str(lease.attempt), bytes=1, sha256=""
    )
    arguments, status = {
        "renew": ([], "running"),
        "hand_back": (["Stopping."], "queued"),
        "retry": ([ERROR], "queued"),
        "fail": ([[], ERROR], "failed"),
        "succeed": ([[], report, [artifact]], "succeeded"),
    }[action]
    getattr(lease, action)(*arguments)
    return status

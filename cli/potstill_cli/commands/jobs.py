from itertools import islice
from pathlib import Path
from typing import Any

import click

import potstill
from potstill_cli import exits, options
from potstill_cli.output import result, wants_json

_job_id = click.argument("job_id")


@click.group()
def jobs() -> None:
    """List, inspect, cancel, download and delete jobs."""


@jobs.command("list")
@click.option(
    "--status", type=click.Choice(["queued", "running", "succeeded", "failed", "cancelled"])
)
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", help="Only jobs with this tag.")
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True)
@options.url
@options.as_json
def list_jobs(status: Any, metadata: tuple[str, ...], limit: int, url: str | None) -> None:
    """List jobs, newest first."""
    from potstill_cli import display

    tags = {key: value for key, _, value in (tag.partition("=") for tag in metadata)}
    with potstill.Client(url) as client:
        found = list(islice(client.jobs(status=status, metadata=tags), limit))
    if wants_json():
        result([job.model_dump(mode="json") for job in found])
        return
    rows = [
        (
            job.id,
            job.status,
            f"{job.progress:.0%}",
            f"{job.created_at.astimezone():%Y-%m-%d %H:%M:%S}",
            job.error.code if job.error else job.waiting_reason or job.stage,
        )
        for job in found
    ]
    display.show_table(["Job", "Status", "Progress", "Created", "Detail"], rows)


@jobs.command()
@_job_id
@options.url
@options.as_json
def show(job_id: str, url: str | None) -> None:
    """Show a job, with its report or its error."""
    with potstill.Client(url) as client:
        _show(client.job(job_id))


@jobs.command()
@_job_id
@options.url
@options.as_json
def wait(job_id: str, url: str | None) -> None:
    """Wait for a job. Exits with 3 if it fails, and with 4 if its goal is not met.

    Ctrl-C leaves it running.
    """
    with potstill.Client(url) as client:
        job = client.result(job_id, progress=True)
    _show(job)
    exits.unless_goal_met(job)


@jobs.command()
@_job_id
@options.url
@options.as_json
def cancel(job_id: str, url: str | None) -> None:
    """Stop a queued or running job."""
    with potstill.Client(url) as client:
        _show(client.cancel(job_id))


@jobs.command()
@_job_id
@options.output_folder
@options.url
@options.as_json
def download(job_id: str, output: Path, url: str | None) -> None:
    """Download a job's artifacts."""
    with potstill.Client(url) as client:
        paths = client.download_all(job_id, output)
    result(paths, "\n".join(map(str, paths)))


@jobs.command()
@_job_id
@options.url
@options.as_json
def delete(job_id: str, url: str | None) -> None:
    """Remove a job with its artifacts."""
    with potstill.Client(url) as client:
        client.delete_job(job_id)
    result({"id": job_id, "deleted": True})


def _show(job: potstill.Job) -> None:
    from potstill_cli import display

    if wants_json():
        result(job.model_dump(mode="json"))
        return
    running = f" ({job.stage}, {job.progress:.0%})" if job.status == "running" else ""
    click.echo(f"{job.id}: {job.status}{running}")
    if detail := job.error.message if job.error else job.waiting_reason:
        click.echo(detail)
    if job.report:
        display.show_report(job.report)

"""The command group, and how errors and signals end a command."""

import signal
import sys
from typing import Any, NoReturn

import click

import potstill
from potstill.errors import JobFailed, PotstillError
from potstill_cli import exits, output
from potstill_cli.commands import convert, demo, distill, doctor, jobs, keys, predict, service


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(exits.INTERRUPTED)
        except PotstillError as error:
            _fail(error)
        except click.UsageError as error:
            output.result(
                {"error": {"code": "usage", "message": error.format_message(), "param": None}}
            )
            raise
        except BrokenPipeError:
            raise  # Click ends quietly, as `| head` expects.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            _fail(PotstillError("io_error", f"{place}{error.strerror or error}"))


def _fail(error: PotstillError) -> NoReturn:
    click.echo(f"Error: {error.message}", err=True)
    job = {"id": error.job_id} if isinstance(error, JobFailed) else {}
    output.result(
        {**job, "error": {"code": error.code, "message": error.message, "param": error.param}}
    )
    sys.exit(exits.JOB_FAILED if job else exits.ERROR)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(potstill.__version__)
def main() -> None:
    """Distil a large teacher model into a small student, with evidence of how well it copies."""


for command in (
    convert.convert,
    demo.demo,
    distill.distill,
    doctor.doctor,
    jobs.jobs,
    keys.keys,
    predict.predict,
    service.api,
    service.migrate,
    service.serve,
    service.worker,
):
    main.add_command(command)

"""The command group, and how errors and signals end a command."""

import signal
import sys
from typing import Any

import click

import potstill
from potstill.errors import JobFailed, PotstillError
from potstill_cli.commands import convert, demo, distill, jobs, keys, predict, service

EXIT_ERROR = 1
EXIT_JOB_FAILED = 3
EXIT_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(EXIT_INTERRUPTED)
        except PotstillError as error:
            click.echo(f"Error: {error.message}", err=True)
            sys.exit(EXIT_JOB_FAILED if isinstance(error, JobFailed) else EXIT_ERROR)
        except BrokenPipeError:
            raise  # Click ends quietly, as `| head` expects.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"Error: {place}{error.strerror or error}", err=True)
            sys.exit(EXIT_ERROR)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(potstill.__version__)
def main() -> None:
    """Distil a large teacher model into a small student, with evidence of how well it copies."""


for command in (
    convert.convert,
    demo.demo,
    distill.distill,
    jobs.jobs,
    keys.keys,
    predict.predict,
    service.api,
    service.migrate,
    service.serve,
    service.worker,
):
    main.add_command(command)

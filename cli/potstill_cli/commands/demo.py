from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from potstill.errors import needs_extra
from potstill_cli import options, parts
from potstill_cli.commands import distill


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo",
    show_default=True,
    help="The folder for the teacher, the data and the student.",
)
@options.as_json
def demo(output: Path) -> None:
    """Distil a digit classifier through HTTP, on a throwaway service."""
    with needs_extra("server"):
        from potstill_models.settings import Settings

    with ExitStack() as stack:
        data_dir = Path(stack.enter_context(TemporaryDirectory(prefix="potstill-")))
        # Whatever the environment says, the demo touches no real database or bucket.
        settings = Settings.model_construct(data_dir=data_dir)
        template = stack.enter_context(parts.start_engine(settings))
        click.echo("Training a 301,066-parameter teacher on handwritten digits", err=True)
        with needs_extra("server"):
            from potstill_cli import digits

        files = digits.write(output)
        spec = {"eval_set": {"label": "y"}, "student": {"hidden": [16]}}
        click.echo("Distilling it into 16 hidden units, with no labels", err=True)
        with parts.private_service(template, settings) as client:
            distill.run(client, files.onnx, files.rows, files.test, spec, output)

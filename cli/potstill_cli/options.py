"""Options that several commands share."""

from pathlib import Path

import click

EXISTING = click.Path(exists=True, path_type=Path)

url = click.option(
    "--url", help="The service. Defaults to POTSTILL_URL, then to the one running here."
)
output_folder = click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="student",
    show_default=True,
    help="The folder for the artifacts.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

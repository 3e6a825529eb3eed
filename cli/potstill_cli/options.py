"""Options that several commands share."""

from pathlib import Path

import click

from potstill_cli import output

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
as_json = click.option(
    "--json",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=output.note_json,
    help="Print JSON.",
)
input_names = click.option(
    "--input",
    multiple=True,
    callback=lambda _, __, names: names[0] if len(names) == 1 else names or None,
    help="The array or column that holds the rows. Twice, for pairs of texts.",
)
encoding = click.option("--encoding", help="Of a text file that is not UTF-8, such as cp1252.")

from pathlib import Path

import click

from potstill_cli import options


@click.command()
@click.argument("student", type=options.EXISTING)
@click.argument("data", type=options.EXISTING)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="A .npy file for the logits or values, or a .csv file that names the labels.",
)
@click.option("--input", "input_name", help="Where DATA holds its rows.")
def predict(student: Path, data: Path, output: Path, input_name: str | None) -> None:
    """Run STUDENT, a student.zip, on the rows in DATA. Needs no service and no torch."""
    from potstill.student import Student
    from potstill_cli import predictions

    write = predictions.WRITERS.get(output.suffix.lower())
    if write is None:
        raise click.BadParameter("the name must end in .npy or .csv", param_hint="--output")
    if output.exists() and output.samefile(data):
        raise click.BadParameter("that would overwrite DATA", param_hint="--output")
    model = Student(student)
    with predictions.replacing(output) as draft:
        rows = write(draft, model.predict_file(data, input=input_name), model.labels)
    click.echo(f"Wrote {rows:,} rows to {output}", err=True)

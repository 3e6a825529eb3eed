from pathlib import Path

import click

from potstill_cli import options
from potstill_cli.output import result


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
@options.input_names
@options.encoding
@click.option("--label", help="A column of labels, to be ignored.")
@click.option("--int8", is_flag=True, help="Run the student's 8-bit file.")
@options.as_json
def predict(student: Path, data: Path, output: Path, int8: bool, **reading: object) -> None:
    """Run STUDENT, a student.zip, on the rows in DATA. Needs no service and no torch."""
    from potstill.student import Student
    from potstill_cli import predictions

    write = predictions.WRITERS.get(output.suffix.lower())
    if write is None:
        raise click.BadParameter("the name must end in .npy or .csv", param_hint="--output")
    if output.exists() and output.samefile(data):
        raise click.BadParameter("that would overwrite DATA", param_hint="--output")
    model = Student(student, int8=int8)
    with predictions.replacing(output) as draft:
        rows = write(draft, model.predict_file(data, **reading), model.labels)
    result({"output": output, "rows": rows}, f"Wrote {rows:,} rows to {output}", err=True)

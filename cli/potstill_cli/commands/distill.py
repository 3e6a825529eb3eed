from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from potstill_cli import options, parts

if TYPE_CHECKING:
    from potstill.client import Client
    from potstill.sources import Teachers


def _assignments(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for text in texts:
        path, equals, value = text.partition("=")
        if not (path and equals):
            raise click.BadParameter(f"write {text!r} as PATH=VALUE")
        try:
            values[path] = value if path.startswith("metadata.") else json.loads(value)
        except ValueError:
            values[path] = value
    return values


def _widths(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(width) for width in text.split(",")]
    except ValueError:
        raise click.BadParameter("give widths such as 16 or 128,128") from None


def _classes(_: click.Context, __: click.Parameter, text: str | None) -> list[int | str] | None:
    names = text.split(",") if text else []
    return [int(name) if name.isdecimal() else name for name in names] or None


@click.command()
@click.argument("teacher")
@click.argument("data", type=options.EXISTING)
@options.output_folder
@click.option("--eval", "eval_data", type=options.EXISTING, help="Rows to measure the student on.")
@click.option("--eval-label", help="Where the eval set holds its labels.")
@options.input_names
@options.encoding
@click.option("--label", help="Where DATA holds labels to train on.")
@click.option("--label-folders", is_flag=True, help="Each image's folder is its label.")
@click.option("--architecture", help="What a state dict is: mlp, timm:NAME or torchvision:NAME.")
@click.option("--activation", help="The activation of an mlp teacher, such as relu.")
@click.option("--classes", callback=_classes, help="The indices or names to keep, such as 0,217.")
@click.option("--with", "members", multiple=True, help="Another teacher, for an ensemble.")
@click.option("--task", help="classification, regression, embedding, masked_lm or causal_lm.")
@click.option("--method", help="Such as kd, fitnets, born_again, mutual or sequence.")
@click.option("--student", help="mlp, cnn, text_cnn, static, shallow, same or pretrained.")
@click.option("--pretrained", help="A folder or hub name for the student to start from.")
@click.option("--hidden", callback=_widths, help="The student's hidden widths, such as 128,128.")
@click.option("--min-fidelity", type=float, help="Find the smallest student that reaches this.")
@click.option("--effort", help="quick, standard or thorough.")
@click.option("--seed", type=int)
@click.option("--device", help="auto, cpu or gpu.")
@click.option(
    "--set",
    "others",
    multiple=True,
    metavar="PATH=VALUE",
    callback=_assignments,
    help="Any field of the spec, such as method.temperature=3.",
)
@options.url
@options.as_json
def distill(
    teacher: str,
    data: Path,
    output: Path,
    eval_data: Path | None,
    members: Sequence[str],
    others: dict[str, Any],
    url: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Train a student from TEACHER on the rows in DATA, and download it.

    TEACHER is a file, a folder, a hub name or an earlier job's id. For the method mutual it is -.

    With no service named or running, one runs for the duration. Ctrl-C cancels the job.
    """
    from potstill import sources

    if chosen["eval_label"] and not eval_data:
        raise click.UsageError("--eval-label needs --eval.")
    fields = {
        "teacher.architecture.name": chosen["architecture"] or (chosen["activation"] and "mlp"),
        "teacher.architecture.activation": chosen["activation"],
        "teacher.classes": chosen["classes"],
        **{
            f"{role}.{option}": chosen[option] or None
            for role in ("transfer_set", *(["eval_set"] if eval_data else []))
            for option in ("input", "encoding", "label_folders")
        },
        "transfer_set.label": chosen["label"],
        "eval_set.label": chosen["eval_label"],
        "task": chosen["task"],
        "method.name": chosen["method"],
        "student.name": chosen["student"],
        "goal.min_fidelity": chosen["min_fidelity"],
        "student.hidden": chosen["hidden"],
        "training.effort": chosen["effort"],
        "training.seed": chosen["seed"],
        "device": chosen["device"],
    }
    spec = _nested({path: value for path, value in fields.items() if value is not None} | others)
    teachers = None if teacher == "-" else [teacher, *members] if members else teacher
    sources.plan(spec, teachers, data, eval_data, chosen["pretrained"])
    nearest = next(folder for folder in (output, *output.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise click.BadParameter(f"cannot write to {nearest}", param_hint="--output")
    with parts.connected(url) as client:
        run(
            client,
            teachers,
            data,
            eval_data,
            spec,
            output,
            student=chosen["pretrained"],
            as_json=as_json,
        )


def run(
    client: Client,
    teacher: Teachers,
    data: Path,
    eval_data: Path | None,
    spec: dict[str, Any],
    output: Path,
    *,
    student: str | None = None,
    as_json: bool = False,
) -> None:
    from potstill_cli import display

    job = client.start(teacher, data, eval_data=eval_data, student=student, spec=spec)
    try:
        click.echo(f"Submitted {job.id}", err=True)
        with display.progress_bar(client, job):
            job = client.result(job.id)
    except KeyboardInterrupt:
        if not client.job(job.id).ended:
            client.cancel(job.id)
            click.echo(f"Cancelled {job.id}", err=True)
        raise
    client.download_all(job.id, output)
    if as_json:
        click.echo(job.model_dump_json(indent=2))
    elif job.report:
        display.show_report(job.report)
        click.echo(f"The student is in {output / 'student.zip'}")


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`. Keys of `metadata` and `sweep` hold dots themselves."""
    spec: dict[str, Any] = {}
    for path, value in values.items():
        *parents, last = path.split(".", 1 if path.startswith(("metadata.", "sweep.")) else -1)
        place = spec
        for name in parents:
            place = place.setdefault(name, {})
            if not isinstance(place, dict):
                raise click.UsageError(f"{path} is inside {name}, which is set to a single value.")
        place[last] = value
    return spec

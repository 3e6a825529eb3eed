from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from potstill_cli import exits, options, parts
from potstill_cli.output import result, wants_json

if TYPE_CHECKING:
    from potstill.client import Client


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
@click.argument("teacher", required=False)
@click.argument("data", required=False)
@click.option(
    "--spec",
    "spec_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A YAML or JSON file of the spec. Arguments and options override it.",
)
@options.output_folder
@click.option("--eval", "eval_data", help="Rows to measure the student on.")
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
@click.option("--idempotency-key", help="A repeat with the same key waits for the first job.")
@options.url
@options.as_json
def distill(
    teacher: str | None,
    data: str | None,
    spec_path: Path | None,
    output: Path,
    eval_data: str | None,
    members: Sequence[str],
    others: dict[str, Any],
    url: str | None,
    **chosen: Any,
) -> None:
    """Train a student from TEACHER on the rows in DATA, and download it.

    TEACHER is a file, a folder, an s3:// URI, a hub name or an earlier job's id. For the method
    mutual it is -. DATA is a file, a folder or a URI. Both may come from --spec instead.

    With no service named or running, one runs for the duration. Ctrl-C cancels the job.
    Exits with 3 if the job fails, and with 4 if its goal is not met.
    """
    from potstill import sources
    from potstill_cli import spec_file

    if not (data or spec_path):
        raise click.UsageError("Give TEACHER and DATA, or --spec.")
    for source in filter(None, (data, eval_data)):
        if not source.startswith("s3://"):
            options.EXISTING.convert(source, None, None)
    spec = spec_file.read(spec_path) if spec_path else {}
    has_eval_set = eval_data or spec.get("eval_set")
    if chosen["eval_label"] and not has_eval_set:
        raise click.UsageError("--eval-label needs --eval.")
    fields = {
        "teacher.architecture.name": chosen["architecture"] or (chosen["activation"] and "mlp"),
        "teacher.architecture.activation": chosen["activation"],
        "teacher.classes": chosen["classes"],
        **{
            f"{role}.{option}": chosen[option] or None
            for role in ("transfer_set", *(["eval_set"] if has_eval_set else []))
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
    _assign(spec, {path: value for path, value in fields.items() if value is not None} | others)
    teachers: Any = None if teacher in ("-", None) else [teacher, *members] if members else teacher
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
            idempotency_key=chosen["idempotency_key"],
        )


def run(
    client: Client,
    teacher: Any,
    data: Any,
    eval_data: Any,
    spec: dict[str, Any],
    folder: Path,
    **more: Any,
) -> None:
    from potstill_cli import display

    job = client.start(teacher, data, eval_data=eval_data, spec=spec, **more)
    try:
        click.echo(f"Submitted {job.id}", err=True)
        job = client.result(job.id, progress=True)
    except KeyboardInterrupt:
        if not client.job(job.id).ended:
            client.cancel(job.id)
            click.echo(f"Cancelled {job.id}", err=True)
        raise
    client.download_all(job.id, folder)
    if job.report and not wants_json():
        display.show_report(job.report)
    result(job.model_dump(mode="json"), f"The student is in {folder / 'student.zip'}")
    exits.unless_goal_met(job)


def _assign(spec: dict[str, Any], values: dict[str, Any]) -> None:
    """Set `{"a.b": 1}` as `{"a": {"b": 1}}`. Keys of `metadata` and `sweep` hold dots."""
    for path, value in values.items():
        *parents, last = path.split(".", 1 if path.startswith(("metadata.", "sweep.")) else -1)
        place = spec
        for name in parents:
            if place.get(name) is None:
                place[name] = {}
            place = place[name]
            if not isinstance(place, dict):
                raise click.UsageError(f"{path} is inside {name}, which is set to a single value.")
        place[last] = value

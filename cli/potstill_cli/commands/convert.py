from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from potstill.errors import InputError, blame, needs_extra
from potstill_cli import options
from potstill_cli.output import result

if TYPE_CHECKING:
    from potstill.convert.check import Check

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("model", type=_FILE)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The .onnx file to write.",
)
@click.option("--example", type=_FILE, help="Real rows to check on: a table or a NumPy file.")
@click.option("--code", type=_FILE, help="The script that defines the model's class. It is run.")
@options.as_json
def convert(model: Path, output: Path, example: Path | None, code: Path | None) -> None:
    """Turn MODEL into an ONNX teacher, checked against the original.

    MODEL is a whole PyTorch module, TorchScript, a .pt2 file, or a joblib or pickled scikit-learn
    model. Loading it runs the code inside, so convert only files that you trust.
    """
    if output.suffix.lower() != ".onnx":
        raise click.BadParameter("the name must end in .onnx", param_hint="--output")
    with needs_extra("convert"):
        from potstill_cli import trusted_models

    with blame("model", model.name):
        loaded = trusted_models.load(model, code)
        write = _converter(loaded)
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".potstill-", dir=output.parent) as drafts:
        check = write(loaded, Path(drafts, output.name), example)
        # A model of over 2 GB keeps its weights in a second file.
        for draft in list(Path(drafts).iterdir()):
            draft.replace(output.with_name(draft.name))
    summary = (
        f"Wrote {output}. On {check.rows:,} {'example' if example else 'made-up'} rows it is "
        f"within {check.largest_gap:.2g} of the original."
    )
    if check.differing_rows:
        summary += f" Of those, {check.differing_rows:,} take another branch in some tree."
    if not example:
        summary += " Real rows, given with --example, make a better check."
    result({"output": output, **vars(check)}, summary, err=True)


def _converter(model: Any) -> Callable[[Any, Path, Any], Check]:
    if hasattr(model, "get_params"):
        with needs_extra("convert"):
            from potstill.convert.scikit_learn import from_scikit_learn

        return from_scikit_learn
    with needs_extra("convert"):
        from potstill.convert import pytorch

    if isinstance(model, pytorch.Model):
        return pytorch.from_torch
    message = f"It holds a {type(model).__name__}, not a PyTorch or scikit-learn model."
    if isinstance(model, Mapping):
        message += (
            " Save the model by itself. Or, for weights alone, save `model.state_dict()` and "
            "send that as the teacher with its `architecture`."
        )
    raise InputError("unsupported_teacher", message)

"""What a command prints: words for a person, or with `--json` one document for a program."""

import json
import sys
from typing import Any

import click

_WANTS_JSON = "potstill.json"


def note_json(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    context.meta[_WANTS_JSON] = wanted


def wants_json() -> bool:
    # A faulty command line is refused before its options are noted.
    return bool(click.get_current_context().meta.get(_WANTS_JSON, "--json" in sys.argv))


def result(document: Any, words: str | None = None, *, err: bool = False) -> None:
    if wants_json():
        click.echo(json.dumps(document, indent=2, default=str))
    elif words:
        click.echo(words, err=err)

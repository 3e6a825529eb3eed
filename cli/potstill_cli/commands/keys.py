from datetime import timedelta

import click

from potstill_cli import options, parts
from potstill_cli.output import result, wants_json


@click.group()
def keys() -> None:
    """Manage API keys. Run these with the service's own settings: they use its database."""


@keys.command()
@click.option("--project", required=True, help="Made if it is new.")
@click.option("--operator", is_flag=True, help="May also read /metrics and /v1/workers.")
@click.option("--read-only", is_flag=True, help="May look and download, and change nothing.")
@options.as_json
def create(project: str, operator: bool, read_only: bool) -> None:
    """Print a new key. It cannot be shown again."""
    with parts.opened() as backend:
        from potstill_models import keys

        key = keys.create(backend.database, project, operator=operator, read_only=read_only)
    result({"key": key}, key)


@keys.command("list")
@options.as_json
def list_keys() -> None:
    """List the keys by id."""
    with parts.opened() as backend:
        from potstill_cli import display
        from potstill_models import keys

        found = keys.list_all(backend.database)
    if wants_json():
        fields = ("id", "operator", "read_only", "created_at", "revoked_at")
        result([{"project": name} | {f: getattr(key, f) for f in fields} for key, name in found])
        return
    rows = [
        (
            key.id,
            project,
            ("operator" if key.operator else "member") + ", read-only" * key.read_only,
            f"{key.created_at:%Y-%m-%d}",
            key.revoked_at and f"{key.revoked_at:%Y-%m-%d %H:%M}",
        )
        for key, project in found
    ]
    display.show_table(["Key", "Project", "Role", "Created", "Revoked"], rows)


@keys.command()
@click.argument("key")
@click.option(
    "--grace",
    type=click.IntRange(0, 10**8),
    default=3600,
    show_default=True,
    help="Seconds for which the old key still works.",
)
@options.as_json
def rotate(key: str, grace: int) -> None:
    """Print a new key with the rights of KEY, given as its id or as the key itself."""
    with parts.opened() as backend:
        from potstill_models import keys

        new = keys.rotate(backend.database, key, timedelta(seconds=grace))
    result({"key": new}, new)


@keys.command()
@click.argument("key")
@options.as_json
def revoke(key: str) -> None:
    """Revoke KEY, given as its id or as the key itself."""
    with parts.opened() as backend:
        from potstill_models import keys

        keys.revoke(backend.database, key)
    result({"revoked": True})

import click

from potstill_cli import parts


@click.group()
def keys() -> None:
    """Manage API keys. Run these with the service's own settings: they use its database."""


@keys.command()
@click.option("--project", required=True, help="Made if it is new.")
@click.option("--operator", is_flag=True, help="May also read /metrics and /v1/workers.")
def create(project: str, operator: bool) -> None:
    """Print a new key. It cannot be shown again."""
    with parts.opened() as backend:
        from potstill_models import keys

        click.echo(keys.create(backend.database, project, operator=operator))


@keys.command("list")
def list_keys() -> None:
    """List the keys by id."""
    with parts.opened() as backend:
        from potstill_cli import display
        from potstill_models import keys

        rows = [
            (
                key.id,
                project,
                "operator" if key.operator else "member",
                f"{key.created_at:%Y-%m-%d}",
                key.revoked_at and f"{key.revoked_at:%Y-%m-%d}",
            )
            for key, project in keys.list_all(backend.database)
        ]
    display.show_table(["Key", "Project", "Role", "Created", "Revoked"], rows)


@keys.command()
@click.argument("key")
def revoke(key: str) -> None:
    """Revoke KEY, given as its id or as the key itself."""
    with parts.opened() as backend:
        from potstill_models import keys

        keys.revoke(backend.database, key)

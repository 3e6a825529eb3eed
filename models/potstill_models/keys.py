"""Projects and their API keys. Only a key's hash is stored."""

import hashlib
import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from tempfile import NamedTemporaryFile

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from potstill import local
from potstill_models.database import Database
from potstill_models.errors import Invalid, NotFound
from potstill_models.settings import Settings
from potstill_models.tables import KeyRow, ProjectRow, new_id, now

BOOTSTRAP_PROJECT = "default"


@dataclass(frozen=True)
class Caller:
    project_id: str
    operator: bool
    read_only: bool


def callers(database: Database, keys: Collection[str]) -> dict[str, Caller]:
    """Of those `keys` that work."""
    hashed = {_hash(key): key for key in keys}
    query = select(KeyRow.sha256, KeyRow.project_id, KeyRow.operator, KeyRow.read_only).where(
        KeyRow.sha256.in_(hashed), KeyRow.revoked_at.is_(None) | (KeyRow.revoked_at > now())
    )
    with database.read() as session:
        return {hashed[row[0]]: Caller(*row[1:]) for row in session.execute(query)}


def create(
    database: Database, project: str, *, operator: bool = False, read_only: bool = False
) -> str:
    """Make a key, and its project if that is new. The key cannot be read back later."""
    if not re.fullmatch(r"\w[\w .-]{0,63}", project):
        raise Invalid(
            "invalid_project",
            "A project name is up to 64 letters, digits, spaces, dots, hyphens and underscores.",
        )
    key = _new_key()
    with database.write() as session:
        _add(session, project, key, operator=operator, read_only=read_only, bootstrap=False)
    return key


def list_all(database: Database) -> list[tuple[KeyRow, str]]:
    """Every key, with its project's name."""
    with database.read() as session:
        rows = session.execute(select(KeyRow, ProjectRow.name).join(ProjectRow).order_by(KeyRow.id))
        return [(key, project) for key, project in rows]


def revoke(database: Database, key_or_id: str) -> None:
    with database.write() as session:
        row = _find(session, key_or_id)
        row.revoked_at, row.replaced = min(row.revoked_at or now(), now()), False


def rotate(database: Database, key_or_id: str, grace: timedelta) -> str:
    """A new key with the same rights. The old one works for `grace` longer."""
    key = _new_key()
    with database.write() as session:
        row = _find(session, key_or_id)
        if row.bootstrap:
            message = "To replace the bootstrap key, change POTSTILL_BOOTSTRAP_KEY and restart."
            raise Invalid("bootstrap_key", message)
        if row.revoked_at:
            raise Invalid("key_revoked", f"{row.id} has been revoked or rotated already.")
        row.revoked_at, project = now() + grace, session.get_one(ProjectRow, row.project_id).name
        _add(session, project, key, operator=row.operator, read_only=row.read_only, bootstrap=False)
    return key


def bootstrap(database: Database, settings: Settings) -> str | None:
    """Make the bootstrap key an operator key, in place of any earlier bootstrap key."""
    if settings.bootstrap_key:
        key = settings.bootstrap_key.get_secret_value().strip()
    elif settings.embedded:
        key = _stored_key(settings)
    else:
        return None
    current = KeyRow.sha256 == _hash(key)
    try:
        with database.write() as session:
            replaced = KeyRow.bootstrap & ~current & KeyRow.revoked_at.is_(None)
            session.execute(
                update(KeyRow)
                .where(replaced)
                .values(bootstrap=False, replaced=True, revoked_at=now())
            )
            row = session.scalar(select(KeyRow).where(current))
            if row is None:
                _add(session, BOOTSTRAP_PROJECT, key, operator=True, bootstrap=True)
            elif row.replaced:
                # It was only replaced, and now it is back. One revoked by hand stays revoked.
                row.bootstrap, row.replaced, row.revoked_at = True, False, None
    except IntegrityError:
        pass  # Another API process started at the same moment and added it.
    return key


def _stored_key(settings: Settings) -> str:
    path = settings.folder() / local.KEY_FILE
    if not path.exists():
        # A temporary file has mode 0600, and linking it lets only one of two first starts win.
        with NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(_new_key())
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()


def _find(session: Session, key_or_id: str) -> KeyRow:
    named = (KeyRow.id == key_or_id) | (KeyRow.sha256 == _hash(key_or_id))
    row = session.scalar(select(KeyRow).where(named).with_for_update())
    if row is None:
        raise NotFound("key", key_or_id if key_or_id.startswith("key_") else "like that")
    return row


def _add(session: Session, project: str, key: str, **rights: bool) -> None:
    project_id = session.scalar(select(ProjectRow.id).where(ProjectRow.name == project))
    if project_id is None:
        project_id = new_id("proj")
        session.add(ProjectRow(id=project_id, name=project))
        session.flush()
    session.add(
        KeyRow(
            id=new_id("key"),
            project_id=project_id,
            sha256=_hash(key),
            **rights,
        )
    )


def _new_key() -> str:
    return f"psk_{secrets.token_hex(24)}"


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()

"""Zip archives, read within limits."""

import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from potstill.errors import InputError
from potstill.limits import Limits
from potstill.readers.formats import damaged

_BROKEN = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


@contextmanager
def open_zip(path: Path, limits: Limits) -> Iterator[zipfile.ZipFile]:
    """`zipfile` never reads past an entry's declared size, so the index is enough to check."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            limits.enforce("max_archive_entries", len(entries), "The archive has {} entries")
            size = sum(entry.file_size for entry in entries)
            limits.enforce("max_unpacked_bytes", size, "The archive unpacks to {} bytes")
            if any(entry.flag_bits & 1 for entry in entries):
                raise InputError("unreadable_file", "The archive has a password. Zip it without.")
            yield archive
    except _BROKEN as error:
        raise damaged("archive", error) from error


def extract(archive: zipfile.ZipFile, name: str, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Writing over an earlier copy would undo the training of weights that are mapped from it.
    target.unlink(missing_ok=True)
    with archive.open(name) as source, target.open("wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)
    return target


def unpack(path: Path, folder: Path, limits: Limits) -> Path:
    """Unpack into `folder`, and return the folder inside any that merely wrap the content."""
    folder.mkdir(parents=True, exist_ok=True)
    with open_zip(path, limits) as archive:
        for entry in archive.infolist():
            name = entry_path(entry.filename)
            if name is None:
                continue
            try:
                extract(archive, entry.filename, folder / name)
            except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                raise damaged("archive", f"{name} is both a file and a folder") from error
    while len(content := list(folder.iterdir())) == 1 and content[0].is_dir():
        folder = content[0]
    return folder


def entry_path(name: str) -> PurePosixPath | None:
    """A safe relative path, or None for a folder and for what operating systems leave behind."""
    name = name.replace("\\", "/")
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise InputError("unsafe_archive", f"The archive's entry {name!r} points outside it.")
    litter = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    if litter or name.endswith("/") or path.name in ("", "Thumbs.db", "desktop.ini"):
        return None
    return path

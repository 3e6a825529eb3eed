"""Takes a data file out of the gzip or zip that it was sent in."""

import gzip
import zlib
from dataclasses import replace
from pathlib import Path

from potstill.errors import InputError
from potstill.readers import archives
from potstill.readers.data_file import DataFile
from potstill.readers.formats import damaged, identify, listed

_WORKBOOK = "xl/workbook.xml"


def unwrap(file: DataFile) -> DataFile:
    """The file inside, under its own name, or `file` itself if nothing wraps it."""
    if identify(file.path) == "zip" and not is_workbook(file):
        file = _unzip(file)
    return _gunzip(file) if starts_with(file.path, b"\x1f\x8b") else file


def is_workbook(file: DataFile) -> bool:
    """An xlsx file is a zip too, so this also holds it to the limits on archives."""
    if identify(file.path) != "zip":
        return False
    with archives.open_zip(file.path, file.limits) as archive:
        return _WORKBOOK in archive.namelist()


def starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def _unzip(file: DataFile) -> DataFile:
    with archives.open_zip(file.path, file.limits) as archive:
        names = [name for name in archive.namelist() if archives.entry_path(name)]
        if len(names) != 1:
            message = f"The archive holds {len(names):,} files ({listed(names)}), and must hold one"
            raise InputError("unsupported_data", f"{message}: the table or array.")
        path = archives.extract(archive, names[0], file.scratch / "unzipped")
    return replace(file, path=path, filename=names[0])


def _gunzip(file: DataFile) -> DataFile:
    path = file.scratch / "gunzipped"
    try:
        with gzip.open(file.path) as source, path.open("wb") as target:
            while piece := source.read(1 << 20):
                size = target.tell() + len(piece)
                file.limits.enforce("max_unpacked_bytes", size, "It unpacks to at least {} bytes")
                target.write(piece)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise damaged("gzip file", error) from error
    return replace(file, path=path, filename=file.filename.lower().removesuffix(".gz"))

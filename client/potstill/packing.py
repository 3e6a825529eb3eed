"""Turns what a user points at into the one file that an upload needs."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from potstill.errors import InputError


@contextmanager
def packed(path: Path) -> Iterator[Path]:
    """`path` itself, or a temporary zip if it is a folder or an ONNX file with separate weights."""
    if not path.exists():
        raise InputError("no_such_file", f"{path} does not exist.")
    # `torch.onnx.export` writes the weights to NAME.data unless told not to.
    weights = Path(f"{path}.data")
    if path.is_dir():
        root, members = path, sorted(filter(Path.is_file, path.rglob("*")))
    elif weights.is_file():
        root, members = path.parent, [path, weights]
    else:
        yield path
        return
    with TemporaryDirectory(prefix="potstill-") as folder:
        archive = Path(folder, f"{path.resolve().name}.zip")
        with zipfile.ZipFile(archive, "w") as bundle:
            for member in members:
                name = member.relative_to(root)
                # Hidden files are where credentials and repositories live.
                if not any(part.startswith(".") for part in name.parts):
                    _add(bundle, member, name.as_posix())
        yield archive


def _add(bundle: zipfile.ZipFile, source: Path, name: str) -> None:
    # No timestamps: the same content gives the same bytes, so cached soft labels are found again.
    with source.open("rb") as file, bundle.open(zipfile.ZipInfo(name), "w", force_zip64=True) as to:
        while chunk := file.read(1 << 20):
            to.write(chunk)

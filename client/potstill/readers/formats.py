"""Tells file formats apart by their first bytes, since an upload's name proves nothing."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from potstill.errors import InputError

Format = Literal[
    "npy",
    "npz",
    "zip",
    "torch",
    "old_torch",
    "torch_code",
    "torch_script",
    "pickle",
    "safetensors",
    "other",
]

_LFS_POINTER = b"version https://git-lfs"
_PICKLE_PROTOCOLS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
# What `torch.save` wrote before it used zip files: a pickle of this number comes first.
_OLD_TORCH = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"


def identify(path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(32)
    if not head:
        raise InputError("empty_file", "The file is empty.")
    if head.startswith(_LFS_POINTER):
        raise InputError("lfs_pointer", "This is a Git LFS pointer. Run `git lfs pull` first.")
    if head.startswith(b"\x93NUMPY"):
        return "npy"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _inside_zip(path)
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        return "safetensors"
    if head.startswith(_PICKLE_PROTOCOLS):
        return "old_torch" if _OLD_TORCH in head else "pickle"
    return "other"


def damaged(kind: str, reason: object) -> InputError:
    return InputError(
        "unreadable_file",
        f"This {kind} is damaged or truncated ({reason}). Save it and upload it again.",
    )


def listed(names: Sequence[str]) -> str:
    """Names for a message, of which a file may hold any number."""
    return ", ".join(name[:60] for name in names[:20]) + (", …" if len(names) > 20 else "")


def _inside_zip(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise damaged("file", "it starts as a zip archive but has no valid index") from error
    if all(name.endswith(".npy") for name in names):
        return "npz"
    # Torch puts everything under one folder, named after the file.
    inner = {name.partition("/")[2] for name in names}
    if "constants.pkl" in inner:
        return "torch_script"
    if "archive_format" in inner or "serialized_exported_program.json" in names:
        return "torch_code"
    return "torch" if "data.pkl" in inner else "zip"

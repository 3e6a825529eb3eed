"""Scratch folders, and careful access to what a runner leaves in them."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import BinaryIO

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def scratch_root(parent: Path) -> Iterator[Path]:
    """A folder for this worker's jobs. Clears those that killed workers left behind."""
    with ExitStack() as held:
        with _locked(parent, wait=True):
            for other in parent.iterdir():
                with suppress(OSError), _locked(other, wait=False):
                    shutil.rmtree(other)
            root = Path(mkdtemp(dir=parent))
            held.enter_context(_locked(root, wait=False))
        held.callback(shutil.rmtree, root, ignore_errors=True)
        yield root


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def read_from(job_folder: Path, *parts: str) -> BinaryIO:
    """Open a runner's file. A link could point at the worker's secrets, so none is followed."""
    descriptor = _open_beneath(job_folder, parts, os.O_RDONLY | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        os.close(descriptor)
        raise ValueError(f"{parts[-1]} is not a plain file")
    return os.fdopen(descriptor, "rb")


def create_in(job_folder: Path, *parts: str) -> BinaryIO:
    """Create a file and its folders for a runner, never through something that it put there."""
    return os.fdopen(_open_beneath(job_folder, parts, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb")


def _open_beneath(root: Path, parts: tuple[str, ...], flags: int) -> int:
    with ExitStack() as opened:
        folder = None
        for part in (str(root), *parts[:-1]):
            if folder is not None and flags & os.O_CREAT:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            folder = os.open(part, _FOLDER, dir_fd=folder)
            opened.callback(os.close, folder)
        if flags & os.O_CREAT:
            with suppress(FileNotFoundError):  # An earlier try may have left half a file.
                os.unlink(parts[-1], dir_fd=folder)
        return os.open(parts[-1], flags | os.O_NOFOLLOW, 0o600, dir_fd=folder)

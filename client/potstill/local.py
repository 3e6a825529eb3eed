"""How a client finds the embedded service on its own machine: through the data folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_data_path

KEY_FILE = "bootstrap.key"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_ADDRESSES = "addresses"


def data_dir() -> Path:
    return Path(os.environ.get("POTSTILL_DATA_DIR") or user_data_path("potstill")).expanduser()


@contextmanager
def announce(folder: Path, url: str) -> Iterator[None]:
    """Tell local clients where this process serves, for as long as it lives."""
    import fcntl

    path = folder / _ADDRESSES / str(os.getpid())
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        file.write(url)
        file.flush()
        # The lock dies with the process, so a key is never sent to the next owner of the port.
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def running_urls() -> list[str]:
    """The addresses of the live services that use this user's data folder."""
    urls = []
    for path in sorted(data_dir().glob(f"{_ADDRESSES}/*")):
        import fcntl

        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                urls.append(file.read())
    return urls


def key_for(url: str) -> str | None:
    """The bootstrap key, only if `url` is one of the services that it belongs to."""
    address = urlsplit(url).netloc.replace("localhost", "127.0.0.1")
    if address not in (urlsplit(running).netloc for running in running_urls()):
        return None
    path = data_dir() / KEY_FILE
    stored = path.read_text().strip() if path.exists() else None
    return os.environ.get("POTSTILL_BOOTSTRAP_KEY") or stored

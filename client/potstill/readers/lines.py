"""The lines of a text file."""

from collections.abc import Iterator
from pathlib import PurePath

from potstill.errors import InputError
from potstill.readers.data_file import DataFile

MAX_LINE = 1 << 26


def read(file: DataFile) -> Iterator[str]:
    """Each line with its end, which is always `\\n` whatever the file holds."""
    encoding = file.options.encoding or "utf-8"
    try:
        with file.path.open(encoding=encoding) as text:
            line = text.readline(MAX_LINE).removeprefix("\ufeff")
            while line:
                if "\0" in line:
                    raise UnicodeError("it holds NUL characters")
                if len(line) == MAX_LINE:
                    message = f"A line is over the limit of {MAX_LINE:,} characters."
                    raise InputError("over_limit", message)
                yield line
                line = text.readline(MAX_LINE)
    except LookupError as error:
        message = f"`encoding` is {encoding!r}, which is not a text encoding that Python knows."
        raise InputError("wrong_encoding", message, "encoding") from error
    except UnicodeError as error:
        raise InputError(
            "wrong_encoding",
            f"This is not {encoding} text, nor another format that is read here. If it is text, "
            "save it as UTF-8 or set `encoding`, such as cp1252 or utf-16.",
            "encoding",
        ) from error


def first(file: DataFile) -> str:
    """The first line that is not blank."""
    return next(filter(None, map(str.strip, read(file))), "")


def suffix(file: DataFile) -> str:
    """Of the user's name for the file. Only a hint, for where the content could be either."""
    return PurePath(file.filename).suffix.lower()

"""Serves the console's files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[1] / "console"
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.is_file()
}
_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
_CONSOLE_POLICY = (
    f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# A runner wrote the report that goes into this frame, so it may bring styles and images only.
_REPORT_POLICY = (
    f"{_NOTHING}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'; "
    "sandbox allow-same-origin"
)


@router.get("/")
def console() -> FileResponse:
    return console_file("index.html")


@router.get("/console/{name:path}")
def console_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404)
    headers = {
        "Content-Security-Policy": _REPORT_POLICY if name == "frame.html" else _CONSOLE_POLICY,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",  # Or an upgrade could leave a browser with mixed versions.
    }
    return FileResponse(_FILES[name], headers=headers)

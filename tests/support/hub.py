"""A hub on loopback that serves one model, as much of the protocol as a download uses."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

MODEL = "example/teacher"
COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.tokens = set()
        self.downloads = []
        self.flowing = threading.Event()
        self.flowing.set()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.tokens.add(self.headers.get("Authorization"))
        if re.fullmatch(f"/api/models/{MODEL}(/revision/.+)?", path):
            siblings = [{"rfilename": name} for name in hub.files]
            self._send(json.dumps({"id": MODEL, "sha": COMMIT, "siblings": siblings}).encode())
        elif path.startswith(f"/api/models/{MODEL}/tree/"):
            tree = [
                {"type": "file", "path": name, "size": len(content), "oid": _digest(content)}
                for name, content in hub.files.items()
            ]
            self._send(json.dumps(tree).encode())
        elif (name := path.removeprefix(f"/{MODEL}/resolve/{COMMIT}/")) in hub.files:
            if self.command == "GET":
                hub.downloads.append(name)
                hub.flowing.wait()
            self._send(hub.files[name])
        else:
            self._send(b"{}", 404, {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def _send(self, body, status=200, more=None):
        headers = {"Content-Length": len(body), "ETag": _digest(body), "X-Repo-Commit": COMMIT}
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers | (more or {})).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    def log_message(self, *_):
        pass


def _digest(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def serving(files):
    with Hub(files) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.flowing.set()
            hub.shutdown()

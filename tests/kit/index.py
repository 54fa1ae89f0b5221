"""A package index on the loopback interface, for a folder of wheels. Real pip and uv can install from it."""

import base64
import hashlib
import html
import json
import re
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Optional
from urllib.parse import quote, unquote, urlsplit

from torchdoctor.collect.index_settings import Settings
from torchdoctor.model.machine import Host, Interpreter
from torchdoctor.model.names import canonical
from torchdoctor.repair.index import Index

JSON = "application/vnd.pypi.simple.v1+json"


@dataclass
class Options:
    folder: Path  # read at each request, so files can be added later
    dates: dict = field(default_factory=dict)  # by filename: "2024-01-01", or a full time
    ranges: bool = True
    suffix_ranges: bool = True  # such as bytes=-100
    form: str = "json"  # or "html". A client that does not ask for JSON always gets HTML
    auth: Optional[tuple] = None  # user and password
    metadata: bool = False  # PEP 658
    yanked: tuple = ()  # filenames
    requires_python: dict = field(default_factory=dict)  # by filename
    files_at: str = ""  # the URL of another server, which the pages name for the files
    answers: dict = field(default_factory=dict)  # by path: a status, headers and body to send, or a list of those
    tls: object = None  # a server's SSLContext
    log: list = field(default_factory=list)  # gets the path and the headers of each request


@contextmanager
def serve(folder, **options):
    """Yield the URL of the simple index, without credentials. Beside it, /files/ is a page for --find-links."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.options = Options(Path(folder), **options)
        server.is_closed = False
        server.handle_error = lambda *arguments: None  # clients hang up on downloads that they do not want
        if tls := server.options.tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/simple"
        finally:
            server.is_closed = True
            server.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.server.is_closed:  # a connection that was kept open must not outlive the server
            self.close_connection = True
            return
        self.server.options.log.append((self.path, dict(self.headers)))
        status, headers, body = _answer(self.server.options, unquote(urlsplit(self.path).path), self.headers)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Cache-Control": "no-store", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def _answer(options, path, headers):
    if options.auth:
        expected = "Basic " + base64.b64encode(":".join(options.auth).encode()).decode()
        if headers.get("Authorization") != expected:
            return 401, {"WWW-Authenticate": 'Basic realm="index"'}, b""
    if answer := options.answers.get(path):
        return answer.pop(0) if isinstance(answer, list) else answer
    files = {file.name: file for file in sorted(options.folder.glob("*")) if file.is_file()}
    section, _, name = path.strip("/").partition("/")
    if section == "simple":
        listed = [file for file in files.values() if canonical(re.split(r"-\d", file.name)[0]) == name]
        if listed and options.form == "json" and JSON in headers.get("Accept", ""):
            return _json_page(options, name, listed)
        if listed:
            return _html_page(options, listed)
    elif section == "files":
        if not name:
            return _html_page(options, files.values())
        if name in files:
            return _file(options, files[name].read_bytes(), headers.get("Range", ""))
        if options.metadata and name.removesuffix(".metadata") in files:
            return 200, {}, _metadata(files[name.removesuffix(".metadata")])
    return 404, {}, b""


def _describe(options, file):
    date = options.dates.get(file.name)
    if date and "T" not in date:
        date += "T00:00:00Z"
    return {
        "filename": file.name,
        "url": f"{options.files_at.removesuffix('/simple')}/files/{quote(file.name)}",
        "hashes": {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()},
        "size": file.stat().st_size,
        "upload-time": date,
        "requires-python": options.requires_python.get(file.name),
        "yanked": file.name in options.yanked,
        "core-metadata": options.metadata and file.suffix == ".whl",
    }


def _json_page(options, name, files):
    page = {"meta": {"api-version": "1.1"}, "name": name, "files": []}
    for file in files:  # uv refuses a null
        page["files"].append({key: value for key, value in _describe(options, file).items() if value is not None})
    return 200, {"Content-Type": JSON}, json.dumps(page).encode()


def _html_page(options, files):
    lines = ["<!DOCTYPE html><html><body>"]
    for file in files:
        facts = _describe(options, file)
        attributes = {"href": f"{facts['url']}#sha256={facts['hashes']['sha256']}"}
        for name in ("upload-time", "requires-python", "yanked", "core-metadata"):
            if facts[name]:
                attributes[f"data-{name}"] = "true" if facts[name] is True else facts[name]
        written = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
        lines.append(f"<a {written}>{file.name}</a><br>")
    return 200, {"Content-Type": "text/html"}, "\n".join([*lines, "</body></html>"]).encode()


def _file(options, data, wanted):
    headers = {"Content-Type": "application/octet-stream"}
    if not options.ranges:
        return 200, headers, data
    headers["Accept-Ranges"] = "bytes"
    match = re.fullmatch(r"bytes=(\d*)-(\d*)", wanted)
    if not match:
        return 200, headers, data
    last = len(data) - 1
    if match[1]:
        start, end = int(match[1]), min(int(match[2] or last), last)
    elif options.suffix_ranges:
        start, end = max(len(data) - int(match[2]), 0), last
    else:
        return 501, {}, b""
    return 206, {**headers, "Content-Range": f"bytes {start}-{end}/{len(data)}"}, data[start : end + 1]


def _metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA")))


def index_of(url, interpreter=None, host=None, **settings):
    """Our own reader, for one index and nothing from this machine's configuration."""
    limits = {name: settings.pop(name) for name in ("budget",) if name in settings}
    interpreter = interpreter or Interpreter(version="3.11.7", machine="x86_64")
    host = host or Host("linux", libc="glibc", libc_version="2.28")
    return Index(Settings(indexes=(url,) if isinstance(url, str) else url, **settings), interpreter, host, **limits)

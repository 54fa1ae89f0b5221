"""However a log is kept, it gives the report of its clean text."""

import base64
import bz2
import csv
import functools
import gzip
import html
import io
import json
import lzma
import quopri
import re
import tarfile
import zipfile

import pytest

from torchdoctor.logs import facts, stream
from torchdoctor.model.errors import InputError
from torchdoctor.model.request import Policy
from torchdoctor.render.text import render
from torchdoctor.verdict import judge

SITE = "/home/a/env/lib/python3.11/site-packages"
WINDOWS = r"C:\new\Lib\site-packages"
NOISE = "".join(f"step {number} took 0.{number} seconds\n" for number in range(20_000))


def traceback(error, *files):
    frames = "".join(f'  File "{name}", line 9, in <module>\n    import x\n' for name in ("train.py", *files))
    return f"Traceback (most recent call last):\n{frames}{error}\n"


TEXTS = [
    traceback(
        rf'OSError: [WinError 126] 找不到指定的模块。 Error loading "{WINDOWS}\torch\lib\fbgemm.dll" or one of its',
        rf"{WINDOWS}\torch\__init__.py",
    ),
    "torch        2.4.1+cu121\ntorch_sparse 0.6.18+pt21cu121\n"
    + traceback(
        f"OSError: {SITE}/torch_sparse/_spmm_cpu.so: undefined symbol: _ZN2at3addEl", f"{SITE}/torch_sparse/__init__.py"
    ),
    traceback("ModuleNotFoundError: No module named 'torch._six'", f"{SITE}/deepspeed/utils.py"),
    traceback("KeyError: 'nobody has seen this'", f"{SITE}/torch/__init__.py"),
]


def read(data, **options):
    return "".join(stream.decoded(io.BytesIO(data), "it", **options))


@functools.cache
def report(data):
    file = io.BytesIO(data if isinstance(data, bytes) else data.encode())
    return render(judge(facts.snapshot_of(stream.read_text(file, "it")), Policy()))


def lines(form):
    return lambda text: "".join(form(line) + "\n" for line in text.splitlines())


def notebook(*outputs):
    source = ["import torch\n", "print('libcuda.so.1: cannot open shared object file')"]
    cell = {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": outputs, "source": source}
    return json.dumps({"cells": [cell], "metadata": {"kernelspec": {"display_name": "Python 3"}}}, indent=1)


def error_output(text):
    *stack, last = text.splitlines()
    name, _, value = last.partition(": ")
    return {"ename": name, "evalue": value, "output_type": "error", "traceback": [*stack, f"\x1b[0;31m{last}\x1b[0m"]}


def picture():
    return {"data": {"image/png": base64.b64encode(bytes(range(256)) * 1500).decode()}, "output_type": "display_data"}


def docker(text):
    record = {"stream": "stderr", "time": "2026-01-02T03:04:05.6Z"}
    written = lines(lambda line: json.dumps({"log": f"{line}\n", **record}, separators=(",", ":")))(text)
    return written.replace("<", "\\u003c").replace(">", "\\u003e")


def logger(text):
    return json.dumps({"level": "ERROR", "step": 3, "done": False, "message": "it failed", "exc_info": text}) + "\n"


def kaggle(text):
    records = [json.dumps({"stream_name": "stderr", "time": 1.5, "data": line}) for line in text.splitlines(True)]
    return "[" + "\n,".join(records) + "\n]"


def table(messages, header=("@timestamp", "@message", "level"), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *(("2026-01-02 03:04:05", cell, "ERROR") for cell in messages)])
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(data):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        entry = tarfile.TarInfo("logs/a")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def wide(text):
    return text.replace("\n", "\r\n").encode("utf-16")


FORMS = {
    "notebook error": lambda text: notebook(error_output(text)),
    "notebook stream": lambda text: notebook({"name": "stderr", "text": text.splitlines(True)}),
    "notebook with a picture": lambda text: notebook(picture(), error_output(text)),
    "docker": docker,
    "docker around a logger": lambda text: docker(logger(text)),
    "one record among others": lambda text: '{"message": "fine"}\n' * 50 + logger(text) + '{"loss": NaN}\n',
    "records after plain lines": lambda text: "starting\n" + lines(lambda line: json.dumps({"msg": line}))(text),
    "plain lines after records": lambda text: '{"loss": 0.5, "step": 1}\n' + text,
    "records with prefixes": lambda text: lines(lambda line: f"2026-01-02T03:04:05Z stderr F {line}")(docker(text)),
    "cloud": lambda text: json.dumps([{"id": "a1", "textPayload": line} for line in text.splitlines()], indent=2),
    "cut record": lambda text: logger(text.rstrip()).removesuffix('"}\n'),
    "list of lines": lambda text: json.dumps(text.splitlines()),
    "json string": json.dumps,
    "kaggle download": kaggle,
    "kaggle page": lines(lambda line: f"12.3s\t45\t{line}"),
    "kaggle times": lines(lambda line: f"12.3s\t{line}"),
    "csv of lines": lambda text: table(text.splitlines()),
    "csv of errors": lambda text: table(["fine", text]),
    "csv with a title": lambda text: "\ufeffMy logs\n" + table(text.splitlines(), delimiter=";"),
    "plain lines after a table": lambda text: f"step,loss,output\n1,0.5,fine\n{text}",
    "csv of records": lambda text: table([logger(text)]),
    "csv without a header": lambda text: table([text], header=()),
    "repr": repr,
    "repr twice": lambda text: repr(repr(text)),
    "repr of bytes": lambda text: repr(text.encode()),
    "repr in a line": lambda text: f"starting\nworking\nworker said {text!r}\ndone\n",
    "html": html.escape,
    "html twice": lambda text: html.escape(html.escape(text)),
    "markdown": lambda text: re.sub(r"[\\_<>\[\]*+-]", r"\\\g<0>", text),
    "mail": lambda text: quopri.encodestring(text.encode()),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "tar.gz": lambda text: gzip.compress(tarred(text.encode())),
    "zip": lambda text: zipped({"a/": "", "a/1": "no line end", "a/2": b"\x89PNG", "a/3": text}),
    "all at once": lambda text: gzip.compress(zipped({"a": gzip.compress(wide(docker(text)))})),
    "utf-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-16 big-endian with no mark": lambda text: text.encode("utf-16-be"),
    "truncated under its writer": lambda text: bytes(200_001) + text.encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_report_is_that_of_the_clean_text(form):
    for text in TEXTS:
        assert "error[" in report(text)
        assert report(FORMS[form](text)) == report(text)


@pytest.mark.parametrize("form", ["docker", "notebook stream", "csv of lines", "repr"])
def test_in_a_long_log(form):
    assert report(FORMS[form](NOISE + TEXTS[2] + NOISE[:20_000])) == report(TEXTS[2])


def test_utf_16_keeps_what_is_not_ascii():
    text = "starting in C:/上海\nОшибка: 找不到指定的模块。\n" + "═" * 40  # noqa: RUF001
    assert read(wide(text)).splitlines() == text.splitlines()


MIXED = {
    "utf-16, then utf-8": lambda text: wide("starting\n") + text.encode(),
    "long utf-16 with no line end, then utf-8": lambda text: wide(NOISE + "done: ") + b"\n" + text.encode(),
    "utf-8, then utf-16": lambda text: NOISE.encode() + wide(text),
    "utf-16 with no mark between utf-8": lambda text: b"first line\n" + wide(text)[2:] + b"Last line\n",
    "a zero as the second byte": lambda text: b"1\0 is the label\n" + text.encode(),
}


@pytest.mark.parametrize("form", MIXED)
def test_a_log_in_two_encodings_keeps_what_is_ascii(form):
    for text in (TEXTS[0].replace("找不到指定的模块。", "Not found."), *TEXTS[1:]):
        assert report(MIXED[form](text)) == report(text)


def test_a_record_is_read_wherever_a_block_ends(monkeypatch):
    document = json.dumps([{"n": [1.5, None], "text": line, "id": "a1"} for line in TEXTS[0].splitlines()]).encode()
    for size in range(10, 40):
        monkeypatch.setattr("torchdoctor.logs.archives._CHUNK_BYTES", size)
        monkeypatch.setattr("torchdoctor.logs.records._BLOCK", size)
        assert read(document).rstrip("]}") == TEXTS[0]


def test_markdown_with_only_underscores_to_escape():
    text = "OSError: libcudnn_adv.so.9: cannot open shared object file"
    assert report(FORMS["markdown"](text)) == report(text)


def test_a_version_that_a_cell_shows_is_kept():
    assert read(notebook({"data": {"text/plain": ["'2.5.1+cu124'"]}}).encode()).startswith("'2.5.1+cu124'\n")


def test_a_line_that_docker_cut_is_joined():
    line = "x " * 8190 + "cut here\n"
    assert read("".join(json.dumps({"log": part}) + "\n" for part in (line[:16384], line[16384:])).encode()) == line


@pytest.mark.parametrize(
    "link",
    ["[{}](https://localhost:8080/#)", "[{}](file:///a/Files(x86)/b.py:9)", "<a href='file:///a/b.py?line=9'>{}</a>"],
)
def test_linked_frames(link):
    text = "ImportError   Traceback (most recent call last)\n{} in <module>\n----> 9 import x\n\nKeyError: 'a'"
    path = f"{SITE}/torchvision/__init__.py"
    assert report(text.format(link.format(path))) == report(text.format(path))


@pytest.mark.parametrize(
    "text",
    [
        "name, driver_version\nA100, 550.1\n",
        "epoch,loss\n1,0.5\n",
        'HTTPError: {"error": "no such model"}\n',
        "{'loss': 0.5}\n",
        'File "C:\\tools\\new\\nVidia\\Lib\\a.py"\n',
    ],
)
def test_plain_text_is_left_alone(text):
    assert read(text.encode()) == text


BIG = b"x" * (3 << 19)


@pytest.mark.parametrize(
    "pack",
    [
        lambda: gzip.compress(BIG),
        lambda: gzip.compress(bytes(len(BIG))),
        lambda: zipped({"a": BIG}),
        lambda: gzip.compress(tarred(BIG)),
        lambda: zipped({name: gzip.compress(BIG[: 1 << 19]) for name in "abc"}),
    ],
)
def test_the_limit_holds_after_unpacking(pack):
    with pytest.raises(InputError, match="larger than 1 MB when unpacked"):
        read(pack(), limit=1 << 20)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"\x28\xb5\x2f\xfd\x00", "packed with zstd"),
        (gzip.compress(TEXTS[0].encode())[:-20], "damaged or cut short"),
        (zipped({"a": TEXTS[0]})[:-30], "damaged or cut short"),
        (zipped({"a": "text"}, zipfile.ZIP_BZIP2), "another method"),
        (zipped({"a/__init__.py": TEXTS[0], "a-1.dist-info/WHEEL": ""}), "torchdoctor libs"),
        (zipped({"model/data.pkl": "", "model/version": "3"}), "is a checkpoint"),
        (zipped({"a.so": b"\x7fELF"}), "is not text"),
        (functools.reduce(lambda data, _: gzip.compress(data), range(5), b"text"), "packed more than 4 times"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_named(data, complaint):
    with pytest.raises(InputError, match=complaint):
        read(data)

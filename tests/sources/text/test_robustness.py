"""Limits, start-up and damaged files."""

import contextlib
import csv
import gzip
import io
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftwatch.errors import DriftwatchError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.text.ahead import Lookahead
from driftwatch.sources.text.jsonl import parse_records
from tests.sources.text.reading import chunks, table

pytestmark = pytest.mark.slow

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

CSV = 'Title\n\nat;shop;price;ok\n31.01.2024 10:00;"Köln; ""Süd""\nx";1.234,5;yes\n01.02.2024 11:00;NA;(2,5 €);no\n' * 2
JSON = '{"at": 1706713445, "shop": {"name": "Köln", "tags": ["a", {"b": null}]}, "v": [1, 2.5], "price": 1}\n'
SAMPLES = [
    ("t.csv", CSV.encode()),
    ("t.csv", b"at,v,n\n" + b'2024-01-31,"[1.5, 2]",3\n' * 3),
    ("t.csv", CSV.encode("utf-16")),
    ("t.csv", gzip.compress(CSV.encode(), mtime=0)),
    ("t.jsonl", JSON.encode() * 3),
    ("t.json", f"[{JSON},{JSON}]".encode()),
]
SPLINTERS = [bytes([byte]) for byte in b"\"',;\t\n\r{}[]:\\.-09e \0\xff\x1a"] + [b"null", b"NaN", b"\\ud800", b"9" * 30]


@st.composite
def garbled(draw):
    name, raw = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(0, 6))):
        at, cut = draw(st.integers(0, len(raw))), draw(st.sampled_from([0, 0, 1, 3, 20, 999]))
        raw = raw[:at] + draw(st.sampled_from(SPLINTERS) | st.binary(max_size=3)) + raw[at + cut :]
    return name, raw


@seeded
@given(garbled(), st.sampled_from([Selection(), Selection(time="at", text=("shop",))]))
def test_a_garbled_file_gives_chunks_or_a_driftwatch_error(file, selection):
    with contextlib.suppress(DriftwatchError):
        for chunk in chunks(file[1], file[0], selection):
            chunk.batch.validate(full=True)


@seeded
@given(garbled())
def test_every_garbled_message_is_a_row_or_is_rejected(file):
    messages = file[1].split(b"\n")
    batch, rejected = parse_records(messages, "t", ReadOptions(), Selection(time="at"))
    assert batch.num_rows + sum(rejection.count for rejection in rejected) == len(messages)


@seeded
@given(
    st.lists(st.tuples(st.text("ab ,;\t|\"'\né", max_size=8), st.floats(allow_nan=False)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter, quoting):
    rows, text = [(f"x{words}x", number) for words, number in rows], io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("words", "number"), *rows])
    assert list(zip(*table(text.getvalue(), decimal=".").values(), strict=True)) == rows


PRELUDE = """
import io, sys
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.text.files import read_text

def read(stream, format, **selection):
    return sum(chunk.batch.num_rows for chunk in read_text(stream, "t", format, ReadOptions(), Selection(**selection)))
"""

ENDLESS = """
import itertools, resource

class Endless:
    def __init__(self, start, piece):
        self.waiting, self.pieces = bytearray(start), map(piece, itertools.count())

    def read(self, size):
        while len(self.waiting) < size:
            self.waiting += next(self.pieces)
        data = bytes(self.waiting[:size])
        del self.waiting[:size]
        return data

read(io.BytesIO(b"a\\n1\\n"), "csv"), read(io.BytesIO(b'{"a": 1}'), "jsonl")
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 500 * 2**20,) * 2)
for format, start, piece in [
    ("csv", b"a,b\\n1,2\\n", lambda i: b"x" * 9999),
    ("csv", b"", lambda i: b"\\n" * 9999),
    ("csv", b"", lambda i: b'"a",' * 10**6 + b"\\n"),
    ("jsonl", b'{"a": "', lambda i: b"x" * 9999),
    ("jsonl", b'[{"a": "', lambda i: b"x" * 9999),
    ("jsonl", b'{"a": 1}\\n', lambda i: b'{"a":' * 10**5 + b"1" + b"}" * 10**5 + b"\\n"),
    ("jsonl", b"[", lambda i: b'{"a":' * 9999),
    ("jsonl", b"", lambda i: b'{"k%d":1}\\n' % i),
    ("jsonl", b"", lambda i: b'{"a":[%b]}\\n' % b",".join(b'{"k%d":1}' % k for k in range(10**5))),
]:
    try:
        read(Endless(start, piece), format)
    except DataError as error:
        print(error)
"""


def run(script):
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_endless_input_past_a_limit_is_refused_under_a_memory_cap():
    expected = [
        "line 3: it is longer than 16 MB",
        "no header in its first 16 MB",
        "more than 10,000 columns",
        "line 1: it is longer than 16 MB",
        "longer than 16 MB",
        "line 2: it is nested more than 32 deep",
        "nested more than 32 deep",
        "Keep identifiers out of JSON keys",
        "line 1: it has too many different keys",
    ]
    for part, message in zip(expected, run(ENDLESS), strict=True):
        assert part in message


def test_reading_does_not_import_pandas():
    lines = '{"at": "2024-01-31", "a": {"b": NaN}}\n{"at": "2024-01-31", "a": {"b": "x"}}\n'
    script = f"""
print(read(io.BytesIO({CSV[: len(CSV) // 2].encode()!r}), "csv", time="at"))
print(read(io.BytesIO({lines.encode()!r}), "jsonl", time="at"), "pandas" in sys.modules)
"""
    assert run(script) == ["2", "2 False"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_threads_change_nothing_that_is_read(small_blocks, monkeypatch, encoding):
    """The parser keeps learning, and some blocks end within a quote, so that guesses go both right and wrong."""
    rows = [f'{n},{n / 7:.3f},"note {n}"' for n in range(600)]
    rows[100:140] = [f'{n},1.5,"two\nlines, é"' for n in range(40)]
    rows[200], rows[300], rows[400], rows[450] = "1,2", "7,n/a,x", '8,,""', '9,1.0,"open'
    content, claimed, claim = "\r\n".join(["id,price,note", *rows]).encode(encoding), [], Lookahead.claim
    monkeypatch.setattr(Lookahead, "claim", lambda *arguments: claimed.append(claim(*arguments)) or claimed[-1])
    one, three = (chunks(content, selection=Selection(threads=threads)) for threads in (1, 3))
    assert [(c.batch.to_pydict(), c.start, c.rejected) for c in three] == [
        (c.batch.to_pydict(), c.start, c.rejected) for c in one
    ]
    assert 0.1 < sum(outcome is not None for outcome in claimed) / len(claimed) < 1

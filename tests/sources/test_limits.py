"""Small inputs that would decode to gigabytes are refused, and large ordinary ones are read in bounded chunks."""

import gzip
import io
import random
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, orc

from driftwatch.arrow.sizes import batch_bytes, decoded_bytes
from driftwatch.errors import DataError
from driftwatch.monitor.store import Store
from driftwatch.sources import chunks, limits
from driftwatch.sources.base import Selection
from driftwatch.sources.http.bodies import read_body
from driftwatch.sources.http.inbox import Inbox, Pushed
from driftwatch.sources.ipc import as_streams
from driftwatch.sources.limits import TooLarge
from driftwatch.sources.parquet import footer
from tests.sources.consumers import READING, Consumer, chunks_of, read, save
from tests.sources.servers import Topic
from tests.sources.test_formats import archive, avro, workbook

ROWS, LONG = 8000, "x" * 10**6


def coded(value, rows=ROWS):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, "int8"), [value])


def views():
    one = pa.array([LONG], pa.string_view())
    return pa.Array.from_buffers(
        one.type, ROWS, [None, pa.py_buffer(one.buffers()[1].to_pybytes()[:16] * ROWS), one.buffers()[2]]
    )


SHARED = {
    "dictionary": lambda: coded(LONG),
    "views": views,
    "runs": lambda: pa.RunEndEncodedArray.from_arrays([ROWS], [LONG]),
    "list views": lambda: pa.ListViewArray.from_arrays([0] * ROWS, [250_000] * ROWS, np.zeros(250_000)),
    "in a struct": lambda: pa.StructArray.from_arrays([coded(LONG)], ["a"]),
    "in one list": lambda: pa.ListArray.from_arrays([0, ROWS], coded(LONG)),
}


@pytest.fixture
def small_limit(monkeypatch):
    """A megabyte, so that what passes it is quick to write."""
    monkeypatch.setattr(limits, "MAX_DECODED_BYTES", 2**20)
    for module in limits, chunks, footer:
        monkeypatch.setattr(module, "LARGE_BATCH_BYTES", 2**18)


@pytest.mark.parametrize("kind", SHARED)
def test_values_that_arrow_shares_between_rows(tmp_path, monkeypatch, kind):
    doctor = SHARED[kind]()
    assert decoded_bytes(doctor) == pytest.approx(8e9, rel=0.01)
    content = as_streams([pa.record_batch({"x": np.ones(len(doctor)), "doctor": doctor})]).to_pybytes()
    (path := tmp_path / "a.arrows").write_bytes(content)
    with pytest.raises(TooLarge, match=r"a\.arrows.*limit is 256 MiB.*'doctor'"):
        read(path)
    assert len(read(path, exclude=("doctor",))["x"]) == len(doctor)
    with pytest.raises(TooLarge):
        read_body(content, "arrow", READING, Selection())
    with path.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(TooLarge):
            Consumer("-").drain()


def test_a_push_is_limited_by_the_size_of_all_its_rows():
    with pytest.raises(TooLarge, match="Send fewer rows"):
        read_body(
            as_streams([pa.record_batch({"a": coded("x" * 999, 10**6)})]).to_pybytes(), "arrow", READING, Selection()
        )


def test_a_push_that_an_earlier_release_stored_is_set_aside():
    store = Store()
    with (source := Pushed(Inbox(lambda: store), READING)).resources:
        deliveries = source.follow(Selection(), {}, wait=False)
        for column in coded(LONG), coded("a", 2):
            store.execute(
                "INSERT INTO pushes (rows) VALUES (?)", memoryview(as_streams([pa.record_batch({"x": column})]))
            )
        first, second = deliveries
    assert (first.batch, first.rejected[0].count, second.batch["x"].to_pylist()) == (None, 1, ["a", "a"])


@pytest.mark.slow
def test_a_kafka_message_past_the_limit_costs_only_itself(broker):
    topic = Topic(broker.address)
    topic.send([as_streams([pa.record_batch({"x": coded(value)})]).to_pybytes() for value in (LONG[: 10**5], "a")])
    consumer = Consumer(topic.url).drain()
    assert consumer.rows == ["a"] * ROWS
    assert ["limit is 256 MiB" in rejection.detail for rejection in consumer.rejected] == [True]


def compressed_stream(path, rows):
    with pa.ipc.new_stream(path, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(rows)


WRITERS = {
    "dictionary.parquet": lambda path, rows: save(path, rows),
    "plain.parquet": lambda path, rows: save(path, rows, use_dictionary=False, compression="zstd"),
    "prefixes.parquet": lambda path, rows: save(path, rows, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
    "a.feather": lambda path, rows: feather.write_feather(rows, path, compression="zstd"),
    "a.arrows": compressed_stream,
    "a.orc": lambda path, rows: orc.write_table(rows, path, compression="zstd"),
    "deflate.avro": lambda path, rows: avro(path, {"a": "string"}, rows.to_pylist(), "deflate"),
    "a.csv.gz": lambda path, rows: path.write_bytes(gzip.compress("\n".join(["a", *rows["a"].to_pylist()]).encode())),
    "a.zip": lambda path, rows: archive(path, {"a.csv": "\n".join(["a", *rows["a"].to_pylist()])}),
    "a.xlsx": lambda path, rows: workbook(path, Sheet=[["a"], *zip(rows["a"].to_pylist(), strict=True)]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_to_the_limit(tmp_path, small_limit, name):
    WRITERS[name](tmp_path / name, pa.table({"a": ["x" * 32_000] * 400}))
    with pytest.raises(TooLarge, match=rf"{name}.*200 times the stored size"):
        read(tmp_path / name)
    WRITERS[name](tmp_path / name, pa.table({"a": ["x" * 32_000] * 3}))
    assert read(tmp_path / name) == {"a": ["x" * 32_000] * 3}


@pytest.mark.parametrize("codec", ["deflate", "bzip2", "xz", "zstandard"])
def test_one_avro_block_is_not_unpacked_past_the_limit(tmp_path, small_limit, codec):
    with pytest.raises(TooLarge, match="a block"):
        read(avro(tmp_path / "a.avro", {"a": {"type": "array", "items": "int"}}, [{"a": [0] * 300_000}], codec))


@pytest.mark.slow
@pytest.mark.parametrize("value", [LONG, random.Random(0).randbytes(10**5).hex()], ids=["packed", "random"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_parquet_dictionary_is_refused_before_it_is_written_out(tmp_path, monkeypatch, value, nested):
    column = pa.ListArray.from_arrays(np.arange(ROWS + 1), coded(value)) if nested else coded(value)
    path, sizes = save(tmp_path / "a.parquet", {"a": column}, store_schema=False, compression="zstd"), []
    monkeypatch.setattr(limits, "batch_bytes", lambda batch: sizes.append(batch.nbytes) or batch_bytes(batch))
    with pytest.raises(TooLarge, match="column 'a'"):
        read(path)
    assert max(sizes) < 2**27


def test_one_long_list_in_parquet(tmp_path, small_limit):
    with pytest.raises(TooLarge, match="row group"):
        read(save(tmp_path / "a.parquet", {"a": pa.ListArray.from_arrays([0, 10**6], np.zeros(10**6))}))


@pytest.mark.parametrize("name", ["dictionary.parquet", "a.feather"])
def test_many_rows_that_share_a_value_of_ordinary_length_are_read_in_bounded_chunks(tmp_path, name):
    WRITERS[name](tmp_path / name, pa.table({"prompt": coded("x" * 6000, 50_000)}))
    batches = [chunk.batch for chunk in chunks_of(tmp_path / name)]
    assert sum(map(len, batches)) == 50_000
    assert max(map(batch_bytes, batches)) < 2**27


def test_a_workbook_is_refused_before_its_shared_texts_are_copied(tmp_path):
    cells = "".join(f'<row><c t="s" r="A{row}"><v>0</v></c></row>' for row in range(1, 10_000))
    parts = {"xl/workbook.xml": "", "xl/sharedStrings.xml": f"<sst><si><t>{LONG}</t></si></sst>"}
    with pytest.raises(TooLarge, match="the text of a sheet"):
        read(archive(tmp_path / "a.xlsx", parts | {"xl/worksheets/sheet1.xml": cells}))


def test_a_far_cell_is_refused_whatever_the_sheet_says_of_its_size(tmp_path):
    with zipfile.ZipFile(workbook(io.BytesIO(), Sheet=[["a"], [1]])) as book:
        parts = {name: book.read(name).replace(b'r="A2"', b'r="XFD999999"') for name in book.namelist()}
    with pytest.raises(DataError, match="spans more than"):
        read(archive(tmp_path / "a.xlsx", parts))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "start"), [("a.csv.gz", b"a,b\n1,2\n3,4\n"), ("a.jsonl.gz", b'{"a": 1}\n')])
@pytest.mark.parametrize("blank", [b"\n", b" \r\n"])
def test_a_gigabyte_of_blank_lines_is_refused_at_its_start(tmp_path, name, start, blank):
    (tmp_path / name).write_bytes(gzip.compress(start) + gzip.compress(blank * 2**20) * 1024)
    with pytest.raises(DataError, match=r"has \d,\d{3},\d{3} blank lines"):
        read(tmp_path / name)

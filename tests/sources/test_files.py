import datetime as dt
import gzip
import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import driftwatch as dw
from driftwatch.errors import DataError
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from tests.sources.consumers import READING, chunks_of, parquet_bytes, read, save

COLUMNS = {"x": [1, 2], "s": ["a", "b"]}


def ipc_bytes(new_writer):
    sink, table = io.BytesIO(), pa.table(COLUMNS)
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=1)
    return sink.getvalue()


FORMS = {
    "a.parquet": parquet_bytes(COLUMNS),
    "a.feather": ipc_bytes(pa.ipc.new_file),
    "a.arrows": ipc_bytes(pa.ipc.new_stream),
    "a.csv": b"x,s\n1,a\n2,b\n",
    "a.jsonl.gz": gzip.compress(b'{"x": 1, "s": "a"}\n{"x": 2, "s": "b"}\n'),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_format_by_name_by_content_and_on_standard_input(tmp_path, monkeypatch, name):
    for path in tmp_path / name, tmp_path / "unnamed[1]":
        path.write_bytes(FORMS[name])
        assert read(path) == COLUMNS
        assert read(path, "x = 2", include=("S",)) == {"S": ["b"]}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FORMS[name])))
    with open_dataset("-", READING) as dataset:
        pickled = pickle.dumps(dataset.splits)
    assert [c.batch.to_pydict() for split in pickle.loads(pickled) for c in split.read(Selection())] == [COLUMNS]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.arrows"])
def test_a_garbled_file_gives_rows_or_an_error_that_names_it(tmp_path, name):
    rng, path, problems = np.random.default_rng(0), tmp_path / name, []
    for attempt in range(300):
        content = np.frombuffer(FORMS[name], np.uint8).copy()
        content[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        path.write_bytes(content.tobytes()[: rng.integers(len(content)) if attempt % 5 == 0 else None])
        try:
            read(path)
        except DataError as error:
            problems.append(str(error))
    assert len(problems) > 50
    assert all(name in problem for problem in problems)


def test_missing_empty_and_corrupt(tmp_path):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "empty.csv").touch()
    (tmp_path / "noise.bin").write_bytes(bytes(range(256)))
    save(tmp_path / "parts" / "1.parquet", COLUMNS)
    (tmp_path / "parts" / "2.parquet").write_bytes(FORMS["a.parquet"][:-9])
    for source, message in {
        "absent.parquet": "absent.parquet does not exist",
        "*.tsv": r"\*.tsv holds no data files",
        "nothing": "nothing holds no data files",
        "empty.csv": "empty.csv is empty",
        "noise.bin": "noise.bin is in none of the formats",
        "parts": "2.parquet is corrupt or cut short",
    }.items():
        with pytest.raises(DataError, match=message):
            read(tmp_path / source)
    with pytest.raises(DataError, match="https:// cannot be read"):
        read("https://127.0.0.1/a.csv")


def test_natural_order_sidecars_globs_and_lists(tmp_path, caplog):
    for number in 10, 2, 1:
        save(tmp_path / "deep" / f"part.{number}.parquet", {"x": [number]})
    for name in "_SUCCESS", ".part.1.parquet.crc", "manifest.json", "README.md", "part.3.parquet.tmp", "stats.json":
        (tmp_path / "deep" / name).write_text("{}")
    save(tmp_path / "_temporary" / "0.parquet", {"x": [0]})
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    for source in "", "**/*.parquet", "*/part.*", "d?ep", "**":
        assert read(tmp_path / source) == {"x": [1, 2, 10]}
    assert "stats.json is taken for a note" in caplog.text
    assert read(tmp_path / "deep" / "part.?.parquet") == {"x": [1, 2]}
    assert read([tmp_path / "deep" / "part.10.parquet", tmp_path / "deep" / "part*"]) == {"x": [10, 1, 2]}


def test_hive_keys_are_text_and_read_only_on_request(tmp_path):
    save(tmp_path / "day=01" / "city=S%C3%A3o%20Paulo" / "a.parquet", {"x": [1], "day": [1]})
    save(tmp_path / "day=02" / "city=__HIVE_DEFAULT_PARTITION__" / "a.parquet", {"x": [2]})
    assert read(tmp_path) == {"x": [1, 2]}
    assert read(tmp_path, keys=("day",), exclude=("day",)) == {"x": [1, 2], "day": ["01", "02"]}
    assert read(tmp_path, include=("City",)) == {"City": ["São Paulo", None]}
    assert read(tmp_path, "day > 1") == read(tmp_path, "city is null") == {"x": [2]}
    assert read(tmp_path, "day = 1", include=("day",)) == {"day": ["01"]}


def test_a_hive_key_can_be_the_time_column_and_prunes_without_opening_files(tmp_path):
    save(tmp_path / "date=2024-01-09" / "a.parquet", {"x": [1]})
    save(tmp_path / "date=2024-01-10" / "a.parquet", {"x": [2]}).write_text("corrupt")
    assert read(tmp_path, "date < 2024-01-10 and x > 0", time="date") == {"x": [1], "date": [dt.datetime(2024, 1, 9)]}
    assert read(tmp_path, "date > '2025-01-01'") == {}


@pytest.mark.parametrize(
    ("marker", "word"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")],
)
def test_a_table_is_never_read_as_plain_files(tmp_path, marker, word):
    save(tmp_path / "table" / "data" / "a.parquet", COLUMNS)
    save(tmp_path / "table" / marker, COLUMNS)
    for source in "", "table/data", "table/*/*.parquet":
        with pytest.raises(DataError, match=f"{word} format.*deleted rows"):
            read(tmp_path / source)


def test_small_row_groups_are_joined_and_statistics_prune_them(tmp_path):
    path = save(tmp_path / "a.parquet", {"x": np.arange(620_000)}, row_group_size=10_000, use_dictionary=False)
    with open_dataset(path, READING) as dataset:
        assert [split.rows for split in dataset.splits] == [250_000, 250_000, 120_000]
    chunks = chunks_of(path)
    assert all(chunk.start == chunk.batch["x"][0].as_py() and len(chunk.batch) <= 65_536 for chunk in chunks)
    assert len(chunks) < 20

    wanted = "x in (5, 7) or x between 599999 and 600000"
    with open_dataset(path, READING, wanted) as dataset:
        assert [list(split.inner.groups) for split in dataset.splits] == [[0], [59, 60]]
    assert [chunk.positions.tolist() for chunk in chunks_of(path, wanted)] == [[5, 7], [599_999, 600_000]]


def test_many_small_files_are_not_opened_until_they_are_read(tmp_path):
    for number in range(100):
        save(tmp_path / f"{number}.parquet", {"x": [number]})
    assert read(tmp_path) == {"x": list(range(100))}
    (tmp_path / "50.parquet").write_text("corrupt")
    with open_dataset(tmp_path, READING) as dataset, pytest.raises(DataError, match=r"50\.parquet"):
        list(dataset.splits[50].read(Selection()))


def test_only_the_needed_columns_are_decoded(tmp_path):
    path = save(tmp_path / "a.parquet", {"bad": range(100), "user": [{"age": 3, "id": 4}] * 100, "a.b": [5] * 100})
    content = bytearray(path.read_bytes())
    content[4:40] = b"\xff" * 36
    path.write_bytes(content)
    assert read(path, include=("USER.age", "a.b")) == {"USER.age": [3] * 100, "a.b": [5] * 100}
    assert [len(chunk.batch) for chunk in chunks_of(path, include=("absent",))] == [100]
    with pytest.raises(DataError, match="corrupt"):
        read(path)


def test_repeated_text_is_read_as_a_dictionary(tmp_path):
    columns = {"shop": ["north", "south", None] * 1000, "token": [f"token {n}" for n in range(3000)]}
    (chunk,) = chunks_of(save(tmp_path / "a.parquet", columns))
    assert chunk.batch.schema.types == [pa.dictionary(pa.int32(), pa.string()), pa.string()]
    assert chunk.batch.to_pydict() == columns


def test_int96_times_and_a_pandas_index(tmp_path):
    far = dt.datetime(9999, 12, 31)
    assert read(save(tmp_path / "a.parquet", {"t": [far]}, use_deprecated_int96_timestamps=True)) == {"t": [far]}
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 3, 9]).to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path / "b.parquet") == {"x": [1, 2, 3]}


@pytest.mark.slow
def test_memory_is_flat_within_a_huge_row_group(tmp_path):
    values = np.random.default_rng(0).random(4_000_000)
    path = save(tmp_path / "a.parquet", {"x": values}, row_group_size=len(values), compression="none")
    assert pq.read_metadata(path).num_row_groups == 1
    before = pa.total_allocated_bytes()
    with open_dataset(path, READING) as dataset:
        peak = max(pa.total_allocated_bytes() for _ in dataset.splits[0].read(Selection()))
    assert peak - before < values.nbytes / 4


@pytest.mark.slow
def test_reading_parquet_imports_no_heavy_library(tmp_path):
    columns = {"s": ["a"] * 99, "n": pa.array(range(99), pa.int8()), "v": [[1.0]] * 99, "t": [dt.date(2024, 1, 1)] * 99}
    save(tmp_path / "k=1" / "a.parquet", columns)
    script = """
import sys
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from driftwatch.arrow.casts import as_numbers, as_text
from driftwatch.sources.plain import concat
with open_dataset(sys.argv[1], ReadOptions(), "k = 1 and n > 3 and s = 'a' and t > 2020-01-01") as dataset:
    table = concat([chunk.batch for split in dataset.splits for chunk in split.read(Selection())])
[(as_text(column), as_numbers(column)) for column in table.columns]
print(table.num_rows, *{"pandas", "dask", "pyarrow.dataset"} & set(sys.modules))
others = {f"driftwatch.sources.{name}" for name in ("kafka", "http", "sql", "tables.table", "text")}
assert others.isdisjoint(sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "95\n"


@pytest.mark.parametrize("values", [[1.5] * 50, ["a"] * 50])
def test_damaged_column_metadata_does_not_abort_the_process(tmp_path, values):
    pq.write_table(pa.table({"x": values}), path := tmp_path / "t.parquet")
    # In Thrift, the histogram of definition levels is a list of two integers: 0 nulls, 50 values. Claim just one.
    content, histogram = path.read_bytes(), b"\x19\x26\x00\x64"
    assert content.count(histogram) == 1
    path.write_bytes(content.replace(histogram, b"\x19\x16\x80\x64"))
    for options in {}, {"reference_filter": "x is not null"}:
        with pytest.raises(DataError, match=r"t\.parquet is corrupt"):
            dw.fit(path, **options)


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "~old.parquet", {"x": np.linspace(0, 1, 50)})
    dw.fit("~old.parquet").save(tmp_path / "~old.dw")
    assert dw.load("~old.dw").rows == 50
    with pytest.raises(DataError, match="does not exist"):
        dw.fit("~absent.parquet")

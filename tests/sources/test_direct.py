import os
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftwatch.errors import DataError
from driftwatch.options import ReadOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.parquet import direct, splits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="direct reads are for Linux")
ROWS = 400_000


def evict(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    numbers = pa.array(rng.normal(size=ROWS), mask=rng.random(ROWS) < 0.1)
    return pa.table({"x": numbers, "kind": rng.choice(["a", "b"], ROWS), "n": rng.integers(0, 2**62, ROWS)})


@pytest.fixture
def path(tmp_path, table):
    pq.write_table(table, tmp_path / "t.parquet", write_page_checksum=True)
    return tmp_path / "t.parquet"


@pytest.fixture
def reads(monkeypatch):
    """The sizes of all direct reads. Every file counts as uncached, whatever its file system can tell."""
    sizes, read = [], direct.DirectFile.read
    monkeypatch.setattr(direct, "_is_first_reading", lambda path, offset: True)
    monkeypatch.setattr(direct.DirectFile, "read", lambda self, size: sizes.append(size) or read(self, size))
    return sizes


def read_all(path, selection, between=lambda: None):
    with open_dataset(path, ReadOptions()) as dataset:
        between()
        return pa.Table.from_batches(chunk.batch for split in dataset.splits for chunk in split.read(selection))


def test_reads_at_any_position_and_of_any_size(tmp_path):
    content = np.random.default_rng(0).bytes(3 * direct.READ_SIZE + 77)
    (tmp_path / "bytes").write_bytes(content)
    with direct.DirectFile(str(tmp_path / "bytes")) as file:
        for start, size in (
            (0, 1),
            (4095, 2),
            (4096, 4096),
            (9, 0),
            (13, 2**21 + 5),
            (len(content) - 3, 9),
            (2**23 + 1, 9),
        ):
            file.seek(start)
            assert file.read(size).to_pybytes() == content[start : start + size]
            assert file.tell() == max(start, min(start + size, len(content)))


@pytest.mark.parametrize("turns", [0, 1], ids=["streamed", "held whole"])
def test_the_last_pass_gets_the_same_rows_around_the_cache(path, reads, monkeypatch, turns):
    monkeypatch.setattr(splits, "_TURNS", threading.Semaphore(turns))
    cached = read_all(path, Selection())
    assert not reads
    assert read_all(path, Selection(last_pass=True)).equals(cached)
    assert sum(reads) > 0.95 * path.stat().st_size
    assert (max(reads) > 2 * direct.READ_SIZE) == bool(turns)
    assert splits._TURNS.acquire(blocking=False) == bool(turns)


def test_small_columns_are_left_to_the_cache(path, reads):
    assert read_all(path, Selection(include=("kind",), last_pass=True)).num_rows == ROWS
    assert not reads


def test_a_file_system_that_refuses_is_read_as_usual(path, reads, monkeypatch):
    def refuse(*arguments):
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(os, "preadv", refuse)
    assert read_all(path, Selection(last_pass=True)).num_rows == ROWS


def test_a_file_that_is_cut_short_meanwhile_is_named(path, reads):
    with pytest.raises(DataError, match=r"t\.parquet is corrupt or cut short"):
        read_all(path, Selection(last_pass=True), between=lambda: os.truncate(path, path.stat().st_size // 3))
    assert reads


def test_only_an_uncached_file_is_read_around_the_cache(path):
    pieces = [range(path.stat().st_size)]
    evict(path)
    with direct.open_direct(str(path), pieces) as file:
        if file is None:
            pytest.skip("this file system keeps its files in memory, or cannot tell")
    path.read_bytes()
    with direct.open_direct(str(path), pieces) as file:
        assert file is None

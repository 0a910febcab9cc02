import gc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from driftwatch.sources.parquet.footer import Footer, read_footer
from tests.sources.consumers import READING

ROWS = 300


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {f"x{i}": pa.array(rng.normal(size=ROWS), mask=rng.random(ROWS) < 0.1) for i in range(150)}
    columns["x31"] = pa.StructArray.from_arrays(
        [rng.normal(size=ROWS) for _ in range(40)], [f"f{i}" for i in range(40)]
    )
    columns["x70"] = pa.array(rng.choice(["a", "b"], ROWS))
    return pa.table(columns)


def rows_of(path, selection):
    with open_dataset(path, READING) as dataset:
        return [(chunk.start, chunk.batch.to_pydict()) for split in dataset.splits for chunk in split.read(selection)]


@pytest.mark.parametrize("selection", [Selection(), Selection(exclude=("x3", "x31.f7", "x149"))])
def test_decoding_a_few_columns_at_a_time_gives_the_same_chunks(tmp_path, monkeypatch, table, selection):
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=200)
    found = {}
    for whole in True, False:
        monkeypatch.setattr(Footer, "is_smaller_decoded", lambda *arguments, whole=whole: whole)
        found[whole] = rows_of(tmp_path / "t.parquet", selection)
    assert found[True] == found[False]
    assert sum(len(columns["x0"]) for _, columns in found[True]) == ROWS


@pytest.mark.parametrize(
    ("change", "dictionaries", "expected"),
    [
        (lambda table: table, True, True),
        (lambda table: table, False, False),
        (lambda table: table.select(range(20)), True, False),
        (lambda table: pa.concat_tables([table] * 20), True, False),
        (lambda table: table.append_column("vector", pa.array([[0.5] * 768] * ROWS)), True, False),
        (lambda table: table.append_column("prose", pa.array([f"{row} words" for row in range(ROWS)])), True, False),
    ],
    ids=["distinct values", "no dictionaries", "narrow", "repeated values", "an embedding", "text"],
)
def test_a_group_is_decoded_whole_only_where_that_saves_memory(tmp_path, table, change, dictionaries, expected):
    pq.write_table(table := change(table), tmp_path / "t.parquet", use_dictionary=dictionaries)
    footer = Footer(pq.read_metadata(tmp_path / "t.parquet"))
    assert footer.is_smaller_decoded(0, table.column_names, footer.decoding(0)) == expected


def test_footers_are_freed_without_the_garbage_collector(tmp_path, table):
    def footers():
        return sum(type(thing) is pq.FileMetaData for thing in gc.get_objects())

    pq.write_table(table, tmp_path / "t.parquet")
    read_footer.cache_clear()
    gc.collect()
    gc.disable()
    try:
        before = footers()
        rows_of(tmp_path / "t.parquet", Selection())
        assert footers() == before + 1
        read_footer.cache_clear()
        assert footers() == before
    finally:
        gc.enable()

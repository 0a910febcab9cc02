import datetime as dt
import pickle
import tempfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from driftwatch.errors import DataError, OptionError
from driftwatch.sources.base import Selection
from driftwatch.sources.datasets import open_dataset
from tests.sources.consumers import READING, chunks_of, fed_batches, read, save

COLUMNS = {"n": [1.5, None, 3.0], "s": ["a", "b", None]}


class Exporter:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(COLUMNS).__arrow_c_stream__(requested_schema)


KINDS = {
    "table": lambda: pa.table(COLUMNS),
    "batch": lambda: pa.record_batch(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(2),
    "dataset": lambda: ds.dataset(pa.table(COLUMNS)),
    "stream protocol": Exporter,
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[9, 4, 7]),
    "categories": lambda: pd.DataFrame(COLUMNS).astype({"s": "category", "n": "Float32"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars categories": lambda: pl.DataFrame(COLUMNS).cast({"s": pl.Categorical}),
    "lazy polars": lambda: pl.LazyFrame(COLUMNS),
    "dict": lambda: COLUMNS,
    "records": lambda: [{"n": 1.5, "s": "a"}, {"s": "b"}, {"n": 3}],
    "dask": lambda: dd.from_pandas(pd.DataFrame(COLUMNS), npartitions=2),
    "iterator": lambda: iter([pd.DataFrame(COLUMNS)[:2], {"N": [3]}]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table(kind):
    assert read(KINDS[kind]()) == COLUMNS
    assert read(KINDS[kind](), "n > 2", include=("n",), known=("n",)) == {"n": [3]}
    assert sum(batch.num_rows for batch in fed_batches(KINDS[kind](), Selection(), READING, "n < 2")) == 1
    with pytest.raises(OptionError, match="'nn'"):
        read(KINDS[kind](), "nn > 2")


def test_arrays():
    matrix = np.arange(6.0).reshape(3, 2)
    expected = {"x0": [0, 2, 4], "x1": [1, 3, 5]}
    assert read(matrix) == read(matrix.astype(">i2")) == read(da.from_array(matrix, chunks=(2, 1))) == expected
    assert read(np.array([1, np.nan])) == read(np.ma.array([1, 2], mask=[0, 1])) == {"x0": [1, None]}
    structured = np.array([(1, "a", [1, 2])], [("n", "i4"), ("s", "U3"), ("v", "f4", 2)])
    assert read(structured) == {"n": [1], "s": ["a"], "v": [[1, 2]]}


def test_types_that_arrow_would_refuse_or_cut_short():
    midnight, five = dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 5)
    assert read({"t": [midnight.date(), five, None]}) == {"t": [midnight, five, None]}
    assert read({"t": np.array([five], "datetime64[h]")}) == {"t": [five]}
    assert read(pl.DataFrame({"n": pl.Series([3], dtype=pl.Int128)})) == {"n": [3]}


def test_untidy_pandas():
    frame = pd.DataFrame(
        {
            0: [1, "x", 2.0, None],
            "huge": [2**70, 1, 2, 3],
            "vector": [np.ones(2, "float32"), np.zeros(2), np.nan, None],
            "image": [np.eye(2)] * 4,
            "nested": [{"a": 1}, {"a": "x"}, None, {}],
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "gaps": [pd.NA, pd.NaT, True, "y"],
        },
        index=pd.Index([5, 6, 7, 8], name="id"),
    )
    assert read(frame) == {
        "0": ["1", "x", "2", None],
        "huge": [str(2**70), "1", "2", "3"],
        "vector": [[1, 1], [0, 0], None, None],
        "image": [[1, 0, 0, 1]] * 4,
        "nested.a": ["1", "x", None, None],
        "month": [dt.datetime(2024, month, 1) for month in (1, 2, 3, 4)],
        "gaps": [None, None, "true", "y"],
        "id": [5, 6, 7, 8],
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "type int cannot be read"),
        (None, "type NoneType cannot be read"),
        (iter([1, 2]), "an item of type int"),
        ([np.ones(3), np.ones(3)], "rows, columns or batches"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        ({"a": [1], "b": [1, 2]}, "'b' has 2 rows, but 'a' has 1"),
        ({"a": 1}, "'a' is a single value"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column is named 'a'"),
    ],
)
def test_what_is_no_table(data, message):
    with pytest.raises(DataError, match=message):
        read(data)


@pytest.mark.parametrize("data", [iter([]), [], {"a": []}, pd.DataFrame()])
def test_no_rows_are_still_one_split(data):
    with open_dataset(data, READING) as dataset:
        assert [(split.rows, list(split.read(Selection()))) for split in dataset.splits] == [(0, [])]


def test_chunks_and_splits_do_not_depend_on_batching():
    table = pa.table({"x": np.arange(300_000), "s": pa.array(np.arange(300_000) % 7).cast(pa.string())})

    def layout(data):
        with open_dataset(data, READING) as dataset:
            return [
                [(c.start, c.batch["x"][0].as_py(), len(c.batch)) for c in s.read(Selection())] for s in dataset.splits
            ]

    expected = [[(at, at, 65_536) for at in range(0, 262_144, 65_536)], [(262_144, 262_144, 37_856)]]
    assert layout(table) == layout(pa.Table.from_batches(table.to_batches(999))) == expected
    assert layout(iter(table.to_batches(100))) == layout(table.to_reader(70_000)) == expected


def test_dictionaries_that_differ_from_batch_to_batch():
    codes = pa.array(range(100), pa.int8())
    parts = [pa.DictionaryArray.from_arrays(codes, [f"{side}{n}" for n in range(100)]) for side in "ab"]
    assert read(pa.table({"s": pa.chunked_array(parts)}))["s"][99:101] == ["a99", "b0"]


def test_wide_rows_make_shorter_chunks():
    assert [len(chunk.batch) for chunk in chunks_of(np.zeros((5000, 1000), "float32"))] == [4096, 904]


def test_a_pickled_split_carries_its_own_rows_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = pa.table({"x": np.arange(262_144 + 10)})
    for data in table, table.to_reader():
        with open_dataset(data, READING) as dataset:
            pickled = pickle.dumps(dataset.splits[1])
        assert not list(tmp_path.iterdir())
        (chunk,) = pickle.loads(pickled).read(Selection())
        assert len(pickled) < 5000
        assert (chunk.start, chunk.batch["x"].to_pylist()) == (262_144, list(range(262_144, 262_154)))


def test_an_arrow_dataset_is_split_by_file_and_keeps_its_own_filter(tmp_path):
    for day in 1, 2:
        save(tmp_path / f"day={day}" / "a.parquet", {"x": [day, 10 * day]})
    table = ds.dataset(tmp_path, partitioning="hive")
    with open_dataset(table, READING) as dataset:
        assert (len(dataset.splits), dataset.partitioned) == (2, True)
    assert read(table, "day = 2", include=("X",)) == {"X": [2, 20]}
    assert read(table.filter(ds.field("x") > 5), include=("x",)) == {"x": [10, 20]}

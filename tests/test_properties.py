"""What holds for any table and for any damage to a file."""

import datetime
import io
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import feather

import driftwatch as dw
from tests.support import sales

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]


def examples(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


EXTREMES = st.sampled_from([0.0, -0.0, 5e-324, 1e-40, 3e38, -1.7e308, 1.7e308, math.inf, math.nan])
FLOATS = st.floats() | EXTREMES | st.floats(-10, 10)
VALUES = [
    (pa.float64(), FLOATS),
    (pa.float32(), st.floats(width=32)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.bool_(), st.booleans()),
    (pa.string(), st.text(max_size=8) | FLOATS.map(str)),
    (pa.string(), st.lists(st.sampled_from(["a", "the", "parcel", "大阪", " ", "\n"]), max_size=9).map(" ".join)),
    (pa.binary(), st.binary(max_size=4)),
    (pa.timestamp("us"), st.datetimes() | st.just(datetime.datetime(2024, 1, 1))),
    (pa.decimal128(9, 2), st.decimals(-1000, 1000, places=2)),
    (pa.list_(pa.float64()), st.lists(FLOATS, min_size=2, max_size=2)),
    (pa.list_(pa.float32()), st.lists(st.floats(width=32) | st.none(), max_size=3)),
    (pa.list_(pa.string()), st.lists(st.text(max_size=2), max_size=2)),
    (pa.struct([("id", pa.int8())]), st.fixed_dictionaries({"id": st.integers(0, 99)})),
]


@st.composite
def tables(draw, rows=(30, 31, 100, 700)):
    """Each column repeats a few drawn values, some of them rarely."""
    count, rng = draw(st.sampled_from(rows)), np.random.default_rng(draw(st.integers(0, 99)))
    columns = {}
    for name in draw(st.lists(st.sampled_from(["a", "b", "day", "user_id", "\x1b[b]"]), min_size=1, unique=True)):
        kind, values = draw(st.sampled_from(VALUES))
        pool = draw(st.lists(values, min_size=1, max_size=30)) + [None] * draw(st.booleans())
        shares = rng.dirichlet(np.full(len(pool), draw(st.sampled_from([0.2, 5]))))
        columns[name] = pa.array(pool, kind).take(rng.choice(len(pool), count, p=shares))
    return pa.table(columns)


def strict(result):
    return json.loads(json.dumps(result.to_dict(), allow_nan=False))


def outcome(reference, current, **options):
    """The result as strict JSON, or None if there is nothing to test."""
    try:
        return strict(dw.compare(reference, current, workers=1, **options))
    except dw.DriftwatchError as error:
        if "no column that can be tested" not in str(error):
            raise
        return None


@examples(80)
@given(tables(), st.sampled_from([0, 0.02]))
def test_a_table_has_not_drifted_from_itself(table, min_effect):
    if result := outcome(table, table, min_effect=min_effect):
        assert (result["status"], result["rows"]["current"]) == ("ok", len(table))
        assert len(result["columns"]) + len(result["skipped"]) == table.num_columns


@examples(60)
@given(tables(), tables(rows=(0, 29, 30, 200)))
def test_any_two_tables_give_strict_json(reference, current):
    if (result := outcome(reference, current)) and len(current) >= 30:
        assert (result["status"] == "drift") == (result["score"] > 1) == bool(result["cause"])
        monitor = dw.Monitor(reference, window=100, workers=1)
        windows = [strict(window) for window in monitor.update(current) + monitor.flush()]
        assert sum(window["rows"]["current"] for window in windows) == len(current)


def saved(write):
    frame = sales(120, 0).assign(vector=[[0.5, i] for i in range(120)], time=np.arange(120).astype("datetime64[D]"))
    write(frame, buffer := io.BytesIO())
    return buffer.getvalue()


def as_table(frame):
    return pa.Table.from_pandas(frame.astype({"shop": "category"})).replace_schema_metadata()


FILES = {
    "t.parquet": saved(lambda frame, file: pq.write_table(as_table(frame), file, compression="none")),
    "t.arrow": saved(lambda frame, file: feather.write_feather(as_table(frame), file, "uncompressed")),
    "t.csv": saved(lambda frame, file: frame.to_csv(file, index=False)),
    "t.csv.gz": saved(lambda frame, file: frame.to_csv(file, compression={"method": "gzip", "mtime": 0})),
    "t.jsonl": saved(lambda frame, file: frame.to_json(file, orient="records", lines=True, date_format="iso")),
}


@pytest.mark.parametrize("name", FILES)
@examples(25)
@given(seed=st.integers(0, 2**32), cut=st.booleans(), flips=st.sampled_from([0, 1, 3, 30]), first=st.booleans())
def test_a_damaged_file_gives_a_result_or_our_error(tmp_path, name, seed, cut, flips, first):
    rng, content = np.random.default_rng(seed), np.frombuffer(FILES[name], np.uint8).copy()
    content[rng.integers(len(content), size=flips)] = rng.integers(256, size=flips)
    (tmp_path / name).write_bytes(content[: rng.integers(len(content)) if cut else None].tobytes())
    sides = tmp_path / name, sales(120, 1)
    try:
        result = dw.compare(*(sides if first else sides[::-1]), workers=1)
    except dw.DriftwatchError:
        return
    assert strict(result)["status"] in ("ok", "drift", "too_few_rows")

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from driftwatch.arrow.casts import CODED, TIME, VECTOR, as_numbers, as_text
from driftwatch.errors import DataError
from driftwatch.sources.base import Selection
from driftwatch.sources.plain import concat, make_plain
from tests.sources.consumers import READING


def plain(columns, **selection):
    return make_plain(pa.record_batch(columns), Selection(**selection), READING)


NOON = dt.datetime(2024, 3, 1, 12)
PAIRS = pa.map_(pa.string(), pa.int8())
TYPES = {
    "uint8": (pa.array([255, None], pa.uint8()), pa.int64(), [255, None]),
    "uint64": (pa.array([2**62 + 1], pa.uint64()), pa.int64(), [2**62 + 1]),
    "huge uint64": (pa.array([2**64 - 1], pa.uint64()), pa.float64(), [2.0**64]),
    "half": (pa.array(np.array([1.5], "float16")), pa.float32(), [1.5]),
    "decimal": (pa.array([Decimal("1.10"), Decimal("-0.07"), None]), pa.float64(), [1.1, -0.07, None]),
    "whole decimal": (pa.array([Decimal(2**60 + 1)]), pa.int64(), [2**60 + 1]),
    "small decimal": (pa.array([Decimal("0.35")], pa.decimal32(5, 2)), pa.float64(), [0.35]),
    "date": (pa.array([NOON.date()]), TIME, [NOON.replace(hour=0)]),
    "zoned": (pa.array([NOON.replace(tzinfo=dt.UTC)], pa.timestamp("ns", "Asia/Tokyo")), TIME, [NOON]),
    "duration": (pa.array([1500, None], pa.duration("ms")), pa.float64(), [1.5, None]),
    "time": (pa.array([dt.time(1, 0, 1)], pa.time32("s")), pa.float64(), [3601]),
    "large": (pa.array(["a", None], pa.large_string()), pa.string(), ["a", None]),
    "view": (pa.array(["a" * 20], pa.string_view()), pa.string(), ["a" * 20]),
    "binary": (pa.array(["Köln".encode(), b"\xff\x00", None]), pa.string(), ["Köln", "0xff00", None]),
    "uuid": (
        pa.array([uuid.UUID(int=2**128 - 1).bytes], pa.uuid()),
        pa.string(),
        ["ffffffff-ffff-ffff-ffff-ffffffffffff"],
    ),
    "codes": (
        pa.array(["b", None]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.large_string())),
        CODED,
        ["b", None],
    ),
    "coded numbers": (pa.array([7, 7, None], pa.int16()).dictionary_encode(), pa.int64(), [7, 7, None]),
    "coded null": (pa.DictionaryArray.from_arrays([1, 0], ["a", None]), pa.string(), [None, "a"]),
    "runs": (pa.RunEndEncodedArray.from_arrays([2, 3], [1, 5]), pa.int64(), [1, 1, 5]),
    "vectors": (pa.array([[1, 2], None, [3, None]], pa.list_(pa.int8(), 2)), VECTOR, [[1, 2], None, [3, None]]),
    "list view": (pa.array([[1.5], [], None], pa.large_list_view(pa.float64())), VECTOR, [[1.5], [], None]),
    "tensor": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2))), VECTOR, [[1] * 4]),
    "tags": (pa.array([["a", 'b"'], [], None]), pa.string(), ['["a", "b\\""]', "[]", None]),
    "records": (pa.array([[{"b": 1, "a": "x"}, {"b": 2}]]), pa.string(), ['[{"a": "x", "b": 1}, {"b": 2}]']),
    "maps": (
        pa.array([[("b", 1), ("a", 2)], None, [("a", 2), ("b", 1)]], PAIRS),
        pa.string(),
        ['{"a": 2, "b": 1}', None, '{"a": 2, "b": 1}'],
    ),
}


@pytest.mark.parametrize("name", TYPES)
def test_every_type_becomes_a_plain_one(name):
    array, kind, values = TYPES[name]
    column = plain({"c": array})["c"]
    assert (column.type, column.to_pylist()) == (kind, values)
    assert plain({"c": array.slice(1)})["c"].to_pylist() == values[1:]
    assert len(as_text(column)) == len(as_numbers(column)) == len(values)


def test_a_plain_batch_is_returned_as_it_is():
    batch = pa.record_batch({"a": [1.0], "b": ["x"]})
    assert make_plain(batch, Selection(), READING) is batch


def test_structs_are_flattened_and_a_null_parent_nulls_its_fields():
    user = pa.StructArray.from_arrays([[30, 40], [{"city": "a"}] * 2], [" age", "home"], mask=pa.array([False, True]))
    batch = plain({" user ": user, "__index_level_0__": [5, 6]})
    assert batch.to_pydict() == {"user.age": [30, None], "user.home.city": ["a", None]}


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ({"include": ("PRICE", "absent")}, ["PRICE"]),
        ({"include": ("User",), "exclude": ("user.id",)}, ["User.age"]),
        ({"include": ("a",)}, ["a"]),
        ({"exclude": ("A", "user")}, ["Price", "a"]),
        ({"exclude": ("user", "a", "A", "price"), "keys": ("user.id",)}, ["user.id"]),
        ({"known": ("price", "A"), "exclude": ("user",)}, ["price", "a", "A"]),
        ({"include": ()}, []),
    ],
)
def test_selecting_and_respelling(selection, names):
    batch = plain({"Price": [1], "user": [{"age": 2, "id": 3}], "a": [4], "A": [5]}, **selection)
    assert (batch.schema.names, batch.num_rows) == (names, 1)


def test_the_time_column_becomes_timestamps():
    assert plain({"T": ["2024-03-01T12:00:00Z", "soon"]}, time="t").to_pydict() == {"t": [NOON, None]}


def test_duplicate_headings_are_an_error_only_if_they_are_read():
    batch = pa.RecordBatch.from_arrays([pa.array([1])] * 3, ["a", "a ", "b"])
    with pytest.raises(DataError, match="more than one column is named 'a'"):
        make_plain(batch, Selection(), READING)
    assert make_plain(batch, Selection(exclude=("a",)), READING).schema.names == ["b"]


def test_nesting_has_a_limit():
    value = 1
    for _ in range(40):
        value = {"a": value}
    with pytest.raises(DataError, match="'deep' is nested more than 32"):
        plain({"deep": [value]})


def test_text_is_the_same_for_equal_values():
    assert (
        as_text(pa.array([3, 10**17])).to_pylist() == as_text(pa.array([3.0, 1e17])).to_pylist() == ["3", str(10**17)]
    )
    for kind in pa.float32(), pa.float64():
        assert as_text(pa.array([0.1, -0.0, np.nan, np.inf, None], kind)).to_pylist() == ["0.1", "0", None, "inf", None]
    assert as_text(pa.array([True, None])).to_pylist() == ["true", None]
    assert as_text(pa.array([NOON, NOON.replace(hour=0)])).to_pylist() == ["2024-03-01 12:00:00", "2024-03-01"]


def test_numbers_from_anything():
    text = pa.array(["007", "+1e3", "-.5", "5.", "Inf", "False", "1,5", "nan", "", None])
    expected = [7, 1000, -0.5, 5, np.inf, 0, None, None, None, None]
    assert as_numbers(text).to_pylist() == as_numbers(text.dictionary_encode()).to_pylist() == expected
    assert as_numbers(pa.chunked_array([[True], [False]])).to_pylist() == [1, 0]
    assert as_numbers(pa.array([np.nan, 2])).to_pylist() == [None, 2]


def test_concat_reconciles_columns_and_types():
    first = pa.record_batch({"n": [1], "mixed": [3.0], "Case": [True], "gap": [np.nan], "t": pa.nulls(1, pa.int64())})
    second = pa.table({"n": [2.5], "mixed": ["x"], "case": [False], "gap": ["y"], "t": [NOON], "late": [[1.0]]})
    joined = concat([first, second])
    assert joined.to_pydict() == {
        "n": [1.0, 2.5],
        "mixed": ["3", "x"],
        "Case": [True, False],
        "gap": [None, "y"],
        "t": [None, NOON],
        "late": [None, [1.0]],
    }
    assert {column.num_chunks for column in joined.columns} == {1}


def test_concat_keeps_apart_headings_that_one_batch_has_side_by_side():
    joined = concat([pa.record_batch({"a": [1]}), pa.record_batch({"A": [2], "a": [3]})])
    assert joined.to_pydict() == {"a": [1, 3], "A": [None, 2]}


def test_concat_counts_rows_without_columns():
    nothing = pa.record_batch({"a": [1, 2]}).select([])
    assert concat([nothing, concat([nothing])]).num_rows == 4
    assert concat([nothing, pa.record_batch({"a": [1]})]).to_pydict() == {"a": [None, None, 1]}
    assert concat([]).num_rows == 0


@pytest.mark.parametrize("coded", [False, True])
def test_a_few_rows_keep_no_large_buffer_alive(coded):
    words = pa.array(np.arange(50_000)).cast(pa.string())
    batch = pa.record_batch({"word": words.dictionary_encode() if coded else words, "n": np.arange(50_000)})
    few = concat([batch.slice(7, 2)])
    assert few.to_pydict() == {"word": ["7", "8"], "n": [7, 8]}
    assert few.get_total_buffer_size() < 1000

from datetime import date, datetime, timedelta, timezone

import pyarrow as pa
import pytest

from driftwatch.arrow.times import as_times
from driftwatch.errors import DataError
from driftwatch.options import ReadOptions

MOMENT = datetime(2024, 1, 31, 15, 4, 5)
DAY = datetime(2024, 1, 31)
EPOCH = 1_706_713_445


def times(values, **options):
    result = as_times(values if isinstance(values, pa.Array) else pa.array(values), "at", ReadOptions(**options))
    assert result.type == pa.timestamp("us")
    return result.to_pylist()


@pytest.mark.parametrize(
    "value",
    [
        "2024-01-31T15:04:05",
        " 2024-01-31 15:04:05 ",
        "2024-01-31T15:04:05Z",
        "2024-01-31T17:04:05+02:00",
        "2024-01-31 10:04:05 -0500",
        "2024-01-31 15:04:05 UTC",
        "2024-01-31 15:04:05 +0000 UTC",
        "2024-01-31 10:04:05 EST",
        "2024-01-31T16:04:05+01:00[Europe/Paris]",
        "2024-01-31T15:04:05.000000000",
        "2024/1/31 15:04:05",
        "20240131T150405Z",
        "1/31/2024 3:04:05 PM",
        "31.01.2024 15:04:05",
        "Jan 31, 2024, 3:04:05\u202fPM",
        "Wed, 31 Jan 2024 15:04:05 GMT",
        "Wed Jan 31 15:04:05 2024",
        "31/Jan/2024:08:04:05 -0700",
        str(EPOCH),
        EPOCH,
        float(EPOCH),
        EPOCH * 10**3,
        EPOCH * 10**6,
        EPOCH * 10**9,
        20240131150405,
        MOMENT,
        MOMENT.replace(hour=16, tzinfo=timezone(timedelta(hours=1))),
    ],
)
def test_each_form_of_one_moment(value):
    assert times([value, None]) == [MOMENT, None]


@pytest.mark.parametrize(
    "value", ["2024-01-31", "31/1/24", "31-Jan-24", "January 31st, 2024", "2024年1月31日", 20240131, date(2024, 1, 31)]
)
def test_each_form_of_one_day(value):
    assert times([value]) == [DAY]


@pytest.mark.parametrize("value", ["soon", "", "2024-02-30", "2024-01-31 25:00", "2024-01-31 10:00 IST", "0000-00-00"])
def test_what_is_no_time_is_null(value):
    assert times([value, "2024-01-31"]) == [None, DAY]


def test_fractions_and_the_twelve_hour_clock():
    assert times(["2024-01-31 00:00:00,25", "1/31/2024 12:00 AM", "1/31/2024 12:30 pm", f"{EPOCH}.5"]) == [
        DAY + timedelta(seconds=0.25),
        DAY,
        DAY + timedelta(hours=12.5),
        MOMENT + timedelta(seconds=0.5),
    ]


def test_a_wild_number_changes_no_other():
    assert times([EPOCH, 1e30, float("nan"), EPOCH * 1000, 20240231]) == [MOMENT, None, None, MOMENT, None]
    assert times(pa.array([2**62, EPOCH], pa.timestamp("s"))) == [None, MOMENT]


def test_a_stated_unit():
    assert times([1500], time_unit="ms") == [datetime(1970, 1, 1, 0, 0, 1, 500_000)]
    assert times([45322.6278356481], time_unit="excel") == [MOMENT]


def test_dictionaries_slices_and_nothing():
    assert times(pa.array(["x", "31 Jan 2024", None]).dictionary_encode().slice(1)) == [DAY, None]
    assert times(pa.array([], pa.string())) == []
    assert times(pa.array([None], pa.string())) == [None]


@pytest.mark.parametrize("values", [["01/02/2024"], ["01.02.2024"], ["24-01-02"], ["13/01/2024", "01/13/2024"]])
def test_an_ambiguous_date_names_the_option(values):
    with pytest.raises(DataError, match=rf"({'|'.join(values)}).*'at'.*--date-order"):
        times(values)


def test_other_values_or_the_option_settle_the_order():
    assert times(["01/02/2024", "31/01/2024"])[0] == datetime(2024, 2, 1)
    assert times(["01/02/2024", "01/31/2024"])[0] == datetime(2024, 1, 2)
    assert times(["02/02/2024"]) == [datetime(2024, 2, 2)]
    assert times(["01/02/2024", "31/01/2024"], date_order="mdy") == [datetime(2024, 1, 2), None]
    assert times(["24-01-31"], date_order="ymd") == [DAY]


def test_one_value_does_not_settle_the_order_of_many():
    with pytest.raises(DataError, match="--date-order"):
        times(["01/02/2024"] * 500 + ["31/01/2024"])

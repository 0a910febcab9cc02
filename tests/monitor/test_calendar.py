"""Windows that follow a local calendar, and the times that readers give them."""

import contextlib
import datetime as dt
import json
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import driftwatch as dw
from driftwatch.encode.spans import Context
from driftwatch.encode.windows import Windowing, event_times
from driftwatch.errors import OptionError
from driftwatch.options import FitOptions, ReadOptions
from driftwatch.sources.base import Selection
from tests.monitor.streams import replay, run
from tests.sources.consumers import fed_batches

SYDNEY = "Australia/Sydney"


def micros(time):
    return pd.Timestamp(time).value // 1000


def windowing(window, **options):
    return Windowing(FitOptions.parse({"window": window, "time_column": "at"} | options))


def span_at(time, window, **options):
    windows = windowing(window, **options)
    return windows.span(windows.key_at(micros(time)))


def steady(start, end, step="10min", zone="UTC"):
    times = pd.date_range(start, end, freq=step, tz=zone, inclusive="left")
    return pd.DataFrame({"at": times, "x": np.random.default_rng(0).normal(size=len(times))})


@pytest.mark.parametrize(
    ("time", "window", "zone", "label", "hours"),
    [
        ("2024-04-07T05:00Z", "1d", SYDNEY, "2024-04-07T00:00:00+11:00", 25),
        ("2024-10-06T05:00Z", "1d", SYDNEY, "2024-10-06T00:00:00+10:00", 23),
        ("2018-11-04T12:00Z", "1d", "America/Sao_Paulo", "2018-11-04T01:00:00-02:00", 23),
        ("2024-11-03T05:30Z", "1h", "America/New_York", "2024-11-03T01:00:00-04:00", 1),
        ("2024-11-03T06:30Z", "1h", "America/New_York", "2024-11-03T01:00:00-05:00", 1),
        ("2024-01-01T00:00Z", "1h", "Asia/Kolkata", "2024-01-01T05:00:00+05:30", 1),
        ("2024-01-01T00:00Z", "1d", "Europe/London", "2024-01-01T00:00:00+00:00", 24),
        ("2024-03-06T12:00Z", "1w", "UTC", "2024-03-04T00:00:00Z", 168),
        ("2024-03-06T12:00Z", "7d", "UTC", "2024-02-29T00:00:00Z", 168),
        ("2024-02-29T23:59Z", "1mo", "UTC", "2024-02-01T00:00:00Z", 29 * 24),
        ("2024-02-29T23:59Z", "1mo", "Europe/Berlin", "2024-03-01T00:00:00+01:00", 31 * 24 - 1),
        ("1969-08-15T00:00Z", "3mo", "UTC", "1969-07-01T00:00:00Z", 92 * 24),
    ],
)
def test_where_a_window_starts_and_how_long_it_is(time, window, zone, label, hours):
    span = span_at(time, window, timezone=zone)
    assert (span.label, span.start, span.end - span.start) == (label, micros(label), hours * 3_600_000_000)


@pytest.mark.parametrize("window", ["15m", "1h", "90m", "6h", "1d", "1w", "1mo"])
@pytest.mark.parametrize("zone", ["America/New_York", "America/Havana", "Australia/Lord_Howe"])
def test_every_instant_lies_in_its_window(window, zone):
    windows, times = windowing(window, timezone=zone), np.arange(micros("2024"), micros("2025"), 17 * 60_000_000)
    keys = windows.keys_at(times)
    assert ((windows.starts(keys) <= times) & (times < windows.starts(keys + 1))).all()
    assert (windows.keys_at(np.append(times, 2**61))[:-1] == keys).all()
    assert windows.span(windows.key_at(2**61)).context


@pytest.mark.parametrize(
    ("time", "window", "options", "context"),
    [
        ("2024-01-31T03:00Z", "1h", {"timezone": SYDNEY}, Context(14, 2, 0)),
        ("2024-01-31T14:00Z", "1d", {"timezone": SYDNEY}, Context(None, 3, 1)),
        ("2024-07-05T02:00Z", "1d", {"timezone": "America/Chicago", "holidays": "us"}, Context(None, 3, 4, True)),
        ("2024-04-01T12:00Z", "1d", {"holidays": "GB-ENG"}, Context(None, 0, 1, True)),
        ("2024-08-08T12:00Z", "1d", {"holidays": "DE-Augsburg"}, Context(None, 3, 8, True)),
        ("2024-08-08T12:00Z", "1d", {"holidays": "de_augsburg"}, Context(None, 3, 8, True)),
        ("2024-08-15T12:00Z", "1d", {"holidays": "DE-Saarland"}, Context(None, 3, 15, True)),
        ("2024-04-01T12:00Z", "1d", {"holidays": "GB-SCT"}, Context(None, 0, 1)),
        ("2024-11-29T12:00Z", "1d", {"special_days": "2024-11-29, 2024-12-24"}, Context(None, 4, 29, True)),
        ("2024-11-25T12:00Z", "1w", {"special_days": [dt.date(2024, 11, 29)]}, Context(special=True)),
        ("2024-11-25T12:00Z", "1mo", {"holidays": "US"}, Context()),
    ],
)
def test_what_the_calendar_says_of_a_window(time, window, options, context):
    assert span_at(time, window, **options).context == context


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Sydney"}, f"did you mean '{SYDNEY}'"),
        ({"timezone": "../etc/passwd"}, "IANA"),
        ({"holidays": "XX"}, "ISO 3166"),
        ({"holidays": "GB-XYZ"}, "parts of GB are ENG"),
        ({"special_days": "29/11/2024"}, "dates such as"),
    ],
)
def test_a_wrong_calendar_is_refused(options, message):
    with pytest.raises(OptionError, match=message):
        dw.fit({"x": range(100)}, **options)


MIDNIGHT = "2024-01-31T00:00:00+11:00"
TEXTS = [
    "2024-01-31",
    "2024-01-31 00:00:00",
    "31 Jan 2024",
    "20240131",
    "2024-01-30T13:00:00Z",
    "30 Jan 2024 14:00 CET",
]
STORED = [
    dt.date(2024, 1, 31),
    pd.Timestamp("2024-01-31").to_pydatetime(),
    pd.Timestamp(MIDNIGHT).tz_convert("Asia/Tokyo"),
    micros(MIDNIGHT) // 1000,
]


def times_in(data, filter=None):
    batches = fed_batches(data, Selection(time="at"), ReadOptions(timezone=SYDNEY), filter)
    return [time for batch in batches for time in event_times(batch, "at").tolist()]


@pytest.mark.parametrize("filter", [None, "at >= 2024-01-31 and at < 2024-01-30T13:01Z"])
@pytest.mark.parametrize("values", [*([value] for value in TEXTS + STORED), TEXTS[:3] + TEXTS[4:]], ids=str)
def test_a_time_without_a_zone_is_local_in_every_format(tmp_path, values, filter):
    frame = pd.DataFrame({"at": values, "x": 1})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"at": value}, default=str) + "\n" for value in values))
    for data in (frame, iter([pa.table(frame)]), *tmp_path.iterdir()):
        assert times_in(data, filter) == [micros(MIDNIGHT)] * len(values), data


def test_a_folder_named_for_a_day_is_a_local_day(tmp_path):
    (tmp_path / "at=2024-01-31").mkdir()
    (tmp_path / "at=2024-01-31" / "a.csv").write_text("x\n1\n")
    assert times_in(tmp_path, "at = 2024-01-31") == [micros(MIDNIGHT)]


def test_the_calendar_is_stored_with_a_reference(tmp_path):
    past, now = steady("2024-03-01", "2024-03-11", zone=SYDNEY), steady("2024-04-06", "2024-04-09", zone=SYDNEY)
    naive = iter([past.assign(at=past["at"].dt.tz_localize(None))])  # An iterator is read twice from a copy.
    options = {"time_column": "at", "window": "1d", "holidays": "AU-NSW", "special_days": "2024-04-08"}
    dw.fit(naive, timezone=SYDNEY, **options).save(tmp_path / "reference")
    reference = dw.load(tmp_path / "reference")
    assert [window.rows for window in reference.windows] == [144] * 10
    assert (reference.settings["holidays"], reference.settings["special_days"]) == (("AU-NSW",), ("2024-04-08",))
    assert [(result.window.end, result.rows.current) for result in replay(dw.Monitor(reference), [now])] == [
        ("2024-04-07T00:00:00+11:00", 144),
        ("2024-04-08T00:00:00+10:00", 150),
        ("2024-04-09T00:00:00+10:00", 144),
    ]
    with pytest.raises(OptionError, match="another --timezone"):
        dw.Monitor(reference, timezone="UTC")


def test_seven_days_are_not_a_week_and_the_error_says_what_to_pass(tmp_path):
    past, options = steady("2024-01-01", "2024-04-01", "1h"), {"time_column": "at", "state": tmp_path}
    with dw.Monitor(past, window="7d", **options) as monitor:
        monitor.update(steady("2024-04-04", "2024-04-08", "1h"))
    with pytest.raises(dw.DriftwatchError, match="was made with --window 7d"):
        dw.Monitor(past, window="1w", **options)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["frame", "iterator", "file", "database"])
def test_data_sorted_newest_first_is_judged_as_if_it_were_in_order(tmp_path, form):
    reference = dw.fit(steady("2024-01-01", "2024-01-11"), time_column="at", window="1d")
    now = steady("2024-02-01", "2024-02-09")[::-1]
    now.to_csv(tmp_path / "now.csv", index=False)
    with contextlib.closing(sqlite3.connect(tmp_path / "now.db")) as database:
        now.to_sql("orders", database, index=False)
    if address := {"file": tmp_path / "now.csv", "database": f"sqlite:///{tmp_path}/now.db?table=orders"}.get(form):
        results = run(reference, address)
    else:
        results = replay(dw.Monitor(reference), [now if form == "frame" else iter([now[:500], now[500:]])])
    assert [(result.window.start[8:10], result.rows.current) for result in results] == [
        (f"0{day}", 144) for day in range(1, 9)
    ]

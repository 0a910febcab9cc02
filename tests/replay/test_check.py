import contextlib
import gc
import json
import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import driftwatch as dw
from tests.replay.shop import days, dearer, joined, lake, run
from tests.support import damage_in_secret, write

pytestmark = pytest.mark.slow


def check(data, **options):
    return dw.check(data, **{"time_column": "created_at", "last": 4, "at": "latest"} | options)


def test_the_gate_stays_shut_through_a_long_fault_and_opens_on_the_repair():
    data = joined(days()[:16] + dearer(days()[16:37]) + days()[37:38]).sample(frac=1, random_state=0)
    shut = check(data, at="2024-02-06", last=56)
    assert (shut.status, shut.cause[0], shut.incident.since) == ("drift", "price", "2024-01-17T00:00:00Z")
    opened = check(data, last=56)
    assert (opened.status, opened.window.start) == ("ok", "2024-02-07T00:00:00Z")


def test_a_gross_fault_that_has_reached_the_reference_still_fails():
    frames = days(130, rows=120)
    data = joined([*frames[:60], *(day.assign(price=day.price * 100) for day in frames[60:])])
    assert check(data, last=56).cause[:1] == ["price"]


@pytest.mark.parametrize("history", [14, 20])
@pytest.mark.parametrize("share", [0, 0.4])
def test_a_missing_or_half_loaded_night_fails(history, share):
    night = days()[history]
    result = check(joined([*days()[:history], night[: int(share * len(night))]]), at=night.created_at.iloc[0].date())
    assert (result.status, result.findings[0].check) == ("drift", "volume")


@pytest.mark.parametrize("keys", ["day=%Y-%m-%d", "dt=%Y%m%d", "year=%Y/month=%m/day=%d"])
def test_partitions_that_are_not_needed_are_not_opened(tmp_path, keys):
    files = sorted(lake(days()[:55], tmp_path, keys).rglob("*.parquet"))
    for path in files[:8]:
        path.write_bytes(b"PAR1 damaged")
    assert check(tmp_path, at="2024-02-24").rows.current == len(days()[54])


def test_rows_that_were_filed_under_a_later_day_are_seen(tmp_path):
    write(dearer(days()[19:20])[0], lake(days()[:28], tmp_path) / "day=2024-01-25" / "backfill.parquet")
    assert check(tmp_path, at="2024-01-20").rows.current == 2 * len(days()[19])


def test_without_at_the_last_day_that_is_over_is_judged():
    today = pd.Timestamp.now("UTC").date()
    frames = days(21, str(today - pd.Timedelta(days=20)))
    assert check(joined(frames), at=None).rows.current == len(frames[-2])
    assert check(joined(frames[:-2]), at=None).findings[0].check == "volume"


def test_a_load_of_which_a_third_has_no_time_fails():
    timeless = days()[19][::2].assign(created_at=pd.NaT)
    [finding] = check(joined([*days()[:20], timeless])).findings
    assert (finding.statistic, finding.value) == ("rows set aside", pytest.approx(1 / 3, abs=0.01))


def test_row_groups_that_are_not_needed_are_not_read(tmp_path):
    joined(days()[:55]).to_parquet(path := tmp_path / "orders.parquet", row_group_size=1000)
    damaged = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    path.write_bytes(b"PAR1" + bytes(damaged - 4) + path.read_bytes()[damaged:])
    assert check(path, at="2024-02-23").rows.current == len(days()[53])


def test_a_database_is_checked_like_a_file(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        joined(days()[:22] + dearer(days()[22:23])).to_sql("orders", database, index=False)
    address = f"sqlite:///{tmp_path}/shop.db?table=orders"
    assert [check(address, at=at).cause[:1] for at in ("2024-01-22", "latest")] == [[], ["price"]]


def test_keys_that_are_not_the_rows_own_dates_hide_nothing(tmp_path):
    for day in days()[:25]:
        write(day, tmp_path / f"due={day.created_at.iloc[0] + pd.Timedelta(days=30):%F}" / "part.parquet")
    assert check(tmp_path, at="2024-01-24").rows.current == len(days()[23])


def test_wild_and_missing_times_do_not_choose_the_window(tmp_path):
    strays = days()[0][:3].assign(created_at=pd.to_datetime(["1970-01-01", "2199-01-01", None]))
    joined([*days()[:25], strays]).to_csv(tmp_path / "orders.csv", index=False)
    result = check(tmp_path / "orders.csv")
    assert (result.status, result.window.start[:10]) == ("ok", "2024-01-25")
    assert any(note.startswith("Set aside 1 (bad time)") for note in result.notes)
    assert any("Without --at" in note for note in result.notes)


def test_days_are_local(tmp_path):
    result = check(lake(days()[:25], tmp_path), at="2024-01-24", timezone="Asia/Tokyo")
    assert (result.window.start, result.rows.current) == ("2024-01-24T00:00:00+09:00", len(days()[23]))


def test_a_state_reads_only_what_is_new_and_takes_feedback(tmp_path):
    table, state = lake(days()[:30], tmp_path / "orders"), tmp_path / "state"
    assert check(table, state=state).status == "ok"
    for path in table.rglob("*.parquet"):
        damage_in_secret(path)

    lake([days()[30][:90]], table)
    assert check(table, state=state).status == "drift"
    lake(days()[30:31], table)
    reloaded = check(table, state=state)
    assert reloaded.status == "ok"
    assert json.loads(run("history", state, "--json", "--last", 1).stdout)["window"] == reloaded.to_dict()["window"]

    lake(dearer(days()[31:39]), table)
    assert check(table, state=state).cause[0] == "price"
    assert run("accept", state).exit_code == 0
    lake(dearer(days()[39:40]), table)
    assert check(table, state=state).status == "ok"


def test_a_window_before_the_state_is_judged_without_it(tmp_path, caplog):
    data = joined(days()[:24] + dearer(days()[24:25]) + days()[25:28])
    assert check(data, state=tmp_path).status == "ok"
    assert check(data, state=tmp_path, at="2024-01-25").status == "drift"
    assert "without the state" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs --time-column"),
        (["--time-column", "when"], "has no time column 'when'"),
        (["--time-column", "when", "--at", "2024-01-09"], "has no time column 'when'"),
        (["--time-column", "created_at", "--window", "500"], "needs windows of event time"),
        (["--time-column", "created_at", "--at", "1/2/24"], "--at cannot be '1/2/24'"),
        (["--time-column", "created_at", "--at", "2024-01-03"], "too little history"),
        (["--time-column", "created_at", "--at", "2023-01-03"], "too little history"),
        (["--time-column", "created_at", "--at", "0001-01-01"], "--at cannot be"),
    ],
)
def test_mistakes_are_named_and_leave_no_earlier_verdict(tmp_path, options, message):
    (note := tmp_path / "note.md").write_text("No drift")
    done = run("check", lake(days()[:10], tmp_path / "orders"), *options, "--markdown", note)
    assert done.exit_code == 2
    assert message in done.stderr
    assert not note.read_text()


def test_a_state_that_holds_feedback_but_no_window_yet_can_be_used(tmp_path):
    today = pd.Timestamp.now("UTC").date()
    data = joined(days(8, str(today - pd.Timedelta(days=7))))
    check(data, at=today, state=tmp_path)
    assert run("mute", tmp_path, "price").exit_code == 0
    assert [column.name for column in check(data, at=today, state=tmp_path).columns if column.muted] == ["price"]


@pytest.mark.parametrize(("factor", "cause"), [(1, []), (1.3, ["revenue"]), (np.nan, ["revenue"])])
def test_a_table_of_one_row_a_day_is_judged_by_its_past(factor, cause):
    revenue = np.random.default_rng(0).normal(50_000, 1500, 60).round(2) * [*[1] * 59, factor]
    result = check(pd.DataFrame({"created_at": pd.date_range("2024-01-01", periods=60), "revenue": revenue}), last=56)
    assert (result.status, result.cause) == ("drift" if cause else "ok", cause)


def test_a_check_leaves_no_rows_for_the_garbage_collector(tmp_path):
    """It seldom runs in `check --config`, where the rows of each table would pile up."""
    table = lake(days()[:20], tmp_path / "orders")
    check(table)  # What is cached once for all
    gc.collect()
    gc.disable()
    try:
        held = pa.total_allocated_bytes()
        check(table, state=tmp_path / "state")
        assert pa.total_allocated_bytes() <= held
    finally:
        gc.enable()

"""A window's verdict follows its rows: late ones in a stream, and any change of a table."""

import contextlib
import itertools
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import driftwatch as dw
from driftwatch.monitor import reconciler
from driftwatch.monitor.core import Core
from driftwatch.monitor.store import Store
from driftwatch.monitor.table import Table
from driftwatch.monitor.watch import Watch
from driftwatch.options import WatchOptions
from driftwatch.sources.sql.dialects import DIALECTS
from tests.monitor.streams import run, send, stored, watch
from tests.replay.shop import days, dearer, joined
from tests.sources.conftest import duckdb, duckdb_writer, postgres  # noqa: F401
from tests.sources.places import iceberg_catalog
from tests.support import damage_in_secret, eventually, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Delete operation did not match")]

DAILY = {"time_column": "created_at", "window": "1d"}
FIRST = 21
"""The first day after the reference."""


@pytest.fixture(scope="module")
def reference():
    return dw.fit(joined(days()[:FIRST]), **DAILY)


def date(number):
    return str(pd.Timestamp("2024-01-01") + pd.Timedelta(days=number))[:10]


def arrow(rows):
    rows = rows.astype({"created_at": "datetime64[us]"})
    schema = pa.schema(
        {"order_id": "string", "created_at": "timestamp[us]", "price": "f8", "tax": "f8", "shop": "string"}
    )
    return pa.Table.from_pandas(rows, schema, preserve_index=False).replace_schema_metadata()


class Folder:
    def __init__(self, root, request=None):
        self.address, self._names = root / "orders", itertools.count()

    def append(self, rows):
        write(rows, self.address / f"{next(self._names)}.parquet")

    def delete(self, number):
        for path in list(self.address.iterdir()):
            rows = pd.read_parquet(path)
            if (is_gone := rows.created_at.dt.strftime("%F") == date(number)).any():
                path.unlink()
                if not is_gone.all():
                    self.append(rows[~is_gone])

    def compact(self):
        rows = pd.read_parquet(self.address).sample(frac=1, random_state=0)
        shutil.rmtree(self.address)
        self.append(rows)


class Delta:
    def __init__(self, root, request):
        self.address = root / "orders"

    def append(self, rows):
        deltalake.write_deltalake(self.address, arrow(rows), mode="append")

    def delete(self, number):
        deltalake.DeltaTable(self.address).delete(
            f"created_at >= '{date(number)}' and created_at < '{date(number + 1)}'"
        )

    def compact(self):
        deltalake.DeltaTable(self.address).optimize.compact()
        deltalake.DeltaTable(self.address).vacuum(0, dry_run=False, enforce_retention_duration=False)


class Iceberg:
    def __init__(self, root, request):
        self.table = iceberg_catalog(root).create_table("shop.orders", arrow(days()[0]).schema)
        self.address = root / "shop" / "orders"

    def append(self, rows):
        self.table.append(arrow(rows))

    def delete(self, number):
        self.table.delete(f"created_at >= '{date(number)}T00:00:00' and created_at < '{date(number + 1)}T00:00:00'")

    def compact(self):
        self.table.overwrite(self.table.scan().to_arrow())


class Sqlite:
    def __init__(self, root, request):
        self._path, self.address = root / "shop.db", f"sqlite:///{root}/shop.db?table=orders"
        self.create()

    def create(self):
        self.execute("drop table if exists orders")
        self.execute("create table orders (order_id text, created_at timestamp, price float8, tax float8, shop text)")

    def execute(self, statement):
        with contextlib.closing(sqlite3.connect(self._path)) as connection:
            connection.executescript(statement)

    def append(self, rows):
        values = (f"('{r.order_id}', '{r.created_at}', {r.price}, {r.tax}, '{r.shop}')" for r in rows.itertuples())
        self.execute(f"insert into orders values {', '.join(values)}")

    def delete(self, number):
        self.execute(f"delete from orders where created_at >= '{date(number)}' and created_at < '{date(number + 1)}'")

    def compact(self):
        self.execute("update orders set price = price")


class Postgres(Sqlite):
    def __init__(self, root, request):
        server = request.getfixturevalue("postgres")
        self.execute, self.address = server.execute, f"{server.url}?table=orders"
        self.create()


class DuckDb(Sqlite):
    def __init__(self, root, request):
        file = request.getfixturevalue("duckdb")
        self.execute, self.address = file.execute, f"{file.url}?table=orders"
        self.create()


class UnknownDialect(Postgres):
    """Its rows are fetched to be hashed."""

    def __init__(self, root, request):
        super().__init__(root, request)
        self.address = request.getfixturevalue("postgres").adbc_url + "&table=orders"
        request.getfixturevalue("monkeypatch").delitem(DIALECTS, "postgresql")


def put(table, number, rows):
    table.delete(number)
    table.append(rows)


def summaries(state):
    with contextlib.closing(Store(state, owner=True)) as store:
        windows = Core.resume(store).engine.tracker.detector.memory.history.windows
    found = {window.summary.span.label[:10]: window.summary for window in windows if window.number >= 0}
    return {day: (summary.rows, summary.checksum, summary.counts.bins.tolist()) for day, summary in found.items()}


def brief(results):
    return [(result.window.start[5:10], result.window.revision, result.status, result.alarm) for result in results]


@pytest.mark.parametrize(
    ("kind", "seed"),
    [(Folder, 0), (Folder, 1), (Delta, 2), (Iceberg, 3), (Sqlite, 4), (Postgres, 5), (DuckDb, 6), (UnknownDialect, 7)],
)
def test_after_any_changes_and_restarts_the_summaries_are_those_of_a_fresh_read(
    tmp_path, request, reference, kind, seed
):
    rng, table, state = np.random.default_rng(seed), kind(tmp_path, request), tmp_path / "state"
    table.append(joined(days()[FIRST : FIRST + 3]))
    following = FIRST + 3
    for step in range(16):
        number = int(rng.integers(FIRST + 1, following))  # What leaves from the oldest day has expired.
        match rng.choice(["append", "straggle", "rewrite", "delete", "compact"], p=[0.3, 0.2, 0.2, 0.15, 0.15]):
            case "append":
                table.append(days()[following][: int(rng.integers(150, 400))])
                following += 1
            case "straggle":
                some = joined(days()[FIRST:following]).sample(int(rng.integers(1, 60)), random_state=step)
                table.append(some.assign(order_id=some.order_id + f"-{step}"))
            case "rewrite":
                put(table, number, days()[number].sample(frac=0.9, random_state=step).assign(tax=step + 0.5))
            case "delete" if number < following - 1:
                table.delete(number)
            case "compact":
                table.compact()
        if rng.random() < 0.6:  # A run that may be ended after any of its results
            with contextlib.closing(watch(reference, table.address, state=state).run(threading.Event())) as results:
                list(itertools.islice(results, int(rng.integers(1, 5))))
    run(reference, table.address, state=state)
    run(reference, table.address, state=tmp_path / "fresh")
    assert summaries(state) == summaries(tmp_path / "fresh")
    assert [result.window.index for result in stored(state)] == list(range(following - FIRST))


@pytest.fixture
def watched(tmp_path, reference):
    """A folder of six days that have been judged, and a function that runs its monitor."""
    table = Folder(tmp_path)
    for day in days()[FIRST : FIRST + 6]:
        table.append(day)

    def again(**options):
        return run(reference, table.address, state=tmp_path / "state", **options)

    assert not any(result.alarm for result in again())
    return table, again


def test_a_bad_backfill_holds_its_incident_until_it_is_repaired(watched, tmp_path):
    table, again = watched
    put(table, 23, dearer(days()[23:24])[0])
    [revised] = again()
    assert brief([revised]) == [("01-24", 1, "drift", True)]
    assert [finding.window for finding in revised.incident.findings] == ["2024-01-24T00:00:00Z"]
    table.append(joined(days()[27:32]))
    assert all(result.alarm and result.status == "ok" for result in again())
    put(table, 23, days()[23])
    assert brief(again()) == [("01-24", 2, "ok", False)]
    with contextlib.closing(Store(tmp_path / "state")) as store:
        [incident] = store.incidents()
    assert (incident.since[:10], incident.until[:10]) == ("2024-01-24", "2024-01-25")


def test_accepting_a_backfill_leaves_the_reference_as_it_is(watched, tmp_path):
    table, again = watched
    put(table, 23, dearer(days()[23:24])[0])
    again()
    send(tmp_path / "state", "accept")
    table.append(joined([days()[23][:1].assign(order_id="late"), days()[27], *dearer(days()[28:29])]))
    assert brief(again()) == [("01-24", 2, "drift", False), ("01-28", 0, "ok", False), ("01-29", 0, "drift", True)]


def test_an_undo_keeps_the_incident_that_a_revision_has_opened_since(watched, tmp_path):
    table, again = watched
    table.append(dearer(days()[27:28])[0])
    again()
    send(tmp_path / "state", "accept")
    put(table, 23, days()[23].assign(shop=days()[23].shop.str.upper()))
    [revised] = again()
    send(tmp_path / "state", "undo")
    with contextlib.closing(Store(tmp_path / "state")) as store:
        latest, _ = store.incidents()
    assert (latest.since, latest.until, latest.cause) == (revised.window.start, None, revised.incident.cause)


def test_a_repair_closes_the_incident_of_its_window(watched):
    table, again = watched
    table.append(joined([days()[27][::3], days()[28]]))
    assert brief(again()) == [("01-28", 0, "drift", True), ("01-29", 0, "ok", True)]
    table.append(days()[27].drop(days()[27].index[::3]))
    assert brief(again()) == [("01-28", 1, "ok", False)]


def test_a_day_that_is_deleted_is_missed_unless_it_is_the_oldest(watched):
    table, again = watched
    table.delete(FIRST)
    table.delete(FIRST + 1)
    table.append(days()[FIRST + 1][150:])
    table.compact()
    assert again() == []
    table.delete(24)
    assert brief(again()) == [("01-25", 1, "drift", True)]


def test_an_inbox_that_is_emptied_after_each_run_loses_no_rows(tmp_path, reference):
    rows, table = joined(days()[FIRST : FIRST + 4]), Folder(tmp_path)
    for load in np.array_split(np.arange(len(rows)), 7):
        shutil.rmtree(table.address, ignore_errors=True)
        table.append(rows.iloc[load])
        assert not any(result.alarm for result in run(reference, table.address, state=tmp_path / "state"))
    assert [result.rows.current for result in stored(tmp_path / "state")] == list(map(len, days()[FIRST : FIRST + 4]))


def test_only_the_files_of_a_changed_window_are_read(watched):
    table, again = watched
    for path in table.address.iterdir():
        damage_in_secret(path)
    table.append(days()[23][:40].assign(order_id=[f"240124-{row}" for row in range(5000, 5040)]))
    [revised] = again()
    assert revised.rows.current == len(days()[23]) + 40


def test_rows_from_before_the_revisited_windows_are_counted_as_late(watched, tmp_path):
    table, again = watched
    table.append(days()[27])
    again(revisit="3d")
    table.append(joined([days()[22][:9], days()[28]]))
    assert [(result.window.start[5:10], result.rows.rejected) for result in again(revisit="3d")] == [("01-29", 9)]


def test_a_look_at_an_unchanged_database_reads_no_rows(tmp_path, request, reference, monkeypatch):
    table = Postgres(tmp_path, request)
    table.append(joined(days()[FIRST : FIRST + 3]))
    run(reference, table.address, state=tmp_path)
    monkeypatch.delattr("driftwatch.sources.sql.relation.Relation.checksums")
    monkeypatch.delattr(Table, "scan")
    assert run(reference, table.address, state=tmp_path) == []


def test_a_follower_lets_a_compaction_settle_and_gets_past_a_bad_file(watched, tmp_path, reference, monkeypatch):
    monkeypatch.setattr(reconciler, "QUIET_SECONDS", 1000)
    table, _ = watched
    old, stop = list(table.address.iterdir()), threading.Event()
    follower = watch(reference, table.address, state=tmp_path / "state", follow=True)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(lambda: list(follower.run(stop)))
        try:
            table.append(everything := pd.read_parquet(table.address))
            eventually(lambda: follower.status.rows == 2 * len(everything))
            for path in old:
                path.unlink()
            (table.address / "bad.parquet").write_bytes(b"PAR1" + bytes(100) + b"PAR1")
            table.append(joined(days()[27:29]))
            eventually(lambda: follower.status.last.window.index == 6)
            monkeypatch.setattr(reconciler, "QUIET_SECONDS", 0)
            table.append(days()[23])
            eventually(lambda: follower.status.incident)
        finally:
            stop.set()
    assert brief(results.result()) == [("01-28", 0, "ok", False), ("01-24", 1, "drift", True)]
    assert follower.status.rejected == {"unreadable_file": 1}


@contextlib.contextmanager
def following(follower):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(list, follower.run(stop))
        try:
            yield follower
        finally:
            stop.set()
    done.result()


def test_a_revision_that_waits_until_its_window_is_too_old_is_given_up(watched, tmp_path, reference, monkeypatch):
    monkeypatch.setattr(reconciler, "QUIET_SECONDS", 1000)
    table, again = watched
    table.append(days()[27])
    again(revisit="3d")
    table.append(joined([days()[25][:9], *days()[28:30]]))
    with following(watch(reference, table.address, state=tmp_path / "state", follow=True, revisit="3d")) as follower:
        eventually(lambda: follower.status.last and follower.status.backlog == 0)
    assert follower.status.rejected == {"late": 9}
    assert sum(key.startswith("waiting") for key in follower.store.record_keys()) == 1  # The day that is not over.


def test_a_window_that_had_only_begun_when_the_reference_was_learned_gets_its_later_rows(tmp_path):
    table = Folder(tmp_path)
    table.append(joined([*days()[:17], days()[19][:3]]))
    with following(watch(None, table.address, time_column="created_at", follow=True)) as follower:
        eventually(lambda: follower.status.last and follower.status.backlog == 0)
        table.append(joined([days()[19][3:], days()[20]]))
        eventually(lambda: follower.status.last.window.start[:10] == date(19))
    assert follower.status.last.rows.current == len(days()[19])


def test_a_table_is_its_own_reference_whatever_becomes_of_its_past(tmp_path):
    table, options = Folder(tmp_path), {"time_column": "created_at", "state": tmp_path / "state"}
    table.append(joined(days()[:20]))
    assert [result.window.start[:10] for result in run(None, table.address, **options)] == list(
        map(date, range(14, 20))
    )
    table.delete(3)
    table.append(dearer(days()[20:21])[0])
    assert brief(run(None, table.address, **options)) == [("01-04", 1, "drift", True), ("01-21", 0, "drift", True)]


def test_a_state_that_read_its_table_as_a_feed_goes_on(tmp_path, reference):
    table, rows = Folder(tmp_path), joined(days()[FIRST : FIRST + 6])
    with dw.Monitor(reference, state=tmp_path / "state") as monitor:
        assert len(monitor.update(rows[:1050])) == 3
    table.append(rows)
    assert [result.window.index for result in run(reference, table.address, state=tmp_path / "state")] == [3, 4, 5]
    assert sum(result.rows.current for result in stored(tmp_path / "state")) == len(rows)


def test_stragglers_are_judged_together(reference):
    monitor, day = dw.Monitor(reference), days()[22]
    monitor.update(joined([days()[21], day[::2], days()[23]]))
    assert [result for row in range(1, len(day), 2) for result in monitor.update(day[row : row + 1])] == []
    revised, latest = monitor.update(days()[24])
    assert (revised.rows.current, revised.window.index, revised.status, latest.alarm) == (len(day), 1, "ok", False)


def test_late_rows_that_are_broken_page_although_they_are_few():
    frames = days(25, rows=5000)
    monitor = dw.Monitor(joined(frames[:FIRST]), **DAILY)
    late = frames[22][::30]
    monitor.update(joined([frames[21], frames[22].drop(late.index), frames[23]]))
    revised, _ = monitor.update(late.assign(shop=None)) + monitor.update(frames[24])
    assert (revised.severity, revised.cause[0], revised.alarm) == ("broken", "shop", True)


def unfinished(frames, tonight):
    """What a night brings to a stream: two thirds of its day, and the rest of the day before."""
    return joined([frames[tonight - 1][::3], frames[tonight].drop(frames[tonight].index[::3])])


def test_windows_that_are_usually_unfinished_pass_until_they_are_worse_or_overdue(reference):
    monitor, frames = dw.Monitor(reference, lateness="0"), days()

    def night(rows):
        return monitor.update(rows) + monitor.flush()

    night(frames[FIRST].drop(frames[FIRST].index[::3]))
    nights = [night(unfinished(frames, number)) for number in range(FIRST + 1, 45)]
    assert nights[0][-1].status == "drift"
    assert not any(result.alarm or result.status == "drift" for results in nights[-12:] for result in results)

    results = night(frames[45].drop(frames[45].index[::3]))  # The rest of the 44th never comes.
    results += [result for number in range(46, 50) for result in night(unfinished(frames, number))]
    assert [result.window.start[:10] for result in results if result.status == "drift"] == [date(44)]
    assert night(joined([frames[49][::3], frames[50][1::3]]))[-1].findings[0].check == "volume"


def test_one_repair_of_many_days_does_not_make_their_fault_usual(watched):
    table, again = watched
    for number in range(27, 33):
        table.append(dearer(days()[number : number + 1])[0])
        again()
    for number in range(27, 33):
        put(table, number, days()[number])
    assert not again()[-1].alarm
    table.append(dearer(days()[33:34])[0])
    assert again()[-1].cause[0] == "price"


@pytest.mark.parametrize("rolling", [None, 14])
def test_a_new_column_is_mentioned_once_and_then_watched(tmp_path, reference, rolling):
    rng = np.random.default_rng(0)
    wider = [day.assign(weight=rng.gamma(3, 2, len(day)).round(1)) for day in days()[FIRST:42]]
    with dw.Monitor(reference, state=tmp_path, rolling=rolling) as monitor:
        results = monitor.update(joined(wider[:-1])) + monitor.flush()
    assert [(index, note[:22]) for index, result in enumerate(results) for note in result.notes] == [
        (0, "The column 'weight' is"),
        (6, "Now watching 'weight'."),
    ]
    assert not any(result.alarm for result in results)
    with dw.Monitor(reference, state=tmp_path, rolling=rolling) as monitor:
        [last] = monitor.update(wider[-1].assign(weight=wider[-1].weight * 3)) + monitor.flush()
    assert last.cause == ["weight"]


def test_a_changed_type_is_mentioned_once(reference):
    monitor = dw.Monitor(reference)
    results = monitor.update(joined(days()[FIRST : FIRST + 3]).astype({"tax": str})) + monitor.flush()
    assert [result.notes for result in results] == [["The column 'tax' has changed: type number -> text."], [], []]


def test_a_repeated_accept_changes_nothing_and_undo_goes_back_step_by_step(reference):
    monitor, frames = dw.Monitor(reference), [day.assign(shop=day.shop.str.upper()) for day in dearer(days()[FIRST:])]
    monitor.update(joined(frames[:8]))
    for column in "price", "price", "shop", None:
        monitor.accept(column)
    assert monitor.status.incident is None
    monitor.undo()
    assert monitor.status.incident.cause == ["shop"]
    monitor.undo()
    assert set(monitor.status.incident.cause) == {"price", "shop"}
    with pytest.raises(dw.DriftwatchError, match="nothing to undo"):
        monitor.undo()


def test_rows_that_come_behind_a_cursors_lag_are_counted(tmp_path):
    def load_and_follow(rows):
        with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
            rows.to_sql("orders", connection, index=False, if_exists="append")
        address = f"sqlite:///{tmp_path}/shop.db?table=orders"
        monitor = Watch(
            days()[0], address, WatchOptions(time_column="created_at", window=100, state=tmp_path / "state")
        )
        list(monitor.run(threading.Event()))
        return monitor.status.rejected

    assert not load_and_follow(days()[2])
    assert load_and_follow(joined([days()[1], days()[3]])) == {"late": len(days()[1])}
    assert load_and_follow(days()[4]) == {"late": len(days()[1])}


@pytest.mark.parametrize("hour", ["00:00", "09:00", "23:00"])
def test_a_row_with_a_wild_time_pages_nobody(reference, tmp_path, hour):
    rows = joined(days()[FIRST : FIRST + 3])
    rows.loc[5, "created_at"] = pd.Timestamp(f"2008-01-01 {hour}")
    results = run(reference, write(rows, tmp_path / "orders.parquet"))
    assert [(result.status, result.alarm) for result in results] == [("too_few_rows", False)] + [("ok", False)] * 3

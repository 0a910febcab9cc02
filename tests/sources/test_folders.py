"""A folder as a feed: compactions, private entries, and partitions that are marked complete."""

import contextlib
import errno
import os
import threading

import deltalake
import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.errors import DataError
from driftwatch.monitor import completion, reconciler
from driftwatch.sources import folders, settling
from driftwatch.sources.markers import period_of
from tests.monitor.streams import watch
from tests.sources.consumers import Consumer, read, save
from tests.support import eventually


@pytest.fixture(autouse=True)
def _poll_quickly(monkeypatch):
    monkeypatch.setattr(folders, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(folders, "COMPACTION_SECONDS", 1000)
    for module in completion, reconciler:
        monkeypatch.setattr(module, "QUIET_SECONDS", 0)


def rows(numbers):
    return {"x": list(numbers), "shop": [None if x % 5 == 0 else f"shop {x % 7}" for x in numbers]}


def parts(folder, count=3):
    return [save(folder / f"part-{n}.parquet", rows(range(100 * n, 100 * n + 100))) for n in range(count)]


SHUFFLED = np.random.default_rng(0).permutation(300).tolist()


@pytest.mark.parametrize(
    ("compacted", "new"),
    [
        ({"all": range(300)}, []),
        ({"all": SHUFFLED}, []),
        ({"a": SHUFFLED[:150], "b": SHUFFLED[150:]}, []),
        ({"part-0": SHUFFLED}, []),
        ({"a": range(150), "b": range(150, 350)}, range(300, 350)),
        ({"a": [900, *range(200, 300), 901, *range(200)], "b": range(300, 350)}, [900, 901, *range(300, 350)]),
        ({"others": range(300, 600)}, range(300, 600)),
    ],
    ids=["joined", "shuffled", "into two", "in place", "with unread rows", "between unread rows", "no compaction"],
)
def test_compaction_replays_nothing_and_loses_nothing(tmp_path, compacted, new):
    old = parts(tmp_path)
    consumer = Consumer(tmp_path).drain()
    for path in old:
        path.unlink()
    for name, numbers in compacted.items():
        save(tmp_path / f"{name}.parquet", rows(numbers))
    going = True
    while going:  # A restart after every delivery
        with consumer.running():
            going = consumer.step()
    assert consumer.rows == [*range(300), *new]


def test_text_files_are_compacted_into_parquet_and_that_is_compacted_again(tmp_path):
    for n in range(2):
        pd.DataFrame(rows(range(50_000 * n, 50_000 * n + 50_000))).to_csv(tmp_path / f"{n}.csv", index=False)
    consumer = Consumer(tmp_path).drain()
    for stop in 100_010, 100_020:
        for path in list(tmp_path.iterdir()):
            path.unlink()
        save(tmp_path / f"{stop}.parquet", dict(reversed(rows(range(stop)).items())))
        assert consumer.drain().rows == list(range(stop))


@pytest.mark.parametrize("deleted", [True, False])
def test_a_follower_tells_a_compaction_from_a_second_load_by_the_old_files_going(tmp_path, monkeypatch, deleted):
    old = parts(tmp_path)
    with Consumer(tmp_path, follow=True).running() as consumer:
        consumer.until(lambda: len(consumer.rows) == 300)
        save(tmp_path / "all.parquet", rows(range(300)))
        save(tmp_path / "part-3.parquet", rows(range(300, 400)))
        consumer.until(lambda: len(consumer.rows) > 300)
        for path in old * deleted:
            path.unlink()
            consumer.idle()
        monkeypatch.setattr(folders, "COMPACTION_SECONDS", 1000 * deleted)
        consumer.until(lambda: consumer.last.backlog == 0)
    assert consumer.rows == [*range(400), *range(0 if deleted else 300)]


@pytest.mark.parametrize("follow", [True, False])
def test_an_entry_that_cannot_be_listed_is_counted_once_and_holds_up_nothing(tmp_path, monkeypatch, follow):
    save(tmp_path / "private" / "a.parquet", {"x": [1]})
    consumer = Consumer(tmp_path).drain()
    consumer.follow = follow
    save(tmp_path / "z.parquet", {"x": [2]})
    (tmp_path / "loop").symlink_to("loop")

    def refusing(call):  # Permissions do not bind root, as whom tests may run.
        def refuse(path, **options):
            if "/private" in str(path):
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(path, **options)

        return refuse

    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", refusing(os.scandir))
        patched.setattr(os, "lstat", refusing(os.lstat))
        with consumer.running():
            consumer.until(lambda: len(consumer.rows) == 2)
        with pytest.raises(DataError, match="private cannot be listed: Permission denied"):
            read(tmp_path)
        consumer.follow = False
        consumer.drain()
    assert [(rejection.reason, rejection.count) for rejection in consumer.rejected] == [("unreadable_file", 1)]
    save(tmp_path / "private" / "b.parquet", {"x": [3]})
    assert consumer.drain().rows == [1, 2, 3]


@pytest.mark.parametrize(
    ("folder", "series", "start", "end"),
    [
        ("a/day=2024-02-26", ("a",), "2024-02-26", "2024-02-27"),
        ("dt=20240226/hour=7/shop=12", ("shop=12",), "2024-02-26 07:00", "2024-02-26 08:00"),
        ("ts=2024-02-26 07%3A00%3A00", (), "2024-02-26 07:00", "2024-02-26 08:00"),
        ("2024/02/26/shard=3", ("shard=3",), "2024-02-26", "2024-02-27"),
        ("shop=2001/year=2024/month=2", ("shop=2001",), "2024-02-01", "2024-03-01"),
        ("batch=17", None, None, None),
        ("day=2024-13-40", None, None, None),
    ],
)
def test_the_period_that_a_folder_is_named_for(folder, series, start, end):
    expected = start and (series, *(pd.Timestamp(time, tz="Asia/Tokyo").value // 1000 for time in (start, end)))
    assert period_of(folder, "Asia/Tokyo") == expected


def hours(start, count, step="10min"):
    times = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(hours=count), freq=step, inclusive="left")
    return {"at": times, "x": np.random.default_rng(times[0].value).normal(size=len(times))}


class Follower:
    """A monitor of daily windows on a folder, in a thread."""

    def __init__(self, folder):
        self.folder, self.results, self._stop, self._rows = folder, [], threading.Event(), 0
        self._watch = watch(hours("2024-01-01", 240), folder, time_column="at", window="1d", follow=True)
        self._thread = threading.Thread(target=lambda: self.results.extend(self._watch.run(self._stop)))

    def write(self, name, columns, marked=True):
        save(self.folder / name / "part-0.parquet", columns)
        if marked:
            (self.folder / name / "_SUCCESS").touch()
        self._rows += len(columns["x"])

    def days(self):
        """The rows of each day that is judged, once all that was written has been read and reported on."""
        self.start()
        for rows in 0, 1:  # By the time that a later sweep has read a row without a time, the last one is over.
            if rows:
                self.write(f"probe-{self._rows}", {"x": [0.0]}, marked=False)
            eventually(lambda: self._watch.status.rows == self._rows and self._watch.status.backlog == 0)
        return self.judged()

    def start(self):
        if not self._thread.ident:
            self._thread.start()

    def judged(self):
        return [result.rows.current for result in self._watch.store.windows()]

    def close(self):
        self._stop.set()
        self._thread.join()


@pytest.fixture
def follower(tmp_path):
    with contextlib.closing(Follower(tmp_path)) as follower:
        yield follower


def test_a_partition_is_judged_once_it_is_marked(follower):
    follower.write("day=2024-02-26", hours("2024-02-26", 12), marked=False)
    assert follower.days() == []
    (follower.folder / "day=2024-02-26" / "_SUCCESS").touch()
    eventually(lambda: follower.days() == [72])


def test_a_day_waits_for_all_its_hours_and_regions(follower):
    for hour in range(23):
        for region in "ab":
            follower.write(f"region={region}/day=2024-02-26/hour={hour}", hours(f"2024-02-26 {hour}:00", 1))
    assert follower.days() == []
    follower.write("region=a/day=2024-02-26/hour=23", hours("2024-02-26 23:00", 1))
    assert follower.days() == []
    follower.write("region=b/day=2024-02-26/hour=23", hours("2024-02-26 23:00", 1))
    eventually(lambda: follower.days() == [288])


def test_a_partition_that_is_named_for_its_load_closes_nothing(follower):
    follower.write("day=2024-02-26", hours("2024-02-25 03:00", 24, step="1min"))
    assert follower.days() == [1260]
    follower.write("day=2024-02-27", hours("2024-02-26 03:00", 24, step="1min"))
    assert follower.days() == [1260, 1440]


def test_the_files_that_a_follower_finds_are_never_late(follower):
    for region in "ab":
        for day in range(1, 7):
            follower.write(f"region={region}/day=2024-02-0{day}", hours(f"2024-02-0{day}", 24), marked=False)
    assert follower.days() == [288] * 5


@pytest.mark.slow
def test_the_rows_of_a_commit_to_a_followed_table_are_never_late(follower):
    table = pd.DataFrame(hours("2024-02-01", 6 * 24))[::-1].astype({"at": "datetime64[us]"})
    deltalake.write_deltalake(follower.folder, table.reset_index(drop=True))
    follower.start()
    eventually(lambda: follower.judged() == [144] * 5)


@pytest.fixture
def _nothing_settles(monkeypatch):
    monkeypatch.setattr(settling, "SETTLE_SECONDS", 1000)
    monkeypatch.setattr(settling, "PATIENCE_SECONDS", 1000)
    monkeypatch.setattr(settling, "GROWING_SECONDS", 0.1)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.usefixtures("_nothing_settles")
def test_a_file_that_keeps_growing_is_fed_so_far_and_ends_once(tmp_path):
    append(path := tmp_path / "log.csv", "x\n1\n")
    consumer = Consumer(tmp_path).drain()
    consumer.follow = True
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 1))
    with consumer.running():
        consumer.idle(30)
        append(path, "2\n3")
        consumer.until(lambda: consumer.rows == [1, 2])
        append(path, "0\n4\n5\n")
        consumer.until(lambda: consumer.rows == [1, 2, 30, 4])
        os.utime(path, (0, 0))
        consumer.until(lambda: consumer.last.backlog == 0)
    assert (consumer.rows, consumer.file_ends, consumer.rejected) == ([1, 2, 30, 4, 5], [1, 5], [])


@pytest.mark.usefixtures("_nothing_settles")
def test_the_days_of_a_file_that_keeps_growing_are_judged(follower):
    def lines(start):
        return pd.DataFrame(hours(start, 48)).to_csv(index=False, header=False)

    append(path := follower.folder / "log.csv", "at,x\n")
    follower.start()
    eventually(lambda: follower._watch.status.backlog)
    append(path, lines("2024-02-26"))
    eventually(lambda: follower.judged() == [144])
    append(path, lines("2024-02-28"))
    eventually(lambda: follower.judged() == [144] * 3)
    assert follower._watch.status.rows == 4 * 144 - 1


def test_a_marker_changes_no_comparison(tmp_path):
    save(tmp_path / "day=2024-02-26" / "a.parquet", rows(range(100)))
    (tmp_path / "day=2024-02-26" / "_SUCCESS").touch()
    assert dw.compare(rows(range(100)), tmp_path / "day=*" / "*.parquet").rows.current == 100

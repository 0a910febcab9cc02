"""Files of each format version open whole and go on working, and no format changes without its version."""

import contextlib
import itertools
import json
import re
import shutil
import sqlite3
import threading
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import driftwatch as dw
from driftwatch.detect import archive
from driftwatch.monitor import upgrade
from driftwatch.monitor.core import Core
from driftwatch.monitor.store import Store
from scripts.make_format_fixtures import FIXTURES, ROWS, hours, orders, prices, write_fixtures, write_sources
from tests.monitor.streams import run, send, stored, watch

each_state = pytest.mark.parametrize("name", ["hours", "accepted", "tailed"])


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def states(tmp_path, monkeypatch, version):
    """A copy of the folders of an older version, beside the sources that they have read."""
    monkeypatch.chdir(tmp_path)
    write_sources()
    return shutil.copytree(FIXTURES / f"state-v{version}", tmp_path / "states")


def contents(state):
    with contextlib.closing(sqlite3.connect(f"file:{state / 'state.sqlite'}?immutable=1", uri=True)) as database:
        names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        found = {
            table: {key: json.loads(value) for key, value in database.execute(f"SELECT * FROM {table}")}
            for table in names & {"facts", "marks", "offsets"}
        }
        windows = [json.loads(zlib.decompress(result)) for _, result in database.execute("SELECT * FROM windows")]
        return found | {"windows": windows, "tables": dict(database.execute("SELECT sql, 0 FROM sqlite_master"))}


def leaves(value, path=()):
    """Each plain JSON value, by the keys and indices that lead to it."""
    if not value or not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in leaves(item, (*path, key)).items()}


def shape(value):
    """The keys alone, less those that are the data's own: the columns under "votes", and the paths of files."""
    places = (itertools.takewhile(lambda key: key != "votes", place) for place in leaves(value))
    return {tuple(re.sub(r"^\d+$|(?<=file:).*", "*", str(key)) for key in place) for place in places}


@pytest.mark.slow
def test_an_older_reference_opens_whole(version):
    reference = dw.load(FIXTURES / f"reference-v{version}.driftwatch")
    found = dw.inspect(reference)
    kinds = {"embedding": "vector", "price": "numeric", "rating": "numeric", "review": "text"}
    kinds |= dict.fromkeys(["shop", "gift", "rate", "address.城市"], "categorical")
    assert {column.name: column.kind for column in found.columns} == kinds
    assert [column.name for column in found.skipped] == ["order_id"]
    assert (found.rows, found.window, found.windows, sorted(found.segments)) == (480, "1h", 6, ["north", "south"])
    assert dw.compare(reference, orders(9, ROWS, price_factor=100)).cause[0] == "price"


def test_the_rows_of_an_older_reference_still_fall_where_they_were_counted(version):
    """So no hash, bin or feature has changed its meaning, which would make all data drift from a stored reference."""
    reference = dw.load(FIXTURES / f"reference-v{version}.driftwatch")
    then, now = reference.whole.counts, reference.layout.encode(reference.whole.sample, own=True).counts
    np.testing.assert_array_equal(now.bins, then.bins)
    np.testing.assert_array_equal(now.unseen, then.unseen)
    np.testing.assert_allclose(now.features, then.features, atol=1e-3)


@pytest.mark.slow
@each_state
def test_an_older_state_opens_whole(states, name):
    before = contents(states / name)
    with contextlib.closing(Store(states / name, owner=True)) as store:
        engine = Core.resume(store).engine
        offsets = before.get("marks") or before["offsets"]
        assert store.offsets() == {json.loads(key): value for key, value in offsets.items()}
    status = before["facts"]["engine"]["status"]
    assert (engine.status().rows, engine.status().windows) == (status["rows"], status["windows"])
    assert (engine.status().incident is not None) == (name == "hours")

    levels = [result.pop("_levels", {}) for result in before["windows"]]
    windows = [json.loads(result.to_stored()) for result in stored(states / name)]
    assert leaves(before["windows"]).items() <= leaves(windows).items()
    history = dw.history(states / name).to_pandas()
    assert history[history.statistic == "rows"].value.tolist() == [result["rows"]["current"] for result in windows]
    medians = history[(history.column == "price") & (history.statistic == "median")].value.tolist()
    assert medians == [each["price"]["median"][0] for each in levels if each]


@pytest.mark.parametrize("version", [2])
def test_feedback_from_before_an_upgrade_can_be_undone(states):
    send(states / "accepted", "undo")
    prices(Path("inbox/3.csv"), 15, 1, price_factor=100)
    [result] = run("reference.csv", "inbox", state=states / "accepted", window=ROWS, null="windows")
    assert (result.cause, result.alarm, result.incident.id) == (["price"], True, 1)


@pytest.mark.parametrize(
    ("name", "incidents"),
    [("hours", [(1, 2, None, [])]), ("accepted", [(1, 2, 5 * ROWS, ["accept"])]), ("tailed", [])],
)
def test_a_reader_sees_the_incidents_of_an_older_state_and_leaves_it_as_it_is(states, version, name, incidents):
    before = (states / name / "state.sqlite").read_bytes()
    with contextlib.closing(Store(states / name)) as store:
        assert [(i.id, i.first_window, i.until, [a.kind for a in i.actions]) for i in store.incidents()] == incidents
        assert [brief.index for brief in store.timeline()] == [result.window.index for result in store.windows()]
        assert version > 1 or store.events() == []
    assert (states / name / "state.sqlite").read_bytes() == before


def test_a_migration_that_fails_changes_nothing(states, version):
    with contextlib.closing(sqlite3.connect(states / "hours" / "state.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE windows SET result = x'00' WHERE number = 4")
        before = list(database.iterdump())
        with pytest.raises(dw.DriftwatchError, match="is damaged"):
            Store(states / "hours", owner=True)
        assert (list(database.iterdump()), database.execute("PRAGMA user_version").fetchone()) == (before, (version,))


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["reference-v{}.driftwatch", "state-v{}/hours/reference-copy.driftwatch"])
def test_an_older_state_resumes_its_window_and_its_incident(states, version, reference):
    assert [result.window.index for result in stored(states / "hours")] == [0, 1, 2, 3, 4]
    incident = stored(states / "hours")[-1].incident
    source = iter([*hours(), orders(26, ROWS, 100)])
    monitor = watch(FIXTURES / reference.format(version), source, state=states / "hours", rolling=4)
    results = list(monitor.run(threading.Event()))
    assert [(r.window.index, r.rows.current, r.rows.rejected) for r in results] == [(5, ROWS // 2, 1), (6, ROWS, 0)]
    assert (results[-1].incident.since, results[-1].incident.cause[0]) == (incident.since, "price")
    assert (monitor.status.rows, monitor.status.rejected) == (521, {"late": 1})
    assert results[-1].rows.reference == {1: 4, 2: 8}[version] * ROWS  # The windows that its rolling reference had.


def test_an_older_state_knows_its_files_and_what_it_has_accepted(states):
    prices(Path("inbox/3.csv"), 15, 1, price_factor=100)
    [result] = run("reference.csv", "inbox", state=states / "accepted", window=ROWS, null="windows")
    assert (result.window.start, result.null, result.status, result.alarm) == (5 * ROWS, "windows", "ok", False)


def test_an_older_state_knows_its_place_in_a_growing_file(states):
    prices(Path("log.csv"), 30, 0.5)
    [result] = run("reference.csv", "log.csv", state=states / "tailed", window=ROWS)
    assert (result.window.start, result.window.end, result.status) == (2 * ROWS, 3 * ROWS, "ok")


@pytest.mark.slow
def test_what_is_written_today_has_the_keys_of_its_version(tmp_path):
    """If this fails, raise the version, migrate the old one, and add fixtures. Results may gain fields freely."""

    def keys(folder):
        with zipfile.ZipFile(folder / f"reference-v{archive.FORMAT_VERSION}.driftwatch") as file:
            found = {"reference": json.loads(file.read("driftwatch.json"))}
        for state in (folder / f"state-v{upgrade.FORMAT_VERSION}").iterdir():
            found[state.name] = contents(state) | {"windows": None}
        return shape(found)

    write_fixtures(tmp_path)
    assert keys(tmp_path) == keys(FIXTURES)

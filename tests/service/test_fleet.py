"""A running service over a lake: what it finds, and whom it tells what."""

import contextlib
import json
import shutil
import threading
import time

import pytest
import requests

from driftwatch.monitor.visit import Sight
from driftwatch.service import app, discovery, fleet, outbox, visited
from driftwatch.service.config import load_config
from driftwatch.service.discovery import discover
from driftwatch.service.fleet import Fleet
from driftwatch.service.kin import Kin
from driftwatch.service.lineage import Lineage
from tests.replay.shop import dearer, joined, lake, run
from tests.service import fakes
from tests.service.test_lake import check, described, recent
from tests.service.test_notifications import hook  # noqa: F401
from tests.support import command, eventually, free_port, running, sales, write

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(fleet, "_TICK_SECONDS", 0.1)
    monkeypatch.setattr(fleet, "_DISCOVERY_SECONDS", 0.3)
    monkeypatch.setattr(fleet, "_REST_FACTOR", 1)
    for module in fleet, outbox:
        monkeypatch.setattr(module, "PATIENCE", 0.5)
    monkeypatch.setattr(outbox, "_LONGER_PATIENCE", {"starting": 1000})


@contextlib.contextmanager
def serving(folder, hook, every="1s", **keys):  # noqa: F811
    defaults = {"every": every, "lateness": "0", "notify": [{"webhook": hook.url}]}
    kin, stop = Kin(), threading.Event()
    fleet = Fleet(load_config(described(folder, defaults=defaults, **keys)), {}, kin, str, lambda monitors: None)
    jobs = [(fleet.keep_discovering, [stop]), (fleet.keep_visiting, [stop]), (fleet.keep_telling, ["http://x", stop])]
    threads = [threading.Thread(target=job, args=arguments) for job, arguments in jobs]
    for thread in threads:
        thread.start()
    try:
        yield kin
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def settle(kin, count):
    """Until all have been looked at from now on, and their outboxes have nothing left to do."""
    since = time.time()
    eventually(lambda: len(kin.monitors) == count and all(s.monitor.looked_at > since for s in kin.monitors.values()))
    time.sleep(0.3)  # For an outbox to notice a new status.
    eventually(lambda: all(served.outbox.is_idle for served in kin.monitors.values()))


def told(hook):  # noqa: F811
    return sorted((message["event"], *message["monitors"]) for message in hook.received)


def test_one_fault_is_one_message_and_the_past_is_none(tmp_path, hook):  # noqa: F811
    sound = recent(28)
    broken = [*sound[:-2], *dearer(sound[-2:])]
    lake(broken, tmp_path / "lake/raw")
    lake([day[["created_at", "price"]].rename(columns={"price": "amount"}) for day in broken], tmp_path / "lake/a_mart")
    lake([*sound[:-2], *(day.assign(price=None) for day in sound[-2:])], tmp_path / "lake/b_own_fault")
    lake(broken, tmp_path / "lake/unrelated")
    lake([*sound[:18], *dearer(sound[18:20]), *sound[20:]], tmp_path / "lake/healed")
    lineage = [{"name": name, "upstream": ["raw"]} for name in ("a_mart", "b_own_fault")]

    with serving(tmp_path, hook, monitors=lineage) as kin:
        settle(kin, 5)
        assert kin.monitors["healed"].store.incidents()
        assert told(hook) == [("opened", "b_own_fault"), ("opened", "raw", "a_mart"), ("opened", "unrelated")]

        hook.received.clear()
        lake(sound, tmp_path / "lake/raw")
        eventually(lambda: told(hook) == [("closed", "raw")])
        lake([broken[-1][["created_at", "price"]].rename(columns={"price": "amount"})[1:]], tmp_path / "lake/a_mart")
        eventually(lambda: told(hook) == [("closed", "raw"), ("opened", "a_mart")])

    hook.received.clear()
    with serving(tmp_path, hook, monitors=lineage) as kin:
        settle(kin, 5)
    assert not hook.received


def test_the_gate_tells_of_a_fault_once_unless_a_service_is_there_to(tmp_path, hook):  # noqa: F811
    sound = recent(20)
    for name in "raw", "mart":
        lake([*sound[:-2], *dearer(sound[-2:])], tmp_path / "lake" / name)
    keys = {"monitors": [{"name": "mart", "upstream": ["raw"]}]}
    config = described(tmp_path, defaults={"lateness": "0", "notify": [{"webhook": hook.url}]}, **keys)
    for hook.status in 503, 200, 200:
        assert check(config)[0] == 1
    assert told(hook) == [("opened", "raw", "mart")]

    for name in "raw", "mart":
        lake(sound, tmp_path / "lake" / name)
    with outbox.claim_outboxes(tmp_path / "state"):
        assert check(config)[0] == 0
    assert len(hook.received) == 1
    with serving(tmp_path, hook, **keys) as kin:
        settle(kin, 2)
    assert told(hook) == [("closed", "raw"), ("opened", "raw", "mart")]


def test_a_lake_that_is_down_is_one_line_of_the_overview(tmp_path, hook, monkeypatch):  # noqa: F811
    monkeypatch.setattr(app, "LOOK_SECONDS", 0.02)
    for name in "products", "shops":
        write(sales(100, 0), tmp_path / f"lake/{name}.parquet")
    with serving(tmp_path, hook) as kin:
        settle(kin, 2)
        shutil.move(tmp_path / "lake", tmp_path / "unmounted")
        eventually(lambda: [bool(served.status.outage) for served in kin.monitors.values()] == [True] * 3)
        with fakes.serving(kin.monitors.values()) as at:
            events = eventually(lambda: fakes.call(at.port, "/api/v1/events").content)
            page = fakes.get(at.port, "/")[1]
    assert [event["monitor"] for event in events] == ["lake"]
    assert page.count("Source down") == 1


def test_tables_come_and_go_and_a_lake_that_is_down_is_one_message(tmp_path, hook):  # noqa: F811
    lake(recent(), tmp_path / "lake/orders")
    with serving(tmp_path, hook) as kin:
        lake(recent(), tmp_path / "staged")
        shutil.move(tmp_path / "staged", tmp_path / "lake/returns")
        settle(kin, 2)

        shutil.move(tmp_path / "lake", tmp_path / "unmounted")
        eventually(lambda: told(hook) == [("unhealthy", "lake")])
        shutil.move(tmp_path / "unmounted", tmp_path / "lake")
        eventually(lambda: told(hook) == [("recovered", "lake"), ("unhealthy", "lake")])

        hook.received.clear()
        shutil.rmtree(tmp_path / "lake/returns")
        eventually(lambda: hook.received)
        settle(kin, 2)
        assert told(hook) == [("opened", "returns")]
        assert "The table is gone." in hook.received[0]["summary"]


def test_a_table_that_waits_for_its_next_try_does_not_tell_of_its_lakes_outage(tmp_path, hook):  # noqa: F811
    write(sales(100, 0), tmp_path / "lake/products.parquet")
    with serving(tmp_path, hook, every="1h") as kin:
        table = eventually(lambda: kin.monitors.get("products")).monitor
        eventually(lambda: table.ready)
        shutil.move(tmp_path / "lake", tmp_path / "unmounted")
        eventually(lambda: table.hurry() or table.status.outage)
        eventually(lambda: hook.received)
        shutil.move(tmp_path / "unmounted", tmp_path / "lake")
        eventually(lambda: not table.status.outage and hook.received[1:], 20)
    assert told(hook) == [("recovered", "lake"), ("unhealthy", "lake")]


def test_a_table_with_its_lakes_name_is_told_of_until_it_is_deleted(tmp_path, hook):  # noqa: F811
    write(sales(0, 0), tmp_path / "lake/empty.parquet")
    (junk := tmp_path / "lake/lake.parquet").write_bytes(b"PAR1" + b"x" * 100 + b"PAR1")
    with serving(tmp_path, hook) as kin:
        eventually(lambda: told(hook) == [("unhealthy", "lake")])
        assert "lake.parquet" in kin.monitors["lake"].status.failure
        junk.unlink()
        eventually(lambda: list(kin.monitors) == ["empty"])
    assert told(hook) == [("recovered", "lake"), ("unhealthy", "lake")]


def test_a_backfill_tells_only_of_what_is_still_broken_though_upstream_has_healed(tmp_path, hook):  # noqa: F811
    sound = recent(28)
    write(sales(0, 0), tmp_path / "lake/raw.parquet")
    keys = {"monitors": [{"name": "mart", "upstream": ["raw"]}]}
    with serving(tmp_path, hook, **keys) as kin:
        settle(kin, 1)
    write(joined([*sound[:20], *dearer(sound[20:22]), *sound[22:]]), tmp_path / "lake/raw.parquet")
    write(joined([*sound[:20], *dearer(sound[20:])]), tmp_path / "lake/mart.parquet")
    with serving(tmp_path, hook, **keys) as kin:
        settle(kin, 2)
        assert kin.monitors["raw"].store.incidents()
    assert told(hook) == [("opened", "mart")]


def test_an_unforeseen_error_shows_as_a_failure_of_the_table_or_the_lake(tmp_path, hook, monkeypatch):  # noqa: F811
    def raising(error):
        def fail(*_):
            raise error

        return fail

    write(sales(100, 0), tmp_path / "lake/products.parquet")
    monkeypatch.setattr(visited, "visit", raising(BaseException("a panic")))
    with serving(tmp_path, hook) as kin:
        eventually(lambda: told(hook) == [("unhealthy", "products")])
        monkeypatch.setattr(discovery, "open_source", raising(KeyError("bucket")))
        assert eventually(lambda: kin.monitors.get("lake")).status.outage == "KeyError: 'bucket'"


def test_a_table_whose_look_hangs_does_not_read_as_ok(tmp_path, hook, monkeypatch):  # noqa: F811
    write(sales(100, 0), tmp_path / "lake/products.parquet")
    released = threading.Event()
    with serving(tmp_path, hook) as kin:
        eventually(lambda: "products" in kin.monitors and kin.monitors["products"].ready)
        with monkeypatch.context() as patch:
            patch.setattr(Sight, "again", lambda self, *_: released.wait(60) and self)
            patch.setattr(visited, "_LONGEST_NEGLECT", 0.5)
            eventually(lambda: hook.received)
        released.set()
        eventually(lambda: hook.received[1:])
    assert told(hook) == [("recovered", "products"), ("unhealthy", "products")]


def test_a_service_that_loses_a_thread_stops(tmp_path, monkeypatch):
    write(sales(0, 0), tmp_path / "lake/empty.parquet")
    monkeypatch.setattr(Fleet, "keep_telling", lambda *_: 1 / 0)
    done = run("serve", described(tmp_path, listen=f"127.0.0.1:{free_port()}"))
    assert done.exit_code == 2
    assert "ZeroDivisionError" in done.stderr


def test_dbts_manifest_relates_tables_through_models_that_are_not_watched(tmp_path):
    for name in "raw/orders", "marts/orders", "marts/Revenue", "marts/left", "marts/right":
        lake(recent(1), tmp_path / "lake" / name)
    models = {"stg": "stg_orders", "orders": "orders", "revenue": "revenue", "left": "left", "right": "right"}
    manifest = {
        "nodes": {id: {"name": id, "alias": alias, "schema": "marts"} for id, alias in models.items()},
        "sources": {"source": {"name": "o", "identifier": "orders", "schema": "raw"}, "seed": {"name": "seed"}},
        "parent_map": {
            "stg": ["source"],
            "orders": ["stg"],
            "revenue": ["orders"],
            "left": ["seed"],
            "right": ["seed"],
        },
    }
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    service = load_config(described(tmp_path, lineage="manifest.json"))

    lineage = Lineage(discover(service).monitors.values(), service.lineage)

    assert sorted(lineage.relatives("marts/Revenue"), key=lineage.rank) == ["raw/orders", "marts/orders"]
    assert lineage.relatives("marts/left") == {"marts/right"}


def test_the_demo_serves_a_lake_whose_fault_has_spread(tmp_path):
    port = free_port()

    def opened():
        with contextlib.suppress(requests.ConnectionError):
            events = requests.get(f"http://127.0.0.1:{port}/api/v1/events", timeout=30).json()
            return {
                event["monitor"] for event in events if "distance" in event["summary"] and event["ending"] == "open"
            }
        return set()

    with running(command("demo", "--lake", "--listen", port), cwd=tmp_path):
        eventually(lambda: opened() == {"raw/flights", "marts/laguardia"})
        health = f"http://127.0.0.1:{port}/healthz"
        eventually(lambda: "raw/tail_numbers: no_verdict" in requests.get(health, timeout=30).text)

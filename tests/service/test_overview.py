"""The overview of many monitors, its events in the API, and the record of outages."""

import re
import time
from dataclasses import replace
from urllib.parse import quote

import pytest

from driftwatch.errors import StorageError
from driftwatch.monitor.journal import Action, Entry, iso_time
from driftwatch.monitor.store import Store
from driftwatch.results import WindowSpan
from driftwatch.service import app
from driftwatch.service.access import Access
from driftwatch.service.http import listening
from driftwatch.service.monitors import Served
from driftwatch.service.outages import Outages
from tests.outputs.pages import closed, recorded, words
from tests.service.fakes import ANY_PORT, call, get, monitor, serving
from tests.support import eventually

NOW, DAY = time.time(), 86_400


def with_steps(name, *steps, **status):
    """Each step is so many days ago, and a window or an action that leaves no incident."""
    found = recorded([closed(0)], name, **status)
    for days, step in steps:
        when = NOW - days * DAY
        if isinstance(step, Action):
            found.store.index(Entry(replace(step, time=iso_time(when)), None, time=when))
        else:
            found.store.add([Entry(step, step.incident, time=when)], 100)
    return found


@pytest.fixture(scope="module")
def port():
    dismissal = Action("dismiss", note="<b>sale</b>", by="Ada", incident=1, summary="Dismissed.")
    monitors = [
        with_steps("calm", muted={"fee": None}, last_row_time=time.time() - 120),
        with_steps("shop/orders", (1, closed(1, 5, (1, 1)))),
        with_steps("healed", (30, closed(1, 5, (1, 1))), (29, closed(2)), (5, closed(3, 5, (2, 3))), (4, closed(4))),
        with_steps("dismissed", (3, closed(1, 5, (1, 1))), (2, dismissal)),
    ]
    with serving(monitors) as at:
        yield at.port


def test_events_come_newest_first_each_with_its_ending(port):
    events = call(port, "/api/v1/events?since=7d").content
    assert [(event["monitor"], event["event"], event["ending"]) for event in events] == [
        ("shop/orders", "opened", "open"),
        ("dismissed", "dismiss", None),
        ("dismissed", "closed", "dismissed as a false alarm by Ada"),
        ("dismissed", "opened", "dismissed as a false alarm by Ada"),
        ("healed", "closed", "over after 1 window"),
        ("healed", "opened", "over after 1 window"),
    ]
    assert events[0]["time"] == iso_time(NOW - DAY)
    page = words(get(port, "/")[1]).partition("What happened")[2]
    places = [page.index(f"{e['time'][:16].replace('T', ' ')} {e['monitor']} {e['event']} ") for e in events]
    assert (places, page.count("healed")) == (sorted(places), 2)
    assert "Note: <b>sale</b>" in page


def test_since_takes_a_time_and_refuses_nonsense(port):
    def count(query):
        return len(call(port, f"/api/v1/events?{query}").content)

    assert [count(""), count("limit=3"), count("since=9999-12-31"), count("since=0001-01-01")] == [8, 3, 0, 8]
    assert count(f"since={iso_time(NOW - 1.5 * DAY).replace('Z', '+00:00')}") == 1
    assert [get(port, f"{path}?since=soon")[0] for path in ("/api/v1/events", "/")] == [400, 400]


def test_the_monitors_in_trouble_come_first_and_a_filter_narrows_both_lists(port):
    page = words(get(port, "/")[1])
    assert "1 of 4 monitors needs a look." in page
    assert page.index("shop/orders ▲") < page.index("calm ") < page.index("2 min ago") < page.index("fee")
    assert get(port, "/monitor-shop%2Forders?incident=1")[0] == 200
    narrowed = words(get(port, "/?q=ORDERS+price")[1])
    assert (narrowed.count("shop/orders"), "healed" in narrowed) == (2, False)


def test_the_overview_reads_no_result(port, monkeypatch):
    monkeypatch.delattr(Store, "windows")
    assert [get(port, path)[0] for path in ("/", "/api/v1/events", "/metrics")] == [200] * 3


def test_an_incident_from_a_replay_is_dated_by_its_windows_unless_it_is_still_open():
    def day(index, *more):
        span = WindowSpan(index, f"2024-01-0{index}T00:00:00Z", f"2024-01-0{index + 1}T00:00:00Z")
        return 0, closed(index, *more, window=span)

    with serving([with_steps("orders", day(1, 5, (1, 1)), day(2), day(3, 5, (2, 3)))]) as at:
        times = [event["time"] for event in call(at.port, "/api/v1/events").content]
    assert times == [iso_time(NOW), "2024-01-02T00:00:00Z", "2024-01-02T00:00:00Z"]


def test_an_outage_outlasts_a_restart_and_a_blip_is_none(tmp_path):
    down, starting, up = ({"a": monitor("a", **status)} for status in ({"outage": "gone"}, {"ready": False}, {}))
    outages = Outages(tmp_path)
    for now, monitors in enumerate([down, up, down, down, down], 1):
        outages.note(monitors, now)
    outages = Outages(tmp_path)
    for now, monitors in enumerate([starting, starting, up, up], 6):
        outages.note(monitors, now)
    [outage] = Outages(tmp_path).all
    assert (outage.start, outage.end, outage.summary) == (3, 8, "The source cannot be read: gone")
    assert "gone" not in outage.summary.redacted


def test_a_monitor_that_comes_and_goes_pushes_out_only_its_own_outages():
    outages = Outages(None)
    for now in range(1, 300):
        outages.note(
            {"a": monitor("a", failure="full"), "b": monitor("b", outage="gone" if now % 4 < 2 else None)}, now
        )
    assert [outage.monitor for outage in outages.all] == ["a"] + ["b"] * 50


def test_a_running_service_lists_its_outages_without_values_if_asked(monkeypatch):
    monkeypatch.setattr(app, "LOOK_SECONDS", 0.01)
    failing = monitor("a", failure="secret")
    with serving([Served(failing, hide_values=True)]) as at:
        eventually(lambda: call(at.port, "/api/v1/events").content)
        failing.status = replace(failing.status, failure=None)
        events = eventually(lambda: (found := call(at.port, "/api/v1/events").content)[1:] and found)
    assert [event["event"] for event in events] == ["recovered", "unhealthy"]
    assert "secret" not in str(events)


def test_a_lakes_outage_ends_and_stays_listed_when_the_lake_no_longer_shows(tmp_path):
    outages = Outages(tmp_path)
    for now, monitors in enumerate([{"lake": monitor("lake", outage="gone")}] * 2 + [{}] * 2):
        outages.note(monitors, NOW + now)
    with listening(ANY_PORT, app.application({}, Access(ANY_PORT), tmp_path)) as at:
        events, page = call(at.port, "/api/v1/events").content, get(at.port, "/")[1]
    assert [(each["event"], each["ending"]) for each in events] == [
        ("recovered", "over after 2 s"),
        ("unhealthy", "over after 2 s"),
    ]
    assert "monitor-lake" not in page


def test_a_name_that_ends_like_an_operation_is_a_name():
    with serving([monitor("support/incidents")]) as at:
        assert call(at.port, "/api/v1/monitors/support/incidents").content["name"] == "support/incidents"
        assert call(at.port, "/api/v1/monitors/support/incidents/incidents").content == []


@pytest.mark.parametrize("name", ["a\nb", "a\r\n", "a?b#c"])
def test_any_name_has_its_page_and_its_place_in_the_api(name):
    with serving([monitor(name), monitor("a")]) as at:
        pages = set(re.findall(r'href="(monitor-.*?)"', get(at.port, "/")[1]))
        assert [get(at.port, f"/{page}")[0] for page in pages] == [200, 200]
        assert {call(at.port, f"/{page}/?x=1").headers["Location"] for page in pages} == {f"../{p}?x=1" for p in pages}
        assert get(at.port, f"/monitor-{quote(name)}")[0] == 200
        assert call(at.port, f"/api/v1/monitors/{quote(name)}").content["name"] == name


def test_a_state_that_cannot_be_opened_takes_no_page_down():
    class Damaged:
        ready, status = False, monitor("damaged", failure="it is damaged").status

        @property
        def store(self):
            raise StorageError("it is damaged")

    with serving([Damaged(), monitor("sound")]) as at:
        assert [get(at.port, path)[0] for path in ("/", "/monitor-damaged", "/api/v1/monitors")] == [200] * 3

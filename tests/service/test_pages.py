"""The console over HTTP, and the report of a monitor that runs as a process."""

import html
import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlencode, urljoin

import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.monitor.watch import Watch
from driftwatch.options import WatchOptions
from driftwatch.outputs.html import monitor_report, render
from driftwatch.outputs.html.views import MonitorView
from driftwatch.phrases import Phrase
from driftwatch.results import Finding, Incident
from driftwatch.service import pages
from driftwatch.service.monitors import Served
from tests.outputs.pages import banners, closed, recorded, words
from tests.outputs.test_html import secrets
from tests.replay.shop import run
from tests.service.fakes import call, get, serving
from tests.support import command, eventually, free_port, running, sales, write

CALM = [closed(0)]
OPEN = closed(3, 5, (1, 3))
FIRST_INCIDENT = r"#1 row 0 \(judged [^)]+ UTC\) ▲ open 3 "
WRONG_DATE = {"action": "mute", "column": "shop", "until": "soon", "note": "see <ticket>"}


def page_of(monitor):
    return render("monitor.html", live=True, view=MonitorView(monitor, False, time.time()))


@pytest.mark.parametrize(
    ("windows", "status", "tone", "sentence"),
    [
        (CALM, {}, "calm", "OK No drift now, and there has been no incident."),
        ([], {"ready": False}, "doubt", "Starting No verdict yet"),
        ([], {}, "doubt", "No data No verdict yet: no rows have arrived."),
        ([], {"rows": 40}, "doubt", "No data No verdict yet: no window has closed after 40 rows."),
        (CALM, {"failure": "the disk is full"}, "bad", "Failed The monitor has stopped: the disk is full"),
        ([closed(4, 2)], {}, "doubt", "Drift No incident is open, but the last window drifted in price: median 1 → 4"),
        (CALM, {"accepted": True}, "doubt", "Accepted The reference has changed"),
        ([OPEN, closed(4, 0.2, (1, 3))], {}, "bad", "Alarm Drift since row 300 in price: median 1 → 3"),
        ([closed(3, 0.9, (1, 3))], {}, "bad", "Alarm Drift since row 300 in 'price'."),
        (CALM, {"incident": Incident(7, ["fee"])}, "bad", "Alarm Drift since row 7 in 'fee'."),
        ([OPEN, closed(4)], {}, "calm", "OK No drift now. The last incident was in 'price'."),
        ([OPEN, closed(4)], {"at": 4e9}, "doubt", "Just closed Drift from row 300 to row 400 in price: median 1 → 3"),
    ],
)
def test_a_page_leads_with_the_state_now(windows, status, tone, sentence):
    found, text = banners(page_of(recorded(windows, **status)))[0]
    assert (found, text[: len(sentence)]) == (tone, sentence)


def test_an_open_incident_stays_visible_when_its_monitor_fails_to_start():
    page = page_of(recorded([OPEN], ready=False, failure="gone"))
    assert [text.split()[0] for _, text in banners(page)] == ["Failed", "Alarm"]


def test_each_column_is_told_with_its_own_start():
    later = closed(4, 2, (1, 3), "fee", ["price", "fee"])
    alarm, widened = banners(page_of(recorded([OPEN, later])))
    assert alarm[1].startswith("Alarm Drift since row 300 in price")
    assert widened[1].startswith("Widened Since row 400 also in fee: median 1 → 4")


def test_a_stronger_second_cause_leaves_the_paged_one_in_the_headline():
    windows = [OPEN, *(closed(index, 9, (1, 3), "fee", ["fee", "price"]) for index in (4, 5))]
    alarm, widened = banners(page_of(recorded(windows)))
    assert alarm[1].startswith("Alarm Drift since row 300 in price")
    assert widened[1].startswith("Widened Since row 400 also in fee")
    [(_, repaired)] = banners(page_of(recorded([*windows, closed(6, 9, (1, 3), "fee")])))
    assert " in fee: " in repaired


def test_an_incident_is_dated_from_the_drift_that_led_up_to_it():
    [(_, text)] = banners(page_of(recorded([closed(0, 2), closed(1), closed(2, 2), OPEN])))
    assert text.startswith("Alarm Drift since row 200 in price")


def test_a_finished_run_opens_on_its_worst_incident():
    windows = [OPEN, closed(4), *(closed(index, 4, (2, 5), "fee") for index in (5, 6)), closed(7)]
    worst, now = banners(monitor_report(recorded(windows), False))
    assert worst == ("bad", "Incident Drift from row 500 to row 700 in fee: median 1 → 5")
    assert now[0] == "calm"


def test_windows_of_rows_show_when_they_were_judged():
    with serving([recorded([OPEN], at=86_400)]) as at:
        for query in "", "incident=1", "window=3", "windows=3":
            assert "udged 1970-01-02 00:00:00 UTC" in words(get(at.port, f"/?{query}")[1]), query


def test_a_monitor_shows_what_was_guessed_of_its_table():
    assert "guessed --window 1d" in words(page_of(recorded(CALM, guesses=["--window 1d"])))


def test_a_dismissal_is_not_called_accepted():
    [(_, text)] = banners(page_of(recorded(CALM, accepted=True, undoable="dismiss")))
    assert text.startswith("Dismissed ")


@pytest.mark.slow
def test_rejecting_names_the_file_after_a_restart_too_unless_values_are_hidden(tmp_path):
    write(sales(500, 1), tmp_path / "inbox" / "1.parquet")
    (tmp_path / "inbox" / "2-torn.parquet").write_bytes(b"PAR1" + b"x" * 100 + b"PAR1")
    options = WatchOptions.parse({"window": 500, "follow": True, "state": tmp_path / "state"})
    watch, stop = Watch(sales(2000, 0), str(tmp_path / "inbox"), options), threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(list, watch.run(stop))
        try:
            eventually(lambda: watch.status.rejected)
        finally:
            stop.set()
    with dw.Monitor(sales(2000, 0), window=500, state=tmp_path / "state") as resumed:
        for hidden in False, True:
            [text] = (text for _, text in banners(monitor_report(resumed, hidden)) if text.startswith("Rejecting"))
            assert ("2-torn.parquet" in text) != hidden


def test_each_link_of_a_renamed_column_leads_to_a_page():
    monitor = dw.Monitor(sales(3000, 0), window=500)
    monitor.update(sales(500, 1).rename(columns={"rating": "stars"}))
    with serving([monitor]) as at:
        links = set(re.findall(r'href="([^"]*column=[^"]*)"', get(at.port, "/?incident=1")[1]))
        assert {link.rpartition("=")[2] for link in links} >= {"rating", "stars"}
        assert {get(at.port, f"/{html.unescape(link)}")[0] for link in links} == {200}
        assert "it is not in the reference" in words(get(at.port, "/?column=stars")[1])


def test_an_incident_is_dated_by_the_onset_in_its_first_window():
    first = closed(3, 2, (1, 3), onset="2024-03-05T14:20:00+01:00")
    [alarm] = banners(page_of(recorded([first, closed(4, 9, (1, 3))])))
    assert alarm[1].startswith("Alarm Drift since 2024-03-05 14:20 UTC+01:00 in price: median 1 → 4")


def test_a_new_fault_is_told_during_an_old_incident():
    page = page_of(recorded([OPEN, closed(4, 7, (1, 3), "fee", ["price"])]))
    assert banners(page)[1] == ("bad", "New The last window also drifted in fee: median 1 → 4")


def test_what_was_set_aside_has_its_unit():
    page = page_of(recorded(CALM, rejected={"unreadable_file": 5, "late": 1200}))
    assert "Set aside 5 unreadable files, 1,200 late rows" in words(page)


@pytest.mark.parametrize("table", ["incidents", "timeline"])
def test_a_damaged_history_fails_its_own_monitor_only(table):
    damaged = recorded([OPEN], "a")
    damaged.store.execute(f"UPDATE {table} SET record = '{{'")
    with serving([recorded(CALM, "b"), damaged]) as at:
        assert [text.split()[0] for _, text in banners(get(at.port, "/monitor-a")[1])] == ["Failed", "Alarm"]
        assert re.search(r" a ▲ (Failed .*▲ )?Alarm .* b ✓ OK ", words(get(at.port, "/")[1]))


def test_addresses():
    answers = {
        "/monitor-orders?incident=1": 200,
        "/monitor-orders?incident=latest": 200,
        "/monitor-orders?window=latest": 200,
        "/monitor-orders?windows=999": 200,
        "/monitor-orders?column=price": 200,
        "/monitor-orders?incident=2": 404,
        "/monitor-orders?window=-1": 404,
        f"/monitor-orders?window={'9' * 5000}": 404,
        "/monitor-orders?windows=1": 404,
        "/monitor-orders?column=": 404,
        "/monitor-idle?incident=latest": 200,
        "/monitor-idle?window=latest": 404,
        "/monitor-other": 404,
    }
    with serving([recorded([OPEN]), recorded(name="idle")]) as at:
        assert {path: get(at.port, path)[0] for path in answers} == answers
        assert call(at.port, "/monitor-orders/?window=3").headers["Location"] == "../monitor-orders?window=3"


def test_a_slow_page_does_not_hold_up_a_scrape(monkeypatch):
    drawing, finish = threading.Event(), threading.Event()

    def slow_page(template, **_):
        drawing.set()
        finish.wait(60)
        return template

    monkeypatch.setattr(pages, "render", slow_page)
    with serving([recorded(CALM)]) as at, ThreadPoolExecutor() as pool:
        page = pool.submit(get, at.port, "/")
        assert drawing.wait(60)
        assert get(at.port, "/metrics")[0] == 200
        assert not page.done()
        finish.set()
        assert page.result() == (200, "monitor.html")


def crawl(port):
    """Every page that can be reached from the first, by its address."""
    found, waiting = {}, ["/"]
    while waiting:
        if (path := waiting.pop()) not in found:
            status, found[path] = get(port, path)
            assert status == 200, path
            links = re.findall(r'<a [^>]*href="([^"#]*)', found[path])
            waiting += [urljoin(path, html.unescape(link)) for link in links]
    return found


@pytest.mark.slow
def test_every_page_survives_a_restart_with_its_pictures_and_can_hide_values(tmp_path):
    options = {"window": 400, "by": "site", "state": tmp_path, "name": "shop"}
    with dw.Monitor(secrets(0, False), **options) as monitor:
        monitor.update(secrets(1, True)[:1200])
    value = re.compile(r"secret|\b77,?\d{3}\b|7,?7\d\d,?\d{3}|7\.7\d*e")
    with dw.Monitor(secrets(0, False), **options) as monitor:
        with serving([monitor]) as at:
            shown = crawl(at.port)
        with serving([Served(monitor, True), Served(recorded(failure="secret", outage="secret"), True)]) as at:
            hidden = crawl(at.port)
        assert not value.search(words(monitor.to_html(hide_values=True)))
    for query in "incident=1", "window=2", "column=amount":
        assert value.search(words(shown[f"/monitor-shop?{query}"]))
    assert shown["/monitor-shop?incident=1"].count("<figure>") >= 4
    assert hidden.keys() > shown.keys()
    assert [path for path, page in hidden.items() if "secret" in page or value.search(words(page))] == []


@pytest.mark.slow
def test_a_missing_day_and_a_muted_column_are_shown_though_no_column_is_blamed():
    def days(first, count):
        times = pd.date_range(pd.Timestamp("2024-01-01") + pd.Timedelta(days=first), periods=240 * count, freq="6min")
        return sales(240 * count, first).assign(t=times)

    monitor = dw.Monitor(days(0, 28), time_column="t", window="1d", name="shop")
    monitor.mute("shop")
    monitor.update(pd.concat([days(28, 1), days(32, 1).assign(shop="moon")[::2], days(33, 1)[:60]]))
    with serving([monitor]) as at:
        shown = {path.partition("?")[2]: words(page) for path, page in crawl(at.port).items()}
        [opened] = (event for event in call(at.port, "/api/v1/events").content if event["event"] == "opened")
    assert opened["summary"].startswith("Drift since 2024-01-30 in the table: 0 rows, where ")
    assert "Drift since 2024-01-30 in the table: " in shown["incident=1"]
    assert "Look for a load that failed" in shown["incident=1"]
    assert re.search(r"Current rows 0 Expected rows \d+ to \d+ .* the whole table volume", shown["window=1"])
    assert "shop categorical ◆ muted" in shown["window=4"]
    assert "the table (volume)" in shown[""]
    assert "the whole table volume" in words(monitor.to_html(hide_values=True))


@pytest.fixture
def alarmed():
    monitor = dw.Monitor(sales(3000, 0), window=300, name="shop")
    monitor.update(sales(900, 1).assign(shop="moon"))
    return monitor


def test_a_form_that_is_out_of_date_or_wrong_does_nothing(alarmed):
    def post(**form):
        reply = call(at.port, "/monitor-shop?incident=1", urlencode({"version": version, **form}))
        return reply.status, words(reply.content)

    with serving([alarmed]) as at:
        version = re.search(r'name="version" value="(.*?)"', get(at.port, "/?incident=1")[1])[1]
        status, text = post(action="mute", column="shop", until="soon")
        assert (status, "'soon'" in text) == (400, True)
        refused = call(at.port, "/?incident=1", urlencode({"version": version, **WRONG_DATE})).content
        assert re.search(r'<details id="mute-\w+" open>(?:(?!</form>).)*value="see &lt;ticket&gt;"', refused, re.S)
        assert post(action="reconfigure")[0] == 400
        assert post(action="mute", column="rating")[0] == 303
        assert post(action="accept")[0] == 409
    assert [action.kind for action in alarmed.store.actions()] == ["mute"]


def test_an_incident_says_what_an_accept_changes_and_offers_to_unmute(alarmed):
    with serving([alarmed]) as at:
        assert "become the reference for 'shop'" in words(get(at.port, "/?incident=1")[1])
        alarmed.mute("shop")
        assert "Unmute shop" in words(get(at.port, "/?incident=1")[1])


@pytest.fixture
def shop(tmp_path):
    """The arguments of a monitor whose inbox holds three drifted windows."""
    write(sales(5000, 0), tmp_path / "reference.parquet")
    write(sales(1500, 1).assign(shop="moon"), tmp_path / "inbox" / "1.parquet")
    return ["monitor", tmp_path / "reference.parquet", tmp_path / "inbox", "--window", 500]


@pytest.mark.slow
def test_a_signal_ends_with_a_report_and_a_restart_keeps_the_history_and_the_pictures(shop, tmp_path):
    port, report = free_port(), tmp_path / "report.html"
    arguments = [*shop, "--state", tmp_path / "state", "--report", report]
    with running(command(*arguments, "--follow", "--listen", port), stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: re.search(FIRST_INCIDENT, words(get(port, "/")[1])))
        process.terminate()
        assert process.communicate(timeout=60)[1].splitlines()[-1] == f"Report: {report}"
        assert process.returncode == 0
    text = words(report.read_text())
    assert "Alarm Drift since row 0 in shop: new value 'moon'" in text
    assert "Before and now" in text

    assert run(*arguments, "--hide-values").exit_code == 0
    text = words(report.read_text())
    assert "Alarm Drift since row 0 in shop: new values (0% → 100%)" in text
    assert re.search(FIRST_INCIDENT, text)
    assert "Before and now" in text
    assert "moon" not in text


@pytest.mark.slow
def test_an_unwritable_report_is_refused_before_any_work(shop, tmp_path):
    done = run(*shop, "--state", tmp_path / "state", "--report", tmp_path / "absent" / "report.html")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr == f"error: cannot write {tmp_path}/absent/report.html: No such file or directory\n"
    assert not (tmp_path / "state").exists()


@pytest.mark.slow
def test_a_failed_run_replaces_the_last_report(tmp_path):
    (report := tmp_path / "report.html").write_text("All is well.")
    assert run("monitor", tmp_path / "absent.parquet", tmp_path, "--report", report).exit_code == 2
    [(tone, text)] = banners(report.read_text())
    assert tone == "bad"
    assert "absent.parquet" in text


@pytest.mark.slow
def test_serve_shows_each_monitor(shop, tmp_path):
    port = free_port()
    (tmp_path / "serve.yml").write_text(
        f"listen: {port}\n"
        "defaults: {reference: reference.parquet, source: inbox, window: 500, hide_values: true}\n"
        "monitors: [{name: private}, {name: public, hide_values: false}]\n"
    )
    with (tmp_path / "log").open("w") as log, running(command("serve", tmp_path / "serve.yml"), stderr=log):
        eventually(lambda: all("▲ open 3 " in words(get(port, f"/monitor-{n}")[1]) for n in ("private", "public")))
        assert "moon" not in get(port, "/monitor-private")[1]
        overview = get(port, "/")[1]
    lines = [line for line in (tmp_path / "log").read_text().splitlines() if "window closed" in line]
    assert {json.loads(line)["monitor"] for line in lines if "moon" in line} == {"public"}
    assert re.findall(r"shop: (.*?\))", words(overview).partition("What happened")[0]) == [
        "new values (0% → 100%)",
        "new value 'moon' (0% → 100%)",
    ]


@pytest.mark.parametrize("hide_values", [False, True])
def test_an_incident_that_no_window_shows_hides_its_values_too(hide_values):
    finding = Finding("distribution", ["price"], 0.9, Phrase("median 17 -> 23", "the median moved"))
    incident = Incident(300, ["price"], id=1, findings=[finding])
    with serving([Served(recorded([replace(closed(3, 0.9, (1, 3)), incident=incident)]), hide_values)]) as at:
        pages = [words(get(at.port, path)[1]) for path in ("/", "/?incident=1")]
    said = "the median moved" if hide_values else "median 17 → 23"
    assert all(f"Drift since row 300 in price: {said}." in page for page in pages)
    assert hide_values == all("median 17" not in page for page in pages)

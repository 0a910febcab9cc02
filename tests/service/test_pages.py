"""The status pages, and the report of a monitor that runs as a process."""

import re
import subprocess

import pytest

from driftwatch.outputs.html import History
from driftwatch.results import Incident
from driftwatch.service.pages import Shown, StatusPages
from tests.outputs.test_html import words
from tests.outputs.test_html_history import closed
from tests.service.fakes import get, monitor, window
from tests.support import command, eventually, free_port, running, sales, write


def shown(windows=(), hide_values=False, **status):
    history = History()
    for result in windows:
        history.add(result)
    if windows:
        status = {"last": windows[-1], "incident": windows[-1].incident} | status
    return Shown(monitor(**status), history, hide_values)


def banners(page):
    """The tone and the words of each verdict."""
    found = re.findall(r'<(div|p) class="banner (?:minor )?(\w+)">(.*?)</\1>', page, re.S)
    return [(tone, words(body).lstrip("▲◆✓ ")) for _, tone, body in found]


CALM = [closed(0)]
THIN = [window(status="too_few_rows", score=None, cause=[], columns=[], alarm=False)]


@pytest.mark.parametrize(
    ("windows", "status", "tone", "sentence"),
    [
        (CALM, {}, "calm", "OK No drift now, and there has been no incident."),
        ([], {"ready": False}, "doubt", "Starting No verdict yet: the reference is being read."),
        ([], {}, "doubt", "No data No verdict yet: no rows have arrived."),
        ([], {"rows": 40}, "doubt", "No data No verdict yet: no window has closed after 40 rows."),
        (CALM, {"failure": "the disk is full"}, "bad", "Failed The monitor has stopped: the disk is full"),
        (CALM, {"outage": "no broker"}, "bad", "Source down The source cannot be read: no broker"),
        (CALM, {"last_row_time": 86_400}, "doubt", "Silent No data has arrived since 1970-01-02 00:00:00 UTC."),
        ([closed(0, blind=["fee"])], {}, "doubt", "Blind Even a gross change would pass unseen in 'fee'."),
        (THIN, {}, "doubt", "No verdict The last window had too few rows to be judged."),
        ([closed(4, 2)], {}, "doubt", "Drift No incident is open, but the last window drifted in price: median 1 → 4"),
        (
            [closed(3, 5, 3)],
            {"incident": None, "accepted": True},
            "doubt",
            "Accepted The latest windows are the new normal. None has closed since.",
        ),
        (
            CALM,
            {"overdue": True},
            "bad",
            "Overdue Rows arrive, but no window closes: their times are stuck or wrong.",
        ),
        ([closed(3, 5, 3), closed(4, 0.2, 3)], {}, "bad", "Alarm Drift since row 300 in price: median 1 → 3"),
        ([closed(3, 0.9, 3)], {}, "bad", "Alarm Drift since row 300 in 'price'."),
        (CALM, {"incident": Incident(7, ["fee"])}, "bad", "Alarm Drift since row 7 in 'fee'."),
        (
            [closed(3, 5, 3), closed(4)],
            {"alarms": 1},
            "calm",
            "OK No drift now, after one incident. It was in price: median 1 → 3",
        ),
    ],
)
def test_a_page_leads_with_the_state_now(windows, status, tone, sentence):
    assert banners(StatusPages([shown(windows, **status)])("/"))[0] == (tone, sentence)


def test_a_failure_does_not_hide_an_open_alarm():
    page = StatusPages([shown([closed(3, 5, 3)], failure="gone")])("/")
    assert [text.split()[0] for _, text in banners(page)] == ["Failed", "Alarm"]


def test_a_new_fault_is_told_during_an_old_incident():
    page = StatusPages([shown([closed(3, 5, 3)], last=closed(9, 7, 3, "fee"))])("/")
    assert banners(page)[1] == ("bad", "New The last window also drifted in fee: median 1 → 9")


def test_the_open_incident_is_shown_and_after_it_is_accepted_the_worst():
    windows = [closed(0, 50, 0), closed(1), closed(2, 3, 2, "fee")]
    assert "The open incident, #2 Window 2" in words(StatusPages([shown(windows)])("/"))
    assert "The worst incident, #1 Window 0" in words(StatusPages([shown(windows, incident=None)])("/"))


def test_hidden_values_stay_out_of_the_overview_and_of_failures():
    secret = shown([closed(4711, 5, 0)], hide_values=True, name="a", failure="cannot parse 'secret'", outage="secret")
    site = StatusPages([secret, shown(CALM, name="b")])
    for page in site("/"), site("/monitor-a"):
        assert "price: the median moved" in page
        assert not re.search("secret|4711", page)


@pytest.fixture
def shop(tmp_path):
    """The arguments of a monitor whose inbox holds three drifted windows."""
    write(sales(5000, 0), tmp_path / "reference.parquet")
    write(sales(1500, 1).assign(shop="moon"), tmp_path / "inbox" / "1.parquet")
    return ["monitor", tmp_path / "reference.parquet", tmp_path / "inbox", "--window", 500]


@pytest.mark.slow
def test_a_signal_ends_with_a_report_and_a_restart_keeps_the_history(shop, tmp_path):
    port, report = free_port(), tmp_path / "report.html"
    argv = command(*shop, "--state", tmp_path / "state", "--report", report)
    with running([*argv, "--follow", "--listen", port], stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: "#1 row 0 ▲ open 3 " in words(get(port, "/")[1]))
        process.terminate()
        assert process.communicate(timeout=60)[1].splitlines()[-1] == f"Report: {report}"
        assert process.returncode == 0
    text = words(report.read_text())
    assert "Alarm Drift since row 0 in shop: new value 'moon'" in text
    assert "Before and now" in text

    subprocess.run([*argv, "--hide-values"], check=True, timeout=120)
    text = words(report.read_text())
    assert "Alarm Drift since row 0 in shop: new values (0% → 100%)" in text
    assert "#1 row 0 ▲ open 3 " in text
    assert "moon" not in text


@pytest.mark.slow
def test_an_unwritable_report_is_refused_before_any_work(shop, tmp_path):
    argv = command(*shop, "--state", tmp_path / "state", "--report", tmp_path / "absent" / "report.html")
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"error: cannot write {tmp_path}/absent/report.html: No such file or directory\n"
    assert not (tmp_path / "state").exists()


@pytest.mark.slow
def test_a_failed_run_replaces_the_last_report(tmp_path):
    (report := tmp_path / "report.html").write_text("All is well.")
    argv = command("monitor", tmp_path / "absent.parquet", tmp_path, "--report", report)
    assert subprocess.run(argv, capture_output=True, timeout=120).returncode == 2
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
    with running(command("serve", tmp_path / "serve.yml")):
        eventually(lambda: all("▲ open 3 " in words(get(port, f"/monitor-{n}")[1]) for n in ("private", "public")))
        assert "moon" not in get(port, "/monitor-private")[1]
        overview = get(port, "/")[1]
    assert [text.partition("shop: ")[2] for _, text in banners(overview)] == [
        "new values (0% → 100%)",
        "new value 'moon' (0% → 100%)",
    ]

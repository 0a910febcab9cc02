"""Notifications, to a webhook and a mail server on this machine."""

import email.policy
import http.server
import io
import itertools
import json
import socket
import threading
import time
from dataclasses import replace

import pytest
import requests
from aiosmtpd.controller import Controller

import driftwatch as dw
from driftwatch.errors import OptionError
from driftwatch.monitor.health import problems
from driftwatch.monitor.store import Store
from driftwatch.outputs.notifications import Apprise, Message, Undelivered, Webhook
from driftwatch.service.config import Receiver, load_config
from driftwatch.service.monitors import Served
from driftwatch.service.outbox import Outbox
from tests.service.fakes import monitor
from tests.support import free_port, sales

CONSOLE = "https://watch.example.com"
HOSTILE = Message("1", "opened", "a\r\nBcc: x@example.com", {"id": 4}, "new value '@all <b>[a](b)'", f"{CONSOLE}/x")


@pytest.fixture
def hook():
    """A server that answers with its `status`, and keeps the bodies that it takes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received += [body] if server.status == 200 else []
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.received, server.url = 200, [], f"http://127.0.0.1:{server.server_port}/hunter2"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def outbox_of(watched, folder, hide_values=False, **receivers):
    """The served monitor, and a function that lets its outbox work for some seconds."""
    outbox = Outbox([Receiver(key, send) for key, send in receivers.items()], folder)
    served, clock = Served(watched, hide_values, outbox=outbox), itertools.count(time.time())

    def work(seconds=1):
        for now in itertools.islice(clock, seconds):
            outbox.step(served, CONSOLE, now)

    return served, work


def test_each_event_arrives_once_through_an_outage_of_one_receiver_and_a_restart(hook, tmp_path, caplog):
    shop, others = dw.Monitor(sales(5000, 0), name="shop", window=500, state=tmp_path), []
    receivers = {"hook": Webhook(hook.url), "other": others.append}
    served, work = outbox_of(shop, tmp_path, **receivers)
    hook.status = 503
    shop.update(sales(1500, 1).assign(shop="moon"))
    shop.update(sales(1500, 2).assign(shop="moon", express=True))
    work(4)
    assert [message.event for message in others] == ["opened", "widened"]
    assert served.status.notifications == {"sent": 2, "failed": 3}
    [problem] = problems(served.status, True, time.time())
    assert "notify[0]: it answered with status 503" in problem.sentence
    assert "hunter2" not in caplog.text + (tmp_path / "outbox.json").read_text()

    hook.status = 200
    shop.accept()
    for _ in range(2):
        served, work = outbox_of(shop, tmp_path, **receivers)
        work(2)
    opened, widened, closed = hook.received
    assert [message["event"] for message in hook.received] == [message.event for message in others]
    assert (opened["monitor"], opened["url"]) == ("shop", f"{CONSOLE}/monitor-shop?incident=1")
    assert "'moon'" in opened["summary"]
    assert widened["summary"].startswith("New: 'express'")
    assert (closed["event"], closed["incident"]["id"], "accept" in closed["summary"]) == ("closed", 1, True)
    assert served.status.undelivered is None


def test_a_corrected_address_gets_what_waited_and_an_added_one_no_history(tmp_path):
    shop, corrected, added = dw.Monitor(sales(5000, 0), window=500, state=tmp_path), [], []
    outbox_of(shop, tmp_path, mistyped=None)
    shop.update(sales(1500, 1).assign(shop="moon"))
    outbox_of(shop, tmp_path, hide_values=True, corrected=corrected.append, added=added.append)[1]()
    assert ([message.event for message in corrected], added) == (["opened"], [])
    assert "shop" in corrected[0].summary
    assert "moon" not in repr(corrected)


def test_a_state_that_begins_anew_is_told_from_its_first_event():
    def broken_and_accepted():
        shop = dw.Monitor(sales(5000, 0), window=500)
        shop.update(sales(1500, 1).assign(shop="moon"))
        shop.accept()
        return shop.store

    orders, received = monitor(), []
    work = outbox_of(orders, None, to=received.append)[1]
    for store in broken_and_accepted(), Store(), broken_and_accepted():
        orders.store = store
        work()
    assert [message.event for message in received] == ["opened", "closed"] * 2


def test_only_a_problem_that_lasts_is_told_and_once(tmp_path):
    orders, received = monitor(), []
    work = outbox_of(orders, tmp_path, hide_values=True, to=received.append)[1]
    for failure, seconds in ("bad value 'moon'", 3), (None, 20), ("bad value 'moon'", 20), (None, 2), ("again", 20):
        orders.status = replace(orders.status, failure=failure)
        work(seconds)
    assert [(message.event, message.incident) for message in received] == [("unhealthy", None)]
    assert received[0].summary.startswith("The monitor has stopped. The reason is in the log")

    orders = monitor(ready=False)
    work = outbox_of(orders, tmp_path, to=received.append)[1]
    work(20)
    assert len(received) == 1
    orders.ready = True
    work(20)
    assert [message.event for message in received] == ["unhealthy", "recovered"]


@pytest.mark.slow
def test_a_redirect_and_a_closed_port_are_failures_without_the_address(hook, caplog):
    hook.status, closed = 302, f"127.0.0.1:{free_port()}/hunter2"
    for sink, reason in (
        (Webhook(hook.url), "status 302"),
        (Webhook(f"http://{closed}"), "Connection refused"),
        (Apprise(f"json://{closed}"), "could not send"),
    ):
        with pytest.raises(Undelivered, match=reason):
            sink(HOSTILE)
    assert "hunter2" not in caplog.text


def test_users_text_stays_text_in_a_mail():
    mails = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    server.start()
    try:
        Apprise(f"mailto://127.0.0.1:{server.port}?from=dw@example.com&to=ops@example.com&mode=insecure")(HOSTILE)
    finally:
        server.stop()
    [(recipients, mail)] = mails
    assert (recipients, mail["Bcc"], mail.get_content_type()) == (["ops@example.com"], None, "text/plain")
    assert mail["Subject"].endswith("incident 4")
    text = mail.get_content()
    assert "@all" not in text
    assert text.replace("\u200b", "").splitlines() == [f"Opened. {HOSTILE.summary}", HOSTILE.url]


@pytest.fixture
def posted(monkeypatch):
    """What Apprise would post to a service whose host is fixed. Nothing leaves the process."""
    bodies = []

    def send(adapter, request, **_):
        bodies.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response.raw, response.request = 200, io.BytesIO(b"ok"), request
        return response

    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a request got past the stand-in"))
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    return bodies


def test_closing_an_incident_resolves_its_page_and_no_other(posted):
    for message in HOSTILE, replace(HOSTILE, event="closed", summary="Over."), replace(HOSTILE, incident={"id": 5}):
        Apprise("pagerduty://integration@key")(message)
    assert [body["event_action"] for body in posted] == ["trigger", "resolve", "trigger"]
    assert posted[0]["dedup_key"] == posted[1]["dedup_key"] != posted[2]["dedup_key"]


def test_slack_gets_no_markup(posted):
    Apprise("slack://T1/B1/abc")(replace(HOSTILE, summary="<!channel> *now*"))
    [body] = posted
    assert body["mrkdwn"] is False
    assert "&lt;\u200b!channel&gt; *now*" in body["attachments"][0]["text"]


@pytest.mark.parametrize("item", ["{webhook: 'ftp://hunter2'}", "nothing://hunter2", "{slack: hunter2}", "[hunter2]"])
def test_a_bad_receiver_is_refused_without_its_address(tmp_path, item):
    (config := tmp_path / "serve.yml").write_text(f"monitors: [{{name: a, reference: r, source: s, notify: [{item}]}}]")
    with pytest.raises(OptionError, match=r"line 1: monitors\[0\].notify\[0\]: expected") as raised:
        load_config(config)
    assert "hunter2" not in str(raised.value)

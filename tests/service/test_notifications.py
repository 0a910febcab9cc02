"""Notifications, to a webhook and a mail server on this machine."""

import email.policy
import http.server
import io
import itertools
import json
import re
import socket
import sys
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
import requests
from aiosmtpd.controller import Controller

import driftwatch as dw
from driftwatch.errors import OptionError
from driftwatch.monitor.health import problems
from driftwatch.monitor.journal import IncidentEvent, IncidentRecord
from driftwatch.monitor.store import Store
from driftwatch.outputs.notifications import Apprise, Message, Receiver, Refused, Undelivered, Webhook
from driftwatch.service.config import load_config
from driftwatch.service.logs import json_logs
from driftwatch.service.monitors import Served
from driftwatch.service.outbox import Outbox
from tests.service.fakes import monitor, window
from tests.support import free_port, sales

CONSOLE = "https://watch.example.com"
HOSTILE = Message("1", "opened", "a\r\nBcc: x@example.com", {"id": 4}, "new value '@all <b>[a](b)'", f"{CONSOLE}/x")
HOSTILE = replace(HOSTILE, thread="incident 4")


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


@pytest.fixture
def logged(monkeypatch):
    """A function that gives all that the service's log has been told, by any library."""
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    with json_logs(str):
        yield log.getvalue


def outbox_of(watched, folder, hide_values=False, show_values=False, severity="shifted", **senders):
    """The served monitor, and a function that lets its outbox work for some seconds."""
    keys = {"show_values": show_values, "severity": severity}
    outbox = Outbox([SimpleNamespace(key=key, send=send, **keys) for key, send in senders.items()], folder)
    served, clock = Served(watched, hide_values, outbox=outbox), itertools.count(time.time())

    def work(seconds=1):
        for now in itertools.islice(clock, seconds):
            outbox.step(served, CONSOLE, now)

    return served, work


@pytest.mark.slow
def test_each_event_arrives_once_through_an_outage_of_one_receiver_and_a_restart(hook, tmp_path, logged):
    shop, others = dw.Monitor(sales(5000, 0), name="shop", window=500, state=tmp_path), []
    receivers = {"hook": Webhook(hook.url), "other": others.append, "show_values": True}
    served, work = outbox_of(shop, tmp_path, **receivers)
    hook.status = 503
    shop.update(sales(1500, 1).assign(shop="moon"))
    shop.update(sales(1500, 2).assign(shop="moon", express=True))
    work(4)
    assert [message.event for message in others] == ["opened", "widened"]
    assert served.status.notifications == {"sent": 2, "failed": 3, "refused": 0}
    [problem] = problems(served.status, True, time.time())
    assert "notify[0]: it answered with status 503" in problem.sentence
    assert "hunter2" not in logged() + (tmp_path / "outbox.json").read_text()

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
    outbox_of(shop, tmp_path, corrected=corrected.append, added=added.append)[1]()
    assert ([message.event for message in corrected], added) == (["opened"], [])
    assert "shop" in corrected[0].summary
    assert "moon" not in repr(corrected)


@pytest.mark.slow
def test_a_state_that_begins_anew_is_told_from_its_first_event():
    def broken_and_accepted():
        shop = dw.Monitor(sales(5000, 0), window=500)
        shop.update(sales(1500, 1).assign(shop="moon"))
        shop.accept()
        return shop.store

    orders, received = monitor(), []
    work = outbox_of(orders, None, to=received.append)[1]
    for store in broken_and_accepted(), Store(), broken_and_accepted(), broken_and_accepted():
        orders.store = store
        work()
    assert [message.event for message in received] == ["opened", "closed"] * 3
    assert len({message.id for message in received}) == 6
    assert all(re.fullmatch(r"incident 1 of \d{4}-\S+Z", message.thread) for message in received)


@pytest.mark.slow
@pytest.mark.parametrize(("show_values", "hide_values"), [(False, False), (True, False), (True, True)])
def test_values_go_only_to_a_receiver_that_asks_even_if_they_waited_for_another(tmp_path, show_values, hide_values):
    shop, received = dw.Monitor(sales(5000, 0), window=500, state=tmp_path), []
    failed = SimpleNamespace(status=replace(shop.status, failure="bad value 'moon'"), ready=True, store=shop.store)
    outbox_of(failed, tmp_path, show_values=True, unreachable=None)[1](10)
    shop.update(sales(1500, 1).assign(shop="moon"))
    outbox_of(failed, tmp_path, hide_values, show_values, to=received.append)[1]()
    assert [(message.event, message.severity) for message in received] == [
        ("unhealthy", "broken"),
        ("opened", "broken"),
    ]
    assert ["moon" in repr(message) for message in received] == [show_values and not hide_values] * 2
    assert "0% -> 100%" in received[1].summary


def test_a_receiver_of_what_is_broken_hears_of_a_thing_from_when_it_breaks_until_it_ends():
    def event(number, id, kind, severity):
        course = {"end": 1, "first_window": 0, "last_window": 0, "exhibit": 0}
        return IncidentEvent(number, kind, IncidentRecord(0, ["price"], id=id, severity=severity, **course), None, None)

    steps = [(1, "opened", "shifted"), (1, "closed", "shifted")]
    steps += [(2, "opened", "shifted"), (2, "widened", "broken"), (2, "widened", "broken"), (2, "closed", "shifted")]
    events, orders, received = [event(number, *step) for number, step in enumerate(steps, 1)], monitor(), []
    orders.store = SimpleNamespace(events=lambda after: events[max(after, 0) :])
    work = outbox_of(orders, None, severity="broken", pager=received.append)[1]
    too_few = window(status="too_few_rows")
    for status, seconds in ({"last": too_few}, 3700), ({}, 10), ({"failure": "disk full"}, 10), ({}, 10):
        orders.status = monitor(**status).status
        work(seconds)
    assert [message.event for message in received] == ["opened", "widened", "closed", "unhealthy", "recovered"]
    assert {message.thread for message in received} == {"incident 2", "health"}


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_refused_message_is_set_aside_and_shown_and_holds_up_no_other(hook, tmp_path, logged, monkeypatch, scheme):
    address = hook.url.replace("http", scheme)
    send = Receiver.model_validate({"webhook": address} if scheme == "http" else address).send
    shop = dw.Monitor(sales(5000, 0), window=500, state=tmp_path)
    served, work = outbox_of(shop, tmp_path, to=send)
    shop.update(sales(1500, 1).assign(shop="moon"))
    for hook.status in 429, 400:
        work()
    hook.status = 200
    shop.dismiss()
    work(400)
    assert ["dismiss" in str(message) for message in hook.received] == [True]
    assert served.status.notifications == {"sent": 1, "failed": 1, "refused": 1}
    assert "It is set aside" in logged()
    assert "hunter2" not in logged()

    served, work = outbox_of(shop, tmp_path, to=send)
    [problem] = problems(served.status, True, time.time())
    assert "notify[0] refused the message 'opened' on incident 1" in problem.sentence
    assert "status 400" in problem.sentence
    monkeypatch.setattr("driftwatch.service.outbox.REFUSAL_SECONDS", 5)
    work(10)
    assert problems(served.status, True, time.time()) == []


def test_a_day_of_errors_sets_a_message_aside_but_a_day_without_an_answer_does_not(hook, monkeypatch):
    monkeypatch.setattr("driftwatch.service.outbox._GIVE_UP_SECONDS", 10)
    hook.status = 500
    for url, refused in (hook.url, 1), (f"http://127.0.0.1:{free_port()}", 0):
        served, work = outbox_of(monitor(failure="disk full"), None, to=Webhook(url))
        work(12)
        assert "refused the message" not in served.status.undelivered
        work(30)
        assert served.status.notifications["refused"] == refused
        assert ("refused the message" in served.status.undelivered) == bool(refused)


def test_a_receiver_that_hangs_is_waited_for_once_and_not_by_each_table(monkeypatch):
    monkeypatch.setattr("driftwatch.outputs.notifications.TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("driftwatch.outputs.notifications._resting_until", {})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for reason in "TimeoutError", "not answered in time", "not answered in time":
            with pytest.raises(Undelivered, match=reason):
                Receiver(webhook=f"http://127.0.0.1:{silent.getsockname()[1]}").send(HOSTILE)


def test_only_a_problem_that_lasts_is_told_and_once(tmp_path):
    orders, received = monitor(), []
    work = outbox_of(orders, tmp_path, to=received.append)[1]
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
def test_a_redirect_and_a_closed_port_are_failures_without_the_address(hook, logged):
    hook.status, closed = 302, f"127.0.0.1:{free_port()}/hunter2"
    for sink, reason in (
        (Webhook(hook.url), "status 302"),
        (Webhook(f"http://{closed}"), "Connection refused"),
        (Apprise(f"json://{closed}"), "could not send it .the connection failed"),
    ):
        with pytest.raises(Undelivered, match=reason):
            sink(HOSTILE)
    assert "hunter2" not in logged()


@pytest.fixture
def mail_server():
    """It keeps the `mails` that it takes, and gives some recipients the `replies` that are listed for them, in turn."""

    class Handler:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if replies := controller.replies.get(address):
                return replies.pop(0)
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            controller.mails.append((envelope.rcpt_tos, mail))
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    controller.mails, controller.replies = [], {}
    controller.url = f"mailto://127.0.0.1:{controller.port}?from=dw@example.com&mode=insecure&to=ops@example.com"
    controller.start()
    yield controller
    controller.stop()


@pytest.mark.parametrize(
    ("other", "replies", "outcomes"),
    [
        (",bo@example.com", ["550 no such user"], [Refused]),
        (",bo@example.com", ["451 try later"] * 2, [Undelivered, Undelivered, None]),
        (",bo@example.com", ["452 mailbox full"] * 10, [Undelivered] * 9 + [Refused]),
        ("&cc=bo@example.com", ["451 try later"], [Refused]),
    ],
)
def test_one_bad_mailbox_neither_floods_nor_starves_the_others(mail_server, other, replies, outcomes, monkeypatch):
    monkeypatch.setattr("apprise.NotifyBase.throttle", lambda *_, **__: None)

    def attempt():
        try:
            send(HOSTILE)
        except Undelivered as error:
            return type(error)

    send, mail_server.replies["bo@example.com"] = Apprise(mail_server.url + other), list(replies)
    assert [attempt() for _ in outcomes] == outcomes
    reached = sorted(address for addresses, _ in mail_server.mails for address in addresses)
    assert reached == (["ops@example.com"] if outcomes[-1] else ["bo@example.com", "ops@example.com"])
    send(replace(HOSTILE, id="2"))
    assert sum("ops@example.com" in addresses for addresses, _ in mail_server.mails) == 2


def test_two_tables_whose_retries_take_turns_repeat_no_mail(mail_server, monkeypatch):
    monkeypatch.setattr("apprise.NotifyBase.throttle", lambda *_, **__: None)
    send, mail_server.replies["bo@example.com"] = Apprise(mail_server.url + ",bo@example.com"), ["451 try later"] * 4
    for id in "1212":
        with pytest.raises(Undelivered):
            send(replace(HOSTILE, id=id))
    assert len(mail_server.mails) == 2


def test_users_text_stays_text_in_a_mail(mail_server):
    Apprise(mail_server.url)(HOSTILE)
    [(recipients, mail)] = mail_server.mails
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
    for message in HOSTILE, replace(HOSTILE, event="closed", summary="Over."), replace(HOSTILE, thread="incident 5"):
        Apprise("pagerduty://integration@key")(message)
    assert [body["event_action"] for body in posted] == ["trigger", "resolve", "trigger"]
    assert posted[0]["dedup_key"] == posted[1]["dedup_key"] != posted[2]["dedup_key"]


@pytest.mark.parametrize(
    ("url", "limit", "text_of"),
    [
        ("pagerduty://integration@key", 1024, lambda body: body["payload"]["summary"]),
        ("mmost://chat.example.com/token", 4000, lambda body: body["text"]),
        ("discord://1234567890/abcdefghijklmnop", 2000, lambda body: body["content"]),
    ],
)
@pytest.mark.parametrize("name", ["price ", "価格*<"])
def test_a_long_message_keeps_to_its_services_size_and_keeps_its_link(posted, url, limit, text_of, name):
    Apprise(url)(replace(HOSTILE, monitor=name * 300, summary=f"Drift in {name * 2000}: it doubled"))
    [text] = map(text_of, posted)
    assert limit / 4 < len(text) <= limit
    assert "incident 4" in text
    assert text.endswith(f"it doubled\n{HOSTILE.url}")


def test_slack_gets_no_markup(posted):
    Apprise("slack://T1/B1/abc")(replace(HOSTILE, summary="<!channel> *now*"))
    [body] = posted
    assert body["mrkdwn"] is False
    assert "&lt;\u200b!channel&gt; *now*" in body["attachments"][0]["text"]


@pytest.mark.parametrize("item", ["{webhook: 'ftp://hunter2'}", "nothing://hunter2", "{slack: hunter2}", "[hunter2]"])
def test_a_bad_receiver_is_refused_without_its_address(tmp_path, item):
    (config := tmp_path / "serve.yml").write_text(f"monitors: [{{name: a, reference: r, source: s, notify: [{item}]}}]")
    with pytest.raises(
        OptionError, match=r"line 1: monitors\[0\].notify\[0\](: expected|.slack: there is no option)"
    ) as raised:
        load_config(config)
    assert "hunter2" not in str(raised.value)

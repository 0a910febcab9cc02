import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from driftwatch.errors import DriftwatchError
from driftwatch.options import Address
from driftwatch.service import http
from tests.service.fakes import get, monitor, series, serving


def test_a_scrape_shows_the_status_of_the_moment_and_the_port_closes_with_the_block():
    orders = monitor(rows=5)
    with serving([orders]) as address:
        assert series(get(address.port, "/metrics")[1], "rows_total") == {"orders": 5}
        orders.status = monitor(rows=9).status
        assert series(get(address.port, "/metrics?x=1")[1], "rows_total") == {"orders": 9}
    with serving([monitor("next")], address):
        assert get(address.port, "/healthz") == (200, "next: ok\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "code", "line"),
    [
        ({"ready": False}, 200, "starting"),
        ({"failure": "disk\nfull"}, 503, "failed"),
        ({"outage": "no broker"}, 503, "source_down"),
        ({"overdue": True}, 503, "overdue"),
        ({"last_row_time": 1}, 200, "stalled"),
    ],
)
def test_health_names_each_monitor_and_its_problem_but_gives_no_reason(status, code, line):
    with serving([monitor("a", **status), monitor("b")]) as address:
        assert get(address.port, "/healthz") == (code, f"a: {line}\nb: ok\n")


def test_idle_connections_make_room_for_a_scrape_and_then_time_out(monkeypatch):
    def is_closed(client):
        try:
            return client.recv(1) == b""
        except ConnectionResetError:
            return True

    monkeypatch.setattr(http, "MAX_CONNECTIONS", 5)
    with serving([monitor()]) as address, contextlib.ExitStack() as stack:

        def connect():
            client = stack.enter_context(socket.create_connection(("127.0.0.1", address.port), timeout=30))
            client.send(b"GET /met")
            return client

        first = connect()
        assert get(address.port, "/metrics")[0] == 200
        for _ in range(20):
            connect()
        assert is_closed(first)
        assert get(address.port, "/metrics")[0] == 200
        monkeypatch.setattr(http, "LONGEST_SILENCE", 0.05)
        assert is_closed(connect())


def test_a_slow_request_does_not_hold_up_a_scrape_and_a_broken_one_is_an_error_in_json(caplog):
    entered, release, orders = threading.Event(), threading.Event(), monitor()

    def incidents():
        entered.set()
        release.wait()
        raise KeyError("bug")

    orders.store = SimpleNamespace(incidents=incidents)
    with serving([orders]) as address, ThreadPoolExecutor() as pool:
        slow = pool.submit(get, address.port, "/api/v1/monitors/orders/incidents")
        try:
            assert entered.wait(60)
            assert get(address.port, "/metrics")[0] == 200
        finally:
            release.set()
        assert slow.result() == (500, '{"error": "internal error. The log has the details"}')
    assert "KeyError: 'bug'" in caplog.text


def test_a_port_in_use_is_one_clear_error():
    with (
        serving([]) as address,
        pytest.raises(DriftwatchError, match=f"cannot listen on {address}: Address already in use"),
        serving([], address),
    ):
        pass


def test_an_ipv6_address_is_served_or_clearly_refused():
    address = Address.parse("[::1]:0")
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:  # Many containers have no IPv6.
        with pytest.raises(DriftwatchError, match=r"cannot listen on \[::1\]:0"), serving([], address):
            pass
    else:
        with serving([monitor()], address) as bound:
            assert get(bound.port, "/healthz", "::1") == (200, "orders: ok\n")

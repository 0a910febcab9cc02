import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import HTMLResponse
from starlette.routing import Route

from driftwatch.errors import DriftwatchError
from driftwatch.options import Address
from driftwatch.service.http import listening
from tests.service.fakes import get, monitor, series

ANY_PORT = Address("127.0.0.1", 0)


def test_a_scrape_shows_the_status_of_the_moment_and_the_port_closes_with_the_block():
    orders = monitor(rows=5)
    with listening(ANY_PORT, [orders]) as address:
        assert series(get(address.port, "/metrics")[1], "rows_total") == {"orders": 5}
        orders.status = monitor(rows=9).status
        assert series(get(address.port, "/metrics?x=1")[1], "rows_total") == {"orders": 9}
        assert get(address.port, "/")[0] == 404
    with listening(address, [monitor("next")]):
        assert get(address.port, "/healthz") == (200, "next: ok\n")


@pytest.mark.parametrize(
    ("status", "code", "line"),
    [
        ({"ready": False}, 200, "starting"),
        ({"failure": "disk\nfull"}, 503, r"failed: disk\nfull"),
        ({"outage": "no broker"}, 503, "source is down: no broker"),
    ],
)
def test_health_names_each_monitor(status, code, line):
    with listening(ANY_PORT, [monitor("a", **status), monitor("b")]) as address:
        assert get(address.port, "/healthz") == (code, f"a: {line}\nb: ok\n")


def test_pages_get_decoded_paths_and_a_broken_one_breaks_nothing_else(caplog):
    def page(request):
        return HTMLResponse({"Köln a": "<p>Köln"}[request.path_params["name"]])

    with listening(ANY_PORT, [monitor()], [Route("/{name}", page)]) as address:
        assert get(address.port, "/K%C3%B6ln%20a?q") == (200, "<p>Köln")
        assert [get(address.port, path)[0] for path in ("/a/b", "/bug", "/metrics")] == [404, 500, 200]
    assert "KeyError: 'bug'" in caplog.text


def test_a_slow_page_does_not_hold_up_a_scrape():
    entered, release = threading.Event(), threading.Event()

    def page(_):
        entered.set()
        release.wait()
        return HTMLResponse("done")

    with listening(ANY_PORT, [monitor()], [Route("/", page)]) as address, ThreadPoolExecutor() as pool:
        slow = pool.submit(get, address.port, "/")
        try:
            assert entered.wait(60)
            assert get(address.port, "/metrics")[0] == 200
        finally:
            release.set()
        assert slow.result() == (200, "done")


def test_a_port_in_use_is_one_clear_error():
    with (
        listening(ANY_PORT, []) as address,
        pytest.raises(DriftwatchError, match=f"cannot listen on {address}: Address already in use"),
        listening(address, []),
    ):
        pass


def test_an_ipv6_address_is_served_or_clearly_refused():
    address = Address.parse("[::1]:0")
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:  # Many containers have no IPv6.
        with pytest.raises(DriftwatchError, match=r"cannot listen on \[::1\]:0"), listening(address, []):
            pass
    else:
        with listening(address, [monitor()]) as bound:
            assert get(bound.port, "/healthz", "::1") == (200, "orders: ok\n")

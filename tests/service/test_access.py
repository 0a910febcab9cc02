"""Who may read and who may act. The port is always bound to loopback, whatever address its rules are told."""

import contextlib

import pytest

from driftwatch.options import Address
from driftwatch.service import access
from driftwatch.service.access import Access
from tests.service.fakes import ANY_PORT, call, monitor, serving

TOKEN = "a-token-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
EVERYWHERE = Address("0.0.0.0", 9464)
LIST, MUTE = "/api/v1/monitors", "/api/v1/monitors/orders/mute"


@contextlib.contextmanager
def guarded(address=ANY_PORT, **rules):
    """A port, and the actions that got through to its monitor."""
    orders, actions = monitor(), []
    orders.act = lambda action: actions.append(action) or action
    with serving([orders], access=Access(address, **rules)) as bound:
        yield bound.port, actions


def test_the_token_guards_everything_but_the_probes():
    with guarded(token=TOKEN) as (port, actions):
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}, {"Authorization": "Bearer é"}:
            paths = "/", "/monitor-orders", LIST, "/api/v1/openapi.json"
            assert {call(port, path, **headers).status for path in paths} == {401}
            assert "Bearer" in call(port, MUTE, {}, **headers).content["error"]
        assert [call(port, path).status for path in ("/metrics", "/healthz")] == [200, 200]
        assert not actions
        assert call(port, MUTE, {"column": "age"}, **BEARER).status == 200
        assert [action.columns for action in actions] == [["age"]]


def test_signing_in_gives_a_cookie_that_lacks_the_token_and_expires(monkeypatch):
    def sign_in():
        reply = call(port, "/monitor-orders?incident=3", f"token={TOKEN}")
        assert (reply.status, reply.headers["Location"]) == (303, "./monitor-orders?incident=3")
        assert "HttpOnly" in reply.headers["Set-Cookie"]
        return reply.headers["Set-Cookie"].partition(";")[0]

    with guarded(token=TOKEN) as (port, _):
        refused = call(port, "/", "token=wrong")
        assert (refused.status, refused.headers["Set-Cookie"]) == (401, None)
        cookie = sign_in()
        assert TOKEN not in cookie
        assert call(port, "/", Cookie=cookie).status == 200
        assert call(port, "/", Cookie=cookie.replace("=", "=9")).status == 401
        assert call(port, MUTE, {}, Cookie=cookie, Origin="http://other.example").status == 403
        monkeypatch.setattr(access, "SESSION_SECONDS", -5)
        assert call(port, "/", Cookie=sign_in()).status == 401


@pytest.mark.parametrize("token", [None, TOKEN])
def test_another_sites_page_can_neither_read_nor_act(token):
    with guarded(token=token, public_url="https://watch.example.com/drift") as (port, actions):
        for foreign in (
            {"Origin": "http://other.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": "other.example", "Origin": "http://other.example"},
        ):
            assert call(port, LIST, **BEARER, **foreign).status == 403
            assert call(port, MUTE, {}, **BEARER, **foreign).status == 403
        assert call(port, MUTE, {}, **BEARER, Sec_Fetch_Site="cross-site").status == 403
        assert not actions
        for own in {"Origin": f"http://127.0.0.1:{port}"}, {"Origin": "https://watch.example.com"}:
            assert call(port, MUTE, {}, **BEARER, **own).status == 200
        page = call(port, "/", **BEARER, Host="watch.example.com", Sec_Fetch_Site="cross-site")  # A link in a chat.
        assert page.status == 200
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_beyond_loopback_without_a_token_it_warns_and_only_reads(caplog):
    with guarded(EVERYWHERE) as (port, actions):
        hosts = "driftwatch:9464", "10.1.2.3", "driftwatch.team.svc", "other.example"
        assert [call(port, LIST, Host=host).status for host in hosts] == [200, 200, 200, 403]
        assert call(port, "/metrics", Host="other.example").status == 200
        assert "'token'" in call(port, MUTE, {}).content["error"]
    assert not actions
    assert "without a token" in caplog.text


def test_beyond_loopback_a_program_with_the_token_may_use_any_name():
    with guarded(EVERYWHERE, token=TOKEN) as (port, _):
        assert call(port, MUTE, {}, **BEARER, Host="driftwatch.team").status == 200

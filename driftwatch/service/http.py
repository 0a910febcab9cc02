"""The HTTP port: /metrics, /healthz and pages for people."""

import contextlib
import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import unquote

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from driftwatch.errors import DriftwatchError
from driftwatch.options import Address
from driftwatch.outputs.prometheus import MetricsCollector, Observable
from driftwatch.outputs.text import printable

Page = Callable[[str], str | None]

log = logging.getLogger("driftwatch")


@contextlib.contextmanager
def listening(address: Address, monitors: Iterable[Observable], page: Page | None = None) -> Iterator[Address]:
    """Serve `monitors` from a thread while the block runs, and give the address bound (port 0 picks a free one).

    `page` gets the URL-decoded path of any other request, and returns HTML or None for "not found".
    """
    site = _Site(list(monitors), page)
    try:
        server = _Server(address, site)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DriftwatchError(f"cannot listen on {address}: {reason}. Choose another host or port.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
        try:
            yield Address(address.host, server.socket.getsockname()[1])
        finally:
            server.shutdown()


class _Reply(NamedTuple):
    status: HTTPStatus
    body: str
    media_type: str = "text/plain"


class _Site:
    def __init__(self, monitors: list[Observable], page: Page | None) -> None:
        self._monitors = monitors
        self._page = page
        self._registry = CollectorRegistry()
        self._registry.register(MetricsCollector(*monitors))
        ProcessCollector(registry=self._registry)

    def reply(self, path: str) -> _Reply:
        if path == "/metrics":
            return _Reply(HTTPStatus.OK, generate_latest(self._registry).decode(), "text/plain; version=0.0.4")
        if path == "/healthz":
            return self._health()
        if self._page and (html := self._page(path)) is not None:
            return _Reply(HTTPStatus.OK, html, "text/html")
        return _Reply(HTTPStatus.NOT_FOUND, "Not found. Try /metrics or /healthz.\n")

    def _health(self) -> _Reply:
        healthy, lines = True, []
        for monitor in self._monitors:
            status = monitor.status
            healthy &= status.failure is None and status.outage is None
            if status.failure is not None:
                state = f"failed: {status.failure}"
            elif status.outage is not None:
                state = f"source is down: {status.outage}"
            else:
                state = "ok" if monitor.ready else "starting"
            lines.append(printable(f"{status.name}: {state}") + "\n")
        return _Reply(HTTPStatus.OK if healthy else HTTPStatus.SERVICE_UNAVAILABLE, "".join(lines))


class _Server(socketserver.ThreadingTCPServer):
    """Not http.server's own, which waits for a reverse DNS look-up when it binds."""

    allow_reuse_address = sys.platform != "win32"  # There it would let two processes share the port.
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: Address, site: _Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self.site = site
        super().__init__((address.host, address.port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30  # A silent client must not hold a thread for ever.

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A client that hangs up is no fault of ours.
            super().handle()

    def do_GET(self) -> None:
        path = unquote(self.path.partition("?")[0])
        try:
            reply = self.server.site.reply(path)
        except Exception:
            log.exception("cannot answer %s", printable(path))
            reply = _Reply(HTTPStatus.INTERNAL_SERVER_ERROR, "Internal error. The log has the details.\n")
        body = reply.body.encode(errors="backslashreplace")
        self.send_response(reply.status)
        self.send_header("Content-Type", f"{reply.media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Log no requests: scrapes would drown everything else."""

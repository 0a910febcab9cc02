"""The HTTP port: /metrics, /healthz and whatever routes it is given, served by uvicorn from a thread."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Sequence

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from driftwatch.errors import DriftwatchError
from driftwatch.monitor.health import Observable, problems
from driftwatch.options import Address
from driftwatch.outputs.prometheus import MetricsCollector
from driftwatch.outputs.text import printable

LONGEST_SILENCE = 60.0
"""Seconds after which a connection that sends nothing is closed."""


@contextlib.contextmanager
def listening(address: Address, monitors: Sequence[Observable], routes: Sequence[BaseRoute] = ()) -> Iterator[Address]:
    """Serve `monitors` and `routes` while the block runs, and give the address bound (port 0 picks a free one)."""
    config = uvicorn.Config(
        Starlette(routes=[*_probes(monitors), *routes]),
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        headers=[("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")],
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with _bound(address) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        try:
            yield Address(address.host, listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


def _bound(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded.
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise DriftwatchError(f"cannot listen on {address}: {reason}. Choose another host or port.") from None


def _probes(monitors: Sequence[Observable]) -> list[Route]:
    """They only read snapshots, so they run on the event loop, where no slow page can take their thread."""
    registry = CollectorRegistry()
    registry.register(MetricsCollector(*monitors))
    ProcessCollector(registry=registry)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

    async def healthz(_: Request) -> Response:
        lines, down = [], False
        for monitor in monitors:
            ready, status = monitor.ready, monitor.status
            found = problems(status, ready, time.time())
            released = {"failed": f"failed: {status.failure}", "source_down": f"source is down: {status.outage}"}
            state = released.get(found[0].name, found[0].name) if found else "ok"
            lines.append(printable(f"{status.name}: {state}") + "\n")
            down |= any(problem.down for problem in found)
        return PlainTextResponse("".join(lines), 503 if down else 200)

    return [Route("/metrics", metrics), Route("/healthz", healthz)]


class _Connection(H11Protocol):
    """uvicorn times a connection out only between requests, not while one is on its way."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timeout = self.loop.call_later(LONGEST_SILENCE, transport.abort)

    def data_received(self, data: bytes) -> None:
        self._timeout.cancel()
        self._timeout = self.loop.call_later(LONGEST_SILENCE, self.transport.abort)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timeout.cancel()
        super().connection_lost(exc)

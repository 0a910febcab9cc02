"""The web application: /metrics, /healthz, the API and the pages, behind one guard."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from prometheus_client import ProcessCollector
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driftwatch.errors import DataError, DriftwatchError, OptionError
from driftwatch.monitor.health import problems
from driftwatch.outputs.prometheus import Exported, exposition, monitor_families
from driftwatch.outputs.text import printable
from driftwatch.service import api, pages
from driftwatch.service.access import Access
from driftwatch.service.kin import is_excused
from driftwatch.service.monitors import Served
from driftwatch.service.outages import Outages
from driftwatch.sources.http.bodies import MAX_BODY_BYTES
from driftwatch.sources.http.inbox import Behind, KeyReused
from driftwatch.sources.limits import TooLarge

MAX_FORM_BYTES = 2**16
"""The limit on every body but one of rows."""
LOOK_SECONDS = 5.0
"""How often the monitors are looked at for outages."""
_LINGER_SECONDS = 5

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STATUS_OF = {TooLarge: 413, KeyReused: 409, Behind: 429, OptionError: 400, DataError: 400, DriftwatchError: 503}

_process = ProcessCollector(registry=None)


def application(monitors: Mapping[str, Served], access: Access, folder: Path | None = None) -> FastAPI:
    """Everything that one port serves. `state.monitors`, by name, is read at each request, so it may be replaced.

    Outages are remembered in the `folder`.
    """
    app = FastAPI(
        title="driftwatch",
        version="1",
        lifespan=_noting_outages,
        openapi_url=None,  # And so no pages of documentation, which load their scripts from a CDN.
        separate_input_output_schemas=False,  # Pydantic cannot derive those of output from our own serializer.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        middleware=[Middleware(_Guard, access)],
        exception_handlers=dict.fromkeys([HTTPException, RequestValidationError, DriftwatchError, Exception], _error),
    )
    app.state.monitors, app.state.access, app.state.intake = monitors, access, api.Intake()
    app.state.outages = Outages(folder)
    app.state.drawing = CapacityLimiter(1)  # However many people look at pages, they take one thread's time at most.
    app.add_route("/metrics", _metrics)
    app.add_route("/healthz", _healthz)
    app.add_route(f"{api.PREFIX}/openapi.json", _description)
    app.include_router(api.router)
    app.include_router(api.events_router)
    app.add_route("/api/{rest:any_path}", _unknown, ["GET", "POST", "PUT", "PATCH", "DELETE"])
    app.add_route("/{address:any_path}", pages.page, ["GET", "POST"])
    return app


@contextlib.asynccontextmanager
async def _noting_outages(app: FastAPI) -> AsyncIterator[None]:
    async def watch() -> None:
        while True:
            monitors, now = app.state.monitors, time.time()
            excused = {name for name, served in monitors.items() if is_excused(served, now)}
            await to_thread.run_sync(app.state.outages.note, monitors, now, excused)
            await asyncio.sleep(LOOK_SECONDS)

    task = asyncio.create_task(watch())
    yield
    task.cancel()


async def _metrics(request: Request) -> Response:
    """The probes only read snapshots, so they run on the event loop, where no slow page can take their thread."""
    access: Access = request.app.state.access
    is_trusted, url = access.trusts(request), access.public_url
    exported = [
        Exported(monitor, monitor.since, monitor.hide_values or not is_trusted, url and monitor.link(url))
        for monitor in request.app.state.monitors.values()
    ]
    page = exposition([*monitor_families(exported), *_process.collect()])
    return Response(page, media_type="text/plain; version=0.0.4")


async def _healthz(request: Request) -> Response:
    """It is open to all, so it names each problem and gives no reason, which might quote the data."""
    lines, down = [], False
    for name, monitor in request.app.state.monitors.items():
        ready = monitor.ready
        found = problems(monitor.status, ready, time.time())
        lines.append(f"{printable(name)}: {found[0].name if found else 'ok'}\n")
        down |= any(problem.down for problem in found)
    return PlainTextResponse("".join(lines), 503 if down else 200)


def _description(request: Request) -> Response:
    description = request.app.openapi() | {"security": [{"token": []}, {}]}
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for schema in description["components"]["schemas"].values():  # Some fields are stored, but never sent.
        schema["properties"] = {name: kind for name, kind in schema.get("properties", {}).items() if name[0] != "_"}
    return api.answer(description)


async def _unknown(_: Request) -> Response:
    raise HTTPException(404, f"there is no such operation. {api.PREFIX}/openapi.json describes them all")


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return api.answer({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return api.answer({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 400)
    if isinstance(error, DriftwatchError):
        status = next(status for kind, status in _STATUS_OF.items() if isinstance(error, kind))
        return api.answer({"error": str(error)}, status, {"Retry-After": "1"} if status in (429, 503) else None)
    return api.answer({"error": "internal error. The log has the details"}, 500)


class _Guard:
    """Applies the rules of access, the limit on bodies and the security headers to every request."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        if scope["path"].startswith("/api/"):
            scope["path"] = scope["path"].removesuffix("/")
        exchange = _Exchange(scope, receive, send)
        request = Request(scope, exchange.receive)
        with contextlib.suppress(ClientDisconnect):
            try:
                response = await self._access.intercept(request)
            except HTTPException as error:
                response = await _error(request, error)
            await (response or self._app)(scope, exchange.receive, exchange.send)


class _Exchange:
    """The two directions of one request."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        is_rows = scope["path"].startswith("/api/") and scope["path"].endswith("/rows")
        self._limit = MAX_BODY_BYTES if is_rows else MAX_FORM_BYTES
        self._declared = int(Request(scope).headers.get("content-length", 0))
        self._received, self._unread = 0, scope["method"] == "POST"

    async def receive(self) -> Message:
        self._check(self._declared)
        message = await self._next()
        self._check(self._received)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS)
        elif self._unread and not message.get("more_body"):
            # Most clients read no answer before they have sent all. Closing now would hide the refusal from them.
            await self._send({**message, "more_body": True})
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while self._unread:
                        await self._next()
            message = {"type": "http.response.body"}
        await self._send(message)

    async def _next(self) -> Message:
        message = await self._receive()
        self._received += len(message.get("body", b""))
        self._unread = message.get("more_body", False)
        return message

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise HTTPException(413, f"the body is over the limit of {self._limit:,} bytes")

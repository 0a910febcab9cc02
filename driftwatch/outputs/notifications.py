"""Messages about incidents and health, and the receivers that take them. Their addresses are secrets."""

import hashlib
import http.client
import json
import logging
import re
import time
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field, PrivateAttr, model_validator

from driftwatch.errors import DriftwatchError, OptionError
from driftwatch.outputs.text import printable, short
from driftwatch.results import Sentence, Severity
from driftwatch.sources.extras import require

Event = Literal["opened", "widened", "closed", "unhealthy", "recovered"]
ENDINGS: tuple[Event, ...] = ("closed", "recovered")

TIMEOUT_SECONDS = 10
REST_SECONDS = 45
"""For how long a receiver that has hung is not tried, by any monitor: they would all wait for it, one after another."""
_resting_until: dict[str, float] = {}

_ZERO_WIDTH_SPACE = "\u200b"
_NO_CONNECTION = "the connection failed"
_PARTIAL_ATTEMPTS = 10
_SHORTEST_TEXT, _TITLE_MARKUP = 16, 16


class Undelivered(DriftwatchError):
    """A receiver did not take a message. The reason never holds its address."""


class Unreachable(Undelivered):
    """It gave no answer, so the fault is not in the message."""


class Refused(Undelivered):
    """It never will take this one, so trying again would only hold up the next."""


@dataclass(frozen=True)
class Message:
    """What a webhook gets. A message that is sent again has the same `id`, and all about one thing share a `thread`."""

    id: str
    event: Event
    monitor: str
    incident: dict[str, Any] | None
    summary: Sentence
    url: str
    severity: Severity | None = None
    thread: str = "health"
    monitors: Sequence[str] = ()
    """All that the fault reaches, with `monitor` first."""


class Receiver(BaseModel, extra="forbid"):
    """An item of `notify`: a `webhook`, or an Apprise `url`. It is told of what has at least its `severity`."""

    webhook: str | None = Field(None, repr=False)
    url: str | None = Field(None, repr=False)
    show_values: bool = False
    severity: Severity = "shifted"
    _sink: Callable[[Message], None] = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _from_url_alone(cls, item: Any) -> Any:
        return {"url": item} if isinstance(item, str) else item

    @model_validator(mode="after")
    def _connect(self) -> Self:
        if (self.webhook is None) == (self.url is None):
            raise OptionError("expected {webhook: URL}, an Apprise URL, or {url: URL}")
        self._sink = Webhook(self._address) if self.webhook else Apprise(self._address)
        return self

    @property
    def _address(self) -> str:
        return (self.webhook or self.url or "").strip()

    @property
    def key(self) -> str:
        """What it is stored under, in place of its address."""
        return hashlib.sha256(self._address.encode(errors="replace")).hexdigest()[:16]

    def send(self, message: Message) -> None:
        began = time.monotonic()
        if began < _resting_until.get(self.key, 0):
            raise Unreachable("it has not answered in time")
        try:
            self._sink(message)
        except Unreachable:
            if time.monotonic() - began > TIMEOUT_SECONDS / 2:
                _resting_until[self.key] = time.monotonic() + REST_SECONDS
            raise


class Webhook:
    """Posts each message as JSON. Only a status of 2xx counts: a redirect would turn the POST into a GET."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable or not re.fullmatch(r"[!-~]+", url):
            raise OptionError("expected a URL that starts with http:// or https://, in ASCII and without spaces")
        login, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        self._headers = {"Content-Type": "application/json", "User-Agent": "driftwatch"}
        if login:
            self._headers["Authorization"] = "Basic " + b64encode(unquote(login).encode()).decode()

    def __call__(self, message: Message) -> None:
        request = urllib.request.Request(self._url, json.dumps(asdict(message)).encode(), self._headers)
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            failure = Refused if _is_final_in_http(error.code) else Undelivered
            raise failure(f"it answered with status {error.code}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            reason = cause.strerror if isinstance(cause, ConnectionError) else None
            raise Unreachable(reason or type(cause).__name__) from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


@dataclass
class _Delivery:
    """Of one message, to a URL that may have several recipients."""

    attempts: int = 0
    reached: set[str] = field(default_factory=set)


class Apprise:
    """Sends each message as plain text to Slack, e-mail, PagerDuty or whatever else an Apprise URL names."""

    def __init__(self, url: str) -> None:
        apprise = require("apprise", "notify", "an Apprise URL")
        # Only its log says why a message failed. That also quotes the address, so it must reach no other log.
        logging.getLogger("apprise").setLevel(logging.DEBUG)
        logging.getLogger("apprise").propagate = False
        if url.startswith("pagerduty://") and "action=" not in url:  # Or closing an incident would page again.
            url += ("&" if "?" in url else "?") + "action=map"
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="driftwatch", app_desc="driftwatch"))
        if not self._service.add(url) or len(self._service) != 1:
            raise OptionError("expected one URL that Apprise knows, such as slack://..., or {webhook: URL}")
        self._unfinished: dict[str, _Delivery] = {}
        """By the messages' ids. The tables of a lake share a receiver, so their retries take turns."""
        self._reached: set[str] = set()
        # Apprise forgets between calls which recipients it has reached, so a retry would repeat the message to them.
        self._plugin = self._service[0]
        self._plugin.is_delivered = lambda key, per_message=False: not per_message and repr(key) in self._reached
        self._plugin.mark_delivered = lambda key, per_message=False: self._reached.add(repr(key))
        self._plugin.overflow_mode = apprise.OverflowMode.TRUNCATE

    def __call__(self, message: Message) -> None:
        delivery = self._unfinished.pop(message.id, _Delivery())
        delivery.attempts += 1
        self._reached = delivery.reached
        title, body = self._fitted(message)
        kind = "success" if message.event in ENDINGS else "failure"
        options = {"body_format": "text", "timeout": 3 * TIMEOUT_SECONDS, "log_level": logging.DEBUG}
        with self._service.notify(body, title, kind, **options) as result:
            if result:
                return
            failures = dict(_failures(entry.message for entry in result.logs()))
        whom = " to all its recipients" if self._reached else ""
        reason = f"Apprise could not send it{whom} ({', '.join(failures) or 'apprise -vv shows why'})"
        is_final = bool(failures) and all(failures.values())
        if is_final or (self._reached and delivery.attempts >= _PARTIAL_ATTEMPTS):  # The others wait for the next.
            raise Refused(reason)
        self._unfinished[message.id] = delivery
        has_answered = any(failure != _NO_CONNECTION for failure in failures)
        raise Undelivered(reason) if has_answered else Unreachable(reason)

    def _fitted(self, message: Message) -> tuple[str, str]:
        """A title and a body within the service's limits. Apprise would cut the end off, where the link is."""
        from apprise.conversion import convert_between

        def size(text: str) -> int:
            return len(convert_between("text", self._plugin.resolve_format("text"), text).encode())

        def shortened(text: str, room: int) -> str:
            length = min(len(text), room)
            while length > _SHORTEST_TEXT and size(short(text, length)) > room:
                length = length * 9 // 10
            return short(text, max(length, _SHORTEST_TEXT))

        room = self._plugin.body_maxlen - _TITLE_MARKUP - size(f"\n{message.url}")
        # All messages about one thing have one title, by which mail is threaded and a page is resolved.
        title = f"driftwatch: {as_text(message.monitor)}, {message.thread}"
        title = shortened(title, min(self._plugin.title_maxlen or room, room * 2 // 3))
        text = shortened(f"{message.event.title()}. {as_text(message.summary)}", room - size(title))
        return title, f"{text}\n{message.url}"


def _is_final_in_http(status: int) -> bool:
    return 400 <= status < 500 and status not in (408, 425, 429)


def _failures(log: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Those in Apprise's log, without its words, and whether a retry would end in the same way."""
    for line in log:
        if line.startswith("SMTP recipient"):  # The mail itself went out, and a retry would repeat it.
            yield "a copy was refused", True
        elif line.startswith("Socket Exception") and (reply := re.search(r"\(([45]\d\d), ", line)):
            yield f"SMTP reply {reply[1]}", reply[1].startswith("5")
        elif line.startswith("Socket Exception"):
            yield _NO_CONNECTION, False
        elif line.startswith("Failed") and (status := re.search(r"error=(\d+)", line)):
            yield f"status {status[1]}", _is_final_in_http(int(status[1]))


def as_text(text: str) -> str:
    r"""One line in which no chat finds a mention, a tag or a link. Apprise escapes the rest for each service.

    >>> as_text("@all <!here> [a](b)\nBcc: me")
    '@\u200ball <\u200b!here> [a]\u200b(b)\\nBcc: me'
    """
    return re.sub(r"[@<](?=\S)|\](?=\()", rf"\g<0>{_ZERO_WIDTH_SPACE}", printable(text))

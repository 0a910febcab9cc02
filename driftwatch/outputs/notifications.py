"""Messages about incidents and health, and the sinks that deliver them. Their addresses are secrets."""

import http.client
import json
import logging
import re
import urllib.error
import urllib.request
from base64 import b64encode
from dataclasses import asdict, dataclass
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from driftwatch.errors import DriftwatchError, OptionError
from driftwatch.outputs.text import printable
from driftwatch.sources.extras import require

Event = Literal["opened", "widened", "closed", "unhealthy", "recovered"]

TIMEOUT_SECONDS = 10

_ZERO_WIDTH_SPACE = "\u200b"


class Undelivered(DriftwatchError):
    """A receiver did not take a message. The reason never holds its address."""


@dataclass(frozen=True)
class Message:
    """What a webhook gets. A message that is sent again has the same `id`."""

    id: str
    event: Event
    monitor: str
    incident: dict[str, Any] | None
    summary: str
    url: str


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
            raise Undelivered(f"it answered with status {error.code}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            reason = cause.strerror if isinstance(cause, ConnectionError) else None
            raise Undelivered(reason or type(cause).__name__) from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


class Apprise:
    """Sends each message as plain text to Slack, e-mail, PagerDuty or whatever else an Apprise URL names."""

    def __init__(self, url: str) -> None:
        apprise = require("apprise", "notify", "an Apprise URL")
        logging.getLogger("apprise").disabled = True  # Its warnings quote the address.
        if url.startswith("pagerduty://") and "action=" not in url:  # Or closing an incident would page again.
            url += ("&" if "?" in url else "?") + "action=map"
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="driftwatch", app_desc="driftwatch"))
        if not self._service.add(url) or len(self._service) != 1:
            raise OptionError("expected one URL that Apprise knows, such as slack://..., or {webhook: URL}")

    def __call__(self, message: Message) -> None:
        # All messages about one thing have one title, by which mail is threaded and a page is resolved.
        subject = f"incident {message.incident['id']}" if message.incident else "health"
        title = f"driftwatch: {as_text(message.monitor)}, {subject}"
        kind = "success" if message.event in ("closed", "recovered") else "failure"
        body = f"{message.event.title()}. {as_text(message.summary)}\n{message.url}"
        if not self._service.notify(body, title, kind, body_format="text", timeout=3 * TIMEOUT_SECONDS):
            raise Undelivered("Apprise could not send it; 'apprise -vv -b test URL' shows why")


def as_text(text: str) -> str:
    r"""One line in which no chat finds a mention, a tag or a link. Apprise escapes the rest for each service.

    >>> as_text("@all <!here> [a](b)\nBcc: me")
    '@\u200ball <\u200b!here> [a]\u200b(b)\\nBcc: me'
    """
    return re.sub(r"[@<](?=\S)|\](?=\()", rf"\g<0>{_ZERO_WIDTH_SPACE}", printable(text))

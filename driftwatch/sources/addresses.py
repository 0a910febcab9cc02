"""Taking a URL apart, and showing one without its secrets."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

# People paste passwords that hold / or @ as they are, and a ? may be part of a glob, so `urlsplit` will not do.
_URL = re.compile(
    r"""(?xs) (?P<scheme>[A-Za-z][\w+.:-]+?) ://
    (?: (?P<user>[^/:?]*) (?: : (?P<password> (?:(?!\?[\w-]+=)[^@])* (?:@[^/@?]*)* ) )? @ (?!v\d+(?:\?|$)) )?
    (?P<path>.*?) (?: \? (?P<query>[\w.-]+=.*) )?"""
)


@dataclass(frozen=True)
class Url:
    scheme: str
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)
    path: str
    """From the host or the bucket on, as it was written."""
    query: str = field(repr=False)

    @property
    def parameters(self) -> dict[str, str]:
        """The query, decoded. A + stays a +, as someone who types SQL or pastes a key expects."""
        pairs = (pair.partition("=") for pair in re.split(r"&(?=[\w.-]+=)", self.query) if pair)
        return {name: unquote(value) for name, _, value in pairs}


def parse_url(address: object) -> Url | None:
    """The parts of `address`, if it is a URL."""
    if not (match := isinstance(address, str) and _URL.fullmatch(address)):
        return None
    user, password = (part and unquote(part) for part in match.group("user", "password"))
    return Url(match["scheme"].lower(), user, password, match["path"], match["query"] or "")


def scheme_of(address: object) -> str | None:
    return url.scheme if (url := parse_url(address)) else None


def redact(address: str) -> str:
    """An address as it may be shown or stored: a URL loses its credentials, and all parameters but ``table``.

    >>> redact("s3://key:p@ss@lake/sales?X-Amz-Signature=1f"), redact("a:b@c")
    ('s3://lake/sales', 'a:b@c')
    >>> redact("postgresql://me@db:5432/shop?password=x&table=orders")
    'postgresql://db:5432/shop?table=orders'
    """
    if not (url := parse_url(address)):
        return address
    table = url.parameters.get("table")
    return f"{url.scheme}://{url.path}" + (f"?table={table}" if table else "")

"""Files on a local disk or in S3, behind one interface."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

import pyarrow as pa

from driftwatch.errors import DataError
from driftwatch.sources.names import HiveKeys

SMALL_FILE = 4 * 2**20
"""An object in S3 of at most this many bytes is fetched in one request."""
_SILENCE_SECONDS = 5
_S3_URL = re.compile(r"(?is)s3a?://((?P<key>[^/@:]*):(?P<secret>[^@]*)@)?(?P<path>.*?)(\?(?P<query>[a-z_]+=[^?]*))?")


class UnreachableError(DataError):
    """The store that holds the data does not answer, refuses, or has nothing there yet. Later it may."""


@dataclass(frozen=True)
class Store:
    """How to reach a bucket. Without keys, the client finds credentials as every AWS client does."""

    bucket: str
    endpoint: str | None
    scheme: str
    region: str | None
    anonymous: bool
    access_key: str | None = field(repr=False)
    secret_key: str | None = field(repr=False)


@dataclass(frozen=True)
class File:
    """A file as a listing saw it."""

    name: str
    """What the user would call it."""
    location: str
    """Its absolute path, or its bucket and key."""
    size: int
    modified: int
    """Nanoseconds since the epoch."""
    store: Store | None = None
    """None for a local file."""
    keys: HiveKeys = ()
    """The Hive partition keys in its path."""

    @property
    def on_disk(self) -> bool:
        """Whether `location` is a path on this machine."""
        return self.store is None

    def open(self) -> pa.NativeFile:
        if self.store is None:
            return pa.OSFile(os.fsencode(self.location))
        if self.size > SMALL_FILE:
            return s3(self.store).open_input_file(self.location)
        return pa.BufferReader(_fetch(self))

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(size))

    @contextlib.contextmanager
    def blamed(self, form: str = "data") -> Iterator[None]:
        """Turn whatever goes wrong while reading the file into a `DataError` that names it."""
        try:
            yield
        except DataError as error:
            if self.name in str(error):
                raise
            raise type(error)(f"{self.name}: {error}") from None
        except FileNotFoundError:
            raise DataError(f"{self.name} is gone: it was removed while it was being read") from None
        except PermissionError:
            raise DataError(f"{self.name} cannot be read: permission denied") from None
        except (pa.ArrowException, OSError, UnicodeError, EOFError) as error:
            reason = " ".join(str(error).split())
            if self.store and "AWS Error" in reason:
                its_own_fault = re.search("ACCESS_DENIED|NO_SUCH_KEY|INVALID_OBJECT_STATE|InvalidObjectState", reason)
                raise (DataError if its_own_fault else UnreachableError)(
                    f"{self.name} cannot be fetched: {reason}"
                ) from None
            raise DataError(f"{self.name} is corrupt or cut short, or is not {form}: {reason}") from None


@dataclass(frozen=True)
class PrivateFile(File):
    """A temporary file that other machines cannot see, so that a pickle of it carries its bytes."""

    content: bytes | None = field(default=None, repr=False, compare=False)

    @property
    def on_disk(self) -> bool:
        return self.content is None

    def open(self) -> pa.NativeFile:
        return super().open() if self.content is None else pa.BufferReader(self.content)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self if self.content else replace(self, content=Path(self.location).read_bytes()))


@functools.lru_cache(maxsize=4)
def _fetch(file: File) -> pa.Buffer:
    """A small object. It is opened once to tell its format and again to be read."""
    with s3(file.store).open_input_stream(file.location, compression=None) as stream:
        return stream.read_buffer()


def is_s3(source: str) -> bool:
    return source.lower().startswith(("s3://", "s3a://"))


def without_secrets(source: str) -> str:
    """A source as it may be shown.

    >>> without_secrets("s3://key:secret@lake/sales?region=eu-west-1"), without_secrets("a:b@c")
    ('s3://lake/sales', 'a:b@c')
    """
    match = _S3_URL.fullmatch(source)
    return f"s3://{match['path']}" if match else source


def parse_s3(url: str) -> tuple[Store, str]:
    """The store that an S3 URL points to, and its ``bucket/key``. A ``?`` may be part of a glob.

    >>> store, path = parse_s3("s3://lake/sales/part-?.parquet?region=eu-west-1")
    >>> store.region, path
    ('eu-west-1', 'lake/sales/part-?.parquet')
    """
    match = _S3_URL.fullmatch(url)
    assert match, "the caller has checked the scheme"
    settings = dict(parse_qsl(match["query"] or ""))
    if unknown := settings.keys() - {"endpoint_override", "scheme", "region", "anonymous"}:
        raise DataError(f"an S3 URL takes endpoint_override, scheme, region and anonymous, not {min(unknown)!r}")
    path = match["path"].strip("/")
    store = Store(
        bucket=path.partition("/")[0],
        endpoint=settings.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL"),
        scheme=settings.get("scheme", "https"),
        region=settings.get("region"),
        anonymous=settings.get("anonymous", "").lower() in ("true", "1"),
        access_key=match["key"] and unquote(match["key"]),
        secret_key=match["secret"] and unquote(match["secret"]),
    )
    return store, path


@functools.lru_cache(maxsize=16)
def s3(store: Store) -> Any:
    """The client for a store, made once in each process."""
    from pyarrow import fs

    region = store.region
    try:
        if region is None and store.endpoint:
            region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(
            endpoint_override=store.endpoint,
            scheme=store.scheme,
            region=region or fs.resolve_s3_region(store.bucket),
            anonymous=store.anonymous,
            access_key=store.access_key,
            secret_key=store.secret_key,
            # By default a silent server holds a request for minutes, and the process cannot exit meanwhile.
            connect_timeout=_SILENCE_SECONDS,
            request_timeout=_SILENCE_SECONDS,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=3),
        )
    except ValueError as error:
        raise DataError(f"the URL of s3://{store.bucket} cannot be used: {error}") from None
    except OSError as error:
        raise UnreachableError(f"s3://{store.bucket} cannot be reached: {error}") from None

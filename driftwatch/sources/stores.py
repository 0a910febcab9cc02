"""Object stores, through pyarrow's file systems."""

import functools
import os
from dataclasses import dataclass, replace
from typing import Any

from driftwatch.errors import DataError
from driftwatch.sources.addresses import Url

SCHEMES = ("s3", "s3a")
_SILENCE_SECONDS = 5


@dataclass(frozen=True)
class Store:
    """A bucket and how to reach it. Without keys, the client finds credentials as its cloud's clients do."""

    url: Url
    """Its path is the bucket alone."""

    @classmethod
    def of(cls, url: Url) -> "Store":
        return cls(replace(url, path=url.path.strip("/").partition("/")[0]))

    @property
    def client(self) -> Any:
        """A `pyarrow.fs.FileSystem`, made once in each process."""
        try:
            return _s3(self.url)
        except ValueError as error:
            raise DataError(f"the URL of s3://{self.url.path} cannot be used: {error}") from None


@functools.lru_cache(maxsize=16)
def _s3(url: Url) -> Any:
    """`FileSystem.from_uri` takes no timeouts, so a silent server would hold a request, and the exit, for minutes."""
    from pyarrow import fs

    settings = url.parameters
    if unknown := settings.keys() - {"endpoint_override", "scheme", "region", "anonymous"}:
        raise DataError(f"an S3 URL takes endpoint_override, scheme, region and anonymous, not {min(unknown)!r}")
    endpoint = settings.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    region = settings.get("region")
    if region is None and endpoint:
        region = os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or "us-east-1"
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        scheme=settings.get("scheme", "https"),
        region=region or fs.resolve_s3_region(url.path),
        anonymous=settings.get("anonymous", "").lower() in ("true", "1"),
        access_key=url.user,
        secret_key=url.password,
        connect_timeout=_SILENCE_SECONDS,
        request_timeout=_SILENCE_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=3),
    )

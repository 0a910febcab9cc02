"""What the name of a file tells: its format, its place in order, its Hive keys, and whether it is data at all."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from driftwatch.sources.formats import BY_SUFFIX

HiveKeys = tuple[tuple[str, str | None], ...]

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|zst|zstd|lz4|xz)$")
_SIDECAR = re.compile(
    r"(?i)(.*[._-])?(manifest|metadata|schema|readme|license|notice|dataset_info)(\.(json|txt))?|thumbs\.db|.*\$folder\$"
    r"|.*\.(crc|md5|sha\d+|md|rst|ya?ml|toml|ini|xml|html?|pdf|png|jpe?g|svg|py|ipynb|sql|sh|avsc|dvc|lock|done|bak)"
    r"|.*(\.(tmp|temp|part|partial|filepart|crdownload|inprogress|swp)|\._copying_|~)|~\$.*"
)
_AMBIGUOUS = {".json": "jsonl", ".txt": None, ".log": None}
"""Suffixes of files that may be data or notes about it, with the format beside which they are surely data."""
_SERIAL = re.compile(
    r"""(?ix) (
    (?: (?<![a-z0-9]) (?: [0-9a-f]{8} (?:-[0-9a-f]{4}){3} - [0-9a-f]{12} | [0-9a-f]{16,} )  # A UUID or a hash
      | \d{8}_\d{6}_\d{5}_[a-z0-9]{5}  # The id of a query in Trino or Athena
      | \d+ (?: T\d+ | Z\b )?  # A number, or a part of a date
    ) (?: [-_.:+ ]+ (?=[0-9a-f]{8}|\d) )? )+"""
)
_WORD_FOR_A_PART = re.compile("(?i)part|data|chunk|batch|file|shard|bucket|of|c|snappy|zstd|gz|lz")


class Series(NamedTuple):
    """Files that are parts of one table."""

    name: str
    """Empty if only their folder says what they hold."""
    pattern: str
    """A glob for them."""


def suffix_of(name: str) -> str:
    """The suffix that tells a file's format: ``.csv`` for ``a.CSV.gz``."""
    return os.path.splitext(_COMPRESSED.sub("", name.lower()))[1]  # noqa: PTH122 - many times faster than a Path


def stem_of(name: str) -> str:
    """A name without the suffixes of its format and its compression."""
    suffix = suffix_of(name)
    return name[: name.lower().rindex(suffix)] if suffix in BY_SUFFIX or suffix in _AMBIGUOUS else name


def series_of(name: str) -> Series | None:
    """The series that a file belongs to, if it is named like a part: by a number, a date or a random id.

    >>> series_of("orders_2024-01-31.csv.gz"), series_of("part-0.parquet").name, series_of("orders_v2.csv")
    (Series(name='orders', pattern='orders_[0-9]*.csv.gz'), '', None)
    """
    stem = stem_of(name)
    serials = list(_SERIAL.finditer(stem))
    pattern, end = "", 0
    for serial in serials:
        pattern += glob.escape(stem[end : serial.start()]) + ("*" if _starts_at_random(serial[0]) else "[0-9]*")
        end = serial.end()
    pattern += glob.escape(name[end:])
    words = [word for word in re.findall(r"[^-_. ]+", _SERIAL.sub(" ", stem)) if not _WORD_FOR_A_PART.fullmatch(word)]
    # The digit in s3_logs or in orders_v2 is part of a word.
    is_numbered = any(len(serial[0]) > 2 or not stem[: serial.start()][-1:].isalpha() for serial in serials)
    return Series("_".join(words), pattern) if is_numbered or not words else None


def _starts_at_random(serial: str) -> bool:
    return re.match(r"(?i)[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{16}", serial) is not None


def stated_format(name: str, option: str | None) -> str | None:
    """What ``--format`` says of a file. It holds for both sides of a comparison, so it yields to a clear name."""
    return None if suffix_of(name) in BY_SUFFIX else option


def is_compressed(name: str) -> bool:
    return _COMPRESSED.search(name.lower()) is not None


def is_plain_text(name: str) -> bool:
    """Whether a file is named like one of lines, which can be read while it grows."""
    suffix = suffix_of(name)
    return not is_compressed(name) and (BY_SUFFIX.get(suffix) in ("csv", "jsonl") or suffix in _AMBIGUOUS)


def natural_key(name: str) -> list[list[str | int]]:
    """A sort key that reads digits as numbers.

    >>> sorted(["part.10", "part.2"], key=natural_key)
    ['part.2', 'part.10']
    """
    return [
        [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", part))]
        for part in name.split("/")
    ]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name == "lost+found"


def is_sidecar(parts: Sequence[str]) -> bool:
    return any(map(is_hidden, parts)) or _SIDECAR.fullmatch(parts[-1]) is not None


def hive_keys(parts: Sequence[str]) -> HiveKeys:
    pairs = (map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part[1:])
    return tuple({key.strip(): None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs}.items())


def notes_among(names: Collection[str]) -> set[str]:
    """The files that could be data but are more likely notes, given the formats of those that surely are."""
    formats = {BY_SUFFIX.get(suffix_of(name)) for name in names} - {None}
    suffixes = {suffix for suffix, format in _AMBIGUOUS.items() if formats and format not in formats}
    return {name for name in names if suffix_of(name) in suffixes}

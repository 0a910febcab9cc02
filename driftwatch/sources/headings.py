"""Which columns a schema has once its structs are flattened, and which of them a `Selection` picks."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from driftwatch.arrow.casts import SIMPLE_TYPES
from driftwatch.errors import DataError
from driftwatch.sources.base import Selection, name_key

MAX_COLUMNS = 100_000
MAX_NESTING = 32

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Leaf(NamedTuple):
    """A column of the flattened schema."""

    heading: str
    route: tuple[int, ...]
    """The index of its top-level column, then of each struct field on the way down."""
    stored: tuple[str, ...]
    """The names on that way, as they are stored."""
    type: pa.DataType
    is_plain: bool
    """Whether it is a top-level column that needs no converting."""


class SchemaKey:
    """A schema as a cache key. Arrow compares schemas quickly, but hashes them field by field in Python."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema

    def __hash__(self) -> int:
        return len(self.schema)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SchemaKey) and self.schema.equals(other.schema)


def leaves(schema: pa.Schema) -> list[Leaf]:
    """The flattened columns of `schema`, less the row labels that pandas stores for an unnamed index."""
    found = [leaf for leaf in _descend(schema, (), ()) if not _UNNAMED_INDEX.fullmatch(leaf.heading)]
    if len(found) > MAX_COLUMNS:
        raise DataError(f"the data has {len(found):,} columns, and the limit is {MAX_COLUMNS:,}")
    return found


def _descend(fields: Iterable[pa.Field], route: tuple[int, ...], stored: tuple[str, ...]) -> Iterator[Leaf]:
    for index, field in enumerate(fields):
        kind, names = field.type, (*stored, field.name)
        if kind.num_fields and _too_deep(kind, len(route)):
            raise DataError(f"column {names[0]!r} is nested more than {MAX_NESTING} levels deep")
        if isinstance(kind, pa.StructType) and kind.num_fields:
            yield from _descend(kind, (*route, index), names)
        else:
            is_plain = not route and not isinstance(kind, pa.BaseExtensionType) and kind in SIMPLE_TYPES
            yield Leaf(".".join(name.strip() for name in names), (*route, index), names, kind, is_plain)


def _too_deep(kind: pa.DataType, depth: int) -> bool:
    return depth > MAX_NESTING or any(_too_deep(kind.field(i).type, depth + 1) for i in range(kind.num_fields))


@functools.lru_cache(maxsize=64)
def choose(headings: tuple[str, ...], selection: Selection) -> tuple[tuple[int, str], ...]:
    """The index of each heading that `selection` picks, in order, with the name that it comes out under.

    >>> choose(("ID", "user.age", "Price"), Selection(include=("price", "User")))
    ((1, 'User.age'), (2, 'price'))
    """
    finder = Finder(headings)
    keys = selection.keys_and_time
    picked = set(range(len(headings))) if selection.include is None else finder.find_all(selection.include)
    picked = picked - finder.find_all(selection.exclude) | {i for key in keys for i in finder.find_one(key)}

    names: dict[int, str] = {}
    spellings = [name.strip() for name in (*finder.expand(selection.include or ()), *selection.known, *keys)]
    for name in sorted(spellings, key=lambda name: name not in finder.exact):
        matches = finder.find_one(name)
        respelled = [".".join([name, *headings[index].split(".")[name.count(".") + 1 :]]) for index in matches]
        if len(set(respelled)) < len({headings[index] for index in matches}):
            raise DataError(f"{name!r} could mean any of the columns {[headings[index] for index in matches]}")
        for index, spelling in zip(matches, respelled, strict=True):
            names.setdefault(index, spelling)

    chosen = tuple((index, names.get(index, headings[index])) for index in sorted(picked))
    seen: set[str] = set()
    for _, name in chosen:
        if name in seen:
            raise DataError(f"more than one column is named {name!r}: rename one, or leave them out with --ignore")
        seen.add(name)
    return chosen


class Finder:
    """Looks names up among headings: exactly or, failing that, by `name_key`. A name finds the fields below it too.

    One with commas that is no heading is a list of names.
    """

    def __init__(self, headings: Sequence[str]) -> None:
        self.exact: dict[str, list[int]] = defaultdict(list)
        self._folded: dict[str, list[int]] = defaultdict(list)
        for index, heading in enumerate(headings):
            parts = heading.split(".")
            for depth in range(1, len(parts) + 1):
                name = ".".join(parts[:depth])
                self.exact[name].append(index)
                self._folded[name_key(name)].append(index)

    def find_one(self, name: str) -> list[int]:
        return self.exact.get(name.strip()) or self._folded.get(name_key(name), [])

    def expand(self, names: Iterable[str]) -> list[str]:
        """`names`, with lists taken apart.

        >>> Finder(["a", "b", "Price, net"]).expand(["a, b", "Price, net"])
        ['a', 'b', 'Price, net']
        """
        lists = ([name] if "," not in name or self.find_one(name) else name.split(",") for name in names)
        return [name.strip() for parts in lists for name in parts if name.strip()]

    def find(self, name: str) -> list[int]:
        return [index for part in self.expand([name]) for index in self.find_one(part)]

    def find_all(self, names: Iterable[str]) -> set[int]:
        return {index for name in names for index in self.find(name)}


def index_of(name: str, headings: Sequence[str]) -> int | None:
    """The position of the one column that `name` names, exactly or else by `name_key`."""
    if name in headings:
        return headings.index(name)
    key = name_key(name)
    return next((index for index, heading in enumerate(headings) if name_key(heading) == key), None)


def projection(schema: pa.Schema, selection: Selection) -> tuple[list[Leaf], Selection]:
    """The columns to read for `selection`, and the selection that has the same effect on those columns alone."""
    return _projection(SchemaKey(schema), selection)


@functools.lru_cache(maxsize=32)
def _projection(key: SchemaKey, selection: Selection) -> tuple[list[Leaf], Selection]:
    found = leaves(key.schema)
    chosen = choose(tuple(leaf.heading for leaf in found), selection)
    names = tuple(name for _, name in chosen)
    time = index_of(selection.time, names) if selection.time else None
    return [found[index] for index, _ in chosen], Selection(names, time=None if time is None else names[time])

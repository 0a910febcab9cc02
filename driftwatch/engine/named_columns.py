"""Checking that the columns which options name exist, and saying what may have been meant."""

import difflib
from collections.abc import Callable, Sequence

from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.sources.base import Selection
from driftwatch.sources.headings import Finder

_LISTS = ("columns", "numeric", "categorical", "text", "identifiers")
_SHOWN = 20


def require_named_columns(
    options: FitOptions, source: str, selected: Sequence[str], read_headings: Callable[[Selection], list[str]]
) -> None:
    """Raise a `DataError` unless each is among the `selected` columns. `read_headings` looks at `source` again."""
    named = [(option, name) for option in _LISTS for name in getattr(options, option)]
    named += [(option, name) for option, name in (("time-column", options.time_column), ("by", options.by)) if name]
    finder = Finder(selected)
    for option, name in named:
        if not finder.find(name):
            raise _not_found(option, name, source, read_headings(Selection()), options.ignore)
    if options.ignore:
        ignored = Finder(read_headings(Selection(options.ignore)))
        # A name may also be absent because only the current data has that column.
        for name in options.ignore:
            if not ignored.find(name) and _closest(name, selected, 0.8):
                raise _not_found("ignore", name, source, read_headings(Selection()), ())


def _not_found(option: str, name: str, source: str, headings: Sequence[str], ignored: Sequence[str]) -> DataError:
    if Finder(headings).find(name):
        left_out = "--ignore" if Finder([name]).find_all(ignored) else "--columns"
        return DataError(f"--{option} names {name!r}, but {left_out} leaves that column out")
    shown = ", ".join(map(repr, headings[:_SHOWN])) + (", ..." if len(headings) > _SHOWN else "")
    hint = f"Did you mean {close!r}?" if (close := _closest(name, headings, 0.6)) else f"It has {shown}"
    return DataError(f"--{option} names {name!r}, but {source} has no such column. {hint}")


def _closest(name: str, headings: Sequence[str], cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(name, headings, 1, cutoff)), None)

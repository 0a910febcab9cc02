"""Checking that the columns which options name exist, and saying what may have been meant."""

import difflib
from collections.abc import Callable, Iterable, Sequence

from driftwatch.errors import DataError
from driftwatch.options import FitOptions
from driftwatch.phrases import harmless, listed
from driftwatch.sources.base import Selection
from driftwatch.sources.headings import Finder

_LISTS = ("columns", "numeric", "categorical", "text", "identifiers", "key")
_SINGLES = ("time_column", "by", "prediction", "label")
_SHOWN = 20


def require_named_columns(
    options: FitOptions, source: str, selected: Sequence[str], read_headings: Callable[[Selection], list[str]]
) -> None:
    """Raise a `DataError` unless each is among the `selected` columns. `read_headings` looks at `source` again."""
    finder = Finder(selected)
    named = [(option, name) for option in _LISTS for name in finder.expand(getattr(options, option))]
    named += [(option.replace("_", "-"), name) for option in _SINGLES if (name := getattr(options, option))]
    for option, name in named:
        if not finder.find_one(name):
            raise _not_found(option, name, source, read_headings(Selection()), options.ignore)


def check_ignored(
    options: FitOptions, source: str, selected: Sequence[str], read_headings: Callable[[Selection], list[str]]
) -> tuple[str, ...]:
    """Raise if --ignore seems to misspell one of the `selected` columns, and give a note if it matches nothing."""
    if not options.ignore:
        return ()
    absent = unmatched(options.ignore, read_headings(Selection(options.ignore)))
    for name in absent:
        if _closest(name, selected, 0.8):
            raise _not_found("ignore", name, source, read_headings(Selection()), ())
    return ignored_notes(absent)


def unmatched(names: Iterable[str], headings: Sequence[str]) -> list[str]:
    finder = Finder(headings)
    return [name for name in finder.expand(names) if not finder.find_one(name)]


def ignored_notes(absent: Sequence[str]) -> tuple[str, ...]:
    """It is no error, since only the current data may have such a column."""
    return (harmless(f"--ignore names {listed(absent)}, which the reference does not have."),) if absent else ()


def _not_found(option: str, name: str, source: str, headings: Sequence[str], ignored: Sequence[str]) -> DataError:
    if Finder(headings).find(name):
        left_out = "--ignore" if Finder([name]).find_all(ignored) else "--columns"
        return DataError(f"--{option} names {name!r}, but {left_out} leaves that column out")
    shown = ", ".join(map(repr, headings[:_SHOWN])) + (", ..." if len(headings) > _SHOWN else "")
    hint = f"Did you mean {close!r}?" if (close := _closest(name, headings, 0.6)) else f"It has {shown}"
    return DataError(f"--{option} names {name!r}, but {source} has no such column. {hint}")


def _closest(name: str, headings: Sequence[str], cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(name, headings, 1, cutoff)), None)

"""Telling rows of totals and subtotals from rows of data, which may have the word "total" in them too."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

from driftwatch.arrow.dates import looks_like_date
from driftwatch.arrow.numerals import looks_like_number

TOTAL_HINTS = b"otal", b"OTAL", b"umme", b"rgebnis"
"""A subtotal's label holds one of these."""

_LABEL = re.compile(
    r"(?i)[\W_]*(?:(?P<sure>(?:grand|sub|sous)[- ]?totals?|zwischensumme|(?:gesamt|teil)(?:summe|ergebnis))\b.*"
    r"|(?:(?P<before>.+?)\W+)?(?:totals?|sum|summe|gesamt|ergebnis)(?:\W+(?:for )?(?P<after>\w.*?))?)\W*"
)
_LONGEST_LABEL = 100


def is_total_label(cell: str) -> bool:
    return _label(cell) is not None


def find_totals(cells: Callable[[int], list[str]], suspects: Iterable[int], last: int | None) -> list[int]:
    """Which of the rows `suspects`, and of a file's `last`, are totals. `cells` gives the cells of a row.

    It takes two of three signs: a label such as "Subtotal", or one that names the group above, as "North Total" does;
    no other text where the rows above have some; and numbers that are the sums of those above.
    """
    totals, above, start = list[int](), list[str](), 0
    has_bare_label = False  # Whether "Total" alone is a value of the data
    for row in sorted({*suspects, last or 0} - {0}):
        own = cells(row)
        column, label = next(((index, label) for index, cell in enumerate(own) if (label := _label(cell))), (0, None))
        if not label:
            continue
        if row - 1 not in totals[-1:]:
            above = cells(row - 1)
        group = label["before"] or label["after"]
        is_named = bool(label["sure"]) or group in above
        is_emptied = _is_emptied(own, above, column)
        ends_file = row == last and row > 1 and not (group or has_bare_label or any(own[:column]))
        is_total = ends_file or (is_named and is_emptied)
        if not is_total and (is_named or is_emptied):
            is_total = _adds_up(own, [cells(index) for index in range(start, row)], column)
        if is_total:
            totals.append(row)
        elif not group:
            has_bare_label = True
        start = row + 1
    return totals


def _label(cell: str) -> re.Match[str] | None:
    return _LABEL.fullmatch(cell) if len(cell) <= _LONGEST_LABEL else None


def _is_emptied(row: Sequence[str], above: Sequence[str], label: int) -> bool:
    """Whether some of the text and dates above are left out, and the rest, which name outer groups, are repeated."""
    padded = [*row, *[""] * (len(above) - len(row))]
    others = [index for index, cell in enumerate(above) if index != label and not _is_number(cell)]
    emptied = any(above[index] and not padded[index] for index in others)
    return emptied and all(padded[index] in ("", above[index]) for index in others if above[index])


def _adds_up(row: Sequence[str], group: Sequence[Sequence[str]], label: int) -> bool:
    columns = [index for index, cell in enumerate(row) if index != label and _is_number(cell)]
    return bool(columns and group) and all(
        _is_sum(row[index], [cells[index] for cells in group if index < len(cells)]) for index in columns
    )


def _is_sum(total: str, parts: Sequence[str]) -> bool:
    """Under either decimal mark, and but for rounding."""
    sums = ((_value(total, mark), sum(_value(part, mark) for part in parts)) for mark in ".,")
    return any(math.isclose(stated, summed, rel_tol=1e-3) for stated, summed in sums)


def _is_number(cell: str) -> bool:
    return looks_like_number(cell) and not looks_like_date(cell)


def _value(cell: str, mark: str) -> float:
    try:
        return float(re.sub(rf"[^-\d{mark}]", "", cell.replace("(", "-")).replace(",", "."))
    except ValueError:
        return 0.0

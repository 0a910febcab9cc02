"""Numbers and names as they stand in a sentence, and sentences that know which of their words are the data's."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Self

_LONGEST_VALUE = 40


class Phrase(str):
    """Text that may quote the data, with a `redacted` wording that does not.

    A page that hides values shows only redacted wordings. Every operation on a phrase gives a plain `str`, which has
    none, so text that is not marked as `harmless` is left out and not leaked.
    """

    redacted: str

    def __new__(cls, text: str, redacted: str) -> Self:
        phrase = super().__new__(cls, text)
        phrase.redacted = redacted
        return phrase

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (str(self), self.redacted)

    def after(self, lead: str) -> "Phrase":
        """The same behind a `lead` that quotes no value. An empty phrase stays empty."""
        return self and Phrase(lead + self, lead + self.redacted)


def harmless(text: str) -> Phrase:
    """Declare that `text` quotes no value of the data. Column names, counts, shares and ratios are not values."""
    return Phrase(text, text)


NOTHING = harmless("")


def joined(clauses: Iterable[Phrase]) -> Phrase:
    """One phrase of several, less the empty and the repeated ones.

    >>> both = joined([Phrase("median 3 -> 4", "the median moved"), NOTHING, harmless("missing 0% -> 9%")])
    >>> both, both.redacted
    ('median 3 -> 4; missing 0% -> 9%', 'the median moved; missing 0% -> 9%')
    """
    told = list(filter(None, clauses))
    return Phrase("; ".join(dict.fromkeys(told)), "; ".join(dict.fromkeys(clause.redacted for clause in told)))


def number(value: float, digits: int = 4) -> str:
    """So many significant digits, and no exponent for everyday sizes.

    >>> number(1403.048), number(0.000012345), number(1234567.8)
    ('1403', '1.234e-05', '1234568')
    """
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def numbers_apart(*values: float) -> list[str]:
    """Numbers with as many digits as it takes to tell the different ones apart.

    >>> numbers_apart(40.71281, 40.71342), numbers_apart(872.04, 1403.2)
    (['40.7128', '40.7134'], ['872', '1403'])
    """
    gaps = [
        min(abs(a - b) / max(abs(a), abs(b)), 1) for a, b in itertools.combinations(map(float, values), 2) if a != b
    ]
    digits = 1 - math.floor(math.log10(min(gaps, default=1)))
    return [number(value, min(max(digits, 4), 15)) for value in values]


def percent(share: float) -> str:
    """Two significant digits of the share, or of what it lacks to 100%.

    >>> percent(0), percent(0.001), percent(0.1234), percent(0.9996)
    ('0%', '0.1%', '12%', '99.96%')
    """
    small = min(share, 1 - share) * 100
    digits = max(0, 1 - math.floor(math.log10(small))) if small > 1e-9 else 0
    text = f"{share * 100:.{digits}f}"
    return (text.rstrip("0").rstrip(".") if digits else text) + "%"


def share_change(before: float, now: float) -> str:
    """Two shares, with a decimal more if they would look the same.

    >>> share_change(0, 0.1234), share_change(0.4012, 0.4049)
    ('0% -> 12%', '40.1% -> 40.5%')
    """
    if before != now and percent(before) == percent(now):
        return f"{100 * before:.3g}% -> {100 * now:.3g}%"
    return f"{percent(before)} -> {percent(now)}"


def duration(seconds: float) -> str:
    """
    >>> duration(45), duration(-5400), duration(260_000)
    ('45 s', '-1.5 h', '3 d')
    """
    units = {"d": 86_400, "h": 3600, "min": 60}
    unit = next((unit for unit, size in units.items() if abs(seconds) >= size), "s")
    return f"{number(seconds / units.get(unit, 1), 2)} {unit}"


def boundary(at: int | str) -> str:
    """Where a window starts or ends."""
    return at.removesuffix("T00:00:00Z") if isinstance(at, str) else f"row {at:,}"


def quoted(value: str) -> str:
    """A long value keeps both ends, since addresses and paths tend to differ at the end."""
    return repr(value if len(value) <= _LONGEST_VALUE else f"{value[:22]}...{value[-15:]}")


def listed(names: Sequence[str], most: int = 4, *, each: Callable[[str], str] = quoted, separator: str = ", ") -> str:
    """Some names, for a sentence.

    >>> listed(["a", "b", "c"], most=2), listed(["a", "b"], each=str)
    ("'a', 'b' and 1 more", 'a, b')
    """
    return separator.join(map(each, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(2500, "row")
    ('1 row', '2,500 rows')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def flag(option: str) -> str:
    """
    >>> flag("min_effect")
    '--min-effect'
    """
    return f"--{option.replace('_', '-')}"


def cell(value: object) -> str:
    """A value of the data, for a table."""
    return number(value, 7) if isinstance(value, float) else str(value)


def p_value(value: float | None) -> str:
    """Two digits, and no more precision than a tail approximation has.

    >>> p_value(0.0312), p_value(3e-7), p_value(1e-200)
    ('0.031', '3e-07', '<1e-15')
    """
    if value is None:
        return ""
    digits = 2 if value >= 1e-3 else 1
    return "<1e-15" if value < 1e-15 else f"{value:.{digits}g}"

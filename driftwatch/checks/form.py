"""Whether values still have their form, and lie where values can: lengths, characters, digits, limits, placeholders.

The form needs no meaning in the values, so it also watches identifiers and timestamps, which are not compared.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Floats
from driftwatch.arrow.buffers import raw_values, string_buffers
from driftwatch.arrow.times import as_times
from driftwatch.checks.base import EITHER, MIN_ROWS, NARROW, UP, Basis, Change, Check, Observation, Statistic, shares
from driftwatch.encode.buffers import numbers, storage, strings
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.errors import DataError
from driftwatch.phrases import Phrase, harmless, number

_ROWS = 1024
_FEW_LABELS = 20
_SLACK = 0.002
"""Of a step: a value this close to one is the same value, with an error of arithmetic."""
_YEAR = 365 * 86_400 * 10**6
_TIME_UNITS = {"day": 86_400 * 10**6, "hour": 3600 * 10**6, "minute": 60 * 10**6, "second": 10**6}
_CHARACTERS = ("lower-case letters", "capitals", "digits", "spaces", "signs", "non-ASCII characters")
_KINDS = (str.islower, str.isupper, str.isdigit, str.isspace, str.isascii)
_CHARACTER_BITS = np.array(
    [1 << next((i for i, has in enumerate(_KINDS) if byte < 128 and has(chr(byte))), 5) for byte in range(256)],
    np.uint8,
)
_TRAIT = Statistic("", (), "share", UP, least=0.05, gross=0.2, odds=4, form=True, width=NARROW, of_values=True)
_ONE_VALUE = replace(_TRAIT, name="all one value", least=0.2)

_IMPOSSIBLE_WIDTHS = 10
"""How many times the width of a window's usual range a value must lie beyond it."""
_NEAR = 0.1
"""Of the width of the range that is not far out."""
_MANY_VALUES = 20
_PILE = 4


class _Form(NamedTuple):
    """The traits of one column, and the function that counts them in values of the reference's kind of `storage`."""

    storage: str | None
    traits: list[Statistic]
    counter: Callable[[pa.Array], list[tuple[float, float]]]
    """For each trait, how many values have it, and how many could."""


class Profile(Check):
    """The shares of values with some trait. One counts once its odds have changed fourfold."""

    def __init__(self, basis: Basis) -> None:
        forms = {e.name: _learn_form(e, _written_values(basis.whole, e.name)) for e in basis.layout.encoders}
        self._options = basis.options
        self._forms = {name: form for name, form in forms.items() if form}
        self.statistics = [replace(t, columns=(name,)) for name, form in self._forms.items() for t in form.traits]

    def measure(self, observation: Observation) -> Floats:
        return shares([counts for name in self._forms for counts in observation.once(self._count, name)])

    def _count(self, observation: Observation, name: str) -> list[tuple[float, float]]:
        form, values = self._forms[name], _written_values(observation, name)
        if form.storage == "time" and storage(values.type) == "text":
            with contextlib.suppress(DataError):  # They are dates, though it is not clear which.
                values = as_times(values, name, self._options)
        is_comparable = len(values) >= MIN_ROWS and storage(values.type) == form.storage
        return form.counter(values) if is_comparable else [(0, 0)] * len(form.traits)


def _written_values(observation: Observation, name: str) -> pa.Array:
    values = observation.written(name).slice(0, _ROWS)
    return values.drop_null() if values.null_count else values


def _learn_form(encoder: Encoder, values: pa.Array) -> _Form | None:
    kind = storage(values.type)
    if len(values) < MIN_ROWS or kind not in ("time", "number", "text"):
        return None
    distinct = len(values.unique())
    varied = distinct > len(values) / 5
    if kind == "time":
        return _form_of_times(values, varied)
    if encoder.kind is None and distinct < len(values) / 2:  # It names periods, so its form follows time.
        return None
    if not varied and kind == "text" and distinct < _FEW_LABELS:  # A few labels have their own statistics.
        return None
    return _form_of_texts(values, encoder.kind != "text") if kind == "text" else _form_of_numbers(values)


def _commonest(values: Array) -> int:
    """How often the most frequent value occurs."""
    ordered = np.sort(values)
    changes = np.flatnonzero(ordered[1:] != ordered[:-1])
    if not len(changes):
        return len(values)
    return int(max(changes[0] + 1, len(values) - 1 - changes[-1], (changes[1:] - changes[:-1]).max(initial=0)))


def _form_of_texts(reference: pa.Array, with_lengths: bool) -> _Form:
    """Lengths are given room, since counters gain digits."""
    low, high = np.quantile(np.diff(string_buffers(strings(reference))[0]), [0.05, 0.95])
    shortest, longest = (0.9 * low - 1, 1.1 * high + 1) if with_lengths else (0, math.inf)

    def count(array: pa.Array) -> list[tuple[float, float]]:
        coded = strings(array).dictionary_encode()
        copies = np.bincount(raw_values(coded.indices, np.int32))
        offsets, data = string_buffers(coded.dictionary)
        lengths = offsets[1:] - offsets[:-1]
        filled, bits = np.flatnonzero(lengths), _CHARACTER_BITS[data[: offsets[-1]]]
        kinds, ends = np.zeros((2, len(lengths)), np.uint8)
        if len(filled):
            kinds[filled] = np.bitwise_or.reduceat(bits, offsets[filled])
            ends[filled] = bits[offsets[filled]] | bits[offsets[filled + 1] - 1]
        sizes = [(lengths > 0) & (lengths < shortest), lengths > longest]
        characters = [ends >> _CHARACTERS.index("spaces"), *(kinds >> bit for bit in range(len(_CHARACTERS)))]
        # The copies of one value are not so many pieces of evidence about the form of values.
        weights = np.sqrt(copies)
        hits, total = (np.array([*sizes, *characters]) & 1) @ weights, weights.sum()
        empty, commonest = copies[lengths == 0].sum(), copies[filled].max(initial=0)
        return [(empty, len(array)), *((found, total) for found in hits.tolist()), (commonest, len(array) - empty)]

    names = "empty", "unusually short", "unusually long", "padded with spaces"
    traits = [replace(_TRAIT, name=name) for name in names]
    traits += [replace(_TRAIT, name=f"with {kind}", direction=EITHER, form=False) for kind in _CHARACTERS]
    return _Form("text", [*traits, _ONE_VALUE], count)


def _form_of_numbers(reference: pa.Array) -> _Form | None:
    values = numbers(reference).astype(np.float64)
    values = np.sort(values[np.abs(values) < 1e15])
    if len(values) < MIN_ROWS or not (spread := values[-1 - len(values) // 10] - values[len(values) // 10]):
        return None
    # Finer steps than these are lost in single precision, or in an export to text.
    coarsest = math.floor(math.log10(spread))
    steps = 10.0 ** np.arange(max(coarsest, 0), max(math.log10(np.abs(values).max()) - 5, -12), -1)
    step = next((step for step in steps if _multiples(values, step).mean() > 0.9), None)
    coarser = 10 * step if step else max(min(10.0 ** (coarsest - 1), 1), *steps[-1:], 0)

    def count(array: pa.Array) -> list[tuple[float, float]]:
        values = numbers(array).astype(np.float64, copy=False)
        finer = np.count_nonzero(np.isfinite(values) & ~_multiples(values, step, _SLACK)) if step else 0
        rounder = np.count_nonzero(_multiples(values, coarser) & (values != 0))
        return [(int(hits), len(values)) for hits in (finer, rounder, _commonest(values))]

    traits = [replace(_TRAIT, name="with more digits than usual")]
    return _Form("number", [*traits, replace(_TRAIT, name="rounded more than usual", least=0.2), _ONE_VALUE], count)


def _multiples(values: Floats, step: float, slack: float = 1e-9) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        steps = values / step
        return np.asarray(np.abs(steps - np.rint(steps)) <= np.minimum(2e-7 * np.abs(steps), 0.02) + slack)


def _form_of_times(reference: pa.Array, varied: bool) -> _Form:
    times = raw_values(reference, np.int64)
    first, last = (int(time) for time in np.sort(times)[[len(times) // 20, -1 - len(times) // 20]])
    # A zone's midnight is not UTC's, so times are whole units apart rather than whole units.
    units = [0, *_TIME_UNITS.values(), 1]
    finest = next(i for i, unit in enumerate(units[1:], 1) if _commonest(times % unit) > 0.9 * len(times))
    coarser = units[finest - 1] if varied else 0

    def count(array: pa.Array) -> list[tuple[float, float]]:
        times, unreadable = raw_values(array.drop_null(), np.int64), (array.null_count, len(array))
        absurd = (times < first - 10 * _YEAR) | (times > last + 10 * _YEAR) | (times == 0)
        finer = len(times) - _commonest(times % min(units[finest], _TIME_UNITS["hour"]))
        rounder = _commonest(times % coarser) if coarser else 0
        return [unreadable, *((int(hits), len(times)) for hits in (np.count_nonzero(absurd), finer, rounder))]

    names = "text that is no time", "times in 1970, or decades away", "with finer times than usual"
    traits = [replace(_TRAIT, name=name) for name in names]
    return _Form("time", [*traits, replace(_TRAIT, name="with coarser times than usual", least=0.5)], count)


class _Bounds(NamedTuple):
    """A value beyond the outer two is impossible, and one beyond the inner two may be a placeholder."""

    floor: float
    low: float
    high: float
    ceiling: float


_ODD = Statistic("", (), "share", UP, odds=4, form=True, width=NARROW, relative=True)
_EXTREMES = (
    replace(_ODD, name="impossible values", gross=0.005, corruption=True),
    replace(_ODD, name="one far-out value", least=0.01, gross=0.01, corruption=True),
    replace(_ODD, name="one impossible value", least=0.01, gross=0.01, corruption=True, constraint=True),
    replace(_ODD, name="piled at a limit", least=0.03, gross=0.07, of_values=True),
)
_EXTREMES_IN_WORDS = (
    "{name} {change}, such as {value}",
    "value {value}: {change}",
    "value {value}: {change}",
    "piled at {value}: {change}",
)


class Extremes(Check):
    """A few impossible values, one placeholder such as -999 over and over, or values that are piled at a limit.

    The first two are too small a share to move a histogram, and a column with long tails always has far-out values.
    """

    def __init__(self, basis: Basis) -> None:
        self._encoders = [encoder for encoder in basis.layout.encoders if isinstance(encoder, NumericEncoder)]
        self.statistics = [replace(each, columns=(encoder.name,)) for encoder in self._encoders for each in _EXTREMES]

    def follow(self, basis: Basis) -> None:
        self._usual = basis.whole
        self._bounds = [_usual_bounds(basis, encoder) for encoder in self._encoders]

    def measure(self, observation: Observation) -> Floats:
        found = list[tuple[int, int]]()
        for index, encoder in enumerate(self._encoders):
            ordered = observation.ordered(encoder.name)
            found += [(len(odd), len(ordered)) for odd in self._odd_values(index, ordered)]
        return shares(found)

    def describe(self, change: Change) -> Phrase:
        statistic = change.statistic
        column, aspect = divmod(change.index, len(_EXTREMES))
        odd = self._odd_values(column, change.now.ordered(statistic.columns[0]))[aspect]
        hidden = f"{statistic.name} {change.shares}"
        if not len(odd):
            return harmless(hidden)
        value = number(float(odd[np.abs(odd).argmax()]), 7)
        return Phrase(_EXTREMES_IN_WORDS[aspect].format(name=statistic.name, change=change.shares, value=value), hidden)

    def _odd_values(self, index: int, ordered: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The values that each of a column's statistics counts."""
        encoder, bounds = self._encoders[index], self._bounds[index]
        none = piled = ordered[:0]
        if len(ordered) and len(encoder.edges) >= _MANY_VALUES:
            piled = _piled(ordered, self._usual.ordered(encoder.name))
        if not len(ordered) or bounds is None or (bounds.low <= ordered[0] and ordered[-1] <= bounds.high):
            return none, none, none, piled
        below, above = ordered[ordered < bounds.low], ordered[ordered > bounds.high]
        impossible = np.append(below[below < bounds.floor], above[above > bounds.ceiling])
        near = (bounds.high - bounds.low) * _NEAR
        far = max(_placeholder(below, ordered, near), _placeholder(above, ordered, near), key=len)
        return impossible, far, _placeholder(impossible, ordered, near), piled


def _ends(observation: Observation, name: str) -> tuple[float, float] | None:
    ordered = observation.ordered(name)
    return (float(ordered[0]), float(ordered[-1])) if len(ordered) else None


def _usual_bounds(basis: Basis, encoder: NumericEncoder) -> _Bounds | None:
    """From the range that four in five of the windows keep to, so that broken ones do not widen it."""
    windows = basis.windows.get(encoder.name, ())
    each = (window.once(_ends, encoder.name) for window in (windows if len(windows) >= 5 else [basis.whole]))
    if not (ends := [found for found in each if found]):
        return None
    low, high = sorted(end[0] for end in ends)[len(ends) // 5], sorted(end[1] for end in ends)[-1 - len(ends) // 5]
    if not 0 < high / 2 - low / 2 < 1e300:
        return None
    # Placeholders are mostly low, and long tails high.
    width, centre = high - low, min(max(encoder.centre, low), high)
    floor, far_below = low - _IMPOSSIBLE_WIDTHS * width, low - max((centre - low) / 4, width / 20)
    if 0 <= low < width:  # Numbers that start near zero, and never cross it, cannot be negative.
        floor, far_below = -centre / 10, max(far_below, 0)
    return _Bounds(floor, far_below, high + max(high - centre, width / 10), high + _IMPOSSIBLE_WIDTHS * width)


def _placeholder(far: Floats, ordered: Floats, near: float) -> Floats:
    """All copies of the commonest `far` value, if it repeats and stands alone. A season moves its neighbours too."""
    if len(far) < 2:
        return far[:0]
    distinct, counts = np.unique(far, return_counts=True)
    value, copies = distinct[counts.argmax()], counts.max()
    neighbours = np.searchsorted(ordered, value + near, "right") - np.searchsorted(ordered, value - near) - copies
    stands_alone = copies > max(neighbours, 1) and 2 * neighbours < len(ordered) - copies
    return np.asarray(far[far == value] if stands_alone else far[:0])


def _piled(ordered: Floats, usual: Floats) -> Floats:
    """The copies of the largest value, or of the smallest if they are more, that the `usual` values do not explain.

    Those are the copies that have taken the place of values beyond it, or that make it several times as common.
    """
    piles, scale = [], len(ordered) / max(len(usual), 1)
    for value, is_highest in (ordered[-1], True), (ordered[0], False):
        below, up_to = usual.searchsorted(value), usual.searchsorted(value, "right")
        ordinary, beyond = (up_to - below) * scale, (len(usual) - up_to if is_highest else below) * scale
        copies = ordered.searchsorted(value, "right") - ordered.searchsorted(value)
        copies -= 2 * math.sqrt(ordinary + 1)  # So many can come by chance.
        surplus = max(min(copies - ordinary, beyond - math.sqrt(beyond)), copies - _PILE * ordinary, 0)
        piles.append(np.full(round(surplus) if value else 0, value))  # Zeros have their own statistic.
    return max(piles, key=len)

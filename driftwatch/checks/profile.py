"""Whether a column's values still have their form: lengths, kinds of characters, decimals or time resolution.

It needs no meaning in the values, so it also watches identifiers and timestamps, which are not compared.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Floats
from driftwatch.arrow.buffers import raw_values, string_buffers
from driftwatch.checks.base import MIN_ROWS, Basis, Change, Judgement, Observation, Test
from driftwatch.checks.shares import Shares, in_words, odds_rose, share_of
from driftwatch.encode.buffers import numbers, storage, strings
from driftwatch.encode.categorical import value_hashes
from driftwatch.encode.encoder import Encoder
from driftwatch.phrases import Phrase, harmless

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


class _Trait(NamedTuple):
    """Something that a share of the values have."""

    words: str
    either_way: bool = False
    least_change: float = 0.05


class _Form(NamedTuple):
    """The traits of one column, and the function that counts them in values of the reference's kind of `storage`."""

    storage: str | None
    traits: list[_Trait]
    counter: Callable[[pa.Array], list[tuple[int, int]]]
    """For each trait, how many values could have it, and how many do."""


class Profile(Shares):
    """A trait counts once its odds have changed fourfold, so it is the steady ones that speak."""

    weight = 0.15
    windows = "preferred"
    gross_effect = special_effect = 0.3

    def __init__(self, basis: Basis) -> None:
        self._layout, sample = basis.layout, basis.whole.summary.sample.slice(0, _ROWS)
        forms = {e.name: _learn(e, self._values(sample, e.name)) for e in basis.layout.encoders}
        self._forms = {name: form for name, form in forms.items() if form}
        self.tests = [Test(trait.words, (name,)) for name, form in self._forms.items() for trait in form.traits]
        traits = [trait for form in self._forms.values() for trait in form.traits]
        self._either_way = np.array([trait.either_way for trait in traits], np.bool_)
        self._least_change = np.array([trait.least_change for trait in traits])
        self.baseline = self.measure(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        stats, sample = list[tuple[int, int]](), observation.summary.sample.slice(0, _ROWS)
        for name, form in self._forms.items():
            values = self._values(sample, name)
            comparable = len(values) >= MIN_ROWS and storage(values.type) == form.storage
            stats += form.counter(values) if comparable else [(0, 0)] * len(form.traits)
        return np.array(stats, np.float64).reshape(-1, 2)

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        now, before = share_of(stats), share_of(baseline)
        moved = odds_rose(now, before, 4) | (self._either_way & odds_rose(before, now, 4))
        return super().test(stats, baseline).only(moved & (np.abs(now - before) >= self._least_change))

    def describe(self, change: Change) -> Phrase:
        return harmless(f"{self.tests[change.index].aspect}: {in_words(change)}")

    def _values(self, sample: pa.Table, name: str) -> pa.Array:
        return self._layout.conformed_values(sample, name).drop_null()


def _learn(encoder: Encoder, values: pa.Array) -> _Form | None:
    kind = storage(values.type)
    if len(values) < MIN_ROWS or kind not in ("time", "number", "text"):
        return None
    distinct = len(np.unique(value_hashes(values) if kind == "text" else numbers(values)))
    varied = distinct > len(values) / 5
    if kind == "time":
        return _times(values, varied)
    # A few labels have their own tests. A skipped column with few values is a calendar's, whose form follows time.
    if not varied and (encoder.kind is None or (kind == "text" and distinct < _FEW_LABELS)):
        return None
    return _texts(values, encoder.kind != "text") if kind == "text" else _numbers(values)


def _commonest(values: Array) -> int:
    return int(np.unique(values, return_counts=True)[1].max(initial=0))


def _texts(reference: pa.Array, with_lengths: bool) -> _Form:
    """Lengths are given room, since counters gain digits."""
    low, high = np.quantile(np.diff(string_buffers(strings(reference))[0]), [0.05, 0.95])
    shortest, longest = (0.9 * low - 1, 1.1 * high + 1) if with_lengths else (0, math.inf)

    def count(array: pa.Array) -> list[tuple[int, int]]:
        offsets, data = string_buffers(strings(array))
        lengths, filled = np.diff(offsets), np.flatnonzero(np.diff(offsets))
        bits = _CHARACTER_BITS[data[: offsets[-1]]]
        kinds = np.bitwise_or.reduceat(bits, offsets[filled]) if len(filled) else bits[:0]
        padded = (bits[offsets[filled]] | bits[offsets[filled + 1] - 1]) & 1 << _CHARACTERS.index("spaces")
        sizes = [lengths == 0, (lengths > 0) & (lengths < shortest), lengths > longest]
        flags = [*sizes, padded, *(kinds & 1 << bit for bit in range(len(_CHARACTERS)))]
        found = [(len(of), int(np.count_nonzero(of))) for of in flags]
        return [*found, (len(filled), _commonest(value_hashes(array)[filled]))]

    traits = list(map(_Trait, ["empty", "unusually short", "unusually long", "padded with spaces"]))
    traits += [_Trait(f"with {kind}", either_way=True) for kind in _CHARACTERS]
    return _Form("text", [*traits, _Trait("all one value", least_change=0.2)], count)


def _numbers(reference: pa.Array) -> _Form | None:
    values = numbers(reference).astype(np.float64)
    if len(values := values[np.abs(values) < 1e15]) < MIN_ROWS or not (
        spread := np.ptp(np.quantile(values, [0.1, 0.9]))
    ):
        return None
    # Finer steps than these are lost in single precision, or in an export to text.
    coarsest = math.floor(math.log10(spread))
    steps = 10.0 ** np.arange(max(coarsest, 0), max(math.log10(np.abs(values).max()) - 5, -12), -1)
    step = next((step for step in steps if _multiples(values, step).mean() > 0.9), None)
    coarser = 10 * step if step else max(min(10.0 ** (coarsest - 1), 1), *steps[-1:], 0)

    def count(array: pa.Array) -> list[tuple[int, int]]:
        values = numbers(array).astype(np.float64)
        finer = np.count_nonzero(np.isfinite(values) & ~_multiples(values, step, _SLACK)) if step else 0
        rounder = np.count_nonzero(_multiples(values, coarser) & (values != 0))
        return [(len(values), int(hits)) for hits in (finer, rounder, _commonest(values))]

    traits = [_Trait("with more digits than usual"), _Trait("rounded more than usual", least_change=0.2)]
    return _Form("number", [*traits, _Trait("all one value", least_change=0.2)], count)


def _multiples(values: Floats, step: float, slack: float = 1e-9) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        steps = values / step
        return np.asarray(np.abs(steps - np.round(steps)) <= np.minimum(2e-7 * np.abs(steps), 0.02) + slack)


def _times(reference: pa.Array, varied: bool) -> _Form:
    times = raw_values(reference, np.int64)
    first, last = (int(time) for time in np.sort(times)[[len(times) // 20, -1 - len(times) // 20]])
    # A zone's midnight is not UTC's, so times are whole units apart rather than whole units.
    units = [0, *_TIME_UNITS.values(), 1]
    finest = next(i for i, unit in enumerate(units[1:], 1) if _commonest(times % unit) > 0.9 * len(times))
    coarser = units[finest - 1] if varied else 0

    def count(array: pa.Array) -> list[tuple[int, int]]:
        times = raw_values(array, np.int64)
        absurd = (times < first - 10 * _YEAR) | (times > last + 10 * _YEAR) | (times == 0)
        finer = len(times) - _commonest(times % min(units[finest], _TIME_UNITS["hour"]))
        rounder = _commonest(times % coarser) if coarser else 0
        return [(len(times), int(hits)) for hits in (np.count_nonzero(absurd), finer, rounder)]

    traits = [_Trait("times in 1970, or decades away"), _Trait("with finer times than usual")]
    return _Form("time", [*traits, _Trait("with coarser times than usual", least_change=0.5)], count)

"""One column before and now, from its sampled values: overlaid histograms with their witness, and shares as bars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwatch.arrays import Flags, Floats
from driftwatch.arrow.buffers import not_null
from driftwatch.encode.buffers import column, numbers, present, storage, strings, value_counts, vectors
from driftwatch.encode.lists import common_length, list_lengths
from driftwatch.encode.records import value_count
from driftwatch.outputs.html.canvas import Chart, Tick, area, line, steps
from driftwatch.outputs.html.scales import Scale, numerals
from driftwatch.phrases import number, percent, quoted
from driftwatch.results import ColumnResult, Finding, Kind, Samples, SkippedColumn
from driftwatch.stats.estimates import witness

_BARS = 7
_BANDWIDTH = 0.03
"""Of the witness's kernel, as a share of the axis."""
_WORDS_A_TEXT = 200
_LARGEST = 1e300
"""Differences of larger numbers could overflow."""


class Share(NamedTuple):
    """`literal` says that the label is a value of the data, and not our own word; `remainder`, that it sums others."""

    label: str
    before: float
    now: float
    literal: bool = False
    remainder: bool = False

    @property
    def larger(self) -> float:
        return max(self.before, self.now)


@dataclass(frozen=True)
class Overlay:
    """Two histograms, and below them the witness function."""

    measure: str
    histograms: Chart
    witness: Chart
    logarithmic: bool


@dataclass
class Distribution:
    """The pictures of one column. As in sentences, the missing share is of all rows, and others of the values."""

    column: ColumnResult | SkippedColumn
    overlays: list[Overlay] = field(default_factory=list)
    shares: list[Share] = field(default_factory=list)
    words: list[Share] = field(default_factory=list)


def distribution(described: ColumnResult, samples: Samples, hide_values: bool) -> Distribution:
    before, now = column(samples.reference, described.name), column(samples.current, described.name)
    picture = Distribution(described)
    if described.kind == "categorical":
        picture.shares = _categories(value_counts(before), value_counts(now), hide_values)
    else:
        _add_sizes(picture, size_name(described.kind, before), *sizes(described.kind, before, now), hide_values)
    if described.kind == "text" and not hide_values:
        picture.words = _words(before, now)
    if described.kind == "vector" and common_length(before):
        old, new = _along_the_shift(before, now)
        if len(old) and len(new):
            measure = "standard deviations along the shift of the mean"
            picture.overlays.insert(0, _overlay(measure, old, new, _scale(old, new), hide_values=False))
    picture.shares += _share("missing", ~present(before), ~present(now))
    return picture


def with_finding(picture: Distribution, finding: Finding | None, hide_values: bool) -> Distribution:
    """A finding on a share has the first bar, with the very numbers that were judged in place of a sample's."""
    if not finding or not finding._is_share or finding.value is None or finding.expected is None:
        return picture
    name = str(finding.statistic)
    others = [bar for bar in picture.shares if bar.label != name and not name.endswith(f" of {quoted(bar.label)}")]
    label = getattr(finding.statistic, "redacted", "its share") if hide_values else name
    return replace(picture, shares=[Share(label, finding.expected, finding.value), *others])


def size_name(kind: Kind, before: pa.Array) -> str:
    """What `sizes` measures, unless it is the value itself."""
    if kind == "vector" and common_length(before):
        return "norm"
    return "length" if kind in ("text", "vector") else ""


def sizes(kind: Kind, before: pa.Array, now: pa.Array) -> tuple[Floats, Floats]:
    """Numbers as they are, texts' lengths, vectors' norms. NaN is missing, and infinite is malformed."""

    def size(array: pa.Array) -> Floats:
        if kind == "vector" and not common_length(before):
            return value_count(array) if storage(before.type) == "text" else list_lengths(array)
        if kind == "vector":
            usable, matrix = vectors(array, common_length(before))
            norms = np.where(not_null(array), np.inf, np.nan)
            norms[usable] = np.linalg.norm(matrix.astype(np.float64), axis=1)
            mantissas, exponents = np.frexp(norms)  # Unit vectors differ in norm by rounding error alone.
            return np.asarray(np.ldexp(np.round(mantissas * 4096) / 4096, exponents))
        values = pc.utf8_length(strings(array)).cast(pa.float64()) if kind == "text" else array
        found = numbers(values).astype(np.float64)
        return np.where(np.isfinite(found), np.clip(found, -_LARGEST, _LARGEST), found)

    return size(before), size(now)


def leading(before: Mapping[str, int], now: Mapping[str, int], most: int) -> list[str]:
    """The values that moved the most and the most frequent ones, in the order of their frequency."""
    totals = max(sum(before.values()), 1), max(sum(now.values()), 1)
    shares = {value: (before.get(value, 0) / totals[0], now.get(value, 0) / totals[1]) for value in {**before, **now}}
    frequent = sorted(shares, key=lambda value: -sum(shares[value]))
    movers = sorted(shares, key=lambda value: -abs(shares[value][1] ** 0.5 - shares[value][0] ** 0.5))
    largest = sorted(shares, key=lambda value: -abs(shares[value][1] - shares[value][0]))
    chosen = set(list(dict.fromkeys([*largest[:3], *movers[:1], *frequent]))[:most])
    return [value for value in frequent if value in chosen]


def names(values: Sequence[str], hide_values: bool) -> list[str]:
    return [f"value {i}" for i in range(1, len(values) + 1)] if hide_values else [v or "(empty)" for v in values]


def _categories(before: Mapping[str, int], now: Mapping[str, int], hide_values: bool) -> list[Share]:
    old_rows, new_rows = max(sum(before.values()), 1), max(sum(now.values()), 1)
    values, others = leading(before, now, _BARS), {*before, *now}
    others.difference_update(values)
    shares = [
        Share(name, before.get(value, 0) / old_rows, now.get(value, 0) / new_rows, not hide_values)
        for value, name in zip(values, names(values, hide_values), strict=True)
    ]
    if others:
        old, new = (sum(counts.get(value, 0) for value in others) for counts in (before, now))
        shares.append(Share(f"{len(others):,} more", old / old_rows, new / new_rows, remainder=True))
    return shares


def _add_sizes(picture: Distribution, measure: str, before: Floats, now: Floats, hide_values: bool) -> None:
    before, now = before[~np.isnan(before)], now[~np.isnan(now)]
    old, new = before[np.isfinite(before)], now[np.isfinite(now)]
    distinct = np.unique(np.concatenate([old, new]))
    if len(distinct) <= _BARS:
        for value, name in zip(distinct, names(numerals(distinct), hide_values), strict=True):
            picture.shares += _share(f"{measure} {name}".strip(), before == value, now == value, not hide_values)
    else:
        scale = _scale(old, new)
        picture.overlays.append(_overlay(measure, old, new, scale, hide_values))
        for side, end, beyond in ("below", scale.low, np.less), ("above", scale.high, np.greater):
            label = f"{side} {'the axis' if hide_values else number(end)}"
            tails = _share(label, np.isfinite(before) & beyond(before, end), np.isfinite(now) & beyond(now, end))
            picture.shares += [tail for tail in tails if tail.now > 3 * tail.before + 0.002]
    picture.shares += _share("malformed" if measure else "not finite", np.isinf(before), np.isinf(now))


def _share(label: str, before: Flags, now: Flags, literal: bool = False) -> list[Share]:
    """Nothing if neither side has any."""
    old, new = (np.count_nonzero(side) / max(len(side), 1) for side in (before, now))
    return [Share(label, old, new, literal)] if old or new else []


def _scale(before: Floats, now: Floats) -> Scale:
    rows = min(len(before), len(now)) or max(len(before), len(now))
    return Scale.fit(before, now, int(np.clip(rows**0.5, 12, 40)))


def _overlay(measure: str, before: Floats, now: Floats, scale: Scale, hide_values: bool) -> Overlay:
    places = [scale.place(values) for values in (before, now)]
    old, new = (np.histogram(at, scale.edges)[0] / max(len(at), 1) for at in places)
    top = max(old.max(), new.max())
    histograms = [steps("before", scale.edges, old / top), steps("now", scale.edges, new / top)]

    grid, heights = np.linspace(0, 1, 101), np.full(101, 0.5)
    if len(before) and len(now):
        bandwidth = max(_BANDWIDTH, 0.6 / scale.bins)
        gains = witness(np.clip(places[1], -1, 2), np.clip(places[0], -1, 2), grid, bandwidth=bandwidth)
        # A small witness is not stretched to fill its strip, or sampling noise would look like drift.
        heights += 0.5 * gains / max(np.abs(gains).max(), 3 * (1 / len(before) + 1 / len(now)) ** 0.5)
    curve = [
        area("gained", grid, np.maximum(heights, 0.5), 0.5),
        area("lost", grid, np.minimum(heights, 0.5), 0.5),
        line("zero", [0, 1], [0.5, 0.5]),
    ]
    return Overlay(
        measure,
        Chart(histograms, y=[Tick(0.96, percent(top))]),
        Chart(curve, [] if hide_values else scale.ticks(), [Tick(0.75, "gained"), Tick(0.25, "lost")]),
        scale.softness is not None,
    )


def _words(before: pa.Array, now: pa.Array) -> list[Share]:
    """The words that gained and lost the most, on a scale on which common words do not always win."""
    old, new = (
        value_counts(pc.list_slice(pc.utf8_split_whitespace(strings(array)), 0, _WORDS_A_TEXT).flatten())
        for array in (before, now)
    )
    if not old or not new:
        return []
    old_total, new_total = sum(old.values()), sum(new.values())
    shares = [Share(w, old.get(w, 0) / old_total, new.get(w, 0) / new_total, True) for w in {**old, **new} if w]
    shares.sort(key=lambda share: share.before**0.5 - share.now**0.5)
    return shares if len(shares) <= _BARS else [*shares[:4], *shares[-3:]]


def _along_the_shift(before: pa.Array, now: pa.Array) -> tuple[Floats, Floats]:
    """Half of the rows give the direction and the others are shown, since noise alone would part the same rows."""
    old, new = (vectors(array, common_length(before))[1].astype(np.float64) for array in (before, now))
    if min(len(old), len(new)) < 2:
        return np.zeros(0), np.zeros(0)
    centre = old[::2].mean(axis=0)
    shift = new[::2].mean(axis=0) - centre
    old, new = (old[1::2] - centre) @ shift, (new[1::2] - centre) @ shift
    unit = old.std() or np.abs(new).max() or 1
    return old / unit, new / unit

"""The search for the rows that hold one column's change: a value or a range of one other column after another.

Each step takes the condition under which the change is clearest, and keeps it only if the change is confined to it.
"""

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Flags, Floats, Ints
from driftwatch.arrow.buffers import from_numpy
from driftwatch.checks.histograms import GROUPS, bins_of, coarse_groups, deviance, g_test, mmd
from driftwatch.encode.buffers import numbers
from driftwatch.encode.encoder import Encoder
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.explanation.focus import Focus
from driftwatch.native.bins import BINS

_LEVEL = 0.01
"""The chance that a step keeps a condition although the change is the same outside it, over all that were tried."""
_MOST_CONDITIONS, _ROUNDS = 2, 3
_FEWEST_ROWS, _MOST_CUTS, _FINE_CUTS = 5, 48, 24
_LARGEST_SHARE = {"category": 0.8, "number": 0.7, "time": 1.0}
_PREFERENCE = {"category": 1.05, "number": 1.0, "time": 1.15}
"""Between conditions on nearly the same rows: the time itself rather than an hour, a name rather than a range."""
_TIMES_THE_REST = 3
"""The effect within a slice must be this many times that in the other rows."""
_REST_AT_MOST = 0.75
"""Weighted by their number, the other rows' effect may be this much of the slice's, beyond what is ordinary."""


@dataclass(frozen=True, eq=False)
class Axis:
    """A column to slice by, as numbers: the reference's sampled rows, then the current ones. NaN is missing."""

    name: str
    kind: Literal["category", "number", "time"]
    values: Floats


@dataclass(frozen=True, eq=False)
class Cut:
    """The rows from `low` up to but not including `high`; or, if those are NaN, the rows without a value."""

    axis: Axis
    low: float
    high: float

    @functools.cached_property
    def rows(self) -> Flags:
        values = self.axis.values
        return np.isnan(values) if np.isnan(self.low) else (values >= self.low) & (values < self.high)


class Search:
    """For the column of `encoder`, sampled `before` and `now`."""

    def __init__(self, encoder: Encoder, before: pa.Array, now: pa.Array, focus: Focus) -> None:
        self._encoder, self._kernel, self._focus = encoder, encoder.kernel(), focus
        self.bins = focus.merged[np.concatenate([bins_of(encoder, before, own=True), bins_of(encoder, now)])]
        self.current = np.arange(len(self.bins)) >= len(before)
        self._group_of = coarse_groups(encoder, np.bincount(self.bins[~self.current], minlength=BINS))
        self._cells = self.current * GROUPS + self._group_of[self.bins]
        self._columns = before, now

    def narrow(self, axes: Sequence[Axis]) -> list[Cut]:
        """At most two conditions and a span of time that together hold the change; none if it is spread."""
        kept = list[Cut]()
        for _ in range(_ROUNDS):
            known = len(kept)
            while cut := self._next(axes, kept):
                kept.append(cut)
                axes = [axis for axis in axes if axis is not cut.axis]
            # An early condition may have stood in for a later one, so each must earn its place beside the others.
            found = len(kept)
            for cut in kept[:-1] if found > known else ():
                place = kept.index(cut)
                again = self._next([cut.axis], [other for other in kept if other is not cut])
                kept[place : place + 1] = [again] if again else []
            if len(kept) == found:
                break
        return kept

    def meeting(self, cuts: Iterable[Cut]) -> Flags:
        return functools.reduce(operator.and_, (cut.rows for cut in cuts), np.ones(len(self.bins), np.bool_))

    def _next(self, axes: Sequence[Axis], given: Sequence[Cut]) -> Cut | None:
        """The best further condition that holds the change in the rows which meet the `given` ones."""
        if sum(cut.axis.kind != "time" for cut in given) == _MOST_CONDITIONS:
            axes = [axis for axis in axes if axis.kind == "time"]
        rows = self.meeting(given)
        indices = np.flatnonzero(rows)
        found = [self._best(axis, indices, _cuts(axis, indices[self.current[indices]])) for axis in axes]
        ranked = [cut for score, cut, _ in sorted(found, key=lambda entry: -entry[0]) if score > 0]
        best_of_kind = {cut.axis.kind: cut for cut in reversed(ranked)}.values()
        sharpened = (self._sharpened(cut, indices) for cut in ranked if cut in (*ranked[:3], *best_of_kind))
        tried = sum(count for _, _, count in found)
        return next((cut for cut in sharpened if self._holds(cut, rows, tried)), None)

    def _histograms(self, rows: Flags) -> Floats:
        """The column's bins in some rows, before and now."""
        cells = self.current[rows] * BINS + self.bins[rows]
        return np.bincount(cells, minlength=2 * BINS).reshape(2, BINS).astype(float)

    def _best(self, axis: Axis, indices: Ints, cuts: Floats) -> tuple[float, Cut, int]:
        """Among the ranges between `cuts`: the highest score, its range, and how many were tried."""
        values, edges = axis.values[indices], np.concatenate([[-np.inf], cuts, [np.inf, np.nan]])
        places = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, "right"))
        counts = np.bincount(places * 2 * GROUPS + self._cells[indices], minlength=len(edges) * 2 * GROUPS)
        counts = counts.reshape(len(edges), 2, GROUPS)
        below = counts.cumsum(axis=0) - counts
        starts = np.arange(len(edges) - 1)
        ends = starts + 1
        if axis.kind != "category":
            wider = np.triu_indices(len(edges) - 1, 2)
            starts, ends = np.append(starts, wider[0]), np.append(ends, wider[1])

        whole, sizes = below[-1], below[:, 1].sum(axis=1)
        rows, total = sizes[ends] - sizes[starts], sizes[-1]
        usable = (rows >= _FEWEST_ROWS) & (rows <= min(_LARGEST_SHARE[axis.kind] * total, total - _FEWEST_ROWS))
        if axis.kind == "time":
            usable &= ends < len(edges) - 1
        if not usable.any():
            return 0, Cut(axis, np.nan, np.nan), 0
        starts, ends = starts[usable], ends[usable]
        tables = below[ends] - below[starts]
        # The evidence within a range, less what chance gives, and less its part of a change that is everywhere.
        excess = deviance(_topped_up(tables, whole), tables[:, 1]) - np.count_nonzero(tables[:, 1], axis=1)
        scores = excess - rows[usable] / total * max(float(deviance(*whole)) - GROUPS, 0)
        scores = np.maximum(scores - 2 * np.log(len(scores)), 0)
        # Real columns also move a little within any wide range, so a dense change counts for more.
        scores *= np.cbrt(scores / rows[usable])
        best = int(np.argmax(scores))
        high = edges[ends[best]]
        cut = Cut(axis, np.nan if np.isnan(high) else edges[starts[best]], high)
        return _PREFERENCE[axis.kind] * scores[best], cut, len(scores)

    def _sharpened(self, cut: Cut, indices: Ints) -> Cut:
        """A range whose ends have been searched for again, in finer steps."""
        if cut.axis.kind == "category" or np.isnan(cut.low):
            return cut
        values = np.sort(cut.axis.values[indices[self.current[indices]]])
        values, ends = values[~np.isnan(values)], [end for end in (cut.low, cut.high) if np.isfinite(end)]
        steps = np.linspace(-1, 1, _FINE_CUTS) * max(len(values) / _MOST_CUTS, _FINE_CUTS / 2)
        near = np.clip(np.searchsorted(values, ends)[:, None] + steps, 0, len(values) - 1).astype(np.int64)
        return self._best(cut.axis, indices, np.unique(np.append(values[near], ends)))[1]

    def _holds(self, cut: Cut, rows: Flags, tried: int) -> bool:
        """Whether, of the change in `rows`, the part within `cut` is all that matters."""
        if cut.axis.kind == "number" and not np.isnan(cut.low):  # Gaps come and go together, which blurs the rest.
            rows = rows & ~np.isnan(cut.axis.values)
        whole, within = self._histograms(rows), self._histograms(rows & cut.rows)
        inside, rest = (np.stack([_topped_up(part, whole), part[1]]) for part in (within, whole - within))
        share = inside[1].sum() / whole[1].sum()
        large, small = mmd(self._kernel, *inside), mmd(self._kernel, rest[0], rest[1], noise=3)
        rest_matters = (1 - share) * (small - self._focus.ordinary) > _REST_AT_MOST * share * large
        if large <= _TIMES_THE_REST * small or rest_matters:
            return False

        # The null is that the slice has changed just as the rest has.
        shares = [counts / max(counts.sum(), 1) for counts in (inside[0], rest[0], rest[1])]
        expected = np.maximum(np.bincount(self._group_of, shares[0] - shares[1] + shares[2], GROUPS), 0)
        expected *= 1 / sum(1 / max(counts.sum(), 1) for counts in (inside[0], *rest)) / expected.sum()
        if g_test(expected, np.bincount(self._group_of, inside[1], GROUPS)) < np.log(tried / _LEVEL):
            return False
        visible = max(2 * mmd(self._kernel, *rest), large / 10)
        return all(
            min(mmd(self._kernel, side, predicted, noise=0) for side in rest) > visible
            for predicted in self._if_spread(inside, rest[0], rows & cut.rows, rows & ~cut.rows, float(large))
        )

    def _if_spread(self, inside: Floats, rest: Floats, within: Flags, beyond: Flags, large: float) -> Iterator[Floats]:
        """The histograms that the rest would have after the same fault, for each kind of fault that fits the slice.

        If one looks like no change, the slice is merely where the fault shows: doubled tips show where people tip.
        """
        was, became = inside / inside.sum(axis=1, keepdims=True)
        gained = np.maximum(became - was, 0)
        yield (1 - gained.sum()) * rest + gained * rest.sum()  # Some rows were overwritten, whatever they held.
        lost = int(np.argmax(was - became))
        if self._encoder.kind == "categorical" and was[lost] - became[lost] > gained.sum() / 2:  # A value was renamed.
            renamed = rest[lost] * (1 - became[lost] / was[lost])
            yield rest + renamed * (gained / gained.sum() - (np.arange(BINS) == lost))
        if not isinstance(self._encoder, NumericEncoder):
            return
        values = np.concatenate([numbers(column) for column in self._columns]).astype(np.float64)
        old, new = (values[within & side & np.isfinite(values)] for side in (~self.current, self.current))
        if not len(old) or not len(new) or (beyond & ~self.current).sum() < _FEWEST_ROWS:
            return
        old, new = (np.quantile(side, np.linspace(0.02, 0.98, 49)) for side in (old, new))
        with np.errstate(all="ignore"):
            factor = np.median(new[old != 0] / old[old != 0]) if old.any() else 1
            for faulty in values * factor, values + np.median(new - old):
                bins = self._focus.merged[bins_of(self._encoder, from_numpy(faulty[~self.current]))]
                here, there = (np.bincount(bins[part[~self.current]], minlength=BINS) for part in (within, beyond))
                if mmd(self._kernel, here, inside[1]) < large / 2:
                    yield there.astype(float)


def _cuts(axis: Axis, indices: Ints) -> Floats:
    """Where ranges may begin: at quantiles of the rows at `indices`, and on both sides of a frequent value."""
    values = np.sort(axis.values[indices])
    values = values[~np.isnan(values)]
    if axis.kind == "category":
        return np.arange(values.max(initial=0) + 2)
    if not len(values):
        return values
    cuts = np.unique(values[:: max(len(values) // _MOST_CUTS, _FEWEST_ROWS)])
    distinct, counts = np.unique(values, return_counts=True)
    most = np.argsort(-counts, kind="stable")[:_MOST_CUTS]
    frequent = most[counts[most] >= max(len(values) / 200, _FEWEST_ROWS)]
    return np.unique(np.concatenate([cuts, distinct[frequent], np.append(distinct, np.inf)[frequent + 1]]))


def _topped_up(tables: Array, whole: Array) -> Floats:
    """The reference's part of tables[..., side, bin]. A new value has none, so it borrows from the `whole`."""
    before, now = tables[..., 0, :], tables[..., 1, :]
    lacking = now.sum(axis=-1) / whole[1].sum() / 4 - before.sum(axis=-1) / max(whole[0].sum(), 1)
    return np.asarray(before + np.maximum(lacking, 0)[..., None] * whole[0])

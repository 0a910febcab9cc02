"""Whether values that the reference has seldom seen come at their usual rate.

That rate stays level while a catalogue turns over, and jumps when codes, prices or units change.
"""

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Array, Floats, Ints
from driftwatch.checks.base import ENOUGH_WINDOWS, Basis, Change, Judgement, Observation, Test
from driftwatch.checks.shares import Shares, in_words, odds_rose, share_of
from driftwatch.encode.buffers import numbers, present, strings
from driftwatch.encode.categorical import value_hashes
from driftwatch.encode.encoder import Encoder
from driftwatch.phrases import Phrase, harmless, listed

_ROWS = 2048
_LEAST_RISE = {"categorical": 0.05, "numeric": 0.3}
"""A new tariff brings some new prices, and only a change of unit or scale brings mostly new ones."""


class _Seen:
    """The values that several windows had, with the window from which, and that up to which, enough of them had it."""

    def __init__(self, windows: dict[int, Array]) -> None:
        enough = 1 + min(len(windows) // ENOUGH_WINDOWS, 3)
        distinct = [np.unique(values) for values in windows.values()]
        values, places = np.concatenate(distinct), np.repeat(list(windows), list(map(len, distinct)))
        order = np.argsort(values, kind="stable")
        known, first, count = np.unique(values[order], return_index=True, return_counts=True)
        often, places = count >= enough, places[order]
        self._known, self._middle = known[often], list(windows)[len(windows) // 2]
        self._since, self._until = places[(first + enough - 1)[often]], places[(first + count - enough)[often]]

    def rare(self, values: Array, place: int | None) -> Array:
        """Which values are seldom seen. For a window of the reference, only those well to one side of it count.

        Hindsight would hide the turnover. Time runs backwards for the first half, which has too little before it.
        """
        if not len(self._known):
            return np.ones(len(values), np.bool_)
        at: Ints = np.minimum(np.searchsorted(self._known, values), len(self._known) - 1)
        known = self._known[at] == values
        if place is not None:
            known &= self._since[at] < place - 1 if place >= self._middle else self._until[at] > place + 1
        return np.asarray(~known)


class Novelty(Shares):
    """For categories, and for numbers that keep to a list of values."""

    weight = 0.1
    windows = "required"
    gross_effect = 0.4

    def __init__(self, basis: Basis) -> None:
        self._layout = basis.layout
        self._seen: dict[Encoder, _Seen] = {}
        for i in basis.layout.tested:
            encoder, usable = basis.layout.encoders[i], basis.usable(basis.layout.names[i])
            if encoder.kind not in ("numeric", "categorical") or len(usable) < ENOUGH_WINDOWS:
                continue
            sampled = self._values(encoder, basis.whole.summary.sample)
            if len(np.unique(sampled)) < 0.5 * len(sampled):
                windows = {j: self._values(encoder, basis.windows[j].sample) for j in usable}
                self._seen[encoder] = _Seen(windows)
        self.tests = [Test("rare", (encoder.name,)) for encoder in self._seen]
        self._least_rise = np.array([_LEAST_RISE[str(encoder.kind)] for encoder in self._seen])
        self.baseline = np.zeros((len(self.tests), 2))

    def measure(self, observation: Observation) -> Floats:
        stats = np.zeros((len(self.tests), 2))
        for row, (encoder, seen) in zip(stats, self._seen.items(), strict=True):
            rare = seen.rare(self._values(encoder, observation.summary.sample), observation.place)
            row[:] = len(rare), rare.sum()
        return stats

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        now, before = share_of(stats), share_of(baseline)
        return super().test(stats, baseline).only(odds_rose(now, before, 2) & (now > before + self._least_rise))

    def describe(self, change: Change) -> Phrase:
        encoder, seen = list(self._seen.items())[change.index]
        now, hidden = change.samples(encoder.name)[1].slice(0, _ROWS), f"seldom seen values {in_words(change)}"
        values = self._values(encoder, change.current.sample)
        if not (rare := seen.rare(values, None)).any():
            return harmless(hidden)
        _, first, counts = np.unique(values[rare], return_index=True, return_counts=True)
        rows = np.flatnonzero(present(now))[rare][first[np.argsort(-counts)[:2]]]
        return Phrase(f"{hidden}, such as {listed([strings(now.slice(row, 1))[0].as_py() for row in rows])}", hidden)

    def _values(self, encoder: Encoder, sample: pa.Table) -> Array:
        array = self._layout.tested_values(sample.slice(0, _ROWS), encoder.name)
        with np.errstate(over="ignore"):
            values = value_hashes(array) if encoder.kind == "categorical" else numbers(array).astype(np.float32)
        return np.asarray(values[present(array)])

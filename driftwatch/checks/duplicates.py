"""Whether rows or keys repeat more than they usually do, within a window or from the one before."""

from dataclasses import replace

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Change, Judgement, Observation, Test, sizes
from driftwatch.checks.shares import Shares, beyond_a_clump, in_words, odds_rose, share_of
from driftwatch.encode.keys import ROWS, TIMED_ROWS, sketch_name
from driftwatch.phrases import Phrase, harmless, listed

_SURE_CHANGE = 0.04
_RECURRING = 0.1
"""But for their times, so many rows can equal yesterday's by nature, as cancelled flights on a timetable do."""


class Duplicates(Shares):
    """Shares of the distinct keys in a sketch. Beside the usual two, the statistics count the rows and the windows.

    Where rows repeat by nature, a larger window has more repeats, and that hides a load that ran twice. But only such
    a load gives every row an even number of copies.
    """

    weight = 0.05
    windows = "preferred"
    gross_effect = special_effect = 0.05

    def __init__(self, basis: Basis) -> None:
        keys, self._watched = basis.layout.row_keys, list[tuple[str, str, str]]()
        if keys.columns:
            own = TIMED_ROWS if keys.clock else ROWS
            self._watched += [("repeated", own, "rows"), ("doubled", own, "rows"), ("again", ROWS, "rows")]
        for key in keys.keys:
            self._watched += [(aspect, sketch_name(key), f"keys ({listed(key)})") for aspect in ("repeated", "again")]
        self.tests = [Test(f"{aspect} {sketch}", ()) for aspect, sketch, _ in self._watched]
        self._aspects = np.array([aspect for aspect, _, _ in self._watched])
        self._least_rise = _RECURRING * np.array([watched[:2] == ("again", ROWS) for watched in self._watched])
        self._clumps = float(np.median(basis.clumps[basis.layout.tested]))
        self.baseline = self.measure(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        stats = np.zeros((len(self.tests), 4))
        for row, (aspect, name, _) in zip(stats, self._watched, strict=True):
            if (sketch := observation.summary.sketches.get(name)) is None:
                continue
            if aspect != "again":
                hits = sketch.copies > 1 if aspect == "repeated" else sketch.copies % 2 == 0
                row[:] = len(hits), hits.sum(), sketch.rows, 1
            elif earlier := observation.previous.get(name):
                row[:] = *sketch.found_in(earlier), 0, 1
        return stats

    def test(self, stats: Floats, baseline: Floats) -> Judgement:
        rows, usual_rows = (np.maximum(of[:, 2], 1) / np.maximum(of[:, 3], 1) for of in (stats, baseline))
        larger = np.where(self._aspects == "repeated", np.maximum(rows / usual_rows, 1), 1)
        # Chance repeats grow no faster than the rows do, even those too rare to have shown in the reference.
        allowed = np.column_stack([baseline[:, 0], np.minimum((baseline[:, 1] + 1) * larger - 1, sizes(baseline))])
        now, before = share_of(stats), share_of(allowed)
        news = odds_rose(now, before, 3) & (before < 0.6) & ((self._aspects != "doubled") | (now > 0.8))
        news &= beyond_a_clump(stats, allowed, self._clumps, _SURE_CHANGE)
        news &= now - before >= self._least_rise
        return replace(super().test(stats, allowed), effect=now - before).only(news)

    def describe(self, change: Change) -> Phrase:
        aspect, _, what = self._watched[change.index]
        how = {"repeated": "that repeat", "doubled": "that come in pairs", "again": "that the window before had too"}
        return harmless(f"{what} {how[aspect]}: {in_words(change)}")

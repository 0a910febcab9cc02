"""What a monitor keeps of a past window, and which of those windows its reference needs."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from driftwatch.arrow.buffers import from_numpy, raw_values
from driftwatch.checks.base import MIN_ROWS, Standing
from driftwatch.detect.refit import SampledWindow
from driftwatch.encode.buffers import column
from driftwatch.encode.sketch import Sketch
from driftwatch.encode.spans import Span
from driftwatch.encode.summary import Summary
from driftwatch.encode.windows import DAY, Windowing
from driftwatch.monitor.spill import Part, SpillStore

WEEKS_KEPT = 2
"""Windows shorter than a day go back at least so far, or a reference might hold nothing but a weekend."""
_SEGMENT_BITS = 16
_SUBJECT_SETS = ("excluded", "vouched", "marginal")


@dataclass(frozen=True, eq=False)
class Kept:
    """A window's sample, true size and sketches, and what may be learned from it."""

    sample: Part
    rows: float
    span: Span
    hashes: Part | None = None
    """The sketches, one after another."""
    sketch_sizes: tuple[tuple[str, int, int], ...] = ()
    """Each one's name, its length and the rows that it covers."""
    excluded: frozenset[str] = frozenset()
    vouched: frozenset[str] = frozenset()
    marginal: frozenset[str] = frozenset()
    """Those of the excluded subjects whose change was not gross."""

    @classmethod
    def of(cls, window: Summary, capacity: int, spill: SpillStore) -> "Kept":
        # Arrow takes the length of a slice on trust if a table has no columns, as that of an empty window has none.
        sample = window.sample.slice(0, min(capacity, window.sample.num_rows))
        kept, sketches = cls(spill.put([sample]), window.rows, window.span), window.sketches
        if not sketches:
            return kept
        hashes = np.concatenate([sketch.hashes.view(np.int64) for sketch in sketches.values()])
        counts = np.concatenate([sketch.copies << _SEGMENT_BITS | sketch.segments for sketch in sketches.values()])
        part = spill.put([pa.table({"hash": from_numpy(hashes), "copies and segment": from_numpy(counts)})])
        return replace(kept, hashes=part, sketch_sizes=tuple((n, len(s.hashes), s.rows) for n, s in sketches.items()))

    @property
    def is_filled(self) -> bool:
        return self.sample.rows >= MIN_ROWS

    @property
    def parts(self) -> list[Part]:
        return [self.sample, self.hashes] if self.hashes else [self.sample]

    def sketches(self) -> dict[str, Sketch]:
        found, start = {}, 0
        table = self.hashes.table() if self.hashes else pa.table({})
        columns = [raw_values(column(table, name), np.int64) for name in table.column_names]
        for name, length, rows in self.sketch_sizes:
            hashes, counts = (values[start : start + length] for values in columns)
            segments = (counts & (1 << _SEGMENT_BITS) - 1).astype(np.int16)
            found[name], start = Sketch(rows, hashes.view(np.uint64), counts >> _SEGMENT_BITS, segments), start + length
        return found

    def sampled(self) -> SampledWindow:
        standing = Standing(self.excluded, self.vouched)
        return SampledWindow(round(self.rows), self.sample.table(), self.sketches(), self.span, standing)

    def admitted(self, subjects: frozenset[str], vouched: bool) -> "Kept":
        """The same window, from which `subjects` may learn after all."""
        kept = replace(self, excluded=self.excluded - subjects, marginal=self.marginal - subjects)
        return replace(kept, vouched=self.vouched | subjects) if vouched else kept

    def state(self) -> dict[str, Any]:
        span, subjects = self.span, {name: sorted(getattr(self, name)) for name in _SUBJECT_SETS}
        place = {"label": span.label, "start": span.start, "end": span.end, "partial": span.partial}
        hashes = {"hashes": self.hashes and self.hashes.number, "sketches": self.sketch_sizes}
        return {"sample": self.sample.number, "rows": self.rows, **place, **hashes, **subjects}

    @classmethod
    def restore(cls, state: Mapping[str, Any], parts: Mapping[int, Part], windowing: Windowing) -> "Kept":
        span = windowing.located(Span(state["start"], state["end"], state["label"], partial=state["partial"]))
        hashes = None if state["hashes"] is None else parts[state["hashes"]]
        excluded, vouched, marginal = (frozenset(state[name]) for name in _SUBJECT_SETS)
        sizes = tuple((name, length, rows) for name, length, rows in state["sketches"])
        return cls(parts[state["sample"]], state["rows"], span, hashes, sizes, excluded, vouched, marginal)


def retained(windows: Sequence[Kept], size: int, most: int, columns: frozenset[str]) -> list[Kept]:
    """The last `size` windows, and for each subject that some of them exclude, the last `size` that do not.

    So only what an incident is about stands still, and all else rolls on. Beyond the `most`, old windows are thinned.
    """
    needed: set[int] = set()
    for unfit in {frozenset[str](), columns, *(frozenset([name]) for w in windows for name in w.excluded)}:
        usable = [i for i, window in enumerate(windows) if window.excluded.isdisjoint(unfit)]
        filled = [i for i in usable if windows[i].is_filled][-size:]
        first = filled[0] if len(filled) == size else 0
        last = windows[usable[-1]].span if usable else Span()
        since = last.end - 7 * WEEKS_KEPT * DAY if last.context and last.context.hour is not None else np.inf
        needed.update(i for i in usable if i >= first or windows[i].span.start >= since)
    ordered = sorted(needed)
    if len(ordered) > most:
        # By lot, because even steps could fall in with a daily or weekly cycle.
        latest = {*ordered[-most // 4 :], *[i for i in ordered if windows[i].is_filled][-size:]}
        lots = sorted(needed - latest, key=lambda i: zlib.crc32(windows[i].span.label.encode()))
        ordered = sorted([*latest, *lots[: max(most - len(latest), size)]])
    return [windows[i] for i in ordered]

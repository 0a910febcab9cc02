"""Planting every fault in a few windows of a replay. The monitor only previews them, so its history stays clean."""

import zlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftwatch.checks.base import Observation
from driftwatch.detect.reference import Reference
from driftwatch.detect.verdict import Verdict, judge
from driftwatch.encode.summary import Summariser
from driftwatch.engine.progress import Advance
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.engine import Engine
from driftwatch.monitor.measuring import observe
from driftwatch.options import BacktestOptions
from driftwatch.phrases import counted, harmless
from driftwatch.replay.faults import Fault, Target
from driftwatch.replay.outcome import FaultResult
from driftwatch.replay.remedies import Missed
from driftwatch.replay.targets import MOST_COLUMNS, Targets

_FEWEST_ROWS = 60
"""So that half of a window still gets a verdict."""


class Planter:
    def __init__(
        self, reference: Reference, options: BacktestOptions, replayed: range, only: Collection[Missed] | None
    ) -> None:
        """With `only`, no other faults are planted."""
        self._options, self._targets = options, Targets(reference)
        self._trials = self._targets.all()
        if only is not None:
            self._trials = [(fault, target) for fault, target in self._trials if (fault.name, target.column) in only]
        self._results = [FaultResult(fault.name, target.column) for fault, target in self._trials]
        self._wanted = count = min(options.plants, len(replayed))
        # The jitter keeps even steps from all falling on one weekday or hour.
        places = (np.arange(count) + np.random.default_rng(options.seed).uniform(0.1, 0.6, count)) / max(count, 1)
        self._due = [replayed[int(place * len(replayed))] for place in places]
        self.steps = count * len(self._trials)

    def offer(self, key: int, window: Closed, engine: Engine, advance: Advance) -> None:
        """Use this window if one is due and it is ordinary. In a flagged one, every fault would look caught."""
        if not self._due or key < self._due[0] or window.span.is_special or window.rows < _FEWEST_ROWS:
            return
        assert window.summary
        detector, rows = engine.tracker.detector, window.summary.sample
        scanned = observe(detector, window, engine.next_index)

        def observed(sample: pa.Table) -> Observation:
            """The sample stands for the window, and for as many more rows as it did."""
            summariser = Summariser(detector.layout, self._options, sample)
            summary = replace(summariser.whole, rows=round(window.rows * len(sample) / len(rows)), span=window.span)
            return replace(scanned, summary=summary.with_sample(sample), every_row=summariser.encoded)

        clean = observed(rows)
        if judge(detector, clean, engine.next_index).fired.any():
            return
        del self._due[0]
        for index, (fault, target) in enumerate(self._trials):
            name = zlib.crc32(f"{fault.name} {target.column}".encode(errors="replace"))
            rng = np.random.default_rng([self._options.seed, len(self._due), name])
            if self._targets.is_usable(rows, target) and (broken := fault.planted(rows, target, rng)) is not None:
                self._count(index, fault, target, judge(detector, observed(broken).beside(clean), engine.next_index))
            advance(1)

    def _count(self, index: int, fault: Fault, target: Target, verdict: Verdict) -> None:
        damaged = {target.column, target.other} if fault.name == "swap" else {target.column}
        caught, found = bool(verdict.fired.any()), self._results[index]
        named = caught and (target.column is None or not damaged.isdisjoint(verdict.cause[: fault.suspects]))
        self._results[index] = replace(
            found, planted=found.planted + 1, caught=found.caught + caught, named=found.named + named
        )

    @property
    def results(self) -> list[FaultResult]:
        return [found for found in self._results if found.planted]

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._due:
            notes.append(
                f"Faults were planted in {counted(self._wanted - len(self._due), 'window')}, not {self._wanted}: they "
                f"need ordinary windows without drift, of {_FEWEST_ROWS} rows or more."
            )
        if self._targets.left_out and self._wanted:
            notes.append(
                f"Faults were planted in {MOST_COLUMNS} columns, and {self._targets.left_out:,} were left out. "
                "Choose others with --columns."
            )
        return [harmless(note) for note in notes]

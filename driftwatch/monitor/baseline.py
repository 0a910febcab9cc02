"""How a monitor's idea of normal moves on: by the windows that it has judged, and by what people tell it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import Observation
from driftwatch.checks.histograms import mmd
from driftwatch.detect import forecast as forecasting
from driftwatch.detect.detector import Detector
from driftwatch.detect.history import FEWEST_POOLED, LINKED, VALUE, History, Label, PastWindow, Step, ids_of, without
from driftwatch.detect.pooling import Pools, relearned
from driftwatch.detect.revision import Maturing
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.buffers import column, present
from driftwatch.encode.sample import kept_capacity
from driftwatch.errors import OptionError
from driftwatch.native.bins import VALUE_BINS

_POOLINGS = 8
"""How often the reference's rows are pooled anew while its windows turn over once."""
_REGROWN_WINDOWS = 56
"""After a change is accepted, a fixed reference learns from so many more windows."""
_OUTGROWN_MMD, _OUTGROWN_UNSEEN = 0.35, 0.1
"""A column's features are learned anew once its values have moved this far from them."""
NEW_COLUMN_WINDOWS = 7
"""A new column is watched once so many windows have had values in it."""
_STEP_WINDOWS = 7
_NEGLIGIBLE_STEP = 0.05


class Baseline:
    """All that changes a detector's memory. Each change makes a new one, so that an undo can go back."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._capacity = kept_capacity(detector.reference.whole.sample, detector.horizon.errors)

    def remembered(self, verdict: Verdict, number: int, age: int, maturing: Maturing | None) -> PastWindow:
        """A judged window as the history is to hold it."""
        detector, rule, unfinished = self._detector, self._detector.rule, verdict.scores.is_unfinished
        traffic = (statistic.subject for statistic in rule.among(rule.traffic))
        unfinished_columns = (statistic.subject for statistic in rule.among(unfinished) if statistic.is_of_one_column)
        label = Label(
            frozen=ids_of(rule, verdict.unlearned() | unfinished),
            broken=verdict.unsound_subjects.union(unfinished_columns),
            only=None if detector.rolling else frozenset([*detector.memory.regrowing, *traffic]),
            unfinished=ids_of(rule, unfinished & ~verdict.fired),
            due=number + round(forecasting.MARGIN * maturing.final_age) + 1 if maturing and unfinished.any() else None,
        )
        row = detector.row(verdict.scores, verdict.outlook)
        return PastWindow(number, verdict.observation.summary, row, label, age).cut(self._capacity)

    def learn(self, window: PastWindow, lingering: Mapping[str, Flags]) -> None:
        """Add the latest window. Some statistics of some subjects are `lingering`: they seem broken still."""
        detector, memory, label = self._detector, self._detector.memory, window.label
        frozen = label.frozen.union(*(ids_of(detector.rule, held) for held in lingering.values()))
        window = replace(window, label=replace(label, frozen=frozen, broken=label.broken.union(lingering)))
        regrowing = {subject: last for subject, last in memory.regrowing.items() if last > window.number}
        self._remember(history=memory.history.with_window(window), regrowing=regrowing)

    def revise(self, window: PastWindow, earlier: PastWindow) -> None:
        """Put a window in the place of its `earlier` self. A shift that this takes back was no new level."""
        ids, history = self._detector.rule.ids, self._history
        moves = window.row.numbers[LINKED] - earlier.row.aligned(ids).numbers[LINKED]
        moved = dict(zip(ids.tolist(), moves.tolist(), strict=True))

        def remaining(step: Step) -> Step:
            if not step.may_end or not step.first <= window.number <= step.last:
                return step
            undone = {key for key, size in step.sizes.items() if moved.get(key, 0) / size < -0.5}
            return replace(step, sizes={key: size for key, size in step.sizes.items() if key not in undone})

        label = replace(window.label, only=earlier.label.only, dismissed=earlier.label.dismissed - window.label.broken)
        history = history.with_window(replace(window, label=label, looks=earlier.looks_until_now()))
        self._remember(history=replace(history, steps=tuple(map(remaining, history.steps))))
        self._detector.pool()

    def adopt(self, new: Collection[str]) -> list[str]:
        """Begin to watch those of some `new` columns that have a past by now, and return them."""
        filled = [window for window in self._since(0) if window.is_filled]
        own = {name: [w for w in filled if present(column(w.summary.sample, name)).any()] for name in new}
        ready = {name: windows for name, windows in own.items() if len(windows) >= NEW_COLUMN_WINDOWS}
        if ready:
            self._start_anew(ready, list(ready))
        return list(ready)

    def pool_if_due(self) -> None:
        """A column with few windows, as after an accept, needs each new one at once."""
        detector = self._detector
        waiting = detector.memory.history.windows[-1].number - detector.memory.pooled_until
        if waiting >= min(map(len, detector.basis.windows.values())) // _POOLINGS:
            self._pool()
            self._relearn(self._outgrown())
            self._remember(null=detector.choose_null())

    def set_level(self, verdict: Verdict, number: int) -> None:
        """Take it that all past windows had as many more rows as this one."""
        sizes = np.where(verdict.scores.rule.is_count & verdict.scores.is_judged, verdict.scores.gap, 0)
        self._add_step(number, number - 1, sizes)

    def settle(self, shifted: Flags, first: int, columns: Collection[str]) -> None:
        """Make a shift of some statistics normal. It began in the window `first`."""
        windows = self._since(first)
        if self._detector.memory.null == "sampling":  # An MMD is then expected to be 0, so the rows must change.
            since = {**self._history.since, **dict.fromkeys(columns, first)}
            self._remember(history=replace(self._history, since=since))
        sizes = self._errors(windows)
        self._add_step(first, windows[-1].number, np.where(shifted, sizes, 0), may_end=True)
        self._pool()

    def accept(self, firsts: Mapping[str, int], broken_too: Collection[str]) -> int:
        """Make the windows from each subject's first one on its new normal. Returns how many those are at most.

        Windows in which it was broken are left out, unless it is among those that are meant to be `broken_too`.
        """
        detector = self._detector
        chosen = {
            subject: [w for w in self._since(first) if subject in broken_too or subject not in w.label.broken]
            for subject, first in firsts.items()
        }
        # A thin table has too few rows for new features, and is judged by its levels alone.
        columns = [name for name in chosen if name in detector.layout.names and not detector.reference.is_thin]
        chosen |= {name: [window for window in chosen[name] if window.is_filled] for name in columns}
        if not any(chosen[name] for name in columns or chosen):
            why = "the last windows lack rows" if broken_too else "no window has been judged outside a past incident"
            raise OptionError(f"there is nothing to accept yet: {why}")
        chosen = {subject: windows for subject, windows in chosen.items() if windows}
        columns = [name for name in columns if name in chosen]

        self._start_anew(chosen, columns)

        together: dict[tuple[bool, tuple[PastWindow, ...]], list[str]] = {}
        for subject, windows in chosen.items():
            together.setdefault((subject in columns, tuple(windows)), []).append(subject)
        for (are_columns, own), subjects in together.items():
            if are_columns:
                self._step_to_pool(subjects, own)
            else:
                self._step_to_windows(subjects, own)
        return max(map(len, chosen.values()))

    def dismiss(self, firsts: Mapping[str, int]) -> None:
        """Take errors as large as each subject's, from its first window on, as ordinary. They move no forecast."""
        labels = {window.number: window.label for window in self._history.windows}
        for subject, first in firsts.items():
            for window in self._since(first):
                label = labels[window.number]
                labels[window.number] = replace(label, dismissed=label.dismissed | {subject})
        self._remember(history=self._history.relabelled(labels))

    def latest_run(self, subject: str, is_broken: bool) -> int:
        """Where the last few windows of the stream begin; or where those begin in which a subject `is_broken`."""
        windows = self._since(self._history.since.get(subject, 0))
        if is_broken and (sound := [w for w in windows if w.is_filled and subject not in w.label.broken]):
            windows = self._since(sound[-1].number + 1) or windows
        return windows[-FEWEST_POOLED:][0].number if windows else 0

    @property
    def _history(self) -> History:
        return self._detector.memory.history

    def _remember(self, **changes: Any) -> None:
        self._detector.remember(replace(self._detector.memory, **changes))

    def _since(self, first: int) -> list[PastWindow]:
        return [window for window in self._history.windows if window.number >= first]

    def _pool(self) -> None:
        history = self._history.pruned(self._detector.horizon)
        self._remember(history=history, pooled_until=history.windows[-1].number)
        self._detector.pool()

    def _start_anew(self, chosen: Mapping[str, Sequence[PastWindow]], columns: Sequence[str]) -> None:
        """Let each subject learn from the `chosen` windows and the next ones, and the `columns` from no earlier."""
        detector = self._detector
        labels = {window.number: window.label for window in self._history.windows}
        for subject, windows in chosen.items():
            labels |= {window.number: without(labels[window.number], [subject], detector.rule) for window in windows}
        since = {**self._history.since, **{name: chosen[name][0].number for name in columns}}
        until = self._history.windows[-1].number + min(detector.horizon.level, _REGROWN_WINDOWS)
        regrowing = {**detector.memory.regrowing, **dict.fromkeys(chosen, until)}
        history = replace(self._history.relabelled(labels), since=since)
        self._remember(history=history, regrowing=regrowing)
        self._pool()
        self._relearn(columns)

    def _outgrown(self) -> list[str]:
        detector = self._detector
        then, now = (detector.memory.relearned or detector.reference).whole.counts, detector.basis.whole.summary.counts
        if now is then:
            return []
        rises = now.unseen / np.maximum(now.bins.sum(axis=1), 1) - then.unseen / np.maximum(then.bins.sum(axis=1), 1)
        found = []
        for i in detector.layout.tested:
            encoder = detector.layout.encoders[i]
            moved = mmd(encoder.bin_kernel(), then.bins[i, :VALUE_BINS], now.bins[i, :VALUE_BINS])
            if (moved > _OUTGROWN_MMD and encoder.kind == "numeric") or rises[i] > _OUTGROWN_UNSEEN:
                found.append(encoder.name)
        return found

    def _relearn(self, columns: Sequence[str]) -> None:
        """Give some columns new bins. Past values move by as much as the same rows now measure differently."""
        if not columns:
            return
        detector = self._detector
        before = dict(zip(detector.rule.ids.tolist(), self._measure_rows(detector.basis.whole), strict=True))
        source = detector.memory.relearned or detector.reference
        pools = Pools.of(self._history, sorted({*detector.layout.names, *columns}), detector.horizon.level)
        source = relearned(source, self._history, pools, columns, detector.options)
        self._remember(relearned=source)
        detector.pool()
        aligned = [before.get(key, np.nan) for key in detector.rule.ids.tolist()]
        sizes = self._measure_rows(detector.basis.whole) - aligned
        last = self._history.windows[-1].number
        self._add_step(last + 1, last, np.where(np.abs(sizes) > _NEGLIGIBLE_STEP, sizes, 0))

    def _step_to_pool(self, columns: Sequence[str], windows: Sequence[PastWindow]) -> None:
        """Their windows were measured with other features, so the new level is that of their pooled rows."""
        detector, rule = self._detector, self._detector.rule
        summary = detector.basis.whole.summary.with_sample(detector.rows_before(columns[0]).summary.sample)
        level = self._measure_rows(Observation(summary, detector.layout))
        sizes = self._errors(windows, level)
        # Rows look more ordinary beside themselves than any new ones will, so only a loss of ordinariness counts.
        is_moved = rule.about(columns) & ~(rule.relative & (sizes * rule.direction < 0))
        self._add_step(windows[0].number, windows[-1].number, np.where(is_moved, sizes, 0))

    def _step_to_windows(self, subjects: Sequence[str], windows: Sequence[PastWindow]) -> None:
        """A new row count keeps the pattern of the week. Windows without rows are no level, and are dismissed."""
        if filled := [window for window in windows if window.summary.rows]:
            sizes = np.where(self._detector.rule.about(subjects), self._errors(filled), 0)
            self._add_step(windows[0].number, windows[-1].number, sizes)
        else:
            self.dismiss(dict.fromkeys(subjects, windows[0].number))

    def _measure_rows(self, observation: Observation) -> Floats:
        detector = self._detector
        return detector.rule.link(detector.suite.measure(observation, only=~detector.rule.is_mmd)[:, 0])

    def _errors(self, windows: Sequence[PastWindow], level: Floats | None = None) -> Floats:
        """How far the last of some windows, or a `level` in their place, lie from the forecast made before them all."""
        detector, rule = self._detector, self._detector.rule
        past, errors = detector.tables.past.before(windows[0].number), []
        for window in windows[-_STEP_WINDOWS:]:
            own = rule.link(window.row.aligned(rule.ids).numbers[VALUE]) if level is None else level
            candidates = forecasting.candidates(past, window.summary.span.context, window.number)
            method = forecasting.Choice.of(past, detector.follows, ~np.isnan(candidates)).method
            errors.append(own - candidates[method, np.arange(len(method))])
        return forecasting.median(np.array(errors))

    def _add_step(self, first: int, last: int, sizes: Floats, may_end: bool = False) -> None:
        moved = np.flatnonzero(np.nan_to_num(sizes))
        by_id = dict(zip(self._detector.rule.ids[moved].tolist(), sizes[moved].tolist(), strict=True))
        step = Step(first, last, by_id, may_end)
        if step.sizes:
            self._remember(history=replace(self._history, steps=(*self._history.steps, step)))

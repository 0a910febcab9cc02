"""What a monitor makes of its closed windows: a verdict on each, incidents over them, and a reference that moves on."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import MIN_ROWS, table_subject
from driftwatch.detect.detector import Detector, Memory
from driftwatch.detect.history import SCORE, PastWindow
from driftwatch.detect.reference import Reference
from driftwatch.detect.revision import judge_at_age
from driftwatch.detect.rule import Rule
from driftwatch.detect.startup import start
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.spans import Span
from driftwatch.encode.windows import Windowing
from driftwatch.explanation.examples import with_examples
from driftwatch.explanation.findings import findings
from driftwatch.explanation.inspection import reference_notes
from driftwatch.explanation.location import located
from driftwatch.explanation.model import require_model, with_model
from driftwatch.explanation.results import annotated, outline, tabulate
from driftwatch.explanation.schema import SchemaChanges
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.baseline import Baseline
from driftwatch.monitor.incidents import Cause, Incidents
from driftwatch.monitor.lasting import Lasted, Persistence, lasted_late
from driftwatch.monitor.measuring import WINDOW_PATH, observe, remembered
from driftwatch.monitor.rejections import Rejections
from driftwatch.options import MonitorOptions
from driftwatch.phrases import harmless, listed, number
from driftwatch.results import Bands, Result, Running, WindowResult, WindowSpan

log = logging.getLogger("driftwatch")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All that a tracker needs to go on exactly."""

    memory: Memory
    facts: Mapping[str, Any]
    """JSON values."""

    @property
    def alarms(self) -> int:
        return int(self.facts["incidents"]["count"])


class Tracker:
    """A closed window in, its result out. Without a `snapshot` to go on from, it starts from the reference."""

    def __init__(self, reference: Reference, options: MonitorOptions, snapshot: Snapshot | None = None) -> None:
        require_model(reference, options)
        self._options = options
        self.incidents, self._persistence = Incidents(), Persistence(options.alarm_budget)
        self._running: Floats | None = None
        self._knows_traffic = False
        self.explains_drift = False
        """Whether drift is explained even in windows of which only an outline is wanted."""
        self._blind: set[str] = set()
        self._first_notes: list[str] = []
        self._reference_verdicts: Sequence[Verdict] = ()
        if snapshot:
            self.detector = Detector(reference, options, options.rolling, snapshot.memory)
            self.restore(snapshot)
        else:
            started = start(reference, options, options.rolling)
            self.detector, self._reference_verdicts = started.detector, started.verdicts
            self._first_notes = reference_notes(started)
            for note in self._first_notes:
                log.warning("%s", note)
        self._baseline = Baseline(self.detector)

    @property
    def causes(self) -> dict[str, Cause]:
        """Those of the open incident, by their subjects. Whole rows stand for all columns."""
        rule, causes = self.detector.rule, dict(self.incidents.causes)
        for subject in {statistic.subject for statistic in rule.statistics if statistic.of_rows} & causes.keys():
            causes = dict.fromkeys(self.detector.layout.names, causes.pop(subject)) | causes
        return causes

    @property
    def has_lasted(self) -> bool:
        """Whether the open incident has lasted for `accept_after` windows, so that the caller should accept it."""
        incident, patience = self.incidents.open, self._options.accept_after
        if not incident or not patience:
            return False
        return incident.windows >= patience and not all(cause.calm for cause in incident.causes.values())

    def take_reference_bands(self) -> list[tuple[int, Bands]]:
        """How the reference's own windows were judged, by their numbers. It tells that once."""
        verdicts, self._reference_verdicts = self._reference_verdicts, ()
        found, rows_to_come = [], 0
        for index, verdict in enumerate(reversed(verdicts), 1):
            summary = verdict.observation.summary
            rows_to_come += summary.rows
            if summary.span.label:  # Row offsets count back from the start of the stream.
                found.append((-index, verdict.bands(summary.span.label if summary.span.context else -rows_to_come)))
        return found

    def mute(self, columns: Collection[str]) -> None:
        """From now on these columns are measured, but cause no drift. An incident about nothing else closes."""
        self.detector.muted = frozenset(columns)
        self._drop(columns)

    def keep_level(self) -> None:
        """Judge row counts at the reference's level from the first window, as the reference is no sample."""
        self._knows_traffic = True

    def remembered(self, span: Span) -> PastWindow | None:
        """The window of time that was judged before, if the history still holds it."""
        windows = reversed(self.detector.memory.history.windows)
        return next((w for w in windows if w.number >= 0 and w.summary.span.label == span.label), None)

    def overdue(self, index: int) -> list[Closed]:
        """The windows that passed as unfinished, and should be finished by the time of the `index`-th."""
        windows = (w for w in self.detector.memory.history.windows if w.label.due is not None and w.label.due < index)
        return [replace(remembered(w, Windowing(self._options)), age=index - w.number) for w in windows]

    def observe(
        self, window: Closed, index: int, rejections: Rejections, in_full: bool = True
    ) -> tuple[WindowResult, Bands | None]:
        """Judge the `index`-th window, beside which `rejections` were set aside. A replay needs few `in_full`."""
        notes = rejections.notes + self._first_notes if index == 0 else rejections.notes
        observation = observe(self.detector, window, index)
        verdict, maturing = judge_at_age(self.detector, observation, index, window.age, None)
        if note := self._learn_traffic(verdict, index):
            notes.append(note)
            verdict, maturing = judge_at_age(self.detector, observation, index, window.age, None)
        bands = verdict.bands(window.start) if in_full else None  # First, so that the words can reuse them.
        is_explained = in_full or (self.explains_drift and verdict.fired.any())
        result = self._explained(verdict, window.paths) if is_explained else outline(verdict)
        if window.rows >= MIN_ROWS:
            widest = self.detector.suite.joint.test(observation).widest
            self._running = widest if self._running is None else self._running + widest
        schema = SchemaChanges(verdict)
        notes += schema.news()
        past = self._baseline.remembered(verdict, index, window.age, maturing)
        notes += self._learn_from(verdict, result, past, window)
        notes += self._adopt(schema.new)
        return self._of_window(annotated(result, rejections.count, notes), window, index), bands

    def revise(self, window: Closed, index: int, rejections: Rejections) -> tuple[WindowResult, Bands]:
        """Judge the `index`-th window again, by all the others."""
        detector, history = self.detector, self.detector.memory.history
        earlier, is_past = history.window(index), index < history.windows[-1].number
        detector.remember(replace(detector.memory, history=history.without(index)))
        verdict, maturing = judge_at_age(detector, observe(detector, window, index), index, window.age, earlier)
        bands, result = verdict.bands(window.start), self._explained(verdict, window.paths)
        shifted = verdict.subjects(lasted_late(verdict, history, index))
        self.incidents.revise(verdict, result, index, _broken_in(earlier, detector.rule), shifted, is_past)
        self._persistence.revise(verdict, index)
        if earlier:
            self._baseline.revise(self._baseline.remembered(verdict, index, window.age, maturing), earlier)
        return self._of_window(annotated(result, rejections.count, rejections.notes), window, index), bands

    def accept(self, columns: Collection[str]) -> int:
        """Make the incident's windows normal for what it is about, or for some `columns`. Returns their number.

        Without an incident it is the latest windows, for all columns.
        """
        causes, last = self.causes, self.detector.memory.history.windows[-1].number
        subjects = list(columns or causes or self.detector.layout.names)
        firsts, broken_too = {}, []
        for subject in subjects:
            cause = causes.get(subject)
            is_late = self.detector.rule.late[self.detector.rule.about([subject])].any()
            if cause and cause.revised and cause.windows[-1] < last and not is_late:
                continue  # A change of the past alone says nothing of what is to come.
            if cause:
                # A change may have come midway through its first window. And a cause that has turned calm may be over.
                first_whole = cause.first + 1 if last - cause.first > 1 else cause.first
                firsts[subject] = cause.calm_since or first_whole
            else:
                firsts[subject] = self._baseline.latest_run(subject, subject in self.detector.muted)
            if cause or subject in self.detector.muted:
                broken_too.append(subject)
        count = self._baseline.accept(firsts, broken_too) if firsts else 0
        self._drop(subjects if columns else [*subjects, *self.incidents.causes])
        self._running = None
        return count

    def dismiss(self) -> None:
        """Close the incident as a false alarm. Windows like its own are ordinary from now on."""
        self._baseline.dismiss({subject: cause.first for subject, cause in self.incidents.causes.items()})
        self._drop(list(self.incidents.causes))
        self._running = None

    def snapshot(self) -> Snapshot:
        facts = {
            "incidents": self.incidents.state(),
            "persistence": self._persistence.state(),
            "knows_traffic": self._knows_traffic,
            "running": None if self._running is None else self._running.tolist(),
        }
        return Snapshot(self.detector.memory, facts)

    def restore(self, snapshot: Snapshot) -> None:
        self.detector.remember(snapshot.memory)
        self.detector.pool()
        facts = snapshot.facts
        self.incidents.restore(facts["incidents"])
        self._persistence.restore(facts["persistence"])
        self._knows_traffic = facts["knows_traffic"]
        self._running = None if facts["running"] is None else np.array(facts["running"])
        self._drop([table_subject(name) for name in self._options.skip_checks])

    def _of_window(self, result: Result, window: Closed, index: int) -> WindowResult:
        return WindowResult(
            **vars(result),
            window=WindowSpan(index, window.start, window.end),
            alarm=self.incidents.open is not None,
            incident=self.incidents.public(),
            running=self._running_estimate(),
        )

    def _adopt(self, new: Sequence[str]) -> list[str]:
        """A new column may be a broken one under another name, so it waits until no incident is open."""
        if self.incidents.open or not (adopted := self._baseline.adopt(new)):
            return []
        self._running = None
        return [harmless(f"Now watching {listed(adopted)}.")]

    def _explained(self, verdict: Verdict, paths: Sequence[str]) -> Result:
        detector, summary = self.detector, verdict.observation.summary
        result = tabulate(verdict)
        if summary.rows < MIN_ROWS:
            return result
        if newly := listed([name for name in result.blind if name not in self._blind]):
            log.warning("Blind in %s: the reference varies so much there that a gross change would pass.", newly)
            self._blind.update(result.blind)
        result = located(with_model(result, verdict), detector, summary.sample)
        return with_examples(result, detector, summary.reservoir.drawn, paths or [WINDOW_PATH])

    def _learn_traffic(self, verdict: Verdict, index: int) -> str | None:
        """A reference is often a sample of the real traffic, so a stream that starts with more rows sets the level."""
        scores, is_count = verdict.scores, verdict.scores.rule.is_count
        if self._knows_traffic or verdict.observation.summary.rows < MIN_ROWS or not scores.is_judged[is_count].any():
            return None
        self._knows_traffic, count = True, int(is_count.argmax())
        if not verdict.fired[count] or scores.gap[count] < 0 or (scores.broken & ~is_count).any():
            return None
        self._baseline.set_level(verdict, index)
        ratio = number(scores.value[count] / max(scores.expected[count], 1), 2)
        note = (
            f"The stream starts with {ratio} times the rows that the reference has. The reference is taken for a "
            "sample, and row counts are judged at the stream's level."
        )
        log.warning("%s", note)
        return harmless(note)

    def _learn_from(self, verdict: Verdict, result: Result, past: PastWindow, window: Closed) -> list[str]:
        """Returns a note on each shift that has become normal."""
        rule, incidents, index = self.detector.rule, self.incidents, past.number
        incidents.expire(index - self._options.revisited_windows)
        lingering = incidents.lingering(verdict)
        lasted = self._persistence.observe(verdict, index)
        broken = {*verdict.subjects(verdict.scores.broken), *lingering}
        if broken:  # Whatever moves along with a fault is no shift of its own.
            self._persistence.forget(rule, rule.about(broken))
            lasted = [each._replace(statistics=each.statistics & ~rule.about(broken)) for each in lasted]
        shifted = {subject: each.first for each in lasted for subject in each.verdict.subjects(each.statistics)}

        incidents.observe(verdict, index, window.start, shifted, self._persistence.holding(rule))
        if incidents.open:
            incidents.open.take(result.cause, result.findings)
            for summed in (each.verdict for each in lasted if each.verdict is not verdict):
                incidents.open.take(summed.cause, findings(summed, {}))

        self._baseline.learn(past, lingering)
        notes = [note for each in lasted if (note := self._settle(each))]
        self._baseline.pool_if_due()
        return notes

    def _settle(self, lasted: Lasted) -> str | None:
        """A shift that has been told of becomes normal, if the reference follows the stream."""
        rule = self.detector.rule
        followed = lasted.statistics & self.detector.follows & ~rule.about(lasted.verdict.unsound_subjects)
        if not followed.any():
            return None
        subjects = lasted.verdict.subjects(followed)
        moved = followed | (rule.about(subjects) & lasted.verdict.fired)
        is_of_rows = any(statistic.of_rows for statistic in rule.among(followed))
        columns = [name for name in (lasted.verdict.cause if is_of_rows else subjects) if name in rule.of_column]
        self._baseline.settle(moved, lasted.first, columns)
        self._persistence.forget(rule, moved | rule.about(subjects))
        if not subjects:
            return None
        names = listed([name if name in rule.of_column else name.strip("<>") for name in subjects])
        note = harmless(f"The shift in {names} has lasted, and now counts as ordinary.")
        log.warning("%s", note)
        return note

    def _drop(self, subjects: Collection[str]) -> None:
        rule = self.detector.rule
        concerned = rule.about(subjects)
        of_rows = [statistic.subject for statistic in rule.among(concerned) if statistic.of_rows]
        self.incidents.drop([*subjects, *of_rows])
        self._persistence.forget(rule, concerned)

    def _running_estimate(self) -> Running:
        total = None if self._running is None else self.detector.suite.joint.rows.estimate(self._running)
        return Running(total.rows, total.mmd2, total.stderr, total.z) if total else Running(0, None, None, None)


def _broken_in(window: PastWindow | None, rule: Rule) -> set[str]:
    """The subjects that were at fault in a window, and not just unfinished."""
    if window is None:
        return set()
    fired = rule.among(window.row.aligned(rule.ids).numbers[SCORE] > 1)
    return {name for statistic in fired for name in (statistic.subject, *statistic.columns)} & window.label.broken

"""What a monitor makes of its closed windows: a verdict on each, incidents over them, and a reference that moves on."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import table_subject
from driftwatch.detect.detector import Detector
from driftwatch.detect.evaluate import Evaluation, annotated
from driftwatch.detect.inspection import blind_columns, reference_notes
from driftwatch.detect.reference import Reference
from driftwatch.detect.verdict import Verdict
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.baseline import SETTLING_WINDOWS, Baseline
from driftwatch.monitor.incidents import Incidents
from driftwatch.monitor.judging import judge_window
from driftwatch.monitor.levels import levels
from driftwatch.monitor.rejections import Rejections
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.monitor.traffic import Traffic
from driftwatch.options import MonitorOptions
from driftwatch.phrases import harmless, listed
from driftwatch.results import Incident, Result, Running, WindowResult, WindowSpan

log = logging.getLogger("driftwatch")

_VOLUME = table_subject("volume")


class Tracker:
    """A closed window in, its result out. `state` and `parts` together are enough to resume it exactly."""

    def __init__(self, reference: Reference, options: MonitorOptions, spill: SpillStore) -> None:
        self._options = options
        self._baseline = Baseline(reference, options, spill)
        self._detector = self._baseline.detector
        self._incidents = Incidents(self._detector, options.alarm_budget)
        self._traffic = Traffic()
        self._running: Floats | None = None
        self._muted: frozenset[str] = frozenset()
        self._blind: list[str] = []
        self._first_notes = reference_notes(self._detector)
        for note in self._first_notes:
            log.warning("%s", note)
        self._adopt(self._detector)

    @property
    def incident(self) -> Incident | None:
        return self._incidents.public

    @property
    def alarms(self) -> int:
        return self._incidents.count

    @property
    def window_rows(self) -> float:
        """The size of a typical window of the reference."""
        return self._detector.window_rows

    @property
    def has_lasted(self) -> bool:
        """Whether the open incident has lasted for `accept_after` windows, so that the caller should accept it."""
        incident, patience = self._incidents.open, self._options.accept_after
        return bool(incident and patience and not incident.calm and incident.windows >= patience)

    @property
    def muted(self) -> frozenset[str]:
        """The columns that are still measured, but cause no drift. An incident about nothing else closes."""
        return self._muted

    @muted.setter
    def muted(self, columns: Collection[str]) -> None:
        self._muted = frozenset(columns)
        self._detector.mute(self._muted)
        self._incidents.drop(self._muted)

    def keep_level(self) -> None:
        """Judge row counts at the reference's level from the first window, as the reference is no sample."""
        self._traffic.is_known = True

    def preview(self, window: Closed) -> Result:
        """The status and the cause that `window` would get now. It leaves no trace."""
        return self._evaluate(window, 0, brief=True).result

    def observe(self, window: Closed, index: int, rejections: Rejections) -> WindowResult:
        """Judge the `index`-th window, beside which `rejections` were set aside."""
        notes, factor = [*rejections.notes, *self._first_notes * (index == 0)], self._traffic_factor(window)
        is_first = factor != 1 and len(self._traffic.ratios) == 1
        if is_first:
            log.warning("%s", self._traffic.note)
            notes.append(self._traffic.note)
        # Too few rows in the very first window may yet be a fault, so that window is flagged, without an alarm.
        in_doubt = is_first and factor < 1
        self._rescale(1 if in_doubt else factor, self._traffic.windows - 1)
        evaluation = self._evaluate(window, index, brief=False)
        assert evaluation.verdict
        judged = replace(evaluation.result, _levels=levels(evaluation.verdict.summary, self._detector.reference))
        notes += self._learn_from(evaluation.verdict, evaluation.result, window, [_VOLUME] * in_doubt)
        result = WindowResult(
            **vars(annotated(judged, rejections.count, notes)),
            window=WindowSpan(index, window.start, window.end),
            alarm=self._incidents.open is not None,
            incident=self.incident,
            running=self._running_estimate(),
        )
        self._rescale(factor if in_doubt else 1, self._traffic.windows)
        self._roll()
        return result

    def accept(self, columns: Collection[str]) -> int:
        """Make the incident's windows normal for what it is about, or for some `columns`. Returns their number.

        Without an incident it is the latest windows, for all columns.
        """
        incident, windows = self._incidents.open, None
        subjects = set(columns or (incident.subjects if incident else self._detector.layout.names))
        if incident and (not columns or not subjects.isdisjoint(incident.subjects)):
            # An incident that has turned calm may be over. And a change may have come midway through its first window.
            windows = incident.calm or (incident.spanned - 1 if incident.spanned > 2 else incident.spanned)
        elif columns and (muted := self._muted & subjects):
            windows = self._baseline.windows_since_change(muted)
        count = self._baseline.accept(subjects - {_VOLUME}, windows)  # First, since it may refuse.
        if _VOLUME in subjects and windows:
            self._accept_volume(windows)
        self._incidents.drop(subjects)
        self._start_afresh()
        return count

    def dismiss(self) -> None:
        """Close the incident as a false alarm. Windows like its own are ordinary from now on."""
        if incident := self._incidents.open:
            self._baseline.dismiss(incident.subjects, incident.spanned + 2)  # It may have taken two more to open it.
            self._incidents.close()
            self._start_afresh()

    @property
    def parts(self) -> list[Part]:
        return self._baseline.parts

    def state(self) -> dict[str, Any]:
        return {
            "baseline": self._baseline.state(),
            "incidents": self._incidents.state(),
            "traffic": asdict(self._traffic),
            "running": None if self._running is None else self._running.tolist(),
        }

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        self._baseline.restore(state["baseline"], parts)
        self._traffic = Traffic(**state["traffic"])
        self._running = None if state["running"] is None else np.array(state["running"])
        self._adopt(self._baseline.detector)
        self._incidents.follow(self._detector)
        self._incidents.restore(state["incidents"])
        self._incidents.drop([table_subject(name) for name in self._options.skip_checks])

    def _evaluate(self, window: Closed, index: int, brief: bool) -> Evaluation:
        return judge_window(self._detector, window, index, self._baseline.sketches_before(window.span), brief)

    def _learn_from(self, verdict: Verdict, result: Result, window: Closed, excused: Collection[str]) -> list[str]:
        """Returns a note if a change has settled."""
        detector, incidents = self._detector, self._incidents
        widest = detector.joint.widest(verdict.scores.stats[detector.owners[detector.span_of("joint").start]])
        self._running = widest if self._running is None else self._running + widest
        held = set(incidents.open.gross if incidents.open else ())
        incidents.observe(verdict, result, window.start, excused)
        gross = held | set(incidents.gross_effects(verdict, result.where))
        drifted = {*verdict.cause, *verdict.subjects(verdict.fired)}
        if table_subject("duplicates") in drifted:  # Their number says nothing of the traffic.
            gross.add(_VOLUME)
        if not (settled := self._baseline.observe(verdict.summary, gross, drifted - gross)):
            return []
        names = listed([subject.strip("<>") for subject in settled])
        note = f"The small change in {names} has shown in {SETTLING_WINDOWS} windows, and now counts as ordinary."
        log.warning("%s", note)
        return [harmless(note)]

    def _traffic_factor(self, window: Closed) -> float:
        span, traffic = window.span, self._traffic
        traffic.windows += not traffic.is_known
        if traffic.is_known or span.partial or span.is_special:
            return 1
        usual = self._detector.expected_rows(span.context)
        return traffic.observe(window.rows, self._detector.mean_rows(span.context), usual) if usual else 1

    def _accept_volume(self, windows: int) -> None:
        """A new level keeps the old pattern of the week. Windows without rows are no level, and become ordinary."""
        whole = [(rows, span) for rows, span in self._baseline.recent_windows(windows) if not span.partial]
        rows = sum(rows for rows, _ in whole)
        expected = sum(self._detector.mean_rows(span.context) for _, span in whole)
        is_level = rows > expected / 100 > 0
        self._baseline.dismiss([_VOLUME], windows, vouched=not is_level)
        self._baseline.rescale(rows / expected if is_level else 1, windows)

    def _rescale(self, factor: float, but_last: int) -> None:
        if factor != 1:
            self._baseline.rescale(factor, but_last)
            self._roll()

    def _roll(self) -> None:
        if self._baseline.detector is not self._detector:
            self._adopt(self._baseline.detector)
            self._incidents.roll(self._detector)

    def _start_afresh(self) -> None:
        self._running = None
        self._roll()

    def _adopt(self, detector: Detector) -> None:
        self._detector, before = detector, self._blind
        detector.mute(self._muted)
        self._blind = blind_columns(detector)
        if newly := listed([name for name in self._blind if name not in before]):
            log.warning("Blind in %s: the reference varies so much there that a gross change would pass.", newly)

    def _running_estimate(self) -> Running:
        total = None if self._running is None else self._detector.joint.estimate(self._running)
        return Running(total.rows, total.mmd2, total.stderr, total.z) if total else Running(0, None, None, None)

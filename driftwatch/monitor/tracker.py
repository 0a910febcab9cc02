"""What a monitor makes of its closed windows: a verdict on each, incidents over them, and a reference that moves on."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.detect.detector import Detector
from driftwatch.detect.evaluate import annotated
from driftwatch.detect.inspection import blind_columns, reference_notes
from driftwatch.detect.reference import Reference
from driftwatch.monitor.assigner import Closed
from driftwatch.monitor.baseline import Baseline
from driftwatch.monitor.incidents import Incidents
from driftwatch.monitor.judging import judge_window
from driftwatch.monitor.levels import levels
from driftwatch.monitor.rejections import Rejections
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.options import MonitorOptions
from driftwatch.phrases import listed
from driftwatch.results import Incident, Result, Running, WindowResult, WindowSpan

log = logging.getLogger("driftwatch")


class Tracker:
    """A closed window in, its result out. `state` and `parts` together are enough to resume it exactly."""

    def __init__(self, reference: Reference, options: MonitorOptions, spill: SpillStore) -> None:
        self._options = options
        self._baseline = Baseline(reference, options, spill)
        self._incidents = Incidents(self._baseline.detector, options.alarm_budget)
        self._running: Floats | None = None
        self._blind: list[str] = []
        self.window_rows = self._baseline.detector.window_rows
        """The size of a typical window of the reference."""
        self._follow(self._baseline.detector)
        for note in reference_notes(self._detector):
            log.warning("%s", note)

    @property
    def incident(self) -> Incident | None:
        return self._incidents.public

    @property
    def alarms(self) -> int:
        return self._incidents.count

    @property
    def has_lasted(self) -> bool:
        """Whether the open incident has lasted for `accept_after` windows, so that the caller should accept it."""
        incident, patience = self._incidents.open, self._options.accept_after
        return bool(incident and patience and not incident.calm and incident.windows >= patience)

    def observe(self, window: Closed, index: int, rejections: Rejections) -> WindowResult:
        """Judge the `index`-th window, beside which `rejections` were set aside."""
        judged, incident = self._judge(window, index, rejections), self.incident
        result = WindowResult(
            **vars(judged),
            window=WindowSpan(index, window.start, window.end),
            alarm=incident is not None,
            incident=incident,
            running=self._running_estimate(),
        )
        if self._baseline.detector is not self._detector:  # The reference has rolled on.
            self._follow(self._baseline.detector)
            self._incidents.roll(self._detector)
        return result

    def accept(self) -> int:
        """Make the incident's windows, or else the latest ones, the reference. Returns their number."""
        incident = self._incidents.open
        windows = self._baseline.accept(incident.calm if incident else 0)
        self._incidents.close()
        self._running = None
        self._follow(self._baseline.detector)
        self._incidents.follow(self._detector)
        return windows

    @property
    def parts(self) -> list[Part]:
        return self._baseline.parts

    def state(self) -> dict[str, Any]:
        return {
            "baseline": self._baseline.state(),
            "incidents": self._incidents.state(),
            "running": None if self._running is None else self._running.tolist(),
        }

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        self._baseline.restore(state["baseline"], parts)
        self._running = None if state["running"] is None else np.array(state["running"])
        self._follow(self._baseline.detector)
        self._incidents.follow(self._detector)
        self._incidents.restore(state["incidents"])

    def _follow(self, detector: Detector) -> None:
        self._detector, before = detector, self._blind
        self._blind = blind_columns(detector)
        if newly := [name for name in self._blind if name not in before]:
            log.warning(
                "Blind in %s: the reference varies so much there that a gross change would pass.", listed(newly)
            )

    def _judge(self, window: Closed, index: int, rejections: Rejections) -> Result:
        detector = self._detector
        evaluation = judge_window(detector, window, index)
        result, verdict = annotated(evaluation.result, rejections.count, rejections.notes), evaluation.verdict
        if verdict is None:
            return result
        widest = detector.joint.widest(verdict.scores.stats[detector.owners[detector.span_of("joint").start]])
        self._running = widest if self._running is None else self._running + widest
        self._incidents.observe(verdict, window.start)
        in_incident = self._incidents.open is not None
        self._baseline.observe(str(window.start), verdict.summary.sample, result.status == "drift", in_incident)
        return replace(result, _levels=levels(verdict.summary, detector.reference))

    def _running_estimate(self) -> Running:
        total = None if self._running is None else self._detector.joint.estimate(self._running)
        return Running(total.rows, total.mmd2, total.stderr, total.z) if total else Running(0, None, None, None)

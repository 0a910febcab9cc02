"""What a detector can see: the smallest changes that it would flag, and where it is blind."""

import functools
import weakref
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from driftwatch.arrays import Floats
from driftwatch.arrow.buffers import from_numpy
from driftwatch.checks.base import ENOUGH_WINDOWS, Observation, means
from driftwatch.detect.detector import Detector
from driftwatch.detect.suspects import suspect_windows
from driftwatch.encode.buffers import column, numbers
from driftwatch.encode.encoder import PresenceEncoder
from driftwatch.encode.numeric import NumericEncoder
from driftwatch.encode.summary import Summary
from driftwatch.phrases import counted, harmless, listed
from driftwatch.results import ColumnSensitivity, Inspection, SkippedColumn

_SHIFTS = np.geomspace(0.01, 20, 34)
"""In robust standard deviations."""
_SHARES = np.geomspace(1e-5, 1, 51)
_GROSS_SHIFT, _GROSS_SHARE = 3.0, 0.9
_DISJOINT_EFFECT = 0.5
_SHIFTED_ROWS = 8192
_blind = weakref.WeakKeyDictionary[Detector, list[str]]()


class _Probe:
    """Shows the detector an average window of the usual size, with one kind of change made to every column at once."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._layout = detector, detector.layout
        self._sample = detector.reference.whole.sample.slice(0, _SHIFTED_ROWS)
        self._checks = {name: check for name, check in detector.whole.checks.items() if check.counts_suffice}
        ordinary = [window for window in detector.reference.filled if not window.span.is_special]
        typical = min(ordinary[::-1], key=lambda window: abs(window.rows - detector.window_rows), default=None)
        self._context = typical.span.context if typical else None
        self._usual = {name: detector.whole.calibrations[name].expect(self._context).baseline for name in self._checks}
        self.numeric = [encoder for encoder in self._layout.encoders if isinstance(encoder, NumericEncoder)]

    def flagged_after_shift(self, shift: float) -> set[str]:
        found: set[str] = set()
        for name, moved, unmoved in zip(self._checks, self._measure(shift), self._unshifted, strict=True):
            # Taking the difference cancels the sample's own noise.
            shares = np.clip(means(self._usual[name]) + means(moved) - means(unmoved), 0, 1)
            found |= self._flagged(name, shares / np.maximum(shares.sum(axis=1, keepdims=True), 1))
        return found

    def flagged_after_spoiling(self, aspect: str, share: float) -> set[str]:
        """The columns that are flagged once this `share` of their values has become missing, or unseen."""
        rates = self._checks["rates"]
        shares, chosen = means(self._usual["rates"]), np.array([[test.aspect == aspect] for test in rates.tests])
        return self._flagged("rates", shares + chosen * share * (1 - shares))

    @functools.cached_property
    def _unshifted(self) -> list[Floats]:
        return self._measure(0)

    def _measure(self, shift: float) -> list[Floats]:
        values = {
            e.name: numbers(column(self._sample, e.name)).astype(np.float64) + shift * e.scale for e in self.numeric
        }
        encoded = self._layout.encode(pa.table({name: from_numpy(array) for name, array in values.items()}))
        summary = Summary(encoded.counts.rows, encoded.counts, {})
        return [check.measure(Observation(summary, encoded)) for check in self._checks.values()]

    def _flagged(self, name: str, shares: Floats) -> set[str]:
        check = self._checks[name]
        rows = check.baseline[:, :1] * self._detector.window_rows / self._detector.reference.whole.counts.rows
        scores = self._detector.score(name, np.hstack([rows, rows * shares]), self._context)
        return {check.tests[i].columns[0] for i in np.flatnonzero(scores > 1)}


def blind_columns(detector: Detector) -> list[str]:
    """Columns in which a shift of three standard deviations, or of nearly all categories, would pass; or a sort key."""
    if detector not in _blind:
        _blind[detector] = [] if detector.null == "sampling" else _probe_for_blindness(detector)
    return _blind[detector]


def _probe_for_blindness(detector: Detector) -> list[str]:
    probe = _Probe(detector)
    seen = (
        probe.flagged_after_shift(_GROSS_SHIFT) | probe.flagged_after_shift(-_GROSS_SHIFT) if probe.numeric else set()
    )
    seen = (seen | probe.flagged_after_spoiling("unseen", _GROSS_SHARE)) - set(_sort_keys(detector))
    return [e.name for e in detector.layout.encoders if e.kind in ("numeric", "categorical") and e.name not in seen]


def _sort_keys(detector: Detector) -> list[str]:
    """Columns in which windows of rows or files hardly overlap, as when the reference is sorted by them."""
    if detector.null == "sampling" or detector.options.window.unit == "seconds":
        return []
    check, history = detector.whole.checks["distribution"], detector.whole.history("distribution")
    effects = np.median([check.test(stats, check.baseline).effect for stats in history[:: 1 + len(history) // 8]], 0)
    return [test.columns[0] for test, effect in zip(check.tests, effects, strict=True) if effect > _DISJOINT_EFFECT]


def reference_notes(detector: Detector) -> list[str]:
    """Warnings about the reference itself."""
    reference, options, notes = detector.reference, detector.options, []
    count = len(reference.filled)
    if keys := _sort_keys(detector):
        notes.append(
            f"The reference's windows differ wildly in {listed(keys)}, so changes there are hard to see. If it is "
            "sorted by such a column, shuffle it, or cut it by time with --time-column and --window."
        )
    if detector.null == "windows" and count < ENOUGH_WINDOWS:
        notes.append(f"With only {count} reference windows, only gross changes stand out from their variation.")
    elif options.null == "auto" and 2 <= count < ENOUGH_WINDOWS and not detector.whole.sampling_null_holds():
        notes.append(
            f"The reference's {count} windows differ more than independent rows would, but it takes "
            f"{ENOUGH_WINDOWS} to learn how. Expect false alarms: use a longer reference or a smaller --window."
        )
    if broken := [
        f"{w.start.removesuffix('T00:00:00Z')} ({listed(w.columns or w.checks, 2)})" for w in suspect_windows(detector)
    ]:
        notes.append(
            f"Set aside {counted(len(broken), 'window')} of the reference as broken: {listed(broken, 12, each=str)}."
        )
    return [*reference.notes, *map(harmless, notes)]


def inspect_detector(detector: Detector) -> Inspection:
    probe, layout, reference = _Probe(detector), detector.layout, detector.reference
    shifts = _first_flagged(
        (s, probe.flagged_after_shift(s) & probe.flagged_after_shift(-s)) for s in _SHIFTS if probe.numeric
    )
    missing = _first_flagged((share, probe.flagged_after_spoiling("missing", share)) for share in _SHARES)
    unseen = _first_flagged((share, probe.flagged_after_spoiling("unseen", share)) for share in _SHARES)
    scales, blind = {encoder.name: encoder.scale for encoder in probe.numeric}, blind_columns(detector)
    columns = [
        ColumnSensitivity(
            name=encoder.name,
            kind=encoder.kind,
            shift=shifts[encoder.name] * scales[encoder.name] if encoder.name in shifts.keys() & scales else None,
            missing_share=missing.get(encoder.name),
            new_value_share=unseen.get(encoder.name),
            blind=encoder.name in blind,
        )
        for encoder in layout.encoders
        if encoder.kind
    ]
    return Inspection(
        rows=reference.rows,
        window=str(detector.options.window),
        windows=len(reference.filled),
        window_rows=round(detector.window_rows),
        null=detector.null,
        columns=columns,
        pairs=len({frozenset(test.columns) for _, test in detector.pair_tests if test.segment is None}),
        skipped=[SkippedColumn(e.name, e.reason) for e in layout.encoders if isinstance(e, PresenceEncoder)],
        segments=[segment for segment in detector.suites if segment is not None],
        suspect_windows=suspect_windows(detector),
        notes=reference_notes(detector),
    )


def _first_flagged(steps: Iterable[tuple[float, set[str]]]) -> dict[str, float]:
    first: dict[str, float] = {}
    for size, names in steps:
        first = dict.fromkeys(names, float(size)) | first
    return first

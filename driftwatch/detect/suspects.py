"""The windows of a reference that look broken: those that were set aside, and that the others would have flagged."""

import numpy as np

from driftwatch.detect.attribution import attribute_within
from driftwatch.detect.calibration import WindowNull
from driftwatch.detect.detector import Detector
from driftwatch.results import SuspectWindow


def suspect_windows(detector: Detector) -> list[SuspectWindow]:
    suite, windows = detector.whole, detector.reference.windows
    outliers = np.zeros((len(detector.tests), len(windows)), np.bool_)
    for name, calibration in suite.calibrations.items():
        if isinstance(calibration, WindowNull) and name != "joint":
            outliers[detector.span_of(name)] = calibration.variation.outliers
    found = []
    for place in np.flatnonzero(outliers.any(axis=0)).tolist():
        score, effect = np.zeros((2, len(detector.tests)))
        for name in set(detector.names[outliers[:, place]].tolist()):
            stats, context = suite.history(name)[place], windows[place].span.context
            score[detector.span_of(name)] = detector.score(name, stats, context)
        if (fired := outliers[:, place] & (score > 1)).any():
            checks = list(dict.fromkeys(detector.names[fired].tolist()))
            columns = attribute_within(detector, None, fired, score, effect)
            found.append(SuspectWindow(windows[place].span.label, columns, checks))
    return found

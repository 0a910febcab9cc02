"""A suite: the checks of one population, which is the whole data or one segment, and their calibrations."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Observation
from driftwatch.checks.registry import CHECKS
from driftwatch.detect.calibration import CALIBRATIONS, Calibration

_FAILURE_LEVEL = 0.002
"""The chance that each test of the sampling null refutes it although rows are independent."""


class Suite:
    """Checks and calibrations are kept by the checks' names."""

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.checks = {name: check for name, make in CHECKS.items() if (check := make(basis)).tests}
        self.calibrations: dict[str, Calibration] = {}

    def calibrate(self, null: str, lender: "Suite | None") -> None:
        for name, check in self.checks.items():
            lent = lender.calibrations.get(name) if lender else None
            usable = "sampling" if lender and not lent else null
            self.calibrations[name] = CALIBRATIONS[usable](check, functools.partial(self.history, name), lent)

    def history(self, name: str) -> Floats:
        """One check's statistics of the reference's windows: [window, test, value]."""
        return self._history[name]

    @functools.cached_property
    def _history(self) -> dict[str, Floats]:
        measured = ([check.measure(window) for check in self.checks.values()] for window in self._windows())
        return dict(zip(self.checks, map(np.array, zip(*measured, strict=True)), strict=True))

    def _windows(self) -> Iterator[Observation]:
        for index, window in enumerate(self.basis.windows):
            yield Observation(window, self.basis.layout.encode(window.sample, own=True), draw=2**32 + index)

    def sampling_null_holds(self) -> bool:
        """Whether the reference's windows, and its two halves, differ no more than independent rows would."""
        bar = -np.log(_FAILURE_LEVEL / sum(len(check.tests) for check in self.checks.values()))
        for name, check in self.checks.items():
            history = self.history(name)
            half = len(history) // 2
            if check.test(history[half:].sum(axis=0), history[:half].sum(axis=0)).neg_log_p.max() > bar:
                return False
            neg_log_p = np.array([check.test(stats, check.baseline).neg_log_p for stats in history])
            # Fisher's method: it notices a few outliers as well as many slightly odd windows.
            if special.gammaincc(len(history), neg_log_p.sum(axis=0)).min() < np.exp(-bar):
                return False
        return True

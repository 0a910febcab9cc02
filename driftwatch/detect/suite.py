"""A suite: the checks of one population, which is the whole data or one segment, and their calibrations."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import ENOUGH_WINDOWS, MIN_ROWS, Basis, Observation, subjects
from driftwatch.checks.registry import CHECKS
from driftwatch.detect.calibration import CALIBRATIONS, Calibration, History, WindowNull
from driftwatch.detect.contexts import Calendar

_FAILURE_LEVEL = 0.002
"""The chance that each test of the sampling null refutes it although rows are independent."""
_ALWAYS_MEASURED = ("distribution", "rates", "joint")
"""A result shows their figures even if they are skipped."""
_ECHOES = {"slice"}
"""A fault in one column shows in these tests of all the others."""


class Suite:
    """Checks and calibrations are kept by the checks' names. A `contextual` one heeds the windows' calendar."""

    def __init__(self, basis: Basis, contextual: bool, lender: "Suite | None" = None) -> None:
        self.basis, self._lender = basis, lender
        self._calendar = Calendar.of([window.span.context if contextual else None for window in basis.windows])
        wanted = (name for name in CHECKS if name not in basis.options.skip_checks or name in _ALWAYS_MEASURED)
        made = {name: CHECKS[name](basis) for name in wanted}
        self.checks = {
            name: check
            for name, check in made.items()
            if check.tests and (check.windows != "required" or self._has_windows(check.fewest_rows))
        }
        self.calibrations: dict[str, Calibration] = {}

    def calibrate(self, null: str) -> None:
        for name, check in self.checks.items():
            prefers_windows = check.windows != "optional" and self._has_windows(check.fewest_rows)
            if check.windows == "preferred" and self.basis.options.null == "sampling":
                prefers_windows = False
            excluded, vouched = self._standing(name)
            history = History(functools.partial(self.history, name), self._calendar, vouched, bool(excluded.any()))
            lent = self._lender.calibrations.get(name) if self._lender else None
            self.calibrations[name] = CALIBRATIONS["windows" if prefers_windows else null](check, history, lent)
        self._keep_unusual_windows()

    def _keep_unusual_windows(self) -> None:
        """A fault breaks one column, or breaks grossly. An outlier in which several move a little is only unusual."""
        nulls = {name: null for name, null in self.calibrations.items() if isinstance(null, WindowNull)}
        moved: dict[int, list[set[str]]] = {}
        for name in nulls.keys() - _ECHOES:
            for test, place in np.argwhere(nulls[name].variation.outliers).tolist():
                if columns := self.checks[name].tests[test].columns:
                    moved.setdefault(place, []).append(set(columns))
        for place, tests in moved.items():
            odd = [null for null in nulls.values() if null.variation.outliers[:, place].any()]
            context = self.basis.windows[place].span.context
            if not set.intersection(*tests) and not any(null.has_gross_outlier(place, context) for null in odd):
                for null in odd:
                    null.take_as_precedent(place)

    def _has_windows(self, fewest_rows: int) -> bool:
        return sum(window.counts.rows >= fewest_rows for window in self.basis.windows) >= ENOUGH_WINDOWS

    def _standing(self, name: str) -> tuple[Flags, Flags]:
        """For each test of a check and each window: whether the window is excluded, and whether it is vouched for."""
        tests, basis = self.checks[name].tests, self.basis
        excluded, vouched = np.zeros((2, len(tests), len(basis.windows)), np.bool_)
        about = [subjects(name, test, basis.layout) for test in tests]
        for place, standing in enumerate(basis.standings):
            for flags, named in (excluded, standing.excluded), (vouched, standing.vouched):
                if named:
                    flags[:, place] = [not named.isdisjoint(own) for own in about]
        return excluded, vouched

    def history(self, name: str) -> Floats:
        """One check's statistics of the reference's windows: [window, test, value]. An excluded window has zeros."""
        return self._history[name]

    @functools.cached_property
    def _history(self) -> dict[str, Floats]:
        history = {name: np.zeros((len(self.basis.windows), *c.baseline.shape)) for name, c in self.checks.items()}
        for window in self._windows():
            for name, check in self.checks.items():
                if window.summary.counts.rows >= check.fewest_rows:
                    history[name][window.place] = check.measure(window)
        for name, stats in history.items():
            stats[self._standing(name)[0].T] = 0
        return history

    def _windows(self) -> Iterator[Observation]:
        previous = None
        for place, window in enumerate(self.basis.windows):
            if not window.span.is_special:
                follows = previous and previous.span.end == window.span.start
                encoded = self.basis.layout.encode(window.sample, own=True)
                yield Observation(
                    window, encoded, 2**32 + place, previous.sketches if previous and follows else {}, place
                )
            previous = window

    def sampling_null_holds(self) -> bool:
        """Whether the reference's windows, and its two halves, differ no more than independent rows would."""
        checks = {name: check for name, check in self.checks.items() if check.windows == "optional"}
        bar = -np.log(_FAILURE_LEVEL / sum(len(check.tests) for check in checks.values()))
        filled = [place for place, window in enumerate(self.basis.windows) if window.counts.rows >= MIN_ROWS]
        for name, check in checks.items():
            history = self.history(name)[filled]
            half = len(history) // 2
            if check.test(history[half:].sum(axis=0), history[:half].sum(axis=0)).neg_log_p.max() > bar:
                return False
            baseline = history.sum(axis=0) if self._standing(name)[0].any() else check.baseline
            neg_log_p = np.array([check.test(stats, baseline).neg_log_p for stats in history])
            # Fisher's method: it notices a few outliers as well as many slightly odd windows.
            if special.gammaincc(len(history), neg_log_p.sum(axis=0)).min() < np.exp(-bar):
                return False
        return True

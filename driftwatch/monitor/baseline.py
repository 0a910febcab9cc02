"""What counts as normal just now: the fitted reference, until windows are rolled into it or a change is accepted."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from driftwatch.detect.detector import Detector
from driftwatch.detect.reference import Reference
from driftwatch.detect.window_null import ENOUGH_WINDOWS
from driftwatch.encode.sample import window_capacity
from driftwatch.errors import OptionError
from driftwatch.monitor.spill import Part, SpillStore
from driftwatch.options import MonitorOptions

_REGROWN_WINDOWS = 56
"""After a change is accepted, a fixed reference grows back to its first size, but no further than this."""
_LISTS = ("basis", "members", "waiting", "latest", "incident")


class Kept(NamedTuple):
    """A sample of a past window."""

    label: str
    part: Part


class Baseline:
    """Refitting costs far more than judging, so the detector catches up with its members only every few windows."""

    def __init__(self, reference: Reference, options: MonitorOptions, spill: SpillStore) -> None:
        self._reference, self._options, self._spill = reference, options, spill
        self._size = options.rolling or min(max(len(reference.windows), ENOUGH_WINDOWS), _REGROWN_WINDOWS)
        self._capacity = window_capacity(reference.whole.sample, self._size)
        self._basis: list[Kept] = []
        """The windows that the detector was fitted to. While there are none, it is the fitted reference's."""
        self._members = self._first_members() if options.rolling else []
        """The windows that it will be fitted to next."""
        self._waiting: list[Kept] = []
        self._latest: list[Kept] = []
        """The last windows that were no part of an incident, going back no further than an accepted change."""
        self._incident: list[Kept] = []
        """The last windows of the open incident."""
        self._admitted = 0
        self._fitted = Detector(reference, options)

    @functools.cached_property
    def detector(self) -> Detector:
        if not self._basis:
            return self._fitted
        windows = [(kept.label, kept.part.table()) for kept in self._basis]
        return Detector(self._reference.refit(windows, self._options), self._options, lender=self._fitted)

    def observe(self, label: str, sample: pa.Table, flagged: bool, in_incident: bool) -> None:
        """Take note of a judged window, given a uniform sample of it in random order."""
        kept = self._keep(label, sample)
        if in_incident:
            self._incident, self._waiting = [*self._incident, kept][-self._size - 1 :], []
            return
        self._incident, self._latest = [], [*self._latest, kept][-self._size :]
        if self._options.rolling or 0 < len(self._members) < self._size:
            # A flagged window may be the start of an incident. It joins once a quiet one shows that it was not.
            self._waiting = [*self._waiting, kept][-self._size :]
            if not flagged:
                self._members = [*self._members, *self._waiting][-self._size :]
                self._admitted, self._waiting = self._admitted + len(self._waiting), []
                grown = not self._options.rolling and len(self._members) == self._size
                if grown or self._admitted >= max(len(self._members) // ENOUGH_WINDOWS, 1):
                    self._refit()

    def accept(self, calm_windows: int = 0) -> int:
        """Make the incident's windows the reference, or the latest ones if there is none. Returns their number.

        An incident whose last `calm_windows` showed nothing may be over, and then only those are normal.
        """
        # The change may have come in the middle of the incident's first window.
        changed = self._incident[1:] if len(self._incident) > 2 else self._incident
        if not (chosen := changed[-calm_windows:] or self._latest):
            raise OptionError("there is nothing to accept yet: no window has been judged outside a past incident")
        self._members, self._latest, self._waiting, self._incident = chosen, chosen, [], []
        self._refit()
        return len(chosen)

    @property
    def parts(self) -> list[Part]:
        return [kept.part for name in _LISTS for kept in getattr(self, f"_{name}")]

    def state(self) -> dict[str, Any]:
        lists = {name: [[kept.label, kept.part.number] for kept in getattr(self, f"_{name}")] for name in _LISTS}
        return {**lists, "admitted": self._admitted}

    def restore(self, state: Mapping[str, Any], parts: Mapping[int, Part]) -> None:
        self._basis, members, self._waiting, self._latest, self._incident = (
            [Kept(label, parts[number]) for label, number in state[name]] for name in _LISTS
        )
        self._members = members or (self._first_members() if self._options.rolling else [])
        self._admitted = state["admitted"]
        self._forget_detector()

    def _refit(self) -> None:
        self._basis, self._admitted = self._members, 0
        self._forget_detector()

    def _forget_detector(self) -> None:
        vars(self).pop("detector", None)

    def _first_members(self) -> list[Kept]:
        """The reference's last windows. Where it has none of this size, pieces of its sample stand in."""
        reference = self._reference
        samples = [(window.span.label, window.sample) for window in reference.windows[-self._size :]]
        if not samples:
            rows = reference.whole.sample
            samples = [("", rows.slice(start, self._capacity)) for start in range(0, rows.num_rows, self._capacity)]
        return [self._keep(label, rows) for label, rows in samples[-self._size :]]

    def _keep(self, label: str, sample: pa.Table) -> Kept:
        return Kept(label, self._spill.put([sample.slice(0, self._capacity)]))

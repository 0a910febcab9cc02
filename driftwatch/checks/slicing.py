"""The small slices that are watched: the bins of a column, and its frequent values where those share bins."""

from dataclasses import replace

import numpy as np

from driftwatch.arrays import Array, Codes
from driftwatch.checks.base import MIN_ROWS, Basis, Observation
from driftwatch.encode.buffers import Rows, numbers
from driftwatch.encode.categorical import value_hashes
from driftwatch.native.bins import BINS

LARGEST_SHARE, _SMALLEST_SHARE = 0.08, 0.005
_DISCRETE_BINS = 40
_MOST_PAIRS, _MOST_PAIRS_WITH_RANGES = 1024, 256


class Slicing:
    """Gives rows *lines* of bins: one for each column, and after those one for each 65 frequent values of a column."""

    def __init__(self, basis: Basis) -> None:
        layout, counts = basis.layout, basis.whole.summary.counts
        self._layout, self.tested = layout, layout.tested if basis.segment is None else []
        self._frequent: list[tuple[int, Array]] = []
        self.columns: dict[int, int] = {}
        """For each line to slice by, its column. In a wide table only the discrete ones, as far as a budget goes."""

        small = np.count_nonzero((counts.bins >= MIN_ROWS) & (counts.bins <= LARGEST_SHARE * counts.rows), axis=1)
        plain = [i for i in self.tested if layout.encoders[i].kind in ("categorical", "numeric")]
        for i in sorted(plain, key=lambda i: layout.encoders[i].kind != "categorical"):
            if not small[i] or len(self.columns) * len(self.tested) >= _MOST_PAIRS:
                continue
            values = self._sharing_bins(basis.whole, i)
            discrete = layout.encoders[i].kind == "categorical" or np.count_nonzero(counts.bins[i]) <= _DISCRETE_BINS
            if discrete or len(values) or len(self.tested) ** 2 <= _MOST_PAIRS_WITH_RANGES:
                self.columns[i] = i
            lines = -(-len(values) // (BINS - 1))
            for first in range(lines):
                self.columns[len(layout.encoders) + len(self._frequent)] = i
                self._frequent.append((i, values[first::lines]))
        if self._frequent:  # The sample will have to be encoded again, which text and vectors would make slow.
            self.tested = plain

    def bins(self, observation: Observation) -> tuple[Codes, int]:
        """bins[line, row], and the number of rows."""
        if not self._frequent:
            return observation.encoded.bins, observation.encoded.counts.rows
        sample, encoders = observation.summary.sample, self._layout.encoders
        bins = np.zeros((len(encoders) + len(self._frequent), sample.num_rows), np.uint8)
        if observation.place is None:  # What is encoded may be all the rows, of which the sample has only some.
            plain = replace(self._layout, encoders=tuple(encoders[i] for i in self.tested))
            bins[self.tested] = plain.encode(sample).bins[:, : sample.num_rows]
        else:
            bins[self.tested] = observation.encoded.bins[self.tested, : sample.num_rows]
        for line, (column, values) in zip(bins[len(encoders) :], self._frequent, strict=True):
            keys = self._keys(sample, column)
            places = np.minimum(np.searchsorted(values, keys), len(values) - 1)
            line[:] = np.where(values[places] == keys, places, BINS - 1)
        return bins, sample.num_rows

    def _sharing_bins(self, reference: Observation, column: int) -> Array:
        """A column's frequent values, sorted, if a good part of its rows have one that shares its bin."""
        keys = self._keys(reference.summary.sample, column)[:16_384]
        rows, is_number = len(keys), self._layout.encoders[column].kind == "numeric"
        if is_number and len(np.unique(keys[:1024])) > 512:
            return keys[:0]
        bins = reference.encoded.bins[column, :rows]
        values, first, counts = np.unique(keys, return_index=True, return_counts=True)
        frequent = (counts >= max(_SMALLEST_SHARE * rows, MIN_ROWS)) & (counts <= LARGEST_SHARE * rows)
        diluted = frequent & (counts < 0.6 * np.bincount(bins, minlength=BINS)[bins[first]])
        # Ranges serve a measurement well enough. Numbers that stand for names are nearly all frequent.
        names = not is_number or counts[frequent].sum() > 0.9 * rows
        return np.asarray(values[frequent & (names and counts[diluted].sum() > 0.05 * rows)])

    def _keys(self, rows: Rows, column: int) -> Array:
        values = self._layout.tested_values(rows, self._layout.names[column])
        return value_hashes(values) if self._layout.encoders[column].kind == "categorical" else numbers(values)

"""A new check in one file: whether a `start` column still comes before its `end` column, as in trip_start, trip_end.

It gets the window null, its share of alpha, segments and incidents from the table of checks that it is listed in:

    CHECKS["order"] = Order
"""

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import Basis, Change, Observation, Test
from driftwatch.checks.shares import Shares, in_words
from driftwatch.encode.buffers import column, numbers
from driftwatch.phrases import Phrase, harmless


class Order(Shares):
    """`Shares` brings the test of two proportions, so only measuring and describing are left to write."""

    weight = 0.05

    def __init__(self, basis: Basis) -> None:
        names = basis.layout.names
        pairs = [(name, name.replace("start", "end")) for name in names if "start" in name]
        self.tests = [Test("order", pair) for pair in pairs if pair[1] in names]
        self.baseline = self.measure(basis.whole)

    def measure(self, observation: Observation) -> Floats:
        """For each pair: the rows that have both values, and those of them that end before they start."""
        stats = np.zeros((len(self.tests), 2))
        for row, test in zip(stats, self.tests, strict=True):
            start, end = (numbers(column(observation.summary.sample, name)) for name in test.columns)
            row[:] = np.sum(~np.isnan(end - start)), np.sum(end < start)
        return stats

    def describe(self, change: Change) -> Phrase:
        return harmless(f"rows that end before they start: {in_words(change)}")

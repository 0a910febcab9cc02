"""A new check in one file: whether a `start` column still comes before its `end` column, as in trip_start, trip_end.

It gets forecasts, its share of alpha, segments, history and incidents from the table of checks that it is listed in:

    CHECKS["order"] = (Order,)
"""

import numpy as np

from driftwatch.arrays import Floats
from driftwatch.checks.base import UP, Basis, Check, Observation, Statistic, shares
from driftwatch.encode.buffers import column, numbers


class Order(Check):
    """It declares its statistics and measures them. The rule does the rest."""

    def __init__(self, basis: Basis) -> None:
        names = basis.layout.names
        pairs = [(name, name.replace("start", "end")) for name in names if "start" in name]
        self.statistics = [
            Statistic("rows that end before they start", pair, "share", UP, gross=0.05, form=True)
            for pair in pairs
            if pair[1] in names
        ]

    def measure(self, observation: Observation) -> Floats:
        counts = []
        for statistic in self.statistics:
            start, end = (numbers(column(observation.summary.sample, name)) for name in statistic.columns)
            counts.append((np.sum(end < start), np.sum(~np.isnan(end - start))))
        return shares(counts)

"""How pairs of columns depend on each other, from the two-way table of their bins."""

import math

import numpy as np

from driftwatch.arrays import Codes, Floats, Ints
from driftwatch.native.bins import BINS, VALUE_BINS
from driftwatch.native.compiler import compiled, f8, helper, i8, reads, u1, writes

WAVES = 3
"""A column's features are cos(kπu) for k up to this, with u the mid-rank of its bin."""
MOMENTS = WAVES * WAVES


@helper
def _rank_features(counts: Floats, total: float, features: Floats, slopes: Floats) -> None:
    """Write the centred features[wave, bin], and their derivatives by the rank."""
    below = 0.0
    for bin_index in range(VALUE_BINS):
        angle = math.pi * (below + counts[bin_index] / 2) / total
        below += counts[bin_index]
        cos, sin = turn_cos, turn_sin = math.cos(angle), math.sin(angle)
        for k in range(WAVES):
            features[k, bin_index], slopes[k, bin_index] = cos, -(k + 1) * math.pi * sin
            cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    for k in range(WAVES):
        mean = 0.0
        for bin_index in range(VALUE_BINS):
            mean += counts[bin_index] * features[k, bin_index]
        for bin_index in range(VALUE_BINS):
            features[k, bin_index] -= mean / total


@helper
def _rank_influence(slopes: Floats, partner: Floats, own_step: int, partner_step: int, out: Floats) -> None:
    """Write how one more row in each bin moves the moments by raising the ranks of the bins above it."""
    for own in range(WAVES):
        for other in range(WAVES):
            above = 0.0
            for bin_index in range(VALUE_BINS - 1, -1, -1):
                term = slopes[own, bin_index] * partner[other, bin_index]
                out[bin_index, own * own_step + other * partner_step] = above + term / 2
                above += term


@helper
def _add_covariance(table: Floats, total: float, features: Floats, influence: Floats, covariance: Floats) -> None:
    cell, mean = np.zeros(MOMENTS), np.zeros(MOMENTS)
    for a in range(VALUE_BINS):
        for b in range(VALUE_BINS):
            if table[a, b]:
                share = table[a, b] / total
                for m in range(MOMENTS):
                    product = features[0, m // WAVES, a] * features[1, m % WAVES, b]
                    cell[m] = product + influence[0, a, m] + influence[1, b, m]
                for m in range(MOMENTS):
                    mean[m] += share * cell[m]
                    for other in range(MOMENTS):
                        covariance[m, other] += share * cell[m] * cell[other]
    for m in range(MOMENTS):
        for other in range(MOMENTS):
            covariance[m, other] -= mean[m] * mean[other]


@compiled((reads(u1, 2), i8, reads(i8, 2), writes(f8, 2), writes(f8, 3)), reorder_sums=True)
def cross_moments(bins: Codes, rows: int, pairs: Ints, moments: Floats, covariances: Floats) -> None:
    """For each pair of columns of bins[column, row], over the rows where both have a value:

    moments[pair] gets their number n, then n times the cross-covariance of the two columns' features. Unless it is
    empty, the zeroed covariances[pair] gets the covariance of one row's influence on that cross-covariance, which
    over n is its sampling covariance. The influence includes the row's effect on the ranks of the others.
    """
    table, margins = np.zeros((BINS, BINS)), np.zeros((2, VALUE_BINS))
    features, slopes = np.zeros((2, WAVES, VALUE_BINS)), np.zeros((2, WAVES, VALUE_BINS))
    partner, influence = np.zeros((2, WAVES, VALUE_BINS)), np.zeros((2, VALUE_BINS, MOMENTS))
    for pair in range(len(pairs)):
        first, second, total = bins[pairs[pair, 0]], bins[pairs[pair, 1]], 0.0
        table.fill(0)
        margins.fill(0)
        partner.fill(0)
        moments[pair].fill(0)
        for row in range(rows):
            table[first[row], second[row]] += 1
        for a in range(VALUE_BINS):
            line = 0.0
            for b in range(VALUE_BINS):
                line += table[a, b]
                margins[1, b] += table[a, b]
            margins[0, a], total = line, total + line
        if total == 0:
            continue
        for side in range(2):
            _rank_features(margins[side], total, features[side], slopes[side])
        # partner[side, wave, bin] sums the other column's feature over that bin's rows, divided by all rows.
        for a in range(VALUE_BINS):
            for k in range(WAVES):
                line, own = 0.0, features[0, k, a] / total
                for b in range(VALUE_BINS):
                    line += table[a, b] * features[1, k, b]
                    partner[1, k, b] += table[a, b] * own
                partner[0, k, a] = line / total
        moments[pair, 0] = total
        for m in range(MOMENTS):
            line = 0.0
            for a in range(VALUE_BINS):
                line += features[0, m // WAVES, a] * partner[0, m % WAVES, a]
            moments[pair, 1 + m] = total * line
        if len(covariances):
            for side in range(2):
                own_step = WAVES if side == 0 else 1
                _rank_influence(slopes[side], partner[side], own_step, WAVES // own_step, influence[side])
            _add_covariance(table, total, features, influence, covariances[pair])

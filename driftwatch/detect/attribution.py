"""From the tests that fired to the columns that someone should look at."""

from collections import Counter

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.detect.detector import Detector

_SUSPECTS = 2


def attribute(detector: Detector, fired: Flags, strength: Floats, effect: Floats) -> list[str]:
    """The cause, the likeliest column first: by the tests on all rows, and then by those on segments."""
    strongest_first = sorted(np.flatnonzero(fired), key=lambda i: -strength[i])
    segments = dict.fromkeys([None, *(detector.tests[i].segment for i in strongest_first)])
    cause = [name for segment in segments for name in attribute_within(detector, segment, fired, strength, effect)]
    if not cause and fired[detector.span_of("joint")].any():
        return _suspects(detector, strength, effect)
    return list(dict.fromkeys(cause))


def attribute_within(
    detector: Detector, segment: str | None, fired: Flags, strength: Floats, effect: Floats
) -> list[str]:
    """A column's own change outranks a pair's, and explains every pair that it is in."""
    if not fired.any():
        return []
    strength = strength + (detector.names == "presence")  # Rows that have gone take their other values with them.
    own = {
        name: max(strength[i] for i in tests if fired[i])
        for (where, name), tests in detector.column_tests.items()
        if where == segment and fired[tests].any()
    }
    cause = sorted(own, key=lambda name: -own[name])

    pairs = [(index, test.columns) for index, test in detector.pair_tests if test.segment == segment]
    # The broken column has changed against all its partners, and each of them only against it.
    change: dict[str, float] = {}
    for index, columns in pairs:
        for name in columns:
            change[name] = change.get(name, 0) + effect[index] ** 2
    unexplained = [columns for index, columns in pairs if fired[index] and not own.keys() & columns]
    while unexplained:
        votes = Counter(name for columns in unexplained for name in columns)
        culprit = max(votes, key=lambda name: (votes[name], change[name]))
        explained = [columns for columns in unexplained if culprit in columns]
        # A single pair cannot say which of its columns broke.
        cause += sorted(explained[0], key=lambda name: name != culprit) if len(explained) == 1 else [culprit]
        unexplained = [columns for columns in unexplained if culprit not in columns]
    return cause


def _suspects(detector: Detector, strength: Floats, effect: Floats) -> list[str]:
    """When only the joint test fired: the columns whose own tests came closest."""
    closest = np.lexsort((-effect, -strength))
    names = (name for i in closest if detector.tests[i].segment is None for name in detector.tests[i].columns)
    return list(dict.fromkeys(names))[:_SUSPECTS]

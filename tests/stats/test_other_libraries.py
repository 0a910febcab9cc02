import json
import subprocess
import sys

import numpy as np
import pytest

from driftwatch import stats
from tests.stats import other_libraries

pytestmark = pytest.mark.slow


def test_values_agree_with_dcor_and_hyppo():
    x, noise = np.random.default_rng(0).normal(size=(2, 40, 3))
    y = x**2 - 0.7 + noise
    samples = json.dumps([x.tolist(), y.tolist()])
    theirs = json.loads(subprocess.check_output([sys.executable, other_libraries.__file__], input=samples, text=True))

    def hsic(a, b):
        return stats.hsic_test(a, b, bandwidth_x=2.0, bandwidth_y=2.0, resamples=1).statistic

    distances = {"kernel_x": "distance", "kernel_y": "distance"}
    assert theirs == pytest.approx(
        {
            "dcor energy": stats.energy_distance(x, y),
            "dcor unbiased energy": 2 * stats.mmd2(x, y, kernel="distance"),
            "dcor correlation": stats.distance_correlation(x, y),
            "dcor covariance": 4 * stats.hsic_test(x, y, "gamma", **distances).statistic,
            "dcor unbiased covariance": 4 * stats.hsic_test(x, y, **distances).statistic,
            "hyppo correlation": stats.distance_correlation(x, y),
            "hyppo normalised hsic": hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)),
            "hyppo hotelling p": stats.hotelling_test(x, y).p_value,
        },
        rel=1e-9,
    )

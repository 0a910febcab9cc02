import numpy as np
import pytest

from driftwatch import stats
from driftwatch.stats.feature_selection import rank_groups

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("rows", "columns"), [(200, 8), (1000, 200)])
def test_backward_elimination_finds_a_pure_interaction(rows, columns):
    x = np.random.default_rng(0).normal(size=(rows, columns))
    assert set(stats.select_features(x, x[:, 2] * x[:, 5] > 0, 2)) == {2, 5}


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_columns_come_in_order_of_importance_whatever_their_units(direction):
    x = np.random.default_rng(1).normal(size=(400, 12))
    y = 3 * x[:, 7] + 2 * x[:, 1] + 1.2 * x[:, 9]
    x[:, 0] = 0.1
    order = stats.select_features(x * np.geomspace(1e-5, 1e5, 12), y, 12, direction).tolist()
    assert (order[:3], order[-1], sorted(order)) == ([7, 1, 9], 0, list(range(12)))


@pytest.mark.parametrize("noise_groups", [1, 40])
def test_groups_of_any_width_are_ranked_together(noise_groups):
    rng = np.random.default_rng(2)
    label = np.arange(800) < 300
    category = np.where(label, rng.choice(5, 800, p=[0.6, 0.1, 0.1, 0.1, 0.1]), rng.choice(5, 800))
    x = np.hstack([rng.standard_t(3, (800, noise_groups + 1)), np.eye(5)[category], rng.random((800, 1)) < 0.01])
    x[label, 0] += 0.6
    groups = np.split(np.arange(x.shape[1]), [*range(1, noise_groups + 2), noise_groups + 6])
    assert rank_groups(x, label, groups)[:2].tolist() == [noise_groups + 1, 0]


def test_one_group_needs_no_elimination():
    assert rank_groups(np.arange(8), np.arange(8) < 4, [np.array([0])]).tolist() == [0]

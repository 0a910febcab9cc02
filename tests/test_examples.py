import numpy as np
import pytest

from driftwatch.stats import Kernel
from examples import kernel_adaptive_metropolis as metropolis
from examples import kernel_bayes_rule as bayes

pytestmark = pytest.mark.slow


def test_bayes_rule_prints_posterior_means_near_the_exact_ones(capsys):
    bayes.main()
    _, estimate, exact = np.loadtxt(capsys.readouterr().out.splitlines()[1:]).T
    assert exact.tolist() == [-0.16, 0.5, 1.16]
    assert estimate == pytest.approx(exact, abs=0.12)


@pytest.mark.parametrize("prior_mean", [-1.0, 1.0])
def test_the_prior_settles_what_the_reading_leaves_open(prior_mean):
    rng = np.random.default_rng(0)
    states = rng.uniform(-2, 2, (400, 1))
    readings = rng.normal(np.abs(states), 0.1)
    prior = rng.normal(prior_mean, 0.4, (400, 1))
    kernel = Kernel("gaussian", 0.5)
    weights = bayes.posterior_weights(states, readings, prior, np.array([[1.3]]), kernel, kernel)
    assert weights.sum() == pytest.approx(1)
    assert (weights @ states).item() == pytest.approx(1.28 * prior_mean, abs=0.1)


def test_the_chain_has_the_law_of_the_banana():
    along, across = metropolis.sample(metropolis.log_banana, np.zeros(2), 15_000, 2_000, np.random.default_rng(0)).T
    straightened = np.array([along / 2, across - (along**2 - 4) / 4])
    assert straightened.mean(axis=1) == pytest.approx([0, 0], abs=0.15)
    assert straightened.std(axis=1) == pytest.approx([1, 1], abs=0.1)


def test_proposals_follow_the_landmarks_nearby():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    proposal = metropolis.Proposal(8 * np.column_stack([np.cos(angles), np.sin(angles)]))
    east, north = (proposal.root(np.array(state)).diagonal() for state in ([8.0, 0.0], [0.0, 8.0]))
    assert east[1] > 2 * east[0]
    assert north == pytest.approx(east[::-1])

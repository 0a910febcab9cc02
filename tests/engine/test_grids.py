"""Rounding rows to a coarse grid must change no verdict."""

import numpy as np
import pytest

import driftwatch as dw
from driftwatch.native.jit import witness


@pytest.fixture
def packings(monkeypatch):
    seen, prepare = [], witness.Anchors.of

    def noting(*arguments):
        anchors = prepare(*arguments)
        seen.append(anchors.packing)
        return anchors

    monkeypatch.setattr(witness.Anchors, "of", noting)
    return seen


def table(columns):
    return {f"x{index}": column for index, column in enumerate(columns)}


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0.005, -0.005, 0.01])
def test_a_negligible_shift_of_tied_numbers_is_not_magnified(shift):
    before, now = np.random.default_rng(0).integers(0, 3, (2, 16, 300_000)).astype(np.float32)
    result = dw.compare(table(before), table(now + shift))
    assert result.joint.effect < 0.02  # The default of --min-effect.


@pytest.mark.slow
def test_bytes_and_shorts_agree_on_continuous_numbers_and_categories(packings, monkeypatch):
    rng = np.random.default_rng(0)
    sides = [table(rng.normal(shift, 1, (16, 60_000))) | {"kind": rng.choice(["a", "b"], 60_000)} for shift in (0, 0.1)]
    coarse = dw.compare(*sides).joint
    assert packings[0] == witness.BYTES
    packings.clear()
    monkeypatch.setattr(witness, "_FEWEST_STEPS", np.inf)
    fine = dw.compare(*sides).joint
    assert packings[0] == witness.SHORTS
    assert (coarse.mmd2, coarse.z) == pytest.approx((fine.mmd2, fine.z), rel=0.02)


@pytest.mark.slow
def test_bytes_leave_the_null_standard_normal(packings):
    scores = []
    for seed in range(40):
        sides = np.random.default_rng(seed).standard_normal((2, 12, 40_000), np.float32)
        scores.append(dw.compare(*map(table, sides), bandwidth="median", seed=seed).joint.z)
    assert packings.count(witness.BYTES) == 40
    assert abs(np.mean(scores)) < 0.5
    assert 0.65 < np.std(scores) < 1.35

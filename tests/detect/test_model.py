"""Whether the model minds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import driftwatch as dw
from driftwatch.outputs.sentences import headline
from tests.support import write

MODEL = {"prediction": "risk", "label": "late"}


def loans(rows, seed, spread=1.0, base=0.0):
    """The model uses `debt`, ignores `wait`, and gives scores that rank well but are not calibrated."""
    rng = np.random.default_rng(seed)
    debt = rng.normal(0, spread, rows)
    late = rng.random(rows) < 1 / (1 + np.exp(-2 * debt - base))
    return pd.DataFrame({"debt": debt, "wait": rng.gamma(4, 10, rows), "risk": 500 + 40 * debt, "late": late * 1.0})


def auc(rows):
    positives, negatives = rows.risk[rows.late == 1], rows.risk[rows.late == 0]
    return stats.mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)


@pytest.mark.slow
@pytest.mark.parametrize("base", [0, -6])
def test_the_realised_auc_is_of_all_labelled_rows_and_not_of_a_sample(base, tmp_path):
    now = loans(80_000, 1, base=base)
    now.loc[:999, "late"] = np.nan
    for part in range(2):
        write(now[part::2], tmp_path / f"{part}.parquet")
    result = dw.compare(loans(10_000, 0, base=base), tmp_path, **MODEL)
    assert (result.status, result.model.labelled) == ("ok", 79_000)
    assert result.model.realised == pytest.approx(auc(now), abs=0.003)


@pytest.mark.parametrize("spread", [0.5, 1.6])
def test_the_estimate_follows_a_shift_before_any_label_has_come(spread):
    before, now = loans(20_000, 0), loans(10_000, 1, spread)
    result = dw.compare(dw.fit(before), now.drop(columns="late"), **MODEL)
    assert "late" not in result.cause
    assert (result.model.reference, result.model.realised) == (pytest.approx(auc(before), abs=0.001), None)
    assert result.model.estimated == pytest.approx(auc(now), abs=0.015)


@pytest.mark.parametrize(
    "fault",
    [lambda debt: debt.mask(debt.index % 5 == 0), lambda debt: debt * 100, lambda debt: debt * (debt.index % 3 > 0)],
)
def test_the_estimate_is_withheld_when_an_input_is_broken(fault):
    now = loans(2000, 1).assign(late=None)
    result = dw.compare(loans(5000, 0), now.assign(debt=fault(now.debt)), **MODEL)
    assert result.model.estimated is None
    assert "ROC AUC: not estimated, as 'debt' looks broken" in headline(result)


@pytest.mark.parametrize("names", [("yes", "no"), (True, False), ("bad", "good"), ("worse", "fine")])
def test_labels_may_be_words(names):
    before, now = loans(3000, 0), loans(3000, 1)
    worded = [rows.assign(late=np.where(rows.late, *names)) for rows in (before, now)]
    assert dw.compare(*worded, **MODEL).model == dw.compare(before, now, **MODEL).model


def test_a_regression_has_its_mean_absolute_error():
    def prices(seed, noise):
        rows = loans(3000, seed)
        return rows.assign(late=rows.risk + np.random.default_rng(seed + 9).normal(0, noise, len(rows)))

    now = prices(1, 20)
    model = dw.compare(prices(0, 5), now, **MODEL).model
    assert (model.metric, model.estimated, model.reference) == ("mae", None, pytest.approx(4, abs=0.2))
    assert model.realised == pytest.approx((now.late - now.risk).abs().mean())


def test_impact_is_in_the_unit_of_the_prediction_and_ranks_the_columns():
    now = loans(10_000, 1)
    now = now.assign(debt=now.debt + 0.25, risk=now.risk + 10, wait=now.wait * 3)
    result = dw.compare(loans(10_000, 0), now, prediction="risk")
    assert (result.cause[0], result.model) == ("wait", None)
    impacts = {column.name: column.impact for column in result.columns[:3]}
    assert list(impacts) == ["debt", "wait", "risk"]
    assert impacts == pytest.approx({"debt": 10, "wait": 0, "risk": 10}, abs=1.2)
    assert "The change in debt moves risk most" in headline(result)


def test_a_large_shift_in_a_column_that_the_model_ignores_leaves_the_estimate():
    now = loans(3000, 1)
    assert dw.compare(loans(5000, 0), now.assign(wait=now.wait * 4), **MODEL).model.estimated == pytest.approx(
        auc(now), abs=0.03
    )


@pytest.mark.slow
def test_a_rolling_reference_keeps_its_calibration_while_labels_are_late():
    monitor = dw.Monitor(loans(8000, 0), window=1000, rolling=4, **MODEL)
    results = monitor.update(loans(12_000, 1).assign(late=np.nan))
    assert results[-1].model.estimated == pytest.approx(auc(loans(8000, 0)), abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": "rsik"}, "--prediction names 'rsik'"),
        ({"prediction": "risk", "label": "paid"}, "--label names 'paid'"),
        ({"prediction": "risk", "label": "risk"}, "cannot also be the prediction"),
    ],
)
def test_a_wrong_name_is_refused(options, message):
    for reference in loans(500, 0), dw.fit(loans(500, 0)):
        with pytest.raises(dw.DriftwatchError, match=message):
            dw.compare(reference, loans(500, 1), **options)

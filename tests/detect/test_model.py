"""Whether the model minds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from scipy import stats

import driftwatch as dw
from driftwatch.checks.base import Observation
from driftwatch.cli.demo import flight_days
from driftwatch.cli.main import commands
from driftwatch.detect.startup import start
from driftwatch.encode.summary import Summariser
from driftwatch.options import FitOptions
from driftwatch.outputs.ci import markdown
from driftwatch.outputs.privacy import shown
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
    now = now.assign(debt=now.debt + 0.25, risk=now.risk + 10, wait=now.wait + 7)
    result = dw.compare(loans(10_000, 0), now, prediction="risk")
    assert (result.cause, result.findings[0].columns, result.model) == (["debt", "wait", "risk"], ["debt"], None)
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


def shuffled(rows, seed=0):
    return rows.assign(late=np.random.default_rng(seed).permutation(rows.late))


def graded(rows, seed, classes=4, spell=int, right=0.8):
    rng = np.random.default_rng(seed)
    label = rng.integers(0, classes, rows)
    prediction = np.where(rng.random(rows) < right, label, rng.integers(0, classes, rows))
    return pd.DataFrame({"x": rng.normal(size=rows), "risk": map(spell, prediction), "late": map(spell, label)})


def priced(rows, seed, noise=5):
    table = loans(rows, seed)
    return table.assign(late=table.risk + noise * np.random.default_rng(seed + 9).standard_t(3, rows))


@pytest.mark.parametrize(("make", "name"), [(loans, "ROC AUC"), (graded, "accuracy"), (priced, "mean absolute error")])
def test_a_model_that_stopped_working_is_a_broken_finding_with_the_figures_of_the_result(make, name):
    result = dw.compare(make(3000, 0), shuffled(make(1000, 1)), **MODEL)
    [finding] = result.findings
    assert (finding.check, finding.statistic, finding.severity) == ("performance", name, "broken")
    assert (finding.expected, finding.value) == (result.model.reference, result.model.realised)
    assert headline(result).startswith(f"Drift in the model: {name} ")
    assert headline(result).count(" on 1,000 labels") == 1
    assert finding.summary in markdown(result, "loans")


def test_a_better_model_and_a_skipped_check_are_no_drift_but_show_their_figures():
    better = dw.compare(graded(3000, 0, right=0.5), graded(1000, 1), **MODEL)
    skipped = dw.compare(graded(3000, 0), shuffled(graded(1000, 1)), skip_checks=["performance"], **MODEL)
    assert (better.status, skipped.status) == ("ok", "ok")
    assert "Accuracy: 0.2" in markdown(skipped, "grades")


@pytest.mark.slow
@pytest.mark.parametrize("make", [loans, lambda rows, seed: loans(rows, seed, base=-4), graded, priced])
def test_sound_models_are_flagged_less_often_than_alpha(make):
    """All of alpha goes to the model's statistics here, and the rule's least sizes are left out."""
    options, flagged = FitOptions(**MODEL), 0
    for seed in range(10):
        detector = start(dw.fit(make(1000, seed), **MODEL), options).detector
        own = np.array([statistic.check == "performance" for statistic in detector.rule.statistics])
        shares = detector.rule.shares[own] / detector.rule.shares[own].sum()
        for draw in range(20):
            rows = pa.table(make(200, 100 + 20 * seed + draw))
            summary = Summariser(detector.layout, options, rows).whole.with_sample(rows)
            measured = detector.suite.measure(Observation(summary, detector.layout), only=own)
            scores = detector.score_by(detector.outlook(summary.span, 0).forecast, measured, summary.span)
            is_worse = (scores.gap * detector.rule.direction > 0)[own]
            flagged += (is_worse & (scores.neg_log_p[own] > -np.log(0.05 * shares))).any()
    assert flagged <= 0.05 * 200


@pytest.mark.parametrize(("classes", "spell"), [(2, bool), (4, int), (4, "grade {}".format), (40, float)])
def test_classes_get_an_accuracy_and_the_class_that_lost_most(classes, spell):
    before, now = (graded(6000, seed, classes, spell) for seed in range(2))
    now.loc[now.late == spell(1), "risk"] = spell(0)
    result = dw.compare(before, now, **MODEL)
    assert (result.model.metric, result.model.realised) == ("accuracy", pytest.approx((now.risk == now.late).mean()))
    assert {bool: "'true'", int: "'1'", float: "'1'"}.get(spell, "'grade 1'") + " lost most" in result.model.lost_most
    assert "one class lost most" in shown(result, True).model.lost_most
    assert "'grade" not in str(shown(result, True).to_dict())


def test_a_rare_class_that_is_lost_is_drift_although_the_accuracy_holds():
    def fraud(seed):
        label = np.random.default_rng(seed).random(8000) < 0.008
        return pd.DataFrame({"x": np.arange(8000) % 7, "risk": label, "late": label})

    result = dw.compare(fraud(0), shuffled(fraud(1)), **MODEL)
    assert result.model.realised > 0.98
    assert result.findings[0].statistic == "recall of 'true'"


def test_a_fall_of_the_estimate_is_a_shift():
    result = dw.compare(loans(5000, 0), loans(3000, 1, spread=0.5).assign(late=None), **MODEL)
    [finding] = (finding for finding in result.findings if finding.check == "performance")
    assert (finding.statistic, finding.severity, finding.value) == (
        "estimated ROC AUC",
        "shifted",
        result.model.estimated,
    )


def test_a_model_that_fails_in_one_segment_is_found_there():
    before, now = (loans(6000, seed).assign(shop=np.arange(6000) % 30 // 29) for seed in range(2))
    now.loc[now.shop == 1, "late"] = 1 - now.late
    assert ("performance", "1") in [(f.check, f.segment) for f in dw.compare(before, now, by="shop", **MODEL).findings]


def test_a_reference_that_was_fitted_for_another_label_is_counted_anew():
    before = loans(3000, 0)
    fitted = dw.fit(before.assign(other=shuffled(before).late), prediction="risk", label="other")
    assert dw.compare(fitted, loans(1000, 1), **MODEL).model.reference == pytest.approx(auc(before), abs=0.003)


def test_labels_that_cannot_be_judged_are_not_passed_in_silence():
    unlabelled = dw.compare(loans(3000, 0).assign(late=np.nan), loans(1000, 1), **MODEL)
    assert unlabelled.model.realised > 0.8
    assert any("not judged" in note for note in unlabelled.notes)
    respelt = dw.compare(loans(3000, 0), loans(1000, 1).assign(late=["paid", "owing"] * 500), **MODEL)
    assert "ROC AUC: unknown, as its 1,000 labels" in headline(respelt)


def test_a_changed_embedding_outranks_a_column_that_the_model_ignores():
    def embedded(seed, spread):
        rows = loans(3000, seed, spread)
        noise = np.random.default_rng(seed + 9).normal(size=(3000, 16))
        return rows.assign(debt=list(0.3 * noise + (rows.debt + 2 - 2 * spread).to_numpy()[:, None]))

    now = embedded(1, 0.5)
    result = dw.compare(embedded(0, 1), now.assign(wait=now.wait * 5), **MODEL)
    assert result.cause == ["debt", "wait", "risk"]
    assert "The impact of debt on risk cannot be measured" in headline(result)


def nightly(tmp_path, spoil, spoilt):
    """Gives a function that checks one night of a table whose labels come three days late."""
    dates = pd.date_range("2024-01-01", periods=45)
    days = [graded(1500, seed).assign(t=day + pd.Timedelta(hours=12)) for seed, day in enumerate(dates)]
    days = [spoil(day) if seed in spoilt else day for seed, day in enumerate(days)]

    def night(last):
        table = pd.concat(days[: last + 1], ignore_index=True)
        table.loc[table.t > dates[last - 2], "late"] = np.nan
        return dw.check(table, time_column="t", at=str(dates[last].date()), state=tmp_path, **MODEL)

    return night


@pytest.mark.slow
def test_late_labels_open_one_incident_and_later_ones_close_it(tmp_path):
    night = nightly(tmp_path, shuffled, range(26, 29))
    results = [night(last) for last in range(28, 35)]
    assert [result.alarm for result in results] == [False, True, True, True, True, True, False]
    assert (results[1].findings[0].check, results[1].findings[0].window) == ("performance", "2024-01-27T00:00:00Z")
    assert {result.incident.id for result in results[1:-1]} == {1}
    assert all(result.model.realised is None for result in results)


@pytest.mark.slow
def test_a_small_fall_in_late_labels_pages_once_it_has_lasted(tmp_path):
    night = nightly(
        tmp_path, lambda day: day.assign(late=day.late.where(day.index % 7 > 0, shuffled(day).late)), range(26, 45)
    )
    results = [night(last) for last in range(28, 33)]
    scores = dw.history(tmp_path).to_pandas().query("statistic == 'accuracy'").score.dropna()
    third_flag = list((scores[-len(results) :] > 1).cumsum() >= 3)
    assert [result.alarm for result in results] == third_flag
    assert results[-1].incident.severity == "shifted"


@pytest.mark.slow
def test_a_fall_in_late_labels_can_be_accepted(tmp_path):
    night = nightly(tmp_path, shuffled, range(26, 45))
    assert [night(last).alarm for last in (28, 32)] == [False, True]
    assert CliRunner().invoke(commands, ["accept", str(tmp_path)]).exit_code == 0
    assert [night(last).alarm for last in (33, 36, 40)] == [False] * 3


def test_a_dead_model_pages_at_once_although_its_days_vary():
    days = [day.to_pandas() for day in flight_days()[:34]]
    days = [day.assign(risk=day.dep_delay, late=day.arr_delay > 15)[["scheduled", "risk", "late"]] for day in days]
    monitor = dw.Monitor(pd.concat(days[:28]), time_column="scheduled", window="1d", **MODEL)
    results = monitor.update(pd.concat([*days[28:33], shuffled(days[33])])) + monitor.flush()
    assert [result.alarm for result in results] == [False] * 5 + [True]
    assert monitor.status.realised == (5, pytest.approx(0.5, abs=0.06))


def test_a_broken_column_comes_before_a_shift_of_more_impact():
    now = loans(10_000, 1)
    now = now.assign(debt=now.debt + 0.25, risk=now.risk + 10, wait=now.wait.mask(now.index % 2 == 0))
    result = dw.compare(loans(10_000, 0), now, prediction="risk")
    ranked = [(finding.columns, finding.severity) for finding in result.findings]
    assert ranked[:2] == [(["wait"], "broken"), (["debt"], "shifted")]
    assert result.cause == ["wait", "debt", "risk"]
    assert headline(result).startswith("Drift in wait: missing")

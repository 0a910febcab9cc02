"""Faults that a histogram of a column's values does not show."""

import functools

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from tests.shop import DAILY, day, days, found, monitor_of, watch


@functools.cache
def reference():
    return dw.fit(pd.concat(days(0, 28)), **DAILY)


def members(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "member_id": seed * 10**6 + rng.permutation(rows),
            "token": [rng.bytes(12).hex() for _ in range(rows)],
            "seen": pd.Timestamp("2022-03-01") + pd.to_timedelta(rng.integers(0, 10**7, rows) + seed * 10**7, "s"),
            "fee": rng.gamma(6, 30, rows).round(2),
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("member_id", lambda values: values.where(values % 3 > 0, -1), "all one value"),
        ("token", lambda values: values.str[:8], "unusually short"),
        ("token", lambda values: values.str.upper(), "with "),
        ("token", lambda values: values + " ", "spaces"),
        ("token", lambda values: values.where(values > "3", ""), "empty"),
        ("seen", lambda values: values.dt.floor("h"), "coarser times"),
        ("seen", lambda values: pd.to_datetime(values.astype("int64") // 1000), "1970"),
        ("fee", lambda values: values.round(1), "rounded more"),
        ("fee", lambda values: values + 0.004, "more digits"),
    ],
)
def test_a_column_that_has_lost_its_form_is_named(name, damage, words):
    before, now = members(3000, 1), members(2000, 2)
    result = dw.compare(before, now.assign(**{name: damage(now[name])}))
    assert found(result)[0] == ("profile", name)
    assert words in result.findings[0].summary


def test_counters_that_gain_a_digit_and_another_precision_keep_their_form():
    rng = np.random.default_rng(0)
    before = pd.DataFrame({"ticket": [f"T{n}" for n in range(8000, 10_000)], "load": rng.normal(size=2000)})
    now = pd.DataFrame({"ticket": [f"T{n}" for n in range(10_000, 12_000)], "load": rng.normal(size=2000).round(6)})
    assert dw.compare(before, now.astype({"load": "float32"})).findings == []


@pytest.mark.slow
@pytest.mark.parametrize(("value", "rows"), [(4e7, 4), (-30, 5), (-999, 8)])
def test_a_few_values_that_cannot_be(value, rows):
    broken = day(28)
    broken.loc[: rows - 1, "total"] = value
    [result] = watch(dw.Monitor(reference()), [broken])
    assert result.cause == ["total"]
    assert f"{value:.0f}" in result.findings[0].summary


def test_a_placeholder_in_a_column_with_long_tails_on_both_sides():
    def returns(number):
        return day(number).assign(total=lambda frame: np.random.default_rng(number).standard_t(2, len(frame)) * 5)

    broken = returns(28)
    broken.loc[:15, "total"] = -999
    assert watch(monitor_of([returns(number) for number in range(28)]), [broken])[0].cause == ["total"]


def test_a_value_that_is_always_there_has_gone_from_a_mix_that_wanders():
    [result] = watch(dw.Monitor(reference()), [day(28).replace({"depot": {"west": "north"}})])
    assert found(result) == [("presence", "depot")]
    assert "'west' has gone" in result.findings[0].summary
    assert "west" not in result.to_html(hide_values=True)


def test_a_rare_flag_that_is_never_set_again():
    rng = np.random.default_rng(0)
    before, now = ({"refund": rng.random(20_000) < share, "x": rng.normal(size=20_000)} for share in (0.008, 0))
    assert dw.compare(before, now).cause == ["refund"]


def test_a_broken_join_between_categories_with_many_values():
    broken = day(28).assign(aisle=lambda frame: frame.aisle.sample(frac=1, random_state=0).to_numpy())
    [result] = watch(dw.Monitor(reference()), [broken])
    assert (result.findings[0].check, sorted(result.cause)) == ("lookup", ["aisle", "product"])
    assert [pair.drift for pair in result.pairs if set(pair.columns) == {"aisle", "product"}] == [True]


def test_prices_that_leave_their_list_are_found_although_they_hardly_move():
    def listed(number, rise=0.0):
        return day(number).assign(total=lambda frame: (frame["product"].str[1:].astype(int) * 0.5 + 1 + rise).round(1))

    monitor = monitor_of([listed(number) for number in range(28)])
    assert [found(result) for result in watch(monitor, [listed(28), listed(29, 0.2)])] == [[], [("novelty", "total")]]


@pytest.mark.slow
def test_a_tolerance_covers_every_check_of_its_column_and_no_other():
    broken = day(28).assign(total=lambda frame: frame.total * 1.507)
    assert watch(dw.Monitor(reference()), [broken])[0].cause == ["total"]
    assert watch(dw.Monitor(reference(), tolerance={"total": 1.5}), [broken])[0].status == "ok"
    assert watch(dw.Monitor(reference(), tolerance="weight=1.5"), [broken])[0].cause == ["total"]


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "depot"])
def test_all_checks_together_keep_to_alpha_on_days_that_wander(by):
    flagged = []
    for seed in range(3):
        monitor = monitor_of(days(0, 42, seed=seed), alpha=0.05, by=by)
        flagged += [result.status == "drift" for result in watch(monitor, days(42, 92, seed=seed))]
    assert np.mean(flagged) <= 0.05


def test_a_whole_number_just_past_the_usual_range_is_no_placeholder_among_its_neighbours():
    def weather(number, level=None):
        rng = np.random.default_rng(number)
        return day(number).assign(total=lambda f: rng.normal(level or rng.normal(1015, 4), 3, len(f)).round())

    monitor = monitor_of([weather(number) for number in range(42)], skip_checks="distribution,rates,joint,novelty")
    stuck = weather(43, 1015).assign(total=lambda frame: frame.total.mask(frame.index % 10 == 0, 994))
    assert [found(result) for result in watch(monitor, [weather(42, 998), stuck])] == [[], [("extremes", "total")]]

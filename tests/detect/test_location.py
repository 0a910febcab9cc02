"""Which rows broke, and since when."""

import numpy as np
import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.checks.base import Observation
from driftwatch.checks.slices import Slices
from driftwatch.detect.startup import start
from driftwatch.encode.summary import Summariser
from driftwatch.options import FitOptions
from driftwatch.outputs.privacy import without_values
from driftwatch.outputs.sentences import headline
from tests.support import sales, write

NOON = pd.Timestamp("2024-05-01 12:00")


def visits(rows, seed, day=0):
    rng = np.random.default_rng([seed, 1])
    return sales(rows, seed).assign(
        app=rng.choice(["v1", "v2", "v3", None], rows, p=[0.5, 0.3, 0.1, 0.1]),
        till=rng.choice([f"t{number}" for number in range(50)], rows),
        at=NOON + pd.to_timedelta(day * 24 + rng.uniform(-12, 12, rows), unit="h"),
    )


def scaled(rows, where, name="postage", factor=10):
    return rows.assign(**{name: rows[name].mask(where, rows[name] * factor)})


@pytest.fixture(scope="module")
def reference():
    return dw.fit(visits(16_000, 0), time_column="at")


@pytest.fixture
def now():
    return visits(4000, 1, day=1)


def test_a_value_of_a_category_and_the_change_within_it(reference, now):
    result = dw.compare(reference, scaled(now, now.app == "v3"))
    where = result.to_dict()["where"]
    assert (where["column"], where["value"], where["changed"], result.onset) == ("app", "v3", "postage", None)
    assert where["share"] == pytest.approx(np.mean(now.app == "v3"))
    assert {example.values["app"] for example in result.examples} == {"v3"}
    assert float(where["summary"].split("(x")[1].rstrip(")")) == pytest.approx(10, rel=0.08)
    assert headline(result) == f"Drift in postage: {where['summary']} in the 10% of rows where app = 'v3'"


def test_a_range_of_a_number(reference, now):
    result = dw.compare(reference, now.assign(rating=now.rating.mask(now.weight.between(4, 5))))
    assert (result.where.column, result.where.value, result.where.also) == ("weight", None, None)
    assert (result.where.low, result.where.high) == pytest.approx((4, 5), abs=0.03)
    assert result.where.summary.endswith("-> 100%")


def test_the_rows_that_lack_a_value(reference, now):
    assert dw.compare(reference, scaled(now, now.app.isna())).where.description == "app is missing"


def test_two_conditions_and_an_onset(reference, now):
    late = now["at"] >= NOON + pd.Timedelta("26h20min")
    result = dw.compare(reference, scaled(now, late & (now.app == "v1") & (now.shop == "north")))
    assert {(c.column, c.value) for c in result.where.conditions} == {("app", "v1"), ("shop", "north")}
    assert abs(pd.Timestamp(result.onset) - pd.Timestamp("2024-05-02 14:20Z")) < pd.Timedelta("10min")
    assert min(example.values["at"] for example in result.examples) >= "2024-05-02 14:20"
    hidden = without_values(result)
    assert "app has one value" in headline(hidden)
    assert not [word for word in ("v1", "north", "->") if word in f"{headline(hidden)}{hidden.to_dict()['where']}"]
    assert "north" not in result.to_html(hide_values=True)


def test_a_value_that_the_reference_has_never_seen(reference, now):
    now = now.assign(app=now.app.mask(np.arange(len(now)) % 4 == 0, "v4"))
    result = dw.compare(reference, scaled(now, now.app == "v4", "rating", 1.2))
    assert result.cause == ["app", "rating"]
    assert (result.where.value, result.where.changed) == ("v4", "rating")


def test_a_gross_fault_in_one_till_of_fifty_is_drift(reference):
    now = visits(16_000, 1)
    result = dw.compare(reference, now.assign(rating=now.rating - 1.8 * (now.till == "t7")))
    assert (result.cause, result.where.value) == (["rating"], "t7")
    assert result.columns[0].summary == "median 6.1 -> 4.2 (x0.689) in the 1.8% of rows where till = 't7'"
    assert "t7" not in result.columns[0].summary.redacted
    assert dw.compare(reference, now.assign(rating=now.rating - 0.3 * (now.till == "t7"))).status == "ok"


@pytest.mark.slow
def test_a_small_slice_is_held_against_how_slices_vary_between_windows():
    def day(number, fault=0.0, wobble=0.0):
        rows, rng = visits(4000, number, number)[["rating", "till", "weight", "at"]], np.random.default_rng(number)
        erratic = wobble * rng.choice([-1, 1]) * (rows.till == f"t{rng.integers(50)}")
        return rows.assign(rating=rows.rating + rng.normal(0, 0.1) + erratic - fault * (rows.till == "t7"))

    def statuses(wobble, faults):
        monitor = dw.Monitor([day(n, wobble=wobble) for n in range(40)], time_column="at", window="1d", null="windows")
        days = pd.concat([day(40 + n, fault, wobble) for n, fault in enumerate(faults)])
        return [result.status for result in monitor.update(days) + monitor.flush()]

    assert statuses(0, [0] * 10 + [3]) == ["ok"] * 10 + ["drift"]
    assert statuses(3, [0] * 10) == ["ok"] * 10


@pytest.mark.slow
def test_the_p_value_of_the_worst_slice_is_no_smaller_than_it_should_be():
    fitted, rows = dw.fit(visits(16_000, 0)), dw.fit(visits(32_000, 1)).whole.sample
    detector, rng = start(fitted, FitOptions(null="sampling")).detector, np.random.default_rng(0)
    [check] = (member.check for member in detector.suite.members if isinstance(member.check, Slices))
    p_values = []
    for _ in range(250):
        window = rows.take(rng.choice(len(rows), 1000, replace=False))
        summary = Summariser(fitted.layout, FitOptions(), window).whole.with_sample(window)
        p_values += list(np.exp(-check.measure(Observation(summary, fitted.layout))[:, 3]))
    assert np.mean(np.array(p_values) < 0.01) <= 0.01 < np.mean(np.array(p_values) < 1)


SPREAD = {
    "scaled": lambda rows, rng: scaled(rows, rows.weight > 0, factor=1.3),
    "shifted": lambda rows, rng: rows.assign(postage=rows.postage + 0.3),
    "some scaled": lambda rows, rng: scaled(rows, rng.random(len(rows)) < 0.1),
    "some missing": lambda rows, rng: rows.assign(postage=rows.postage.mask(rng.random(len(rows)) < 0.1)),
    "shuffled": lambda rows, rng: rows.assign(postage=rng.permutation(rows.postage.to_numpy())),
    "renamed": lambda rows, rng: rows.assign(shop=rows.shop.replace("south", "South")),
}


@pytest.mark.slow
def test_neither_slice_nor_onset_is_made_up_for_a_change_in_all_rows(reference):
    rng = np.random.default_rng(0)
    faulty = [fault(visits(1500, seed), rng) for fault in SPREAD.values() for seed in range(1, 5)]
    results = [dw.compare(reference, rows) for rows in faulty]
    assert {result.status for result in results} == {"drift"}
    assert sum(bool(result.where or result.onset) for result in results) <= 0.05 * len(results)


def test_the_only_rows_that_can_show_a_change_are_no_slice():
    def tips(seed, factor):
        rows = sales(4000, seed)
        return rows.assign(tip=factor * rows.rating * rows.express)

    result = dw.compare(tips(0, 1), tips(1, 2))
    assert (result.cause[0], result.where) == ("tip", None)


def test_the_rows_in_which_a_renamed_value_mostly_occurs_are_no_slice():
    def parcels(seed, name):
        rows = sales(4000, seed)
        return rows.assign(shop=rows.shop.mask(rows.postage > 8, name))

    result = dw.compare(parcels(0, "freight"), parcels(1, "Freight"))
    assert (result.cause[0], result.where) == ("shop", None)


def test_a_broken_join_is_no_fault_of_a_small_slice():
    def routes(seed):
        route = np.random.default_rng(seed).integers(40, size=8000)
        hour = np.where(route == 0, 6, np.random.default_rng(seed + 9).integers(24, size=8000))
        return pd.DataFrame({"route": route, "miles": route * 50.0, "fare": route * 9.0, "hour": hour})

    now = routes(1)
    result = dw.compare(routes(0), now.assign(route=now.route.to_numpy()[::-1]))
    assert result.cause == ["route"]
    assert "slice" not in headline(result)


@pytest.mark.slow
def test_a_daily_cycle_is_no_onset():
    def cycle(day, factor):
        rows = visits(3000, day, day)
        return rows.assign(delay=factor * rows.weight * (rows["at"].dt.hour >= 15))

    result = dw.compare(pd.concat([cycle(day, 1) for day in range(3)]), cycle(3, 3), time_column="at")
    assert (result.cause[0], result.onset) == ("delay", None)


def test_a_monitor_stores_the_onset_in_local_time_with_rows_that_show_it(tmp_path):
    before, now = visits(8000, 0), visits(2000, 1, day=1).sort_values("at")
    now = scaled(now, now["at"] >= NOON + pd.Timedelta("21h"), factor=100)
    monitor = dw.Monitor(before, time_column="at", window="1d", timezone="Europe/Oslo")
    [result] = monitor.update(now) + monitor.flush()
    assert (result.onset[:15], result.onset[-6:], result.where) == ("2024-05-02T09:0", "+02:00", None)
    assert "since 2024-05-02 09:0" in headline(result)
    assert [now.postage.iloc[e.position] for e in result.examples] == [e.values["postage"] for e in result.examples]
    assert min(example.values["postage"] for example in result.examples) > 200
    stored = dw.WindowResult.from_stored(result.to_stored())
    assert (stored.examples, headline(stored)) == (result.examples, headline(result))


def test_examples_and_headline_name_the_broken_partition(tmp_path):
    for part in range(10):
        rows = sales(1000, part + 1)
        write(rows.assign(rating=rows.rating + 2 * (part == 6)), tmp_path / f"{part}.parquet")
    result = dw.compare(sales(10_000, 0), tmp_path)
    assert {example.path for example in result.examples} == {str(tmp_path / "6.parquet")}
    assert "6.parquet" in headline(result)


@pytest.mark.parametrize("name", ["t{}".format, int])
def test_one_value_in_a_hundred_is_a_slice_although_it_shares_its_bin(name):
    def rows(seed):
        tills = np.random.default_rng([seed, 2]).integers(100, size=20_000)
        return sales(20_000, seed)[["rating", "weight"]].assign(till=list(map(name, tills)))

    now = rows(1)
    result = dw.compare(rows(0), now.assign(rating=now.rating - 1.8 * (now.till == name(7))))
    assert (result.cause, result.where.description) == (["rating"], f"till = {name(7)!r}")


def test_vectors_that_turn_round_in_one_slice():
    def embedded(seed, sign):
        rows = visits(3000, seed)[["app"]]
        vectors = np.random.default_rng(seed).normal(1, 1, (3000, 8))
        return rows.assign(embedding=list(vectors * np.where(rows.app == "v3", sign, 1)[:, None]))

    assert dw.compare(embedded(0, 1), embedded(1, -1)).where.description == "app = 'v3'"


@pytest.mark.slow
def test_gaps_are_traced_in_a_column_whose_values_swing_from_day_to_day():
    def day(number):
        rows = visits(1000, number, number)[["rating", "app", "shop", "at"]]
        return rows.assign(rating=rows.rating.fillna(6) + 2 * np.sin(number * 2.4))

    monitor, now = dw.Monitor([day(n) for n in range(30)], time_column="at", window="1d"), day(32)
    [result] = (
        monitor.update(now.assign(rating=now.rating.mask((now.app == "v3") & (now.index % 2 == 0)))) + monitor.flush()
    )
    assert result.where.description == "app = 'v3'"

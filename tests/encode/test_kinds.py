import numpy as np
import pandas as pd
import pytest

import driftwatch as dw

ROWS = 3000
RNG = np.random.default_rng(0)
HOURS = pd.date_range("2024-01-01", periods=ROWS, freq="h")
DAYS = pd.date_range("2015-01-01", periods=ROWS, freq="D")
EPOCH = 1_700_000_000 + RNG.integers(0, 86_400 * 30, ROWS)
COUNT = np.arange(ROWS)


def guess(name, values, time=None, **options):
    """A column's kind, or the reason why it has none."""
    frame = pd.DataFrame({name: values, "other": np.random.default_rng(1).normal(size=len(values))})
    layout = dw.fit(frame if time is None else frame.assign(t=time), workers=1, **options).layout
    encoder = layout.encoders[layout.names.index(name)]
    return encoder.kind or encoder.reason


def with_stray(values):
    return [*map(str, values[:-1]), "oops"]


GUESSES = [
    ("x", np.sort(RNG.normal(size=ROWS)), "numeric"),
    ("bytes", np.sort(RNG.integers(0, 10**9, ROWS)), "numeric"),
    ("x", RNG.normal(1.7e9, 5e7, ROWS).round(), "numeric"),
    ("price", EPOCH, "numeric"),
    ("row_count", RNG.integers(0, 10**6, ROWS), "numeric"),
    ("air_quality_index", RNG.integers(0, 1500, ROWS), "numeric"),
    ("x", RNG.normal(size=ROWS).astype(str), "numeric"),
    ("x", with_stray(RNG.normal(size=ROWS)), "numeric"),
    ("x", with_stray(RNG.integers(1, 6, ROWS)), "numeric"),
    ("x", RNG.choice(["1", "2", "3"], ROWS), "categorical"),
    ("x", [f"{code:03}" for code in RNG.integers(0, 200, ROWS)], "categorical"),
    ("PULocationID", RNG.integers(1, 260, ROWS), "categorical"),
    ("status_code", RNG.choice([200.0, 404.0, np.nan], ROWS), "categorical"),
    ("x", RNG.choice(["1.2.10", "1.3.0", "2.0.1"], ROWS), "categorical"),
    ("x", RNG.random(ROWS) < 0.5, "categorical"),
    ("x", [" ".join(words) for words in RNG.choice(["late", "parcel", "thanks", "box"], (ROWS, 7))], "text"),
    ("x", list(RNG.normal(size=(ROWS, 3))), "vector"),
    ("x", [[1.0] * (i % 4) for i in COUNT], "vector"),
    ("x", [None] * ROWS, "no values"),
    ("x", np.full(ROWS, np.nan), "no values"),
    ("x", COUNT, "counter"),
    ("x", np.where(COUNT < 5, -1, COUNT + 10**9 * 7), "counter"),
    ("x", RNG.integers(1, 20, ROWS).cumsum(), "counter"),
    ("order_no", RNG.integers(1, 10**5, ROWS).cumsum(), "identifier"),
    ("userId", RNG.integers(0, 2**62, ROWS), "identifier"),
    ("x", [f"{value:016x}" for value in RNG.integers(0, 2**62, ROWS)], "distinct"),
    ("x", HOURS, "clock"),
    ("x", HOURS.strftime("%Y-%m-%d"), "clock"),
    ("x", HOURS.strftime("%d/%m/%Y %H:%M"), "clock"),
    ("x", HOURS.strftime("%Y-%m"), "clock"),
    ("x", HOURS.strftime("%Y%m%d").astype(int), "date"),
    ("x", EPOCH * 1000, "clock"),
    ("x", 1_710_000_000 + RNG.pareto(1.5, ROWS).clip(0, 500) * 1000, "clock"),
    ("x", np.where(COUNT % 3, EPOCH, 0), "clock"),
    ("x", HOURS.strftime("%Y%m%d%H%M").astype(int), "date"),
    ("period", DAYS.strftime("%Y%m").astype(int), "date"),
    ("order_date", 45_000 + COUNT // 100, "clock"),
    *(
        ("x", HOURS.strftime(layout), "clock")
        for layout in ("%b %d %H:%M:%S", "%Y-W%W", "%B %Y", "%Y%m%d_%H%M%S", "%c IST", "[%d/%b/%Y:%H:%M:%S]", "%m/%Y")
    ),
    ("x", HOURS.strftime("model-%Y-%m"), "categorical"),
    ("x", RNG.choice(["May", "June", "March"], ROWS), "categorical"),
    ("x", [f"8944{value:016}" for value in RNG.integers(0, 10**15, ROWS)], "distinct"),
    ("price_updated_at", EPOCH // (86_400 * 7) * (86_400 * 7), "clock"),
]


@pytest.mark.parametrize(("name", "values", "expected"), GUESSES, ids=[f"{i}-{g[2]}" for i, g in enumerate(GUESSES)])
def test_a_kind_is_guessed_whatever_the_order_of_rows(name, values, expected):
    found = guess(name, values)
    assert expected in found
    assert guess(name, pd.Series(values).sample(frac=1, random_state=0, ignore_index=True)) == found


@pytest.mark.parametrize(
    ("name", "values", "time", "expected"),
    [
        ("x", HOURS.month, HOURS, "it restates the time column"),
        ("x", (HOURS - pd.Timedelta(hours=5)).hour, HOURS, "it restates the time column"),
        ("weekday", DAYS.day_name(), DAYS, "it restates the time column"),
        ("quarter", DAYS.quarter, DAYS, "it restates the time column"),
        ("day", RNG.normal(20, 5, ROWS), HOURS, "numeric"),
        ("day", RNG.poisson(30, ROWS), DAYS, "numeric"),
        ("holiday", HOURS.day == 1, HOURS, "categorical"),
        ("x", RNG.random(ROWS).cumsum(), HOURS, "it only rises with the time column"),
        ("restarts", 200 + COUNT // 600, HOURS, "it only rises with the time column"),
        ("uptime", COUNT % 1100 * 3600.5, HOURS, "it only rises with the time column"),
        ("x", 90 - COUNT / 24, HOURS, "it only falls with the time column"),
        (
            "x",
            (HOURS + pd.to_timedelta(COUNT % 59, "m")).strftime("%H:%M"),
            HOURS + pd.to_timedelta(COUNT % 59, "m"),
            "it restates the time column",
        ),
        ("tariff", 9.99 + 2 * (COUNT // 800), HOURS, "numeric"),
        ("stock", 500 - COUNT % 400, HOURS, "numeric"),
        ("session_id", COUNT // 20 + RNG.integers(0, 5, ROWS), HOURS, "it only rises with the time column"),
    ],
)
def test_the_time_column_shows_what_else_tells_the_time(name, values, time, expected):
    assert guess(name, values, time, time_column="t") == expected


def test_any_clock_shows_the_calendar_fields_that_are_named_as_such():
    assert guess("month", HOURS.month, HOURS) == "it restates the clock 't'"
    assert guess("birth_year", 1950 + DAYS.year * 5 % 9, DAYS) == "numeric"


@pytest.mark.parametrize(
    ("values", "option", "expected"),
    [
        (COUNT, "numeric", "numeric"),
        (HOURS, "numeric", "numeric"),
        (RNG.choice(["1", "2"], ROWS), "numeric", "numeric"),
        (COUNT % 7, "categorical", "categorical"),
        (COUNT.astype(str), "categorical", "categorical"),
        (RNG.choice(["a", "b"], ROWS), "text", "text"),
        (RNG.normal(size=ROWS), "identifiers", "it was declared an identifier"),
    ],
)
def test_a_guess_can_be_overridden(values, option, expected):
    assert guess("Name", values, **{option: ["name"]}) == expected


def test_words_cannot_be_declared_numbers():
    with pytest.raises(dw.DriftwatchError, match="--numeric names 'x', but it holds no numbers: one value is 'Oslo'"):
        guess("x", ["Oslo"] * 100, numeric=["x"])


@pytest.mark.slow
@pytest.mark.parametrize("exponent", [0, 1.1])
def test_50_000_categories_keep_the_level_in_bounded_memory(exponent):
    rng, shares = np.random.default_rng(0), np.arange(1.0, 50_001) ** -exponent
    names = np.char.add("c", np.arange(50_000).astype(str))

    def draw(rows):
        return {"x": names[rng.choice(50_000, rows, p=shares / shares.sum())]}

    reference = dw.fit(draw(100_000), window=2000, min_effect=0, alpha=0.05, workers=1)
    assert reference.layout.encoders[0].kind == "categorical"
    assert len(reference.layout.encoders[0].known) <= reference.whole.sample.num_rows < 50_000
    monitor = dw.Monitor(reference)
    assert sum(result.status == "drift" for result in monitor.update(draw(120_000))) <= 7  # Of 60
    assert monitor.update({"x": np.char.upper(draw(2000)["x"])})[0].cause == ["x"]


def test_a_trickle_of_new_values_is_not_drift():
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        return {
            "x": np.where(rng.random(rows) < 0.02, [f"{seed}/{i}" for i in range(rows)], rng.choice(["a", "b"], rows))
        }

    results = dw.Monitor(draw(20_000, 0), window=2000).update(draw(40_000, 1))
    assert [result.status for result in results] == ["ok"] * 20


def test_a_kind_goes_to_the_exact_name_before_one_in_another_case():
    values = np.random.default_rng(0).integers(0, 5, (3, 200))
    layout = dw.fit(dict(zip("Tty", values, strict=True)), identifiers=["T"], categorical=["Y"]).layout
    assert {e.name: e.kind for e in layout.encoders} == {"T": None, "t": "numeric", "y": "categorical"}


MONTHS = ["Jänner", "Feber", "März", "April", "Mai", "Juni"]
FOLLOWERS = {
    "weeks": lambda t: f"KW {t.week}",
    "months": lambda t: MONTHS[t.month - 1],
    "fiscal periods": lambda t: f"FY24/P{t.month}",
    "shifts": lambda t: f"Tag {t.day_of_year}, Schicht {t.hour // 8}",
    "days of two shops": lambda t: f"{'ab'[t.hour % 2]}#{t.day_of_year:x}#",
    "words": lambda t: f"on day {t.day_of_year} of the year, in the {'morning' if t.hour < 12 else 'evening'}",
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", FOLLOWERS)
@pytest.mark.parametrize("named", [True, False])
def test_text_that_only_follows_time_is_not_blamed_in_any_layout(layout, named):
    rows = pd.DataFrame(
        {"t": HOURS, "label": HOURS.map(FOLLOWERS[layout]), "x": np.random.default_rng(2).normal(size=ROWS)}
    )
    result = dw.compare(rows[:2100], rows[2100:], **({"time_column": "t"} if named else {}))
    assert (result.status, [column.name for column in result.skipped if "follows" in column.reason]) == (
        "ok",
        ["label"],
    )


@pytest.mark.parametrize("layout", ["load_%Y%m%d.csv", "%d. März %Y", "%Y年%m月%d日 上午", "s3://lake/%Y/%m/%d/part"])
def test_text_with_a_date_in_it_needs_no_clock_to_be_skipped(layout):
    assert guess("x", HOURS.strftime(layout)) == "every value holds a date"


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["v1.2", "v1.3", "v2.0", "v2.1"])[np.searchsorted([500, 1300, 2222], COUNT)],
        np.where(COUNT % 97, "ok", COUNT.astype(str)),
        [f"shop {number}" for number in np.random.default_rng(3).integers(0, 1500, ROWS)],
    ],
    ids=["versions", "one common value", "many values"],
)
def test_labels_that_do_not_follow_time_stay_tested(labels):
    assert guess("x", labels, HOURS, time_column="t") == "categorical"


def test_a_label_is_not_skipped_for_a_date_that_describes_it():
    products = np.random.default_rng(4).integers(0, 40, ROWS)
    assert guess("x", [f"SKU-{number}" for number in products], DAYS[products]) == "categorical"
    assert guess("x", np.array(["model-2024-05-13", "model-2024-08-06"])[products % 2]) == "categorical"

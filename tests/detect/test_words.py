import numpy as np
import pytest
from scipy import special

import driftwatch as dw

ROWS = 2000
EVEN = (np.arange(ROWS) + 0.5) / ROWS
STEPS = np.floor(100 * EVEN)
NORMAL = special.ndtri(EVEN)
TEXTS = [" ".join(w) for w in np.random.default_rng(0).choice(["late", "slow", "good", "fine", "torn"], (ROWS, 6))]
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 8)).tolist()


def every(step, value, values):
    return [value if i % step == 0 else other for i, other in enumerate(values)]


def labels(**counts):
    return np.repeat(list(counts), list(counts.values()))


CHANGES = [
    (100 + 10 * NORMAL, 110 + 11 * NORMAL, "median 100 -> 110 (x1.1)"),
    (40.7 + NORMAL / 1e4, 40.7001 + NORMAL / 1e4, "median 40.7 -> 40.7001"),
    (50 + 10 * NORMAL, 50 + 14 * NORMAL, "middle 80%: 37.2 to 62.8 -> 32.08 to 67.92"),
    (STEPS, np.where((STEPS >= 20) & (STEPS < 30), STEPS + 10, STEPS), "at most 29: 30% -> 20%"),
    (50 + NORMAL, np.full(ROWS, 51), "stuck at 51 (the median was 50)"),
    (np.full(ROWS, 7), np.full(ROWS, 8), "always 7 -> 8"),
    (np.full(ROWS, 7), every(100, 999, np.full(ROWS, 7)), "above 7: 0% -> 1%, mostly 999"),
    (99_950 + STEPS, every(5, 99_999, 99_950 + STEPS), "value 99999: 1% -> 21%"),
    (EVEN, every(100, None, EVEN), "missing 0% -> 1%"),
    (EVEN, every(100, np.inf, EVEN), "infinite 0% -> 1%"),
    (EVEN, every(10, 0, EVEN), "zeros 0% -> 10%"),
    (EVEN, EVEN * every(100, -1, np.ones(ROWS)), "negative 0% -> 1%"),
    (EVEN, every(100, "oops", EVEN.astype(str)), "type number -> text; not a number 0% -> 1%, such as 'oops'"),
    (labels(a=1000, b=600, c=400), labels(a=700, b=600, c=700), "'c' 20% -> 35%, 'a' 50% -> 35%"),
    (labels(UA=1000, DL=1000), labels(ua=1000, DL=1000), "new value 'ua' in place of 'UA' (0% -> 50%)"),
    (labels(Köln=600, b=1400), labels(Cologne=600, b=1400), "new value 'Cologne' in place of 'Köln' (0% -> 30%)"),
    (labels(a=1000, b=1000), labels(a=700, b=700, c=600), "new value 'c' (0% -> 30%)"),
    (TEXTS, every(10, "", TEXTS), "empty 0% -> 10%"),
    (TEXTS, [text.replace("good", "lost") for text in TEXTS], "more of the word 'lost'"),
    (VECTORS, every(10, [0.0] * 8, VECTORS), "all-zero vectors 0% -> 10%"),
    (VECTORS, every(10, [1.0], VECTORS), "of the wrong length or not finite 0% -> 10%"),
]


REDACTED = {
    "median 100 -> 110 (x1.1)": "the median moved (x1.1)",
    "median 40.7 -> 40.7001": "the median moved",
    "middle 80%: 37.2 to 62.8 -> 32.08 to 67.92": "the spread changed",
    "at most 29: 30% -> 20%": "the lower values 30% -> 20%",
    "stuck at 51 (the median was 50)": "stuck at one value",
    "always 7 -> 8": "it left its one value",
    "above 7: 0% -> 1%, mostly 999": "far-out values 0% -> 1%",
    "negative 0% -> 1%": "far-out values 0% -> 1%",
    "type number -> text; not a number 0% -> 1%, such as 'oops'": "type number -> text; not a number 0% -> 1%",
    "'c' 20% -> 35%, 'a' 50% -> 35%": "one value 20% -> 35%, another 50% -> 35%",
    "new value 'ua' in place of 'UA' (0% -> 50%)": "new values (0% -> 50%)",
    "new value 'Cologne' in place of 'Köln' (0% -> 30%)": "new values (0% -> 30%)",
    "new value 'c' (0% -> 30%)": "new values (0% -> 30%)",
    "more of the word 'lost'": "the wording differs",
    "value 99999: 1% -> 21%": "one value 1% -> 21%",
}
"""The others quote no value, and stay as they are."""


@pytest.mark.slow
@pytest.mark.parametrize(("before", "now", "words"), CHANGES, ids=[change[2] for change in CHANGES])
def test_compare_and_monitor_say_what_changed(before, now, words):
    reference = dw.fit({"x": before}, window=ROWS, workers=1)
    for result in dw.compare(reference, {"x": now}, workers=1), *dw.Monitor(reference).update({"x": now}):
        assert (result.cause, result.columns[0].summary) == (["x"], words)
        assert result.columns[0].summary.redacted == REDACTED.get(words, words)


def test_among_many_values_none_is_named_for_moving_by_chance():
    before, now = np.char.add("c", np.random.default_rng(0).integers(0, 1000, (2, 5000)).astype(str))
    assert dw.compare({"x": before}, {"x": now}).columns[0].summary == "no one value stands out"


def test_a_clock_that_is_tested_is_described_in_dates():
    hours = np.datetime64("2024-01-01", "us") + np.arange(ROWS) * np.timedelta64(1, "h")
    result = dw.compare({"at": hours}, {"at": hours[: ROWS // 2]}, numeric=["at"])
    assert result.columns[0].summary == "median 2024-02-11T16:00:00 -> 2024-01-21T20:00:00"
    assert result.columns[0].summary.redacted == "the median moved"

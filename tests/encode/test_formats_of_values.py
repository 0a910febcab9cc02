"""The same values in another format are no drift, and a real change in that format still is."""

import datetime as dt
import unicodedata
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import driftwatch as dw
from driftwatch.arrow.meanings import read_numbers
from driftwatch.arrow.spellings import ORIGIN

pytestmark = pytest.mark.slow

ROWS = 600
SAME = np.random.default_rng(0).integers(0, 24, ROWS)
CHANGED = SAME // 6
CITIES = ["Köln", "São Paulo", "Orléans", "Oslo"]
WORDS = ["colis arrivé", "très tôt", "déjà payé", "été", "merci", "boîte"]
WIDE = str.maketrans("0123456789", "０１２３４５６７８９")


def prose(i):
    return " ".join(WORDS[j] for j in np.random.default_rng(i).integers(0, 1 + i % 24 // 4, 6))


def uuid_of(i):
    return uuid.UUID(bytes=np.random.default_rng(i).bytes(16))


# Each entry has ways to write the i-th value of one column.
SPELLINGS = {
    "flag": [
        lambda i: i > 11,
        lambda i: int(i > 11),
        lambda i: "Yes" if i > 11 else "No",
        lambda i: "T" if i > 11 else "F",
    ],
    "code": [
        lambda i: i % 12,
        lambda i: f"{i % 12:03}",
        lambda i: f"{i % 12}.0",
        lambda i: str(i % 12).translate(WIDE),
    ],
    "city": [
        lambda i: CITIES[i // 6],
        lambda i: unicodedata.normalize("NFD", CITIES[i // 6]),
    ],
    "uuid": [uuid_of, lambda i: str(uuid_of(i)).upper(), lambda i: uuid_of(i).bytes],
    "amount": [
        lambda i: i * 1000.5,
        lambda i: f"${i * 1000.5:,.2f}" if i else " $-   ",
        lambda i: f"{i * 1000.5:.2f} €".replace(".", ","),
    ],
    "duration": [
        lambda i: dt.timedelta(hours=3 * i - 5, seconds=1),
        lambda i: str(dt.timedelta(hours=3 * i - 5, seconds=1)),
        lambda i: pd.Timedelta(hours=3 * i - 5, seconds=1).isoformat(),
    ],
    "time": [lambda i: dt.time(i, 30), lambda i: dt.time(i, 30).strftime("%I:%M %p")],
    "lists": [lambda i: ["a", "b c"][: i // 8], lambda i: str(np.array(["a", "b c"][: i // 8]))],
    "numbers": [lambda i: [0.5 * i] * (i // 6), lambda i: str([0.5 * i] * (i // 6))],
}
PAIRS = [(kind, index) for kind, ways in SPELLINGS.items() for index in range(1, len(ways))]


def frame(values):
    return pd.DataFrame({"v": list(values), "other": np.random.default_rng(1).normal(size=ROWS).round(3)})


def cause(reference, current, **options):
    return dw.compare(reference, current, workers=1, **options).cause


def assert_alike(one, other, changed):
    reference = dw.fit(one, workers=1)
    assert (cause(reference, other), cause(other, one), cause(reference, changed)) == ([], [], ["v"])


def saved(data, path):
    data.to_csv(path, index=False)
    return path


@pytest.mark.parametrize(("kind", "index"), PAIRS)
def test_each_spelling_equals_the_first(kind, index):
    first, other = SPELLINGS[kind][0], SPELLINGS[kind][index]
    assert_alike(
        frame(map(first, SAME.tolist())), frame(map(other, SAME.tolist())), frame(map(other, CHANGED.tolist()))
    )


@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_frame_equals_its_csv_export(tmp_path, kind):
    same, changed = (frame(map(SPELLINGS[kind][0], picks.tolist())) for picks in (SAME, CHANGED))
    assert_alike(same, saved(same, tmp_path / "a.csv"), saved(changed, tmp_path / "b.csv"))


def test_spaces_around_codes_are_drift_unless_one_side_is_csv(tmp_path):
    plain, padded, changed = (
        frame(CITIES[i // 6].ljust(n) for i in picks) for n, picks in ((0, SAME), (12, SAME), (12, CHANGED))
    )
    assert_alike(saved(padded, tmp_path / "a.csv"), padded, changed)
    assert cause(plain, padded) == ["v"]


def test_decomposed_accents_in_free_text():
    texts = [f"{prose(i)} {i % 200}" for i in range(ROWS)]
    decomposed = frame(unicodedata.normalize("NFD", text) for text in texts)
    assert_alike(frame(texts), decomposed, decomposed.assign(v=decomposed.v.str.upper()))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["6,718", "776"] * 20, [6718, 776] * 20),
        (["1.234,5", "(2)", "-"], [1234.5, -2, None]),
        (["-1 days +23:59:50", "-00:00:05", "2 days", "-P1DT1S", "12:10 am"], [-10, -5, 172_800, -86_401, 600]),
        (["1.5", "2.5", "€3.5"], ["1.5", "2.5", "€3.5"]),
        (["１．５", "2"], [1.5, 2]),
    ],
)
def test_the_numbers_that_text_spells(values, expected):
    assert read_numbers(pa.array(values)).to_pylist() == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [(["F", "M"], ["no", "M"]), (["007", "7"], ["7", "7"]), (["us", "de"], ["US", "DE"]), (["1", "2"], ["1,000", "2"])],
)
def test_labels_that_only_resemble_each_other_stay_apart(before, after):
    assert cause(frame(before[i % 2] for i in SAME), frame(after[i % 2] for i in SAME)) == ["v"]


def test_changes_and_segments_are_told_in_the_spelling_of_the_reference():
    flags = frame(np.where(SAME > 11, "Yes", "No"))
    result = dw.compare(flags, frame((SAME > 3).astype(int)), workers=1)
    assert "'Yes'" in result.columns[0].summary or "'No'" in result.columns[0].summary
    segments = dw.compare(flags, frame(SAME > 11), by="v", workers=1).segments
    assert {(segment.value, segment.status) for segment in segments} == {("Yes", "ok"), ("No", "ok")}


def notes(*values):
    return frame(pd.Series([values[i % len(values)] for i in SAME], dtype=object))


@pytest.mark.parametrize("blanks", [("", ""), ("", None), ("N/A", " ")])
def test_csv_cannot_tell_blanks_apart(tmp_path, blanks):
    typed = notes("gift", "rush", *blanks)
    assert_alike(
        typed, saved(typed, tmp_path / "a.csv"), saved(notes("gift", "rush", "", "", "", ""), tmp_path / "b.csv")
    )


def test_a_monitor_knows_that_its_rows_came_from_csv(tmp_path):
    typed = notes("gift", "rush", "")
    monitor = dw.Monitor(typed, window=ROWS // 2)
    assert [result.status for result in monitor.update(saved(typed, tmp_path / "a.csv"))] == ["ok", "ok"]


def test_typed_tables_and_csv_with_both_kinds_of_empty_field_can(tmp_path):
    def export(data, name):
        pyarrow.csv.write_csv(pa.Table.from_pandas(data), tmp_path / name)
        return tmp_path / name

    before, after = notes("gift", "", "", "", None, "rush"), notes("gift", "", None, None, None, "rush")
    assert cause(before, after) == ["v"]
    assert_alike(before, export(before, "a.csv"), export(after, "b.csv"))
    assert cause(tmp_path / "a.csv", tmp_path / "b.csv") == ["v"]


def tags(stem, seed, vocabulary=60, most=3):
    rng = np.random.default_rng(seed)
    return [[f"{stem}{i}" for i in rng.choice(vocabulary, min(rng.integers(2, 4), most))] for _ in range(ROWS)]


@pytest.mark.parametrize("write", [list, str, "|".join])
@pytest.mark.parametrize("vocabulary", [60, 300])
def test_tags_that_are_new_or_fewer(write, vocabulary):
    reference = dw.fit(frame(tags("sport", 0, vocabulary)), workers=1)
    assert cause(reference, frame(map(write, tags("sport", 1, vocabulary)))) == []
    assert cause(frame(map(write, tags("sport", 0, vocabulary))), frame(tags("music", 1, vocabulary))) == ["v"]
    assert cause(reference, frame(map(write, tags("sport", 1, vocabulary, most=1)))) == ["v"]


@pytest.mark.parametrize(
    ("change", "words"), [(lambda prices: [], "empty"), (lambda prices: [10 * x for x in prices], "other numbers")]
)
def test_lists_of_numbers_that_differ_in_length(tmp_path, change, words):
    def baskets(seed):
        rng = np.random.default_rng(seed)
        return [rng.lognormal(2, 1, rng.integers(1, 7)).round(2).tolist() for _ in range(ROWS)]

    dw.fit(frame(baskets(0)), workers=1).save(tmp_path / "r")
    assert cause(tmp_path / "r", frame(baskets(1))) == []
    result = dw.compare(tmp_path / "r", frame(map(change, baskets(1))), workers=1)
    assert result.cause == ["v"]
    assert words in result.columns[0].summary
    assert "length 6" in result.to_html()


def test_whole_numbers_past_64_bits_are_tested():
    amounts = [int(size * 1e21) for size in np.random.default_rng(0).lognormal(3, 0.7, ROWS)]
    assert_alike(frame(amounts), frame(map(float, amounts)), frame(str(10 * amount) for amount in amounts))


def test_every_kind_of_column_takes_every_type_of_value():
    kinds = {kind: list(map(ways[-1], SAME.tolist())) for kind, ways in SPELLINGS.items()}
    kinds |= {"tags": tags("a", 0), "prose": [f"{prose(i)} {i}" for i in range(ROWS)], "blank": notes("a", "").v}
    layout = dw.fit(kinds | {"id": [f"x{i}" for i in range(ROWS)], "vector": [[0.5, i] for i in SAME]}).layout
    text = pa.array([None, "", " [", "[]", "１", "1:00", "P", "$-", "yes", "1,5", "[1, x]", "9" * 400])
    others = [text[1:], text[:1], text[:0], text.dictionary_encode(), pa.nulls(2), pa.array([True, None])]
    others += [pa.array([0.5, None]), pa.array([dt.datetime(2024, 1, 1)]), pa.array([[], None], pa.list_(pa.float32()))]
    for array in (text, *(text[i : i + 1] for i in range(len(text))), *others):
        for metadata in None, {ORIGIN: "csv"}:
            rows = pa.table(dict.fromkeys(layout.names, array), metadata=metadata)
            assert set(layout.encode(rows).counts.bins.sum(axis=1)) == {len(array)}
            assert np.array_equal(layout.encode(layout.conformed(rows)).counts.bins, layout.encode(rows).counts.bins)


def as_release_1_saw_them():
    """The rows of spellings-v1.driftwatch, which release 0.1.0 fitted on `pa.table` of them."""
    picks = SAME.tolist()
    return {
        "member": ["Yes" if i > 11 else "No" for i in picks],
        "district": [f"{i % 7:02}" for i in picks],
        "tenant": pa.array([uuid_of(i % 5).bytes for i in picks], pa.uuid()),
        "fee": [f"{row}.5" if row % 16 else "$-" for row in range(ROWS)],
        "wait": [str(dt.timedelta(minutes=i)) for i in picks],
        "note": [["", "gift", None][i % 3] for i in picks],
        "review": [unicodedata.normalize("NFD", prose(row)) + f" {row} " for row in range(ROWS)],
    }


def test_a_reference_of_release_1_keeps_its_meaning_and_learns_other_spellings():
    reference, rows = dw.load(Path(__file__).parents[1] / "fixtures/spellings-v1.driftwatch"), as_release_1_saw_them()
    result = dw.compare(reference, rows, workers=1)
    assert (result.status, {column.effect for column in result.columns}) == ("ok", {0})
    assert cause(reference, rows | {"member": SAME > 11, "district": SAME % 7}) == []
    assert cause(reference, rows | {"note": [note or None for note in rows["note"]]}) == ["note"]

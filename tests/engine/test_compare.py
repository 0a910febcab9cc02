import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import driftwatch as dw
from driftwatch.engine import side
from tests.support import gaussian, sales, write


def every(frame, step):
    return frame.index % step == 0


@pytest.fixture(scope="module")
def reference():
    return dw.fit(sales(30_000, 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("weight", lambda f: f.weight * 1.15),
        ("weight", lambda f: f.weight.mask(every(f, 50), -np.inf)),
        ("quantity", lambda f: f.quantity.mask(every(f, 200), -1)),
        ("rating", lambda f: f.rating.mask(every(f, 10))),
        ("rating", lambda f: None),
        ("rating", lambda f: (f.rating - 6) * 1.4 + 6),
        ("shop", lambda f: f.shop.replace("Köln", "Koeln")),
        ("express", lambda f: f.express | every(f, 6)),
        ("schema", lambda f: 8),
    ],
)
def test_the_changed_column_is_the_only_cause(reference, name, change):
    result = dw.compare(reference, sales(6000, 1).assign(**{name: change}))
    assert (result.status, result.cause) == ("drift", [name])
    assert result.score > 1
    assert (result.columns[0].name, result.columns[0].drift) == (name, True)
    json.dumps(result.to_dict(), allow_nan=False)


def test_clean_data_scores_under_one(reference):
    result = dw.compare(reference, sales(6000, 1))
    assert (result.status, result.cause, result.examples) == ("ok", [], None)
    assert 0 <= result.score <= 1
    assert result.joint.interval[0] <= result.joint.effect <= result.joint.interval[1] < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("columns", [6, 300])
def test_a_broken_join_is_traced_to_its_column(columns):
    def table(seed):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(3000, columns // 3)).repeat(3, axis=1) + 0.5 * rng.normal(size=(3000, columns))
        frame = pd.DataFrame(values).add_prefix("c")
        return frame.assign(c5=np.array(["low", "mid", "high"])[np.digitize(frame.c5, [-0.5, 0.5])])

    for name in "c1", "c5":
        broken = table(1).assign(**{name: lambda frame, name=name: frame[name].to_numpy()[::-1]})
        result = dw.compare(table(0), broken)
        assert result.cause == [name]
        assert not any(column.drift for column in result.columns)
        assert len(result.pairs) <= 3 * columns


@pytest.mark.slow
def test_order_storage_and_batches_change_no_verdict():
    before, now = sales(50_000, 0), sales(40_000, 1).assign(rating=lambda f: f.rating + 0.2)
    plain = dw.compare(before, now)
    batches = pa.Table.from_pandas(now).to_batches(max_chunksize=777)
    assert dw.compare(before, iter(batches)).columns == plain.columns
    assert dw.compare(before.iloc[:, ::-1], now).joint == plain.joint
    other = dw.compare(before.sort_values("weight"), now.sort_values("rating").astype({"quantity": "float32"}))
    assert other.cause == plain.cause == ["rating"]
    assert other.columns[0].effect == pytest.approx(plain.columns[0].effect, rel=0.05)


def test_min_effect_hides_a_negligible_shift_but_not_rare_corruption():
    before, now = gaussian(400_000, 0, 2), gaussian(400_000, 1, 2) + 0.025
    assert dw.compare(before, now).status == "ok"
    assert dw.compare(before, now, min_effect=0).status == "drift"
    assert dw.compare(before, now.assign(x1=now.x1.mask(every(now, 2000)))).cause == ["x1"]


@pytest.mark.parametrize(("before", "now"), [(29, 500), (500, 29), (500, 0)])
def test_too_few_rows_is_no_verdict(before, now):
    result = dw.compare(sales(before, 0), sales(now, 1))
    assert (result.status, result.score, result.rows.current) == ("too_few_rows", None, now)


def test_few_rows_get_the_exact_test():
    quiet, loud = (dw.compare(gaussian(60, 0), gaussian(45, 1) * spread) for spread in (1, 3))
    assert (quiet.joint.method, quiet.status) == ("permutation", "ok")
    assert (loud.joint.method, loud.joint.drift) == ("permutation", True)
    assert loud.joint.p_value > 0


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "matern32", "matern52"])
@pytest.mark.parametrize("method", ["block", "linear"])
@pytest.mark.parametrize("rows", [20_000, 70_000])
def test_every_kernel_and_method_reaches_every_row(kernel, method, rows):
    joint = dw.compare(gaussian(rows, 0), gaussian(rows, 1) + 0.5, kernel=kernel, method=method).joint
    assert (joint.method, joint.drift) == (method, True)
    assert joint.rows > 0.99 * rows


@pytest.mark.slow
def test_pooled_blocks_keep_their_level_on_sorted_rows_and_cover_the_truth():
    options = {"bandwidth": 1.0, "block_size": 16}
    z, covered = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        before, now = np.sort(rng.normal(size=60_000)), rng.normal(size=35_000)
        z.append(dw.compare(before, np.sort(now)[::-1], seed=seed, **options).joint.z)
        joint = dw.compare(before, now + 0.3, seed=seed, **options).joint
        covered.append(abs(joint.mmd2 - 2 / 3**0.5 * (1 - np.exp(-(0.3**2) / 6))) < 1.96 * joint.stderr)
    assert abs(np.mean(z)) < 0.45
    assert 0.6 < np.std(z) < 1.25
    assert np.mean(covered) >= 0.85


def test_a_saved_reference_stands_for_its_data(tmp_path):
    before, now = sales(5000, 0), sales(3000, 1).assign(weight=lambda f: f.weight * 2, shop="north")
    dw.fit(before).save(tmp_path / "saved")
    assert dw.compare(tmp_path / "saved", now) == dw.compare(before, now)
    assert dw.compare(tmp_path / "saved", now, ignore=["weight"]).cause == ["shop"]
    assert [column.name for column in dw.compare(tmp_path / "saved", now, columns=["rating"]).columns] == ["rating"]
    with pytest.raises(dw.DriftwatchError, match="fitted with another --by"):
        dw.compare(tmp_path / "saved", now, by="shop")


def test_a_sample_is_declared():
    result = dw.compare(sales(50_000, 0), sales(50_000, 1).assign(express=True), sample=2000)
    assert (result.cause, result.rows.current) == (["express"], 2000)
    assert "2,000 of 50,000 rows" in result.notes[1]


@pytest.mark.slow
def test_a_fault_in_one_segment_is_located():
    now = sales(20_000, 1)
    now.loc[now.shop == "大阪", "rating"] += 0.5
    result = dw.compare(sales(60_000, 0), now, by="shop", max_segments=4)
    assert result.cause == ["rating"]
    assert [(segment.value, segment.cause) for segment in result.segments if segment.cause] == [("大阪", ["rating"])]
    capped = dw.compare(sales(60_000, 0), now, by="shop", max_segments=2)
    assert {segment.value: segment.status for segment in capped.segments} == {
        "north": "ok",
        "south": "ok",
        "(other)": "drift",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"columns": ["wieght"]}, "Did you mean 'weight'"),
        ({"ignore": ["wieght"]}, "Did you mean 'weight'"),
        ({"time_column": "when"}, "no such column"),
        ({"window": "1d"}, "needs --time-column"),
        ({"columns": ["shop"], "numeric": ["weight"]}, "--columns leaves that column out"),
        ({"identifiers": ["shop"], "columns": ["shop"]}, "no column that can be tested"),
        ({"alpha": 2}, "alpha"),
        ({"min_efect": 0}, "did you mean 'min_effect'"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(dw.DriftwatchError, match=words):
        dw.compare(sales(100, 0), sales(100, 1), **options)


def test_example_rows_point_into_their_file(tmp_path):
    now = gaussian(80_000, 1)
    now.loc[50_000:52_000, "x1"] += 5
    path = write(now, tmp_path / "now.parquet")
    examples = dw.compare(gaussian(80_000, 0), path).examples
    assert len(examples) == 5
    for example in examples:
        assert example.path == str(path)
        assert 50_000 <= example.position <= 52_000
        assert example.values["x1"] == now.x1[example.position]


@pytest.mark.slow
def test_explain_finds_single_columns_and_interactions():
    before, now = gaussian(5000, 0, 8), gaussian(5000, 1, 8)
    assert dw.explain(before, now).to_dict()["sets"] == []
    now = now.assign(x6=now.x6 + 0.4, x2=now.x2.abs() * np.sign(now.x0 * now.x4))
    found = dw.explain(before, now)
    assert found.columns == ["x6"]
    assert [sorted(known.columns) for known in found.sets] == [["x6"], ["x0", "x2", "x4"]]


def test_the_first_pass_skips_what_cannot_be_in_the_sample(tmp_path, monkeypatch):
    for part in range(60):
        write(gaussian(200 if part else 300_000, part), tmp_path / f"{part}.parquet")
    read, chunks = [], side.Keys.chunks
    monkeypatch.setattr(side.Keys, "chunks", lambda *arguments: read.append(arguments[1]) or chunks(*arguments))
    skipping = dw.fit(tmp_path, sample=50)
    assert len(read) < 20
    monkeypatch.setattr(side, "_FEW_HITS", 0)
    assert dw.fit(tmp_path, sample=50).whole.sample == skipping.whole.sample
    assert "50 of 311,800 rows" in skipping.notes[0]


def test_new_categories_are_seen_among_more_than_the_sample_holds():
    def codes(rows, seed, first=0):
        return {"sku": np.char.add("s", (first + np.random.default_rng(seed).integers(0, 40_000, rows)).astype(str))}

    reference = dw.fit(codes(250_000, 0))
    assert dw.compare(reference, codes(5000, 1)).status == "ok"
    assert dw.compare(reference, codes(5000, 2, first=20_000)).cause == ["sku"]


def test_gaps_filled_with_zeros_are_blamed_on_their_column_and_told_once():
    before = gaussian(20_000, 0).round(1)
    before.loc[every(before, 25), ["x0", "x1"]] = np.nan
    result = dw.compare(before, before.assign(x1=before.x1.fillna(0)))
    assert result.cause[0] == "x1"
    assert result.columns[0].summary.startswith("missing 4% -> 0%")
    assert result.columns[0].summary.count("zeros") == 1


def test_a_copy_in_another_order_is_not_said_to_have_changed():
    table = sales(60_000, 0)
    result = dw.compare(table, table.sort_values("weight"))
    assert {column.summary for column in result.columns} == {"no clear change"}
    assert result.notes == []


def test_a_real_change_under_the_least_effect_gets_a_note():
    table = sales(100_000, 0)
    changed = table.assign(quantity=table.quantity.mask(every(table, 15) & (table.quantity == 1), 2))
    result = dw.compare(table, changed, min_effect=0.05)
    assert result.status == "ok"
    assert "real change in 'quantity', but it is smaller than --min-effect 0.05" in result.notes[0]
    strict = dw.compare(table, changed, min_effect=0)
    assert strict.cause == ["quantity"]
    assert "There is a real change" in result.to_html(hide_values=True)
    assert "Any two real periods differ" in strict.to_html(hide_values=True)


def test_a_window_is_not_offered_as_the_cure_for_a_lost_column():
    assert dw.compare(sales(2000, 0), sales(2000, 1).drop(columns="shop")).notes == []


def test_a_fitted_reference_ignores_only_the_exact_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, now = (gaussian(2000, seed, 2).set_axis(["t", "T"], axis=1) + seed for seed in (0, 1))
    dw.fit(before).save("~old.reference")
    assert dw.compare("~old.reference", now, ignore=["T"]).cause == ["t"]


def test_times_declared_as_categories_match_their_text_in_a_csv_file(tmp_path):
    frame = sales(3000, 0).assign(shift=lambda f: pd.Timestamp(2024, 3, 1) + pd.to_timedelta(f.index % 5, unit="h"))
    frame.to_csv(tmp_path / "copy.csv", index=False)
    result = dw.compare(frame, tmp_path / "copy.csv", categorical=["shift", "quantity"])
    assert result.status == "ok"
    assert not any("type" in column.summary for column in result.columns)


@pytest.mark.parametrize("options", [{}, {"sample": 500}])
def test_lines_that_cannot_be_read_are_drift(tmp_path, options):
    def export(name, broken):
        lines = gaussian(2000, 0).to_csv(index=False).splitlines()
        (tmp_path / name).write_text("\n".join(line + ",a,b" * (n > 20 and broken(n)) for n, line in enumerate(lines)))
        return tmp_path / name

    sound, few, many = (
        export("a.csv", lambda n: False),
        export("b.csv", [99].count),
        export("c.csv", lambda n: n % 5 < 2),
    )
    assert dw.compare(sound, few, **options).status == "ok"
    for reference in sound, many:
        [finding] = dw.compare(reference, many, **options).findings
        assert (finding.check, finding.severity, finding.value) == ("volume", "broken", pytest.approx(0.4, abs=0.01))

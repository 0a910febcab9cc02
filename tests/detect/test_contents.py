import numpy as np
import pyarrow as pa
import pytest

import driftwatch as dw

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WINDOW = 200
WORDS = np.array([f"word{i}" for i in range(500)])


def lists(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.astype(np.float32).ravel(), matrix.shape[1])


def embeddings(rng, rows, length=32, share=0.1):
    """Unit vectors about two topics."""
    matrix = rng.standard_normal((rows, length), np.float32)
    matrix[:, 0] += (rng.random(rows) < share) * length**0.5 / 2
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def sentences(rng, rows):
    return [" ".join(words) for words in WORDS[rng.zipf(1.3, (rows, 6)) % 500]]


def untidy_vectors(rng, rows):
    faults = [None, [0.0] * 32, [1.0] * 31, [np.nan] * 32]
    chosen = rng.integers(0, 40, rows)
    return pa.array(
        [faults[i] if i < 4 else row for i, row in zip(chosen, embeddings(rng, rows).tolist(), strict=True)]
    )


COLUMNS = {
    "sentences": sentences,
    "constant text": lambda rng, rows: ["all is well"] * rows,
    "nearly constant text": lambda rng, rows: np.where(rng.random(rows) < 0.005, "it broke", "all is well"),
    "duplicates": lambda rng, rows: rng.choice(["", *sentences(np.random.default_rng(0), 5)], rows),
    "vectors": lambda rng, rows: lists(embeddings(rng, rows)),
    "long vectors": lambda rng, rows: lists(embeddings(rng, rows, 1536)),
    "zero vectors": lambda rng, rows: lists(np.zeros((rows, 8))),
    "untidy vectors": untidy_vectors,
}


@pytest.mark.slow
@pytest.mark.parametrize("null", ["sampling", "windows"])
@pytest.mark.parametrize("name", COLUMNS)
def test_the_level_holds(name, null):
    rng, draw = np.random.default_rng(0), COLUMNS[name]
    options = {"window": WINDOW, "null": null, "alpha": 0.05, "min_effect": 0, "text": [] if "vec" in name else ["x"]}
    results = dw.Monitor({"x": draw(rng, 20 * WINDOW)}, workers=1, **options).update({"x": draw(rng, 50 * WINDOW)})
    assert results[0].columns[0].kind == ("vector" if "vec" in name else "text")
    assert sum(result.status == "drift" for result in results) <= 6  # Of 50


@pytest.mark.slow
@pytest.mark.parametrize("null", ["sampling", "windows"])
@pytest.mark.parametrize("length", [32, 1536])
def test_a_change_of_topic_mix_is_found(length, null):
    rng = np.random.default_rng(0)
    monitor = dw.Monitor({"x": lists(embeddings(rng, 20 * WINDOW, length))}, window=WINDOW, null=null, workers=1)
    [result] = monitor.update({"x": lists(embeddings(rng, WINDOW, length, share=0.6))})
    assert (result.cause, result.columns[0].summary) == (["x"], "the vectors have shifted")


def test_a_change_that_leaves_the_mean_and_the_norms_is_found():
    rng = np.random.default_rng(0)
    before, now = rng.standard_normal((2, 2000, 2))
    assert dw.compare({"x": lists(before * [1, 2])}, {"x": lists(now * [2, 1])}).cause == ["x"]


@pytest.mark.slow
def test_784_columns():
    before, same, now = np.random.default_rng(0).standard_normal((3, 400, 784), np.float32)
    now[:, 500] += 1
    reference = dw.fit(before, workers=1)
    assert [dw.compare(reference, rows, workers=1).cause for rows in (same, now)] == [[], ["x500"]]

"""Small files and text files, which are read many to a task and decoded once."""

import tempfile

import pandas as pd
import pytest

import driftwatch as dw
from driftwatch.engine import bundles
from driftwatch.sources.files import FileSplit
from driftwatch.sources.text.reader import TextReader
from tests.support import sales, write


@pytest.fixture
def parsed_rows(monkeypatch):
    counts, take = [], TextReader.take

    def counting(*arguments, **keywords):
        block = take(*arguments, **keywords)
        counts.append(block.batch.num_rows if block.batch else 0)
        return block

    monkeypatch.setattr(TextReader, "take", counting)
    return counts


@pytest.fixture
def texts(tmp_path):
    sales(3000, 0).to_csv(tmp_path / "before.csv", index=False)
    sales(3000, 1).assign(rating=lambda frame: frame.rating + 1).to_csv(tmp_path / "now.csv", index=False)
    return tmp_path / "before.csv", tmp_path / "now.csv"


@pytest.mark.slow
def test_each_of_many_small_files_is_a_partition_and_gives_its_own_examples(tmp_path):
    parts = [sales(300, seed) for seed in range(1, 71)]
    parts[40]["weight"] *= 100
    for number, part in enumerate(parts):
        write(part, tmp_path / "now" / f"{number:02}.parquet")
    result = dw.compare(sales(20_000, 0), tmp_path / "now")
    assert [part.rows for part in result.partitions] == [300] * 70
    assert [part.path[-10:] for part in result.partitions if part.cause] == ["40.parquet"]
    assert result.examples
    for example in result.examples:
        assert example.path.endswith("40.parquet")
        assert example.values["weight"] == pytest.approx(parts[40].weight[example.position])


def test_text_is_parsed_once_and_its_copy_is_removed(texts, parsed_rows, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert dw.compare(*texts).cause == ["rating"]
    assert sum(parsed_rows) == 6000
    assert not list(scratch.iterdir())


def test_without_room_for_a_copy_it_is_parsed_again_to_the_same_result(texts, parsed_rows, monkeypatch):
    copied = dw.compare(*texts)
    monkeypatch.setattr(bundles, "_MOST_COPIED_BYTES", 100)
    assert dw.compare(*texts).to_dict() == copied.to_dict()
    assert sum(parsed_rows) == 3 * 6000


def test_a_column_that_is_text_in_a_later_file_keeps_its_spelling_in_the_earlier_ones(tmp_path):
    codes = ["1.50", "2.10", "x1", "y2"]
    (tmp_path / "parts").mkdir()
    for name, own in {"parts/a": codes[:2], "parts/b": codes[2:], "whole": codes}.items():
        pd.DataFrame({"code": own * 500}).to_csv(tmp_path / f"{name}.csv", index=False)
    assert dw.compare(tmp_path / "parts", tmp_path / "whole.csv").status == "ok"


def test_a_file_that_is_parsed_again_keeps_its_threads(texts, monkeypatch):
    threads, read = [], FileSplit.read
    monkeypatch.setattr(FileSplit, "read", lambda split, wanted: threads.append(wanted.threads) or read(split, wanted))
    monkeypatch.setattr(bundles, "_MOST_COPIED_BYTES", 100)
    dw.compare(*texts, workers=2)
    assert threads == [2] * 4

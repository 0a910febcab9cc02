"""`serve --check`."""

import pytest
from click.testing import CliRunner

import driftwatch as dw
from driftwatch.cli.main import commands
from tests.support import sales, write


@pytest.fixture
def check(tmp_path):
    write(sales(2000, 0), tmp_path / "reference.parquet")
    write(sales(500, 1), tmp_path / "feed" / "1.parquet")
    write(sales(500, 1).rename(columns={"weight": "mass"}), tmp_path / "other" / "1.parquet")
    (tmp_path / "empty").mkdir()

    def run(*monitors):
        items = ", ".join(f"{{name: m{index}, {keys}}}" for index, keys in enumerate(monitors))
        defaults = "{reference: reference.parquet, source: feed, window: 500}"
        (tmp_path / "serve.yml").write_text(f"defaults: {defaults}\nmonitors: [{items}]")
        return CliRunner().invoke(commands, ["serve", str(tmp_path / "serve.yml"), "--check"])

    return run


def test_a_sound_file_passes_and_nothing_is_made(check, tmp_path):
    result = check("state: state/a", "source: empty", "source: http, state: state/b")
    assert (result.exit_code, result.stdout.count(" ok: ")) == (0, 9)
    assert not (tmp_path / "state").exists()


def test_every_mistake_is_named_in_one_run(check):
    mistakes = {
        "reference: absent.parquet": "absent.parquet",
        "source: fed": "fed",
        "source: other": "'weight'",
        "by: shopp": "shopp",
        "filter: wieght > 1": "wieght",
        "state: reference.parquet/state": "cannot write",
    }
    result = check(*mistakes)
    assert result.exit_code == 2
    for line, cause in zip(
        [line for line in result.stdout.splitlines() if "FAILED" in line], mistakes.values(), strict=True
    ):
        assert cause in line


def test_the_state_of_a_running_monitor_is_checked_and_left_alone(check, tmp_path):
    running = dw.Monitor(tmp_path / "reference.parquet", window=500, state=tmp_path / "state")
    running.update(sales(1000, 1))
    assert "resumes after 2 windows" in check("state: state").stdout
    assert "state FAILED" in check("state: state, by: shop, seed: 5").stdout
    assert [result.window.index for result in running.update(sales(500, 2))] == [2]

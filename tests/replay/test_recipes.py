"""The recipes of docs/gate.md, as they stand there."""

import os
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import dagster as dg
import pytest
import yaml

from tests.replay.shop import days, dearer, joined, lake
from tests.support import program, write

pytestmark = pytest.mark.slow
PAGE = Path(__file__).parents[2] / "docs" / "gate.md"


def recipe(heading):
    return re.search(rf"^### {heading}$.*?^```\w+\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)[1]


def nights(broken):
    """They run on past today, so that midnight may come during the test."""
    frames = days(26, str(date.today() - timedelta(24)))
    return frames[:22] + (dearer(frames[22:]) if broken else frames[22:])


def shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "DO_NOT_TRACK": "1"} | variables
    return subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("broken", [False, True])
def test_dagster_builds_nothing_on_a_bad_night(tmp_path, monkeypatch, broken):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    built, names = [], {}
    exec(recipe("Dagster"), names)

    @dg.asset
    def orders():
        lake(nights(broken), tmp_path / "lake" / "orders")

    @dg.asset(deps=[orders])
    def revenue():
        built.append("revenue")

    done = dg.materialize([orders, revenue, names["orders_look_ordinary"]], raise_on_error=False)
    [evaluation] = done.get_asset_check_evaluations()
    assert (evaluation.passed, built) == ((False, []) if broken else (True, ["revenue"]))


def test_dbt_builds_a_model_checks_it_and_builds_the_rest(tmp_path):
    program("dbt")
    write(joined(nights(broken=False)), tmp_path / "lake" / "raw.parquet")
    external = "{{ config(materialized='external', location='lake/' ~ this.name ~ '.parquet') }}"
    files = {
        "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
        "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
        "models/orders.sql": external + "select * from 'lake/raw.parquet'",
        "models/revenue.sql": external + "select sum(price) as total from {{ ref('orders') }}",
    }
    (tmp_path / "models").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = shell(recipe("dbt"), tmp_path)
    assert "No drift" in done.stdout, done.stdout + done.stderr
    assert (done.returncode, (tmp_path / "lake" / "revenue.parquet").exists()) == (0, True)


def test_the_workflow_is_valid_fails_on_a_bad_night_and_says_why(tmp_path):
    subprocess.run([program("actionlint"), "-"], input=recipe("GitHub Actions"), text=True, check=True)
    *_, gate, summary = yaml.safe_load(recipe("GitHub Actions"))["jobs"]["orders"]["steps"]
    assert shell(gate["run"], tmp_path, TABLE=str(lake(nights(broken=True), tmp_path / "orders"))).returncode == 1
    shell(summary["run"], tmp_path, GITHUB_STEP_SUMMARY="summary.md")
    assert "in `price`" in (tmp_path / "summary.md").read_text()

"""The commands as a user types them, run in this process."""

import io
import json
import logging
import re
import shlex
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from driftwatch.cli import console, demo
from driftwatch.cli.main import commands
from driftwatch.engine.progress import reporter
from tests.service.fakes import series
from tests.support import command, eventually, running, sales, write


def driftwatch(line):
    return CliRunner().invoke(commands, shlex.split(line), prog_name="driftwatch", catch_exceptions=False)


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write(sales(6000, 110), folder / "before.parquet")
    write(sales(1500, 111), folder / "same.parquet")
    write(sales(1500, 112).assign(express=True), folder / "changed.parquet")
    write(sales(9, 113), folder / "few.parquet")
    write(sales(9, 113)[:0], folder / "no-rows.parquet")
    (folder / "empty.csv").touch()
    (folder / "corrupt.parquet").write_bytes(b"PAR1 and nothing else")
    return folder


@pytest.fixture(autouse=True)
def _among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.delenv("DRIFTWATCH_DEBUG", raising=False)


@pytest.mark.parametrize(
    ("name", "code", "status", "headline"),
    [
        ("same", 0, "ok", "No drift."),
        ("changed", 1, "drift", "Drift in express: "),
        ("few", 3, "too_few_rows", "Too few rows"),
    ],
)
def test_compare_tells_its_verdict_by_exit_status(name, code, status, headline):
    plain, as_json = (driftwatch(f"compare before.parquet {name}.parquet {flag}") for flag in ("", "--json"))
    assert (plain.exit_code, as_json.exit_code, plain.stderr) == (code, code, "")
    assert plain.stdout.startswith(headline)
    assert [record["status"] for record in records(as_json)] == [status]


@pytest.mark.slow
def test_fit_monitor_accept_and_history_work_together(tmp_path):
    fitted = driftwatch(f"fit before.parquet -o {tmp_path}/ref --window 500 --ignore schema")
    assert "6,000 rows, 6 columns tested and 0 skipped" in fitted.stdout
    assert records(driftwatch(f"inspect {tmp_path}/ref --json"))[0]["windows"] == 12
    watched = driftwatch(f"monitor {tmp_path}/ref changed.parquet --state {tmp_path}/state --json")
    incidents = [record["incident"] for record in records(watched)]
    assert [(i["id"], i["since"], i["cause"], len(i["findings"])) for i in incidents] == [(1, 0, ["express"], 1)] * 3
    assert driftwatch(f"history {tmp_path}/state --json").stdout == watched.stdout
    assert records(driftwatch(f"history {tmp_path}/state --json --last 2")) == records(watched)[1:]
    assert "ALARM OPEN since row 0. Look at: express" in driftwatch(f"history {tmp_path}/state").stdout
    assert "Alarm closed" not in driftwatch(f"history {tmp_path}/state").stdout
    assert driftwatch(f"accept {tmp_path}/state").stdout.startswith("Accepted as the new normal")
    assert driftwatch(f"history {tmp_path}/state").stdout.endswith("Incident 1 is closed.\n")
    assert f"inside it: {tmp_path}/state" in driftwatch(f"history {tmp_path}").stderr


def test_inspect_and_explain_speak_plainly():
    assert re.search(r"^rating +numeric +±0\.\d", driftwatch("inspect before.parquet --window 500").stdout, re.M)
    assert "tells the two apart: express\n" in driftwatch("explain before.parquet changed.parquet").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare before.parquet absent.parquet", "absent.parquet"),
        ("compare before.parquet corrupt.parquet", "corrupt.parquet"),
        ("compare empty.csv same.parquet", "empty.csv"),
        ("compare before.parquet same.parquet --columns wieght", "'wieght'"),
        ("compare before.parquet same.parquet --alpha 2", "option --alpha cannot be '2'"),
        ("inspect before.parquet --min-effect 3", "option --min-effect cannot be '3'"),
        ("explain before.parquet same.parquet --min-effect 3", "option --min-effect cannot be '3'"),
        ("compare before.parquet same.parquet --report nowhere/r.html", "cannot write nowhere/r.html"),
        ("compare before.parquet same.parquet --textfile same.parquet", "it is an input"),
        ("fit before.parquet -o ./before.parquet", "it is an input"),
        ("fit before.parquet -o .", "it is a folder"),
        ("fit before.parquet -o /dev/null", "it is a device"),
        ("fit few.parquet -o ref", "at least 30 rows"),
        ("monitor before.parquet absent.parquet", "absent.parquet"),
        ("monitor before.parquet corrupt.parquet", "corrupt.parquet"),
        ("monitor before.parquet no-rows.parquet", "nothing was judged"),
        ("monitor before.parquet same.parquet --window 1h", "needs --time-column"),
        ("monitor before.parquet same.parquet --window 99999999999w", "option --window"),
        ("monitor before.parquet same.parquet --by region", "'region'"),
        ("monitor before.parquet same.parquet --state same.parquet", "cannot use the state folder"),
        ("history .", "is not a state folder"),
        ("accept nowhere", "is not a state folder"),
        ("serve absent.yml", "absent.yml"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(line, message):
    done = driftwatch(line)
    assert (done.exit_code, done.stdout) == (2, "")
    [error] = done.stderr.splitlines()
    assert error.startswith("error: ")
    assert message in error
    assert "bug" not in error


@pytest.mark.slow
@pytest.mark.parametrize("line", ["inspect {}", "inspect {}/state.sqlite", "compare {} same.parquet"])
def test_a_state_given_as_a_reference_leads_to_what_was_meant(line, tmp_path):
    state = shlex.quote(str(tmp_path / "Ann's $(state)"))
    driftwatch(f"monitor before.parquet same.parquet --state {state}")
    done = driftwatch(line.format(state))
    assert done.exit_code == 2
    history, copy = re.search(r"state, not data.* run: driftwatch (.*)\n.* started from is (.*)", done.stderr).groups()
    assert "1,500" in driftwatch(history).stdout
    assert driftwatch(f"inspect {copy}").stdout.startswith("6,000 rows, 7 tested columns")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "compare before.parquet absent.parquet --textfile {0}/a.prom",
        "compare before.parquet same.parquet --textfile {0}/a.prom --alpha 2",
        "compare before.parquet same.parquet --textfile {0}/a.prom --markdown {0}/absent/a.md",
        "check absent.parquet --time-column t --textfile {0}/a.prom",
        "backtest absent.parquet",
        "monitor before.parquet same.parquet --alpha 2",
    ],
)
def test_a_failed_run_leaves_no_calm_verdict(line, tmp_path):
    report, textfile = tmp_path / "a.html", tmp_path / "a.prom"
    assert driftwatch(f"compare before.parquet same.parquet --report {report} --textfile {textfile}").exit_code == 0
    assert "No drift" in report.read_text()
    assert series(textfile.read_text(), "verdict", "status")["ok"] == 1

    assert driftwatch(f"{line.format(tmp_path)} --report {report}").exit_code == 2
    assert "No drift" not in report.read_text()
    assert "has failed" in report.read_text()
    if "--textfile" in line:
        assert series(textfile.read_text(), "verdict", "status") == {"ok": 0, "drift": 0, "too_few_rows": 0}
        assert series(textfile.read_text(), "verdict_timestamp_seconds", "comparison") == {"default": 0}


@pytest.mark.slow
def test_a_run_that_is_terminated_leaves_no_calm_verdict(tmp_path):
    report, textfile = tmp_path / "a.html", tmp_path / "a.prom"
    driftwatch(f"compare before.parquet same.parquet --report {report} --textfile {textfile}")
    argv = command("compare", "before.parquet", "-", "--report", report, "--textfile", textfile)
    with running(argv, stdin=subprocess.PIPE) as process:
        process.stdin.write(sales(20_000, 1).to_csv(index=False).encode())  # More than a pipe holds.
        assert "has not finished" in report.read_text()
        assert series(textfile.read_text(), "verdict", "status")["ok"] == 1
        process.terminate()
        assert process.wait(60) == 143
    assert series(textfile.read_text(), "verdict", "status")["ok"] == 0


def test_outputs_may_be_named_from_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert driftwatch("compare before.parquet few.parquet --textfile=~/a.prom --report=~/a.html").exit_code == 3
    assert {"a.prom", "a.html"} <= {path.name for path in tmp_path.iterdir()}


def test_a_port_in_use_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = driftwatch(f"monitor before.parquet same.parquet --listen {taken.getsockname()[1]}")
    assert (done.exit_code, done.stderr[:34]) == (2, "error: cannot listen on 127.0.0.1:")


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (ZeroDivisionError("\x1b[2J"), 2, "This is a bug in driftwatch"),
        (MemoryError(), 2, "out of memory"),
        (OSError(28, "No space left on device"), 2, "No space left on device\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_no_failure_looks_like_drift(monkeypatch, error, code, message):
    def fail(*given):
        raise error

    monkeypatch.setattr("driftwatch.engine.compare.run_comparison", fail)
    done = driftwatch("compare before.parquet same.parquet")
    assert done.exit_code == code
    assert message in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.slow
def test_a_reader_that_has_gone_does_not_look_like_drift_or_cost_the_report(tmp_path):
    arguments = command("compare", "before.parquet", "same.parquet", "--report", tmp_path / "report.html")
    with running(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 2)
    assert "No drift." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_control_characters_in_errors_and_warnings_stay_text(capsys):
    assert r"\x1b[2J" in driftwatch("compare before.parquet \x1b[2J.parquet").stderr
    with console.reporting():
        logging.getLogger("driftwatch").warning("in %s", "a\x1b[2J\nb")
    assert capsys.readouterr().err == "warning: in a\\x1b[2J\\nb\n"


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(console, "_PATIENCE", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with console.reporting(), reporter.get()("Sampling the data", 4) as advance:
        advance(1)
        eventually(lambda: not is_terminal or "Sampling the data" in screen.getvalue())
    assert bool(screen.getvalue()) == is_terminal


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    script = """
import sys
from driftwatch.cli.main import commands
for name in [None, *commands.commands]:
    commands([name, "--help"][name is None:], standalone_mode=False)
print(sorted({"numba", "dask", "numpy", "pyarrow", "scipy", "rich", "pandas"} & sys.modules.keys()))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--alarm-budget N" in printed
    assert printed.endswith("[]\n")


@pytest.mark.slow
def test_the_demo_names_its_planted_fault(monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "_REPLAYED_DAYS", 12)
    monkeypatch.setattr(demo, "_FAULT", range(3, 10))
    done = driftwatch(f"demo --json --report {tmp_path}/demo.html")
    assert "Planted fault: from 2013-03-01 11:20 to 2013-03-07" in done.stderr
    assert [(record["alarm"], record["cause"][0]) for record in records(done)[5:10]] == [(True, "distance")] * 5
    assert {record["where"]["value"] for record in records(done)[4:7]} == {"LGA"}
    assert (tmp_path / "demo.html").is_file()

"""False alarms and detection on real tables: python -m benchmarks.alarms [FOLDER] [--set [TABLE:]OPTION=VALUE ...]

Each file or subfolder of FOLDER is a table, and gets a `driftwatch backtest`. Its time column and window are guessed
unless they are set, as by `--set ads:window=1h`. Without FOLDER it replays the bundled half year of flights.

A fault's cell is the percentage that was flagged and blamed on the right column, over every column that it suits.
After a slash stands the percentage flagged at all, where that is higher.
"""

import argparse
import logging
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from driftwatch.errors import DriftwatchError
from driftwatch.options import BacktestOptions
from driftwatch.replay.backtest import run_backtest
from driftwatch.replay.faults import FAULTS
from driftwatch.replay.outcome import Backtest, FaultResult
from driftwatch.sources.names import is_sidecar


def tables_in(folder: Path) -> dict[str, Path]:
    paths = [path for path in sorted(folder.iterdir()) if path.suffix != ".json" and not is_sidecar([path.name])]
    return {path.name.split(".")[0]: path for path in paths}


def options_for(table: str, settings: Sequence[str]) -> BacktestOptions:
    pairs = [setting.partition("=")[::2] for setting in settings]
    shared = {name: value for name, value in pairs if ":" not in name}
    own = {name.removeprefix(f"{table}:"): value for name, value in pairs if name.startswith(f"{table}:")}
    return BacktestOptions.parse(shared | own)


def share(results: Sequence[FaultResult]) -> str:
    if not (planted := sum(found.planted for found in results)):
        return "-"
    named, caught = (round(100 * sum(getattr(f, field) for f in results) / planted) for field in ("named", "caught"))
    return f"{named}/{caught}" if caught > named else str(named)


def row(name: str, window: str, trials: Sequence[Backtest]) -> str:
    windows, faults = sum(trial.windows for trial in trials), [found for trial in trials for found in trial.faults]
    flagged, in_alarm = sum(trial.flagged for trial in trials), sum(trial.in_alarm for trial in trials)
    ordinary = windows, f"{flagged / windows:.1%}", sum(len(t.incidents) for t in trials), f"{in_alarm / windows:.1%}"
    by_fault = [share([found for found in faults if found.fault == fault.name]) for fault in FAULTS]
    return cells(name, window, *ordinary, share(faults), *by_fault)


def cells(*values: object) -> str:
    return "| " + " | ".join(map(str, values)) + " |"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(str(resources.files("driftwatch.cli") / "data")))
    parser.add_argument("--set", action="append", default=[], metavar="[TABLE:]OPTION=VALUE")
    parser.add_argument("--only", action="append", metavar="TABLE")
    arguments = parser.parse_args(argv)
    headings = ["table", "window", "windows", "flagged", "incidents", "in alarm", "all faults"]
    headings += [fault.name for fault in FAULTS]
    print(cells(*headings), cells(*["---"] * len(headings)), sep="\n")
    trials = []
    for name, path in tables_in(arguments.folder).items():
        if arguments.only and name not in arguments.only:
            continue
        try:
            trials.append(run_backtest(path, options_for(name, arguments.set), whole_weeks=True))
            print(row(name, trials[-1].window, trials[-1:]), flush=True)
        except DriftwatchError as error:
            print(cells(name, f"not run: {error}"), flush=True)
    if len(trials) > 1:
        print(row("**all**", "", trials))


if __name__ == "__main__":
    logging.getLogger("driftwatch").setLevel(logging.ERROR)
    main()

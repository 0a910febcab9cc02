"""Commands that work from one table's own history."""

from pathlib import Path
from typing import Any

import click

from driftwatch.cli.console import HIDE_VALUES, print_json, reporting, terminal
from driftwatch.cli.guards import check_outputs
from driftwatch.cli.parameters import PATH, command, json_option, options_of, take
from driftwatch.cli.verdicts import deliver, prepare_outputs
from driftwatch.errors import OptionError, StorageError
from driftwatch.files import local_path, write_text
from driftwatch.options import BacktestOptions, CheckOptions, FitOptions, ReportOptions
from driftwatch.options.groups import PipelineOptions


@command
@click.argument("data", nargs=-1, required=True)
@click.option("--output", "-o", type=PATH, required=True, metavar="FILE", help="Where to write the service's YAML.")
@options_of(FitOptions)
def init(data: tuple[str, ...], output: Path, **options: Any) -> None:
    """Write a service's file, for a lake, a database or some tables.

    A time column, a window and a key are guessed for each table. Options that are given take the place of guesses, and
    go into the file.
    """
    parsed, output = take(FitOptions, options), local_path(output)
    check_outputs([output], data)
    if output.exists() and output.stat().st_size:
        raise StorageError(f"{output} exists, and may hold your own changes. Delete it, or name another file")
    from driftwatch.service.scaffold import next_steps, plan_monitors, service_file

    with reporting():
        plans = plan_monitors(data, parsed, output)
    write_text(output, service_file(plans, parsed))
    screen = terminal()
    for plan in plans:
        screen.say(plan.name, "bold")
        for line in plan.findings:
            screen.say(f"  {line}")
    for line in next_steps(plans, output):
        screen.say(line)


@command
@click.argument("data", required=False)
@click.option("--config", type=PATH, metavar="FILE", help="Try each monitor of this service, in place of DATA.")
@json_option
@options_of(ReportOptions)
@options_of(BacktestOptions)
def backtest(data: str | None, config: Path | None, as_json: bool, **options: Any) -> None:
    """Replay a table's past, to see what would have paged you.

    Faults are also planted, to see which would be caught. The first --last windows are the reference, which then rolls.
    A time column and a window are guessed if need be.
    """
    report = take(ReportOptions, options)
    prepare_outputs(report, [data or str(config)])
    parsed = take(BacktestOptions, options)
    if (data is None) == (config is None):
        raise OptionError("give either DATA or --config")
    from driftwatch.outputs.backtests import show_backtest
    from driftwatch.outputs.privacy import shown
    from driftwatch.replay.backtest import run_backtest
    from driftwatch.replay.outcome import Backtest
    from driftwatch.service.config import load_config
    from driftwatch.service.trials import try_service

    service, screen = load_config(config) if config else None, terminal()
    hide_values = report.hide_values or bool(service and service.hides_values)
    click.get_current_context().meta[HIDE_VALUES] = hide_values
    trials: list[Backtest] = []
    with reporting():
        for trial in try_service(service, parsed) if service else [run_backtest(data, parsed)]:
            if trials and not as_json:
                screen.say()
            trial = shown(trial, hide_values)
            trials.append(trial)
            print_json(trial.to_dict()) if as_json else show_backtest(trial, screen)
    if report.report:
        from driftwatch.outputs.html.backtests import backtest_page

        write_text(report.report, backtest_page(trials, hide_values))


@command
@click.argument("data", required=False)
@click.option("--config", type=PATH, metavar="FILE", help="Judge each table of this service, in place of DATA.")
@click.option("--monitor", metavar="NAME", help="Judge only this table of the service.")
@json_option
@options_of(PipelineOptions)
@options_of(CheckOptions)
def check(data: str | None, config: Path | None, monitor: str | None, as_json: bool, **options: Any) -> None:
    """Gate a nightly job: judge a table's last window by its own past.

    DATA needs --time-column. The window is 1d unless it is given. Exit status: 0 no drift, 1 drift, 2 error, 3 too few
    rows. With --config, too few rows fail nothing.
    """
    outputs = take(PipelineOptions, options)
    prepare_outputs(outputs, [data or str(config)])
    parsed = take(CheckOptions, options)
    if config and data is None:
        from driftwatch.cli.gating import gate_all

        gate_all(config, monitor, parsed, as_json, outputs)
    if data is None or config or monitor:
        raise OptionError("give either DATA, or --config and perhaps --monitor")
    from driftwatch.replay.gate import run_check

    with reporting():
        result = run_check(data, parsed)
    if not as_json:
        terminal().say(f"The window from {result.window.start} to {result.window.end}:", "dim")
    deliver(result, [data], parsed.name, as_json, outputs)

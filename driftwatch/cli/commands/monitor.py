"""Running monitors: one, a service, or the demo."""

import os
from pathlib import Path
from typing import Any

import click

from driftwatch.cli.console import HIDE_VALUES, reporting
from driftwatch.cli.guards import check_reference
from driftwatch.cli.parameters import PATH, TOKEN_VARIABLE, command, json_option, options_of, take, token_option
from driftwatch.cli.verdicts import prepare_outputs
from driftwatch.options import ListenOptions, ReportOptions, WatchOptions
from driftwatch.service.signals import stop_on_signals


@command
@click.argument("data", nargs=-1, required=True, metavar="[REFERENCE] SOURCE")
@json_option
@options_of(ListenOptions)
@token_option
@options_of(ReportOptions)
@options_of(WatchOptions)
def monitor(data: tuple[str, ...], as_json: bool, token: str | None, **options: Any) -> None:
    """Give one verdict a window, and raise alarms.

    It stops at the end of SOURCE, unless it is told to --follow. A table with a --time-column needs no REFERENCE.
    """
    if len(data) > 2:
        raise click.UsageError(f"Got unexpected extra arguments ({' '.join(data[2:])}). Quote a glob.")
    reference, source = check_reference(data[0]) if len(data) == 2 else None, data[-1]
    report = take(ReportOptions, options)
    prepare_outputs(report, data)
    listen, parsed = take(ListenOptions, options), take(WatchOptions, options)
    with stop_on_signals(exit_if=lambda: True), reporting():
        from driftwatch.cli.watching import present
        from driftwatch.monitor.watch import Watch

        watch = Watch(reference, source, parsed)
        present(watch, watch.run, as_json, listen, token, report, folder=parsed.state)


@command
@click.argument("config", type=PATH)
@click.option("--check", is_flag=True, help="Only open every reference, source and state. Exit status: 0 or 2.")
def serve(config: Path, check: bool) -> None:
    """Watch the lakes, tables and streams of one YAML file."""
    from driftwatch.service.access import Access
    from driftwatch.service.config import load_config

    service = load_config(config)  # First, so that a mistake in the file is reported without loading Numba.
    access = Access(service.listen, service.token or os.environ.get(TOKEN_VARIABLE) or None, service.public_url)
    if check:
        from driftwatch.service.preflight import check_service

        click.get_current_context().meta[HIDE_VALUES] = service.hides_values
        with reporting():
            check_service(service, click.echo)
    else:
        from driftwatch.service.serving import run_service

        run_service(service, access)


@command
@click.option("--serve", is_flag=True, help="Serve the metrics and the console, and keep them up afterwards.")
@click.option(
    "--pace", type=click.FloatRange(0, 86_400), default=0, metavar="SECONDS", help="Wait this long after each day."
)
@click.option("--loop", is_flag=True, help="Start again at the end, for ever.")
@click.option("--lake", is_flag=True, help="Serve a small lake instead, with a fault that spreads downstream.")
@json_option
@options_of(ListenOptions)
@token_option
@options_of(ReportOptions)
def demo(serve: bool, pace: float, loop: bool, lake: bool, as_json: bool, token: str | None, **options: Any) -> None:
    """Replay real New York flights, with a planted fault."""
    from driftwatch.cli.demo import run_demo

    if lake:
        from driftwatch.cli.demo_lake import run_lake_demo

        run_lake_demo(take(ListenOptions, options), token)
        return
    with reporting():
        run_demo(serve, pace, loop, as_json, take(ListenOptions, options), token, take(ReportOptions, options))

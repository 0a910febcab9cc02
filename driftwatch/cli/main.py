"""The commands. Each imports what it needs only when it runs, so that ``--help`` is instant."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftwatch.cli.console import print_json, reporting
from driftwatch.cli.guards import check_outputs, check_reference, exit_on_signals
from driftwatch.cli.parameters import GroupedCommand, options_of, take
from driftwatch.errors import DriftwatchError
from driftwatch.options import CompareOptions, FitOptions, ListenOptions, ReportOptions, WatchOptions
from driftwatch.outputs.text import printable
from driftwatch.phrases import counted

if TYPE_CHECKING:
    from driftwatch.outputs.terminal import Terminal
    from driftwatch.results import WindowResult

_EXIT_STATUS = {"ok": 0, "drift": 1, "too_few_rows": 3}
_ERROR, _INTERRUPTED = 2, 130
_PATH = click.Path(path_type=Path)

reference_argument = click.argument("reference", callback=lambda context, parameter, value: check_reference(value))
json_option = click.option("--json", "as_json", is_flag=True, help="Print each result as one line of JSON.")


class _Commands(click.Group):
    command_class = GroupedCommand

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Exit 1 means drift, so every failure must leave by another door."""
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.ClickException):
            raise
        except DriftwatchError as error:
            click.echo("error: " + "\n  ".join(map(printable, str(error).split("\n  "))), err=True)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:  # The reader has gone, as `head` does. Python would try to flush to it again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:  # Such as standard output on a full disk.
            click.echo(f"error: {printable(str(error))}", err=True)
        except MemoryError:
            click.echo("error: out of memory. Use fewer --workers, or fewer --columns", err=True)
        except Exception as error:
            if os.environ.get("DRIFTWATCH_DEBUG"):
                raise
            hint = "This is a bug in driftwatch; DRIFTWATCH_DEBUG=1 shows where"
            click.echo(f"error: {printable(repr(error))}. {hint}", err=True)
        raise click.exceptions.Exit(_ERROR)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="driftwatch-mmd")
def commands() -> None:
    """Find data drift: read every row, stay quiet on ordinary days, and name what broke.

    Data is a Parquet, CSV, JSON Lines or Arrow file, a folder, a glob, s3://..., kafka://HOST:PORT/TOPIC, or - for
    standard input. A file that 'fit' wrote stands wherever REFERENCE does.
    """


@commands.command()
@click.option("--serve", is_flag=True, help="Serve the metrics and the status page, and keep them up afterwards.")
@click.option(
    "--pace", type=click.FloatRange(0, 86_400), default=0, metavar="SECONDS", help="Wait this long after each day."
)
@click.option("--loop", is_flag=True, help="Start again at the end, for ever.")
@json_option
@options_of(ListenOptions)
@options_of(ReportOptions)
def demo(serve: bool, pace: float, loop: bool, as_json: bool, **options: Any) -> None:
    """Replay real New York flights, with a planted fault."""
    from driftwatch.cli.demo import run_demo

    with reporting():
        run_demo(serve, pace, loop, as_json, take(ListenOptions, options), take(ReportOptions, options))


@commands.command()
@reference_argument
@click.argument("current")
@json_option
@click.option("--textfile", type=_PATH, metavar="FILE.prom", help="Write the verdict for node_exporter's collector.")
@click.option("--name", default="default", metavar="NAME", help="The 'comparison' label in the textfile.")
@options_of(ReportOptions)
@options_of(CompareOptions)
def compare(reference: str, current: str, as_json: bool, textfile: Path | None, name: str, **options: Any) -> None:
    """Give one verdict on two data sets.

    Exit status: 0 no drift, 1 drift, 2 error, 3 too few rows.
    """
    report, parsed = take(ReportOptions, options), take(CompareOptions, options)
    check_outputs([report.report, textfile], [reference, current])
    from driftwatch.engine.compare import run_comparison

    with reporting():
        result = run_comparison(reference, current, parsed).result
    try:
        print_json(result.to_dict()) if as_json else _terminal().result(result)
    finally:  # Even if the reader has gone, or the files of an earlier run would go on looking calm.
        if textfile:
            from driftwatch.outputs.prometheus import write_textfile

            write_textfile(result, name, textfile)
        if report.report:
            from driftwatch.outputs.html import result_page, write_page
            from driftwatch.sources.storage import without_secrets

            sources = [without_secrets(current), without_secrets(reference)]
            write_page(report.report, result_page(result, report.hide_values, sources))
    sys.exit(_EXIT_STATUS[result.status])


@commands.command()
@reference_argument
@click.option("--output", "-o", type=_PATH, required=True, metavar="FILE", help="Where to write the reference.")
@options_of(FitOptions)
def fit(reference: str, output: Path, **options: Any) -> None:
    """Learn a reference once, and save it.

    The file holds a sample of the rows themselves: guard it as you guard the data.
    """
    parsed = take(FitOptions, options)
    check_outputs([output], [reference])
    from driftwatch.detect.detector import Detector
    from driftwatch.detect.inspection import reference_notes
    from driftwatch.engine.fit import prepare

    with reporting():
        fitted, parsed = prepare(reference, parsed)
    detector = Detector(fitted, parsed)
    fitted.save(output)
    for note in reference_notes(detector):
        click.echo(f"warning: {printable(note)}", err=True)
    tested, skipped = len(fitted.layout.tested), len(fitted.layout.names) - len(fitted.layout.tested)
    click.echo(
        f"Wrote {printable(str(output))}: {fitted.rows:,} rows, {counted(tested, 'column')} tested and {skipped:,} "
        f"skipped, null: {detector.null}. It holds sampled rows of the data. 'driftwatch inspect' tells more."
    )


@commands.command()
@reference_argument
@json_option
@options_of(FitOptions)
def inspect(reference: str, as_json: bool, **options: Any) -> None:
    """Show what would be tested, and the smallest change that would be flagged."""
    from driftwatch.engine import fit

    with reporting():
        found = fit.inspect(reference, **take(FitOptions, options).given())
    print_json(found.to_dict()) if as_json else _terminal().inspection(found)


@commands.command()
@reference_argument
@click.argument("source")
@json_option
@options_of(ListenOptions)
@options_of(ReportOptions)
@options_of(WatchOptions)
def monitor(reference: str, source: str, as_json: bool, **options: Any) -> None:
    """Give one verdict a window, and raise alarms.

    It stops at the end of SOURCE, unless it is told to --follow.
    """
    listen, report, parsed = take(ListenOptions, options), take(ReportOptions, options), take(WatchOptions, options)
    check_outputs([report.report], [reference, source])
    with exit_on_signals(), reporting():
        from driftwatch.cli.watching import present
        from driftwatch.monitor.watch import Watch

        watch = Watch(reference, source, parsed)

        def run(stop: threading.Event) -> Iterator["WindowResult"]:
            with exit_on_signals(unless=lambda: watch.ready):
                yield from watch.run(stop)

        present(watch, run, as_json, listen, report)


@commands.command()
@click.argument("config", type=_PATH)
def serve(config: Path) -> None:
    """Run several monitors from one YAML file, on one port."""
    from driftwatch.service import supervisor

    supervisor.serve(config)


@commands.command()
@click.argument("folder", type=_PATH, metavar="DIR")
def accept(folder: Path) -> None:
    """Make the latest windows of a --state folder its reference, and close the incident."""
    from driftwatch.monitor import checkpoint

    with reporting():
        windows = checkpoint.accept(folder)
    if windows is None:
        click.echo("The monitor is busy. It will accept its latest windows after the step that it is in.")
        return
    click.echo(f"The new reference is the last {counted(windows, 'window')}. No incident is open.")
    click.echo("A short reference is less sensitive. Quiet windows will grow it back.")


@commands.command()
@reference_argument
@click.argument("current")
@json_option
@options_of(CompareOptions)
def explain(reference: str, current: str, as_json: bool, **options: Any) -> None:
    """Find the smallest set of columns that tells two data sets apart."""
    from driftwatch.engine import explain

    with reporting():
        found = explain.explain(reference, current, **take(CompareOptions, options).given())
    print_json(found.to_dict()) if as_json else _terminal().explanation(found)


@commands.command()
@click.argument("folder", type=_PATH, metavar="DIR")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N windows.")
@json_option
def history(folder: Path, last: int | None, as_json: bool) -> None:
    """List the stored windows of a --state folder."""
    from contextlib import closing

    from driftwatch.monitor.store import Store

    terminal = _terminal()
    with closing(Store(folder)) as store:
        if not any(store.windows(last=1)):
            click.echo(f"warning: {printable(str(folder))} holds no windows yet", err=True)
        for result in store.windows(last):
            print_json(result.to_dict()) if as_json else terminal.window(result)
        if not as_json and not store.has_open_incident():
            terminal.accepted()


def _terminal() -> "Terminal":
    from driftwatch.outputs.terminal import Terminal

    return Terminal()


def main() -> None:
    # The work is spread over our own threads, and its matrices are small: more BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The imports make objects by the hundred thousand, and all stay. Searching them for garbage costs a sixth of a
    # short run, both while they pile up and at exit. A command that runs for months keeps the usual pace.
    if not {"monitor", "serve", "demo"} & set(sys.argv[1:2]):
        gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    commands(prog_name="driftwatch")

"""Reading and changing a state folder."""

from contextlib import closing
from pathlib import Path

import click

from driftwatch.cli.console import print_json, reporting, terminal
from driftwatch.cli.parameters import PATH, command, json_option
from driftwatch.outputs.text import printable
from driftwatch.phrases import counted


@command
@click.argument("folder", type=PATH, metavar="DIR")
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


@command
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the last N windows.")
@json_option
def history(folder: Path, last: int | None, as_json: bool) -> None:
    """List the stored windows of a --state folder."""
    from driftwatch.monitor.store import Store

    screen = terminal()
    with closing(Store(folder)) as store:
        if not any(store.windows(last=1)):
            click.echo(f"warning: {printable(str(folder))} holds no windows yet", err=True)
        for result in store.windows(last):
            print_json(result.to_dict()) if as_json else screen.window(result)
        if not as_json and not store.has_open_incident():
            screen.accepted()

"""The entry point: the list of commands, and how their failures become messages and exit statuses."""

import atexit
import gc
import os
import sys
from typing import Any

import click

from driftwatch.cli.commands import compare, monitor, reference, replay, state
from driftwatch.cli.console import HIDE_VALUES
from driftwatch.errors import DriftwatchError
from driftwatch.files import clear_temporary_folders, exiting_on_sigterm
from driftwatch.outputs.text import printable

_COMMANDS = [
    monitor.demo,
    replay.init,
    monitor.serve,
    replay.check,
    replay.backtest,
    compare.compare,
    monitor.monitor,
    compare.explain,
    reference.fit,
    reference.inspect,
    state.history,
    state.accept,
    state.dismiss,
    state.undo,
    state.mute,
    state.unmute,
]
_ERROR, _INTERRUPTED = 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Exit status 1 means drift, so a failure must never exit with Python's usual 1."""
        clear_temporary_folders()
        try:
            with exiting_on_sigterm():
                return super().invoke(ctx)
        except (click.exceptions.Exit, click.ClickException):
            raise
        except DriftwatchError as error:
            click.echo("error: " + "\n  ".join(map(printable, _shown(ctx, error).split("\n  "))), err=True)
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
            click.echo(f"error: {type(error).__name__}: {printable(_shown(ctx, error))}. {hint}", err=True)
        raise click.exceptions.Exit(_ERROR)


def _shown(ctx: click.Context, error: Exception) -> str:
    if not ctx.meta.get(HIDE_VALUES):
        return str(error)
    from driftwatch.outputs.privacy import message_without_values

    message = message_without_values(error)
    return message if message == str(error) else f"{message} (without --hide-values, this says more)"


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="driftwatch-mmd")
def commands() -> None:
    """Find data drift: read every row, stay quiet on ordinary days, and name what broke.

    Data is a file (Parquet, CSV, JSON Lines, Arrow, ORC, Avro, Excel, zip), a folder, a glob, a Delta or Iceberg table,
    s3://, gs:// or abfs://..., postgresql://, sqlite://, duckdb:// or adbc://...?table=NAME,
    kafka://HOST:PORT/TOPIC, or - for standard input. A file that 'fit' wrote stands wherever REFERENCE does.
    """


def main() -> None:
    # The work is spread over our own threads, and its matrices are small: more BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The imports make objects by the hundred thousand, and all stay. Searching them for garbage costs a sixth of a
    # short run, both while they pile up and at exit. A command that runs for months keeps the usual pace.
    if not {"monitor", "serve", "demo"} & set(sys.argv[1:2]):
        gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Once glibc has freed a block so large, it keeps the memory of smaller ones, and does not fault each in anew.
    bytes(16 * 2**20)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    commands(prog_name="driftwatch")

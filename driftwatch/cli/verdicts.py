"""Handing over a verdict: to the terminal, to the files that were asked for, and as the exit status."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from driftwatch.cli.console import print_json, terminal
from driftwatch.cli.guards import check_outputs
from driftwatch.files import local_path, replacing
from driftwatch.options.groups import PipelineOptions

if TYPE_CHECKING:
    from driftwatch.results import Result

_EXIT_STATUS = {"ok": 0, "drift": 1, "too_few_rows": 3}


def prepare_outputs(outputs: PipelineOptions, sources: Sequence[str]) -> None:
    """If this run fails, CI must not find and publish the verdict of an earlier one."""
    check_outputs([outputs.report, outputs.textfile, outputs.markdown, outputs.junit], sources)
    for path in filter(None, [outputs.markdown, outputs.junit]):
        if local_path(path).is_file():
            with replacing(path):
                pass


def deliver(result: "Result", sources: Sequence[str], name: str, as_json: bool, outputs: PipelineOptions) -> NoReturn:
    """`sources` are the current data and any reference."""
    try:
        print_json(result.to_dict()) if as_json else terminal().result(result)
    finally:  # Even if the reader has gone, or the files of an earlier run would go on looking calm.
        _write_files(result, sources, name, outputs)
    sys.exit(_EXIT_STATUS[result.status])


def _write_files(result: "Result", sources: Sequence[str], name: str, outputs: PipelineOptions) -> None:
    if outputs.textfile:
        from driftwatch.outputs.prometheus import write_textfile

        write_textfile(result, name, outputs.textfile)
    if not (outputs.report or outputs.markdown or outputs.junit):
        return
    from driftwatch.outputs import ci
    from driftwatch.outputs.html import privacy, result_page, write_page
    from driftwatch.sources.addresses import redact

    shown = [redact(source) for source in sources]
    if outputs.report:
        write_page(outputs.report, result_page(result, outputs.hide_values, shown))
    subject = shown[0]
    if outputs.hide_values:
        result, subject = privacy.without_values(result), privacy.path_without_values(subject)
    for path, write in [(outputs.markdown, ci.markdown), (outputs.junit, ci.junit)]:
        if path:
            write_page(path, write(result, subject))

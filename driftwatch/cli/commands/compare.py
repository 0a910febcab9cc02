"""Verdicts on two data sets."""

import sys
from pathlib import Path
from typing import Any

import click

from driftwatch.cli.console import print_json, reporting, terminal
from driftwatch.cli.guards import check_outputs
from driftwatch.cli.parameters import PATH, command, json_option, options_of, reference_argument, take
from driftwatch.options import CompareOptions, ReportOptions

_EXIT_STATUS = {"ok": 0, "drift": 1, "too_few_rows": 3}


@command
@reference_argument
@click.argument("current")
@json_option
@click.option("--textfile", type=PATH, metavar="FILE.prom", help="Write the verdict for node_exporter's collector.")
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
        print_json(result.to_dict()) if as_json else terminal().result(result)
    finally:  # Even if the reader has gone, or the files of an earlier run would go on looking calm.
        if textfile:
            from driftwatch.outputs.prometheus import write_textfile

            write_textfile(result, name, textfile)
        if report.report:
            from driftwatch.outputs.html import result_page, write_page
            from driftwatch.sources.addresses import redact

            sources = [redact(current), redact(reference)]
            write_page(report.report, result_page(result, report.hide_values, sources))
    sys.exit(_EXIT_STATUS[result.status])


@command
@reference_argument
@click.argument("current")
@json_option
@options_of(CompareOptions)
def explain(reference: str, current: str, as_json: bool, **options: Any) -> None:
    """Find the smallest set of columns that tells two data sets apart."""
    from driftwatch import api

    with reporting():
        found = api.explain(reference, current, **take(CompareOptions, options).given())
    print_json(found.to_dict()) if as_json else terminal().explanation(found)

"""Verdicts on two data sets."""

from typing import Any

import click

from driftwatch.cli.console import print_json, reporting, terminal
from driftwatch.cli.parameters import command, json_option, options_of, reference_argument, take
from driftwatch.cli.verdicts import deliver, prepare_outputs
from driftwatch.options import CompareOptions
from driftwatch.options.groups import PipelineOptions


@command
@reference_argument
@click.argument("current")
@json_option
@click.option("--name", default="default", metavar="NAME", help="The 'comparison' label in the textfile.")
@options_of(PipelineOptions)
@options_of(CompareOptions)
def compare(reference: str, current: str, as_json: bool, name: str, **options: Any) -> None:
    """Give one verdict on two data sets.

    Exit status: 0 no drift, 1 drift, 2 error, 3 too few rows.
    """
    outputs = take(PipelineOptions, options)
    prepare_outputs(outputs, [reference, current])
    parsed = take(CompareOptions, options)
    from driftwatch.engine.compare import run_comparison

    with reporting():
        result = run_comparison(reference, current, parsed).result
    deliver(result, [current, reference], name, as_json, outputs)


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

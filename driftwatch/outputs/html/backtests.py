"""The report of a backtest."""

from collections.abc import Sequence
from dataclasses import replace

from driftwatch.outputs.backtests import TABLE, Grid, headline
from driftwatch.outputs.html import privacy
from driftwatch.outputs.html.documents import render
from driftwatch.outputs.html.timeline import timeline
from driftwatch.phrases import Phrase
from driftwatch.replay.faults import FAULTS
from driftwatch.replay.outcome import Backtest


def backtest_page(trials: Sequence[Backtest], hide_values: bool) -> str:
    return render(
        "backtest.html",
        trials=[_without_values(trial) if hide_values else trial for trial in trials],
        hide_values=hide_values,
        descriptions={fault.name: fault.description for fault in FAULTS},
        whole_table=TABLE,
        grid_of=Grid.of,
        headline_of=headline,
        timeline_of=timeline,
    )


def _without_values(trial: Backtest) -> Backtest:
    def redacted(text: str) -> str:
        return text.redacted if isinstance(text, Phrase) else "Left out, since it may quote the data."

    return replace(
        trial,
        name=privacy.path_without_values(trial.name),
        incidents=[replace(past, summary=redacted(past.summary)) for past in trial.incidents],
        notes=list(map(redacted, trial.notes)),
    )

"""What the templates are given. Values are hidden here, so that no template ever holds one that it must not show."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from driftwatch.outputs.html import privacy
from driftwatch.outputs.html.history import Episode, Exhibit, Past
from driftwatch.outputs.html.timeline import Timeline, timeline
from driftwatch.outputs.html.verdicts import Verdict, monitor_verdicts
from driftwatch.results import MonitorStatus, Result

if TYPE_CHECKING:
    from driftwatch.outputs.html.distributions import Distribution
    from driftwatch.outputs.html.relations import Relation

_CALM_PICTURES, _MOST_PICTURES, _MOST_PAIRS = 4, 24, 3


@dataclass(frozen=True)
class Evidence:
    """A result with its pictures, of which it has none without sampled rows."""

    result: Result
    distributions: "list[Distribution]"
    relations: "list[Relation]"

    @classmethod
    def of(cls, result: Result, hide_values: bool) -> "Evidence":
        samples, result = result._samples, privacy.without_values(result) if hide_values else result
        if samples is None or not samples.reference.num_rows or not samples.current.num_rows:
            return cls(result, [], [])
        from driftwatch.outputs.html.distributions import distribution
        from driftwatch.outputs.html.relations import relation

        sampled = {c.name: c for c in result.columns if c.name in samples.reference.column_names}
        blamed = [c for c in sampled.values() if c.drift or c.name in result.cause]
        pictured = blamed[:_MOST_PICTURES] or list(sampled.values())[:_CALM_PICTURES]
        broken = [pair for pair in result.pairs if pair.drift and sampled.keys() >= set(pair.columns)][:_MOST_PAIRS]
        return cls(
            result,
            [distribution(column, samples, hide_values) for column in pictured],
            [relation(pair, [sampled[name] for name in pair.columns], samples, hide_values) for pair in broken],
        )


@dataclass(frozen=True)
class MonitorView:
    """A monitor at one moment. Its charts are drawn only if a template asks for them."""

    status: MonitorStatus
    past: Past
    verdicts: list[Verdict]
    exhibit: Exhibit | None
    """Of the open incident if there is one, else of the worst."""
    open: Episode | None
    hide_values: bool

    @classmethod
    def of(cls, status: MonitorStatus, ready: bool, past: Past, hide_values: bool, now: float | None) -> "MonitorView":
        """`now` is given for a monitor that is still running."""
        latest = past.latest.episode if past.latest else None
        # The status knows better than the last window: an incident can be accepted between two windows.
        is_open = latest and status.incident and latest.incident.since == status.incident.since
        exhibit = past.latest if is_open else None if status.incident else past.worst
        told = exhibit
        if hide_values:
            status = privacy.status_without_values(status)
            told = exhibit and replace(exhibit, result=privacy.without_values(exhibit.result))
        verdicts = monitor_verdicts(status, ready, told, now)
        return cls(status, past, verdicts, exhibit, latest if is_open else None, hide_values)

    def whole(self) -> Timeline:
        return timeline(self.past.spans, self.past.episodes)

    def recent(self) -> Timeline:
        return timeline(self.past.recent, self.past.episodes)

    def evidence(self) -> Evidence | None:
        """Of the exhibit, or else of the last window."""
        result = self.exhibit.result if self.exhibit else self.status.last
        return Evidence.of(result, self.hide_values) if result else None

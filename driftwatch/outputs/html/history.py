"""What a monitor's page remembers of its windows, in bounded memory however long it runs."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from driftwatch.monitor.store import Store
from driftwatch.results import Incident, WindowResult, WindowSpan

SHADE_STEPS = (0.7, 1, 3, 10)
"""The scores above which a column is one shade darker in the heat map."""
DRIFT_SHADE = 2

_MOST_SPANS, _RECENT, _MOST_EPISODES, _MOST_COLUMNS = 400, 100, 50, 32
_REPLAYED = 1000


@dataclass(frozen=True, slots=True)
class Span:
    """The worst of some windows in a row. `first` is the number of windows that the history saw before them."""

    first: int
    windows: int
    start: int | str
    score: float | None
    alarm: bool
    unjudged: bool
    shades: Mapping[str, int]

    @classmethod
    def of(cls, result: WindowResult, first: int) -> "Span":
        # The columns are ranked, so the first few are those that a heat map could show.
        shades = {c.name: bisect_left(SHADE_STEPS, c.score) for c in result.columns[:_MOST_COLUMNS]}
        for name in result.cause[:_MOST_COLUMNS]:  # A pair or a segment can blame a column whose own tests are calm.
            shades[name] = max(shades.get(name, 0), DRIFT_SHADE)
        unjudged = result.status == "too_few_rows"
        return cls(first, 1, result.window.start, result.score, result.alarm, unjudged, _darkest(shades))

    def __add__(self, later: "Span") -> "Span":
        darker = {name: shade for name, shade in later.shades.items() if shade > self.shades.get(name, 0)}
        return Span(
            self.first,
            self.windows + later.windows,
            self.start,
            max((score for score in (self.score, later.score) if score is not None), default=None),
            self.alarm or later.alarm,
            self.unjudged or later.unjudged,
            _darkest({**self.shades, **darker}) if darker else self.shades,
        )


@dataclass(frozen=True)
class Episode:
    """An incident, open or closed, as far as the history saw it."""

    number: int
    incident: Incident
    first: int
    windows: int
    last: WindowSpan
    peak: float


@dataclass(frozen=True)
class Exhibit:
    """The window that best shows an episode, or a drifted window that was part of none."""

    result: WindowResult
    episode: Episode | None = None

    @property
    def gravity(self) -> tuple[bool, float]:
        return (True, self.episode.peak) if self.episode else (False, self.result.score or 0)


@dataclass(frozen=True)
class Past:
    """A snapshot. `spans` cover every window seen, `span_windows` at a time; `recent` has a span for each window."""

    windows: int = 0
    span_windows: int = 1
    spans: tuple[Span, ...] = ()
    recent: tuple[Span, ...] = ()
    episodes: tuple[Episode, ...] = ()
    latest: Exhibit | None = None
    """Of the latest episode."""
    worst: Exhibit | None = None


class History:
    """One thread adds windows. Any other may read `past`, which is replaced whole, so neither ever waits."""

    def __init__(self) -> None:
        self.past = Past()

    @classmethod
    def of(cls, store: Store) -> "History":
        """The latest of the stored windows."""
        history = cls()
        for result in store.windows(_REPLAYED):
            history.add((result.status == "drift" and store.window(result.window.index)) or result)
        return history

    def add(self, result: WindowResult) -> None:
        past = self.past
        span = Span.of(result, past.windows)
        spans, span_windows = _extended(past.spans, past.span_windows, span)
        episodes, latest, worst = past.episodes, past.latest, past.worst
        exhibit = Exhibit(result) if result.status == "drift" else None
        if result.incident:
            exhibit = latest = _followed(latest, result, result.incident, past.windows)
            assert latest.episode
            earlier = (episode for episode in episodes if episode.number < latest.episode.number)
            episodes = (*earlier, latest.episode)[-_MOST_EPISODES:]
        if exhibit and (worst is None or exhibit.gravity >= worst.gravity):
            worst = exhibit
        self.past = Past(
            past.windows + 1, span_windows, spans, (*past.recent, span)[-_RECENT:], episodes, latest, worst
        )


def _darkest(shades: Mapping[str, int]) -> dict[str, int]:
    return dict(islice(sorted(shades.items(), key=lambda item: -item[1]), _MOST_COLUMNS))


def _extended(spans: tuple[Span, ...], size: int, span: Span) -> tuple[tuple[Span, ...], int]:
    """When there is no room left, neighbours merge, and spans are twice as long from then on."""
    if spans and spans[-1].windows < size:
        return (*spans[:-1], spans[-1] + span), size
    if len(spans) == _MOST_SPANS:
        spans, size = tuple(a + b for a, b in zip(spans[::2], spans[1::2], strict=True)), 2 * size
    return (*spans, span), size


def _followed(latest: Exhibit | None, result: WindowResult, incident: Incident, position: int) -> Exhibit:
    """The exhibit of the episode that `result` continues or opens."""
    score, before = result.score or 0, latest.episode if latest else None
    if not latest or not before or (before.incident.since, before.first + before.windows) != (incident.since, position):
        return Exhibit(result, Episode(before.number + 1 if before else 1, incident, position, 1, result.window, score))

    def clarity(window: WindowResult) -> tuple[bool, bool, float]:
        return window._samples is not None, any(name in window.cause for name in incident.cause[:1]), window.score or 0

    episode = replace(
        before, incident=incident, windows=before.windows + 1, last=result.window, peak=max(before.peak, score)
    )
    return Exhibit(max(result, latest.result, key=clarity), episode)

"""What a window's scores amount to: which statistics are news, and which columns someone should look at."""

import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Flags, Floats
from driftwatch.checks.base import Observation
from driftwatch.detect.detector import Detector, Outlook
from driftwatch.detect.rule import Scores
from driftwatch.results import Bands

_SUSPECTS = 2


def judge(detector: Detector, observation: Observation, number: int = 0) -> "Verdict":
    """The verdict on some rows, as the window of this `number` in the stream."""
    span, measured = observation.summary.span, detector.suite.measure(observation)
    outlook = detector.outlook(span, number)
    return Verdict(detector, observation, detector.score_by(outlook.forecast, measured, span), outlook)


@dataclass(frozen=True, eq=False)
class Verdict:
    """It holds only until its detector learns something."""

    detector: Detector
    observation: Observation
    scores: Scores
    outlook: Outlook
    among: Flags | None = None
    """If only some statistics may find drift, those."""

    @functools.cached_property
    def unmuted(self) -> Floats:
        """Each statistic's score. A broken join changes some slices too, which is no news beside the join itself."""
        statistics, score = self.scores.rule.statistics, self.scores.score.copy()
        fired = np.flatnonzero(score > 1).tolist()
        for index in (i for i in fired if statistics[i].conditional):
            own = statistics[index]
            pairs = [i for i in fired if len(statistics[i].columns) == 2 and own.subject in statistics[i].columns]
            if any(score[i] > score[index] and self.scores.broken[i] >= self.scores.broken[index] for i in pairs):
                score[index] = 0
        return score

    @functools.cached_property
    def score(self) -> Floats:
        """The same, or 0 if it is muted."""
        counts = ~self.scores.rule.about(self.detector.muted)
        if self.among is not None:
            counts &= self.among
        return np.where(counts, self.unmuted, 0)

    @functools.cached_property
    def fired(self) -> Flags:
        return self.score > 1

    @functools.cached_property
    def news(self) -> list[int]:
        """The statistics that fired and that no other explains, the broken and the strongest first."""
        return self._unexplained(self.fired)

    @functools.cached_property
    def cause(self) -> list[str]:
        """The likeliest column first: by the statistics of all rows, and then by those of segments."""
        statistics = self.scores.rule.statistics
        segments = dict.fromkeys([None, *(statistics[i].segment for i in self.news)])
        cause = [name for segment in segments for name in self.cause_within(segment)]
        if not cause and any(statistics[i].of_rows for i in self.news):
            return self._suspects()
        return list(dict.fromkeys(cause))

    def cause_within(self, segment: str | None) -> list[str]:
        """A column's own change outranks a pair's. Among pairs, the column that they share is blamed."""
        statistics = self.scores.rule.statistics
        news = [statistics[i] for i in self._unexplained(self.fired, across=False) if statistics[i].segment == segment]
        cause = list(dict.fromkeys(statistic.columns[0] for statistic in news if statistic.is_of_one_column))
        pairs = [statistic.columns for statistic in news if statistic.columns and not statistic.is_of_one_column]
        if not pairs:
            return cause

        # The broken column has changed against all its partners, and each of them only against it.
        change = Counter[str]()
        for statistic, score in zip(statistics, self.scores.score.tolist(), strict=True):
            if not statistic.is_of_one_column and statistic.segment == segment:
                change.update(dict.fromkeys(statistic.columns, score**2))
        while pairs:
            votes = Counter(name for pair in set(map(frozenset, pairs)) for name in pair)
            culprit = max(sorted(votes), key=lambda name: (votes[name], change[name]))
            partners = {name for pair in pairs if culprit in pair for name in pair} - {culprit}
            cause.append(culprit)
            if len(partners) == 1:  # A single pair cannot say which of its columns broke.
                cause += partners
            pairs = [pair for pair in pairs if culprit not in pair]
        return list(dict.fromkeys(cause))

    def subjects(self, chosen: Flags) -> list[str]:
        """What some of the statistics that are news are about: the causes among their columns, or their checks."""
        found = list[str]()
        for statistic in (self.scores.rule.statistics[i] for i in self.news if chosen[i]):
            found += [name for name in self.cause if name in statistic.columns] or [statistic.subject]
        return list(dict.fromkeys(found))

    @property
    def unsound(self) -> Flags:
        return np.asarray(self.scores.broken | self.scores.doubtful)

    @functools.cached_property
    def unsound_subjects(self) -> frozenset[str]:
        """Those that must not become normal. Muted ones too, although they cause no drift."""
        unsound = self.unsound
        muted = {found.subject for found in self.scores.rule.among(unsound & ~self.fired) if found.is_of_one_column}
        return frozenset([*muted, *self.subjects(unsound)])

    def unlearned(self) -> Flags:
        """What is unsound, and what it may have moved in its column. Corrupt rows leave the others as they were."""
        scores, rule = self.scores, self.scores.rule
        along = rule.about(self.unsound_subjects) & (scores.score > 1)
        in_bulk = [name for name in self.subjects(self.unsound & ~rule.corruption) if name in rule.of_column]
        return np.asarray(self.unsound | along | rule.about(in_bulk))

    def bands(self, start: int | str) -> Bands:
        scores = self.scores
        expected, score = (np.where(scores.is_judged, values, np.nan) for values in (scores.expected, scores.score))
        return Bands(start, scores.rule.names, np.array([scores.value, expected, *scores.band, score]))

    def _unexplained(self, fired: Flags, across: bool = True) -> list[int]:
        """A column's own change explains its pairs. With `across`, the table's change also explains a segment's."""
        statistics, broken = self.scores.rule.statistics, self.scores.broken
        ranked = sorted(np.flatnonzero(fired).tolist(), key=lambda i: (not broken[i], -self.score[i]))
        own = [i for i in ranked if statistics[i].is_of_one_column or not statistics[i].columns]
        own = [i for i in own if not statistics[i].given]
        changed = {(statistics[i].segment, statistics[i].subject) for i in own}
        broke = {(statistics[i].segment, statistics[i].subject) for i in own if broken[i]}

        def is_explained(index: int) -> bool:
            statistic = statistics[index]
            if statistic.of_rows:
                return len(ranked) > 1
            if not statistic.columns:
                return across and statistic.segment is not None and (None, statistic.subject) in changed
            others = statistic.columns if len(statistic.columns) == 2 else [statistic.given or ""]
            places = {None, statistic.segment} if across else {statistic.segment}
            # A mere shift explains nothing that is broken.
            explanations = broke if broken[index] else changed
            return any((place, name) in explanations for place in places for name in others)

        return [index for index in ranked if not is_explained(index)]

    def _suspects(self) -> list[str]:
        """When only whole rows have changed: the columns whose own statistics came closest."""
        closest = (self.scores.rule.statistics[i] for i in np.lexsort((-self.scores.effect, -self.score)))
        names = (name for statistic in closest if statistic.segment is None for name in statistic.columns)
        return list(dict.fromkeys(names))[:_SUSPECTS]

"""What the tests' scores amount to: the cause, the findings, and what changed in words."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from driftwatch.arrays import Flags
from driftwatch.checks.base import MIN_ROWS, Change, Test, table_subject
from driftwatch.checks.registry import SCHEMA
from driftwatch.checks.shares import share_of
from driftwatch.detect.attribution import attribute
from driftwatch.detect.detector import Detector, Scores
from driftwatch.encode.content import ContentEncoder
from driftwatch.encode.summary import Summary
from driftwatch.native.bins import MISSING
from driftwatch.phrases import NOTHING, Phrase, harmless, joined, quoted
from driftwatch.results import Finding

LOST_SCORE = 100.0
_EXPECTED_VALUES = 15
"""A sparse key can be absent by chance. A column counts as lost if this many values should have come."""
_MOST_FINDINGS = 64
_OF_VALUES = ("distribution", "rates", "content", "slice")
"""The checks that say most about a column. Those that only confirm them add no words."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the tests found in one summary."""

    detector: Detector
    summary: Summary
    scores: Scores

    @functools.cached_property
    def fired(self) -> Flags:
        return self.scores.score > 1

    @functools.cached_property
    def absent(self) -> list[str]:
        """The reference's columns that the current data does not have at all."""
        if self.summary.sample.num_rows < MIN_ROWS or SCHEMA in self.detector.options.skip_checks:
            return []
        counts, there = self.detector.reference.whole.counts, set(self.summary.sample.column_names)
        expected = (1 - counts.bins[:, MISSING] / counts.rows) * self.summary.rows
        empty = self.summary.counts.bins[:, MISSING] == self.summary.rows
        candidates = np.flatnonzero(empty & (expected >= _EXPECTED_VALUES))
        return [name for name in (self.detector.layout.names[i] for i in candidates) if name not in there]

    @functools.cached_property
    def lost(self) -> list[str]:
        return [name for name in self.absent if name not in self.detector.muted]

    @functools.cached_property
    def score(self) -> float:
        return max(float(self.scores.score.max()), LOST_SCORE * bool(self.lost))

    @functools.cached_property
    def cause(self) -> list[str]:
        found = attribute(self.detector, self.fired, self.scores.score, self.scores.effect)
        return list(dict.fromkeys([*self.lost, *sorted(found, key=self._is_bystander)]))

    def subjects(self, tests: Flags) -> list[str]:
        """Those of the causes, and of the checks of the whole table, that some of the fired `tests` are about."""
        detector, chosen = self.detector, np.flatnonzero(tests & self.fired).tolist()
        columns = {name for i in chosen for name in detector.tests[i].columns}
        of_table = [table_subject(detector.names[i]) for i in chosen if self._is_of_table(i)]
        return list(dict.fromkeys([*self.lost, *(name for name in self.cause if name in columns), *of_table]))

    def _is_of_table(self, test: int) -> bool:
        return not self.detector.tests[test].columns and self.detector.names[test] != "joint"

    def _is_bystander(self, name: str) -> bool:
        """Whether a column stands out only beside a companion that has itself changed, as by losing its gaps."""
        own = self._fired_in(name)
        companion = own[0].companion if len(own) == 1 else None
        return companion is not None and any(test.companion is None for test in self._fired_in(companion))

    def _fired_in(self, name: str, segment: str | None = None) -> list[Test]:
        tests = self.detector.column_tests[segment, name]
        return [self.detector.tests[i] for i in tests if self.scores.unmuted[i] > 1]

    def findings(self, remarks: Mapping[str, Phrase]) -> list[Finding]:
        """The likeliest cause first: one for each column or pair, and for each check of the table, in each segment."""
        detector, score = self.detector, self.scores.score
        strongest: dict[tuple[str | None, frozenset[str] | str], int] = {}
        for i in sorted(np.flatnonzero(self.fired).tolist(), key=lambda i: -score[i]):
            test = detector.tests[i]
            strongest.setdefault((test.segment, frozenset(test.columns) or detector.names[i]), i)

        def is_explained(segment: str | None, subject: frozenset[str] | str) -> bool:
            if subject == "joint":
                return len(strongest) > 1 or bool(self.lost)
            smaller = [frozenset([name]) for name in subject if len(subject) > 1 and not isinstance(subject, str)]
            wider = [(None, subject)] * (segment is not None and isinstance(subject, str))
            lost = not isinstance(subject, str) and not subject.isdisjoint(self.lost)
            return lost or any(
                key in strongest for key in (*wider, *((s, own) for own in smaller for s in (None, segment)))
            )

        tests = sorted((i for key, i in strongest.items() if not is_explained(*key)), key=self._precedence)
        lost = [Finding(SCHEMA, [name], LOST_SCORE, remarks[name]) for name in self.lost]
        return [*lost, *(self._finding(i, remarks) for i in tests[:_MOST_FINDINGS])][:_MOST_FINDINGS]

    def _precedence(self, index: int) -> tuple[bool, int, int]:
        """Rows that are doubled or lost move other things too. But a ruined column makes rows look alike."""
        test, name, fired = self.detector.tests[index], self.detector.names[index], self.fired
        rank = {"duplicates": 0, "volume": 2}.get(name, 3)
        if name == "duplicates" and not fired[self.detector.names == "volume"].any():
            rank = 4 * any(self.detector.tests[i].columns for i in np.flatnonzero(fired & self.scores.gross))
        elif name == "presence":
            rank = 1 if test.columns[0] == self.cause[0] else rank
        place = min((self.cause.index(column) for column in test.columns if column in self.cause), default=0)
        return test.segment is not None, rank, place

    def _finding(self, index: int, remarks: Mapping[str, Phrase]) -> Finding:
        test, name = self.detector.tests[index], str(self.detector.names[index])
        columns = sorted(test.columns, key=lambda c: [*self.cause, c].index(c)) if name != "joint" else self.cause
        if len(test.columns) == 1:
            words = joined([remarks.get(columns[0], NOTHING), self.describe(test.segment, columns[0])])
        else:
            words = self.words(index, [test.aspect])
        return Finding(name, list(columns), float(self.scores.score[index]), words, segment=test.segment)

    def describe(self, segment: str | None, name: str) -> Phrase:
        """What changed in a column: odd values first, then how the bulk moved, and no clause that repeats another."""
        detector, score = self.detector, self.scores.unmuted
        if name in self.absent:
            return NOTHING
        own = detector.column_tests[segment, name]
        tests = {detector.tests[i].aspect: i for i in own}
        fired = [i for i in own if score[i] > 1]
        telling = [i for i in fired if detector.names[i] in _OF_VALUES]
        others = sorted(set(fired) - set(telling), key=lambda i: (-self.scores.effect[i], -score[i]))
        told = list(dict.fromkeys(detector.tests[i].aspect for i in telling or others[:2]))
        effects = {aspect: float(self.scores.effect[i]) for aspect, i in tests.items()}
        # Words come from samples, which differ even between two copies of a table. So no effect, no words.
        if not told and "shape" in tests and any(self.scores.effect[i] for i in own if detector.names[i] in _OF_VALUES):
            told = ["shape"]
        elif not telling and effects.get("shape", 0) > 0.1 and "presence" not in detector.names[fired]:
            told = ["shape", *told[:1]]

        def share(aspect: str) -> float:
            return float(share_of(self._change(tests[aspect]).now)) if aspect in told else 0

        if share("far") > 0.05 and "shape" not in told:
            told.append("shape")
        repeats = ["far"] * (share("far") > 0.5 and bool(self.summary.sample.num_rows))
        if share("unseen") > 0.5 * effects.get("shape", np.inf):
            repeats = ["shape"]
        elif isinstance(detector.layout.encoders[detector.layout.names.index(name)], ContentEncoder) and "zero" in told:
            repeats = [a for a in ("shape", "far", "content") if effects.get(a, 0) <= 1.2 * effects["zero"] + 0.02]
        order = {"shape": 1, "far": 2} if telling else {}
        told = sorted((aspect for aspect in told if aspect not in repeats), key=lambda aspect: order.get(aspect, 0))
        clauses = [self._for_its_context(tests[aspect], self.words(tests[aspect], told)) for aspect in told]
        companions = [detector.tests[i].companion for i in fired if detector.tests[i].aspect == "missing"]
        if len(companions) == 1 and companions[0]:  # The share itself is ordinary, so it alone would explain nothing.
            clauses.append(harmless(f"more often missing than {quoted(companions[0])}, unlike before"))
        return joined(clauses)

    def words(self, test: int, told: Sequence[str]) -> Phrase:
        """One test's own account of its change."""
        return self.detector.checks[self.detector.owners[test]][2].describe(self._change(test, told))

    def _for_its_context(self, test: int, clause: Phrase) -> Phrase:
        like = self._change(test).like
        return Phrase(f"{clause} for {like}", f"{clause.redacted} for {like}") if clause and like else clause

    @functools.cached_property
    def parts(self) -> Mapping[str | None, Summary]:
        """The summary, and each segment's."""
        return dict([(None, self.summary), *self.summary.by_segment(self.detector.layout).items()])

    def _change(self, test: int, told: Sequence[str] = ()) -> Change:
        place = self.detector.owners[test]
        (segment, name, _), index = self.detector.checks[place], test - self.detector.spans[place].start
        suite, context = self.detector.suites[segment], self.summary.span.context
        expected = suite.calibrations[name].expect(context)
        usual = None if expected.usual is None or np.isnan(expected.usual[index, 0]) else tuple(expected.usual[index])
        reference = suite.basis.whole.summary
        if expected.like[index] and name == "distribution" and told:
            reference = suite.basis.pooled(np.flatnonzero(expected.windows[index]))
        current = self.parts.get(segment) or self.detector.without_rows(self.summary)
        before, now, effect = expected.baseline[index], self.scores.stats[place][index], float(self.scores.effect[test])
        layout, like = self.detector.layout, expected.like[index]
        return Change(index, before, now, reference, current, effect, layout, told, like, usual)

"""The current period window by window, so that one broken day in a month is named. Only what is broken counts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from driftwatch.checks.base import Observation, table_subject
from driftwatch.detect.history import PastWindow
from driftwatch.detect.rule import Scores
from driftwatch.detect.startup import just_before
from driftwatch.detect.verdict import Verdict
from driftwatch.encode.summary import Summary
from driftwatch.explanation.findings import findings
from driftwatch.explanation.parts import Part
from driftwatch.phrases import Phrase, boundary, counted, harmless, listed, quoted
from driftwatch.results import Finding, Result

_OTHER_LEVEL = 1.25
"""Where the usual window is so many times larger or smaller than the reference's, one side may be a sample."""
_HOLIDAYS = harmless("If a day had few rows because it was a holiday, say so with --holidays or --special-days.")


def broken_windows(
    result: Result, whole: Verdict, windows: Sequence[Summary], alpha: float
) -> tuple[list[Part], list[Phrase]]:
    """The first window in which each column or check is broken, and notes on the others. They share `alpha`."""
    broken = dict[str, dict[int, Verdict]]()
    for place, (subjects, verdict) in enumerate(_judged(whole, windows, alpha)):
        for subject in subjects:
            broken.setdefault(subject, {})[place] = verdict

    detector, parts, notes = whole.detector, list[Part](), list[Phrase]()
    for subject, verdicts in broken.items():
        first, count = min(verdicts), len(verdicts)
        is_lasting = count > len(windows) / 2 or (count > 1 and len(windows) - 1 in verdicts)
        if is_lasting and any(_is_about(f, subject) and f.severity == "broken" for f in result.findings):
            continue  # The finding on the whole says it better.
        own = (replace(finding, window=windows[first].span.label) for finding in findings(verdicts[first], {}))
        finding = next((finding for finding in own if _is_about(finding, subject)), None)
        if finding is None or finding in [part.finding for part in parts]:
            continue
        before = detector.rows_before(subject) if finding.columns else detector.basis.whole
        parts.append(Part(finding, before.summary.sample, windows[first].reservoir.drawn))
        if count > 1:
            starts = listed([boundary(windows[place].span.label) for place in verdicts], 12, each=str)
            name = quoted(subject) if finding.columns else f"The table's {finding.check}"
            notes.append(harmless(f"{name} is broken in {counted(count, 'window')}: {starts}."))
    if any(part.finding.check == "volume" for part in parts) and not detector.options.holidays:
        notes.append(_HOLIDAYS)
    return sorted(parts, key=lambda part: -part.finding.score), notes


def _judged(whole: Verdict, windows: Sequence[Summary], alpha: float) -> Iterator[tuple[Iterable[str], Verdict]]:
    """For each window: the columns and checks that are broken in it, and its verdict."""
    detector = whole.detector
    rule = detector.rule.with_bar(-np.log(detector.rule.shares * alpha / len(windows)))
    level = np.median([window.rows for window in windows if window.rows]) / detector.window_rows
    past = [PastWindow(number, window) for number, window in enumerate(windows)]
    for place, window in enumerate(windows):
        previous, silence = just_before(past[:place], window)
        observation = Observation(window, detector.layout, previous, silence, draw=place + 1)
        outlook, measured = detector.outlook(window.span, 0), detector.suite.measure(observation)
        scores = Scores(rule, measured, outlook.forecast, whole.scores.design_effect, window.span.is_special)
        broken = scores.broken
        if window.rows and not 1 / _OTHER_LEVEL < level < _OTHER_LEVEL:
            broken = broken & ~rule.traffic
        if window.span.partial:  # The evening of a day is unlike any whole day, except in its form.
            broken = broken & rule.form
        verdict = Verdict(detector, observation, scores, outlook, among=broken)
        yield verdict.subjects(broken), verdict
        observation.forget()


def _is_about(finding: Finding, subject: str) -> bool:
    return subject in (finding.columns or [table_subject(finding.check)])

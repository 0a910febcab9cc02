"""A result as its page shows it. Values are hidden here, so that no template holds one that it must not show."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from driftwatch.outputs.html.typography import labels
from driftwatch.outputs.privacy import shown
from driftwatch.outputs.sentences import change, is_narrowed, small_shifts
from driftwatch.results import ColumnResult, Result, SkippedColumn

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

    @functools.cached_property
    def labels(self) -> dict[str, str]:
        """What each column is called on the page."""
        names = [*(column.name for column in self.result.columns), *(column.name for column in self.result.skipped)]
        return dict(zip(names, labels(names), strict=True))

    def words(self, column: ColumnResult | SkippedColumn) -> str:
        """What changed in a column, as the headline would tell it."""
        return change(self.result, column.name) if column.name in self.result.cause else column.summary

    @classmethod
    def of(cls, result: Result, hide_values: bool) -> "Evidence":
        exact, samples = result, result._samples
        result = shown(exact, hide_values)
        if samples is None or not samples.reference.num_rows or not samples.current.num_rows:
            return cls(result, [], [])
        from driftwatch.explanation.pictures import all_rows, own_rows
        from driftwatch.outputs.html.distributions import Distribution, distribution, with_finding
        from driftwatch.outputs.html.relations import relation

        whole, small = all_rows(samples), small_shifts(result)
        sampled = {c.name: c for c in result.columns if c.name in whole.reference.column_names}
        blamed = [c for c in sampled.values() if (c.drift or c.name in result.cause) and c.name not in small]
        chosen: list[ColumnResult | SkippedColumn] = [*blamed[:_MOST_PICTURES], *(c for c in result.skipped if c.drift)]
        pictures = []
        for column in chosen or list(sampled.values())[:_CALM_PICTURES]:
            rows = own_rows(samples, column.name) or whole
            picture = (
                distribution(column, rows, hide_values) if isinstance(column, ColumnResult) else Distribution(column)
            )
            if not is_narrowed(result, column.name):
                picture = with_finding(picture, exact.finding_on(column.name), hide_values)
            pictures += [picture] if picture.shares or picture.overlays else []
        pictures.sort(key=lambda picture: [*result.cause, picture.column.name].index(picture.column.name))

        pairs = [pair for pair in result.pairs if pair.drift and sampled.keys() >= set(pair.columns)]
        pairs = [pair for pair in pairs if not set(small).issuperset(pair.columns)][:_MOST_PAIRS]
        relations = [relation(pair, [sampled[name] for name in pair.columns], whole, hide_values) for pair in pairs]
        return cls(result, pictures, relations)

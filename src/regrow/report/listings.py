"""What the page lists, in the order that it matters: gates, importances and faults in the data."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from regrow.report.story import Story
from regrow.schemas.verdict import Gate

_URGENCY = ["fail", "unproven", "pass"]
_CELLS_SAMPLED = 500_000


class Gates(NamedTuple):
    notable: list[Gate]
    routine: list[Gate]  # old classes that passed with nothing to remark
    counts: dict[str, int]  # by result


def sorted_gates(gates: list[Gate]) -> Gates:
    notable: list[Gate] = []
    routine: list[Gate] = []
    for gate in sorted(gates, key=lambda each: (_URGENCY.index(each.result), each.label is not None)):
        (routine if gate.routine else notable).append(gate)
    results = [gate.result for gate in gates]
    return Gates(notable, routine, {each: results.count(each) for each in _URGENCY if each in results})


def largest_first(amounts: Mapping[str, float]) -> list[tuple[str, float]]:
    """Those above zero."""
    return sorted(((name, each) for name, each in amounts.items() if each > 0), key=lambda pair: -pair[1])


def gaps(story: Story) -> dict[str, float]:
    """The share of empty cells in each input column, from a sample if there are many rows."""
    sample = story.inputs.iloc[:: 1 + story.inputs.size // _CELLS_SAMPLED]
    text = sample.select_dtypes(exclude="number")
    shares = pd.Series(sample.isna().to_numpy().sum(axis=0), sample.columns).add(
        (text == "").sum(), fill_value=0
    )
    return (shares / max(len(sample), 1)).to_dict()

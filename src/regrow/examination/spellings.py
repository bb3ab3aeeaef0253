"""Labels that differ only in case or spacing: one label typed two ways, or two conditions."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import pandas as pd

from regrow.categories import plain_spelling
from regrow.examination.screening import drift
from regrow.preprocessing.labels import label_key

_APART = 2.0  # standard deviations; runs of one condition are often one apart


def merged_spellings(
    arriving: Mapping[str, int],
    known: Mapping[str, int],
    readings: Callable[[str], pd.DataFrame],
    fewest_rows: int,
) -> dict[str, str]:
    """The new spellings to read as another: strays, and those whose readings agree with the other's.

    `arriving` and `known` count each label's rows, the commonest first.
    """
    spellings, merged = defaultdict(list), {}
    for label in known:
        spellings[label_key(label)].append(label)

    def is_same(label: str, other: str) -> bool:
        plenty = min(arriving[label], known.get(other, 0) + arriving.get(other, 0)) >= fewest_rows
        if not plenty or plain_spelling(label) == plain_spelling(other):
            return True
        return not drift(readings(label), readings(other), _APART)

    for label in (each for each in arriving if each not in known):
        others = spellings[label_key(label)]
        if (same := next((other for other in others if is_same(label, other)), None)) is None:
            others.append(label)
        else:
            merged[label] = same
    return merged

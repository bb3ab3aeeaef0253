"""Why a classifier failed its gates: which classes it confuses, and what that costs in rows."""

from collections import Counter
from collections.abc import Collection, Sequence

import pandas as pd

from regrow.rules.scores import is_right
from regrow.schemas.dataset import Evidence
from regrow.schemas.verdict import Check, Gate, Trade

# A class is named if it takes at least this share of what the worst offender takes.
_WORTH_NAMING = 0.5
_MOST_NAMED = 20


def trades(before: Evidence | None, after: Evidence, failures: Sequence[Gate]) -> list[Trade]:
    """The confusions behind the failed gates, worst first. With no failures, the worst of all."""
    rows = after.answers.assign(right=is_right(after.answers), was_right=False, best=-1, old=False)
    if before is not None:
        rows = rows.assign(
            was_right=is_right(before.answers).reindex(rows.index, fill_value=False),
            best=before.answers["best"].reindex(rows.index, fill_value=-1),
            old=rows.index.isin(before.answers.index),
        )
    wrong = rows[~rows["right"]]
    lost = wrong[wrong["was_right"] | (wrong["best"] == 1)]
    found: Counter[tuple[str, str]] = Counter()
    for gate in [each for each in failures if each.label is not None][:_MOST_NAMED]:
        mistakes = lost if gate.code == Check.OLD_CLASS else wrong
        found |= _commonest(mistakes[mistakes["actual"] == gate.label])
    found = found or _commonest(lost if any(gate.code == Check.RETENTION for gate in failures) else wrong)
    pairs = [pair for pair, _ in found.most_common(_MOST_NAMED)]
    # A new class has no earlier answers, so all its right ones are gained. An old one's new rows are not.
    counted = rows[rows["old"] | ~rows["actual"].isin(before.labels if before else [])]
    net = (counted["right"].astype(int) - counted["was_right"].astype(int)).groupby(counted["actual"]).sum()
    turned = [sorted(pair, key=lambda label: net.get(label, 0)) if before else pair for pair in pairs]
    return [
        Trade(loser=loser, taker=taker, lost=max(-net.get(loser, 0), 0), gained=max(net.get(taker, 0), 0))
        for place, (loser, taker) in enumerate(turned)
        if pairs[place][::-1] not in pairs[:place]
    ]


def labels_at_fault(found: Sequence[Trade], arriving: Collection[str], old: Collection[str]) -> set[str]:
    """Of each pair: a new label, else an arriving one that took the rows, else one that lost them."""
    blamed: set[str] = set()
    for each in found:
        pair = [label for label in (each.taker, each.loser) if label in arriving]
        blamed |= {label for label in pair if label not in old} or set(pair[:1])
    return blamed


def _commonest(mistakes: pd.DataFrame) -> Counter[tuple[str, str]]:
    counts = mistakes.groupby(["actual", "predicted"]).size()
    return Counter(counts[counts >= _WORTH_NAMING * counts.max()].to_dict())

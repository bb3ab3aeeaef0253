"""Why a classifier failed its gates: which classes it confuses."""

from collections import Counter

import numpy as np

from regrow.rules.class_gates import Answers
from regrow.schemas.gates import Gate

# A class is named if it takes at least this share of what the worst offender takes.
_WORTH_NAMING = 0.5


def confusions(answers: Answers, gates: list[Gate]) -> list[tuple[str, str]]:
    """Pairs of a class and what it is mistaken for, behind each failed gate, worst first."""
    wrong = ~answers.right
    lost = wrong & ((answers.was_right & answers.earlier) | (answers.best == 1))
    found: Counter[tuple[str, str]] = Counter()
    for gate in gates:
        if gate.failed and gate.label is not None:
            members = answers.truth == answers.labels.index(gate.label)
            found |= _commonest(answers, members & (lost if gate.name == "old class" else wrong))
    failed = {gate.name for gate in gates if gate.failed}
    if not found and failed & {"retention", "uncorrected rows"}:
        found = _commonest(answers, lost)
    if not found and failed & {"first version", "accuracy floor"}:
        found = _commonest(answers, wrong)
    return _one_way([pair for pair, _ in found.most_common()])


def worst_confusions(answers: Answers) -> list[tuple[str, str]]:
    """The same for a candidate that passed, for its report."""
    return _one_way([pair for pair, _ in _commonest(answers, ~answers.right).most_common(3)])


def labels_at_fault(pairs: list[tuple[str, str]], arriving: set[str], new: set[str]) -> set[str]:
    """Of each pair: a new label, else an arriving one that took the rows, else one that lost them."""
    blamed: set[str] = set()
    for loser, taker in pairs:
        blamed |= {loser, taker} & new or {taker} & arriving or {loser} & arriving
    return blamed


def _commonest(answers: Answers, rows: np.ndarray) -> Counter[tuple[str, str]]:
    names = np.array(answers.labels, object)
    counts = Counter(zip(names[answers.truth[rows]], names[answers.candidate[rows]], strict=True))
    most = max(counts.values(), default=0)
    return Counter({pair: count for pair, count in counts.items() if count >= _WORTH_NAMING * most})


def _one_way(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for place, pair in enumerate(pairs) if pair[::-1] not in pairs[:place]]

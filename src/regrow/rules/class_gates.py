"""The gates for classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, ndtr

from regrow.schemas.gates import Gate, Result
from regrow.schemas.settings import GateSettings

CHANCE = 0.05
# With fewer rows, even losing them all could be chance.
FEWEST_ROWS = 5
FEWEST_ROWS_OVERALL = 20


@dataclass
class Answers:
    """Both models on the same holdout rows. Classes are places in `labels`."""

    labels: list[str]
    truth: np.ndarray
    candidate: np.ndarray
    published: np.ndarray  # -1 where there is no published version
    earlier: np.ndarray  # whether the row was held out before this batch
    best: np.ndarray  # 1 or 0 where the best version for the row's class got it right or wrong, else -1
    old: list[int]
    new: list[int]

    @cached_property
    def right(self) -> np.ndarray:
        return self.candidate == self.truth

    @cached_property
    def was_right(self) -> np.ndarray:
        return self.published == self.truth


class Pairs(NamedTuple):
    """Whether each row was answered rightly, before and after."""

    before: np.ndarray
    after: np.ndarray

    @property
    def drop(self) -> float:
        return float(self.before.sum() - self.after.sum()) / max(len(self.before), 1)

    @property
    def beyond_chance(self) -> bool:
        """McNemar's exact test, one-sided."""
        lost, gained = (self.before & ~self.after).sum(), (~self.before & self.after).sum()
        return bool(lost and bdtrc(lost - 1, lost + gained, 0.5) < CHANCE)

    @property
    def halved(self) -> bool:
        before, after = self.before.sum(), self.after.sum()
        return bool(before - after >= 2 and after <= before / 2)


def first_version_gates(answers: Answers) -> list[Gate]:
    """Balanced accuracy, against a guesser that names each class as often as the candidate does."""
    size = len(answers.labels)
    counts = np.bincount(answers.truth, minlength=size)
    present, rows = counts > 0, len(answers.truth)
    if present.sum() < 2:
        return [
            Gate(
                name="first version",
                result="too few rows",
                rows=rows,
                detail="balanced accuracy against chance",
            )
        ]
    balanced = (np.bincount(answers.truth, answers.right, size)[present] / counts[present]).mean()
    shares, chance = np.bincount(answers.candidate, minlength=size)[present] / rows, 1 / present.sum()
    noise = np.sqrt(np.sum(shares * (1 - shares) / counts[present])) * chance
    clear = balanced > chance and ndtr((chance - balanced) / max(noise, 1e-12)) < CHANCE
    result = judged(balanced <= chance or (not clear and rows >= FEWEST_ROWS_OVERALL), enough=bool(clear))
    detail = "balanced accuracy against chance"
    return [
        Gate(name="first version", result=result, before=chance, after=balanced, rows=rows, detail=detail)
    ]


def update_gates(answers: Answers, limits: GateSettings) -> list[Gate]:
    old = [_old_class(answers, label, limits) for label in answers.old]
    new = [_new_class(answers, label, limits) for label in answers.new]
    return [*_retention(answers, limits), *old, *new]


def uncorrected_gate(answers: Answers, untouched: np.ndarray, limits: GateSettings) -> Gate:
    """Corrections rewrite the rows that judge them. Scrambled labels show on the rows left alone."""
    gate = next(_retention(replace(answers, earlier=answers.earlier & untouched), limits))
    return gate.model_copy(update={"name": "uncorrected rows"})


def arrival_gates(answers: Answers) -> Iterator[Gate]:
    """An old class's new rows that the forest takes for another class would spoil the holdout for good."""
    for label in answers.old:
        members = answers.truth == label
        usual, right = answers.right[members & answers.earlier], answers.right[members & ~answers.earlier]
        if (
            min(len(usual), len(right)) >= FEWEST_ROWS
            and bdtr(right.sum(), len(right), usual.mean() / 2) < CHANCE
        ):
            yield Gate(
                name="new rows",
                label=answers.labels[label],
                result="fail",
                before=usual.mean(),
                after=right.mean(),
                rows=len(right),
                detail="needs half the recall of the class's earlier rows",
            )


def best_marks(answers: Answers, reset: list[str]) -> np.ndarray:
    """`answers.best`, with the candidate in place wherever it is as good, and for the classes in `reset`."""
    best = answers.best.copy()
    for label in np.unique(answers.truth):
        members = answers.truth == label
        marked = members & (best >= 0)
        if answers.labels[label] in reset or answers.right[marked].sum() >= best[marked].sum():
            best[members] = answers.right[members]
    return best


def judged(failed: bool, enough: bool) -> Result:
    return "fail" if failed else "pass" if enough else "too few rows"


def _paired_gate(name: str, label: str | None, pairs: Pairs, failed: bool, detail: str) -> Gate:
    rows = len(pairs.before)
    before, after = (side.mean() if rows else None for side in pairs)
    result = judged(failed, rows >= FEWEST_ROWS)
    return Gate(name=name, label=label, result=result, before=before, after=after, rows=rows, detail=detail)


def _retention(answers: Answers, limits: GateSettings) -> Iterator[Gate]:
    rows = answers.earlier & np.isin(answers.truth, answers.old)
    pairs = Pairs(answers.was_right[rows], answers.right[rows])
    kept = pairs.after.sum() / pairs.before.sum() if pairs.before.any() else 1.0
    low = kept < limits.retention
    detail = f"{kept:.1%} kept; " + (
        "within chance" if low and not pairs.beyond_chance else f"needs {limits.retention:.0%}"
    )
    yield _paired_gate("retention", None, pairs, low and pairs.beyond_chance, detail)
    if floor := limits.accuracy_floor:
        yield _paired_gate(
            "accuracy floor", None, pairs, pairs.after.sum() < floor * rows.sum(), f"needs {floor:.1%}"
        )


def _old_class(answers: Answers, label: int, limits: GateSettings) -> Gate:
    members = answers.truth == label
    rows, marked = members & answers.earlier, members & (answers.best >= 0)
    recent = Pairs(answers.was_right[rows], answers.right[rows])
    best = Pairs(answers.best[marked] == 1, answers.right[marked])
    failed, detail = False, ""
    for pairs, limit, since in (
        (best, limits.recall_drop_from_best, " from its best"),
        (recent, limits.recall_drop, ""),
    ):
        if pairs.halved or (pairs.drop > limit and pairs.beyond_chance):
            failed, detail = True, f"down {100 * pairs.drop:.0f} points{since}; {100 * limit:g} allowed"
        elif pairs.drop > limit and not failed:
            detail = f"down {100 * pairs.drop:.0f} points{since}; within chance"
    return _paired_gate("old class", answers.labels[label], recent, failed, detail)


def _new_class(answers: Answers, label: int, limits: GateSettings) -> Gate:
    right = answers.right[answers.truth == label]
    return Gate(
        name="new class",
        label=answers.labels[label],
        result=judged(right.sum() < limits.new_class_recall * len(right), len(right) >= FEWEST_ROWS),
        after=right.mean() if len(right) else None,
        rows=len(right),
        detail=f"needs {limits.new_class_recall:.0%}",
    )

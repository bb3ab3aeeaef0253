"""The gates for classifiers: pure functions of the published version's evidence and the candidate's."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regrow.rules.chance import chance_of_losses, chance_of_rise, share_interval
from regrow.rules.scores import FEWEST_ROWS, class_score, is_right, recalls
from regrow.schemas.dataset import Evidence
from regrow.schemas.settings import GateSettings
from regrow.schemas.verdict import Check, Gate, Result

# How often a sound candidate may fail one kind of gate by chance, over all its classes.
CHANCE = 0.005
# A drop of this many times its limit needs less proof, since a class may have only five stretches.
_GRAVE, _CHANCE_IF_GRAVE = 3, 0.05
_CLEARLY = 1.5  # times the reach of a 90% interval, which noise passes less than once in a hundred
_UNSTEADY = 0.15  # most of one fold in five
LEARNED = 0.5  # the recall from which a class counts as learned


class Pairs(NamedTuple):
    """Whether each row was answered rightly, before and after."""

    before: np.ndarray
    after: np.ndarray
    stretch: np.ndarray

    def of(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(each[rows] for each in self))

    @property
    def drop(self) -> float:
        return float(self.before.sum() - self.after.sum()) / max(len(self.before), 1)

    @property
    def halved(self) -> bool:
        before, after = self.before.sum(), self.after.sum()
        return bool(
            before >= LEARNED * len(self.before) and after <= before / 2 and before - after >= 5
        ) or bool(before == len(self.before) >= 2 and not after)

    def fell(self, limit: float, chance: float) -> bool:
        """By more than the limit, and by more than chance."""
        lost, gained = (self.before & ~self.after).sum(), (self.after & ~self.before).sum()
        if self.drop <= limit or chance_of_losses(lost, gained) >= chance:
            return False
        by_stretch = chance_of_rise(self.before - self.after.astype(float), self.stretch)
        return by_stretch < (_CHANCE_IF_GRAVE if self.drop > _GRAVE * limit else chance)


def result_of(failed: bool, proven: bool) -> Result:
    return "fail" if failed else "pass" if proven else "unproven"


def first_version_gates(evidence: Evidence) -> list[Gate]:
    """Balanced accuracy must be clearly above a guess's."""
    if gates := monitor_gates(evidence):
        return gates
    score, classes = class_score(evidence), evidence.answers["actual"].nunique()
    gate: dict[str, Any] = {"code": Check.FIRST_VERSION, "detail": "balanced accuracy against chance"}
    if classes < 2:
        return [Gate(**gate, rows=len(evidence), result="unproven")]
    balanced, interval = score.values["balanced_accuracy"], score.intervals["balanced_accuracy"]
    clear = balanced - _CLEARLY * (balanced - interval[0]) > 1 / classes
    # A few rows or groups can prove little, so most of the way from a guess to perfect is let through.
    promising = len(evidence) < 2 * FEWEST_ROWS or balanced >= (1 / classes + 3) / 4
    result = result_of(balanced <= 1 / classes or not (clear or promising), clear)
    return [
        Gate(**gate, rows=len(evidence), result=result, before=1 / classes, after=balanced, interval=interval)
    ]


def monitor_gates(evidence: Evidence) -> list[Gate]:
    """With healthy rows alone, each fold must look healthy by the others, or the limit means little."""
    if len(evidence.labels) > 1 or not len(evidence):
        return []
    score = class_score(evidence)
    alarms, interval = score.values["false_alarms"], score.intervals["false_alarms"]
    result = result_of(alarms > _UNSTEADY, interval[1] <= _UNSTEADY)
    detail = f"alarms in healthy rows that it had not seen; {_UNSTEADY:.0%} allowed"
    return [
        Gate(
            code=Check.STEADY_RUNNING,
            result=result,
            after=alarms,
            interval=interval,
            rows=len(evidence),
            detail=detail,
        )
    ]


def update_gates(
    before: Evidence, after: Evidence, limits: GateSettings, overlaps: Collection[tuple[str, str]] = ()
) -> list[Gate]:
    """Old classes are judged on the rows that both have, so a batch cannot vouch for itself.

    Mistakes between the pairs in `overlaps`, which a person has accepted, count only if they halve a class.
    """
    rows, recall = side_by_side(before, after), recalls(after)
    was_right, right = (rows[name].eq(rows["actual"]).to_numpy() for name in ("published", "predicted"))
    excused = np.zeros(len(rows), bool)
    for one, other in overlaps:
        excused |= (rows["actual"].isin([one, other]) & rows["predicted"].isin([one, other])).to_numpy()
    stretch, best = rows["stretch"].to_numpy(), rows["best"].to_numpy()
    actual = Pairs(was_right, right, stretch)
    recent = Pairs(was_right, right | (excused & was_right), stretch)
    from_best = Pairs(best == 1, right | (excused & (best == 1)), stretch)
    members, chance = rows.groupby("actual").indices, CHANCE / max(len(before.labels), 1)
    gates = list(_retention(actual, recent, pd.factorize(rows["actual"])[0], limits))
    for label in before.labels:
        own = members.get(label, np.empty(0, int))
        tests = [(from_best.of(own[best[own] >= 0]), limits.recall_drop_from_best, " from its best")]
        tests.append((recent.of(own), limits.recall_drop, ""))
        unpaired = (
            len(own) < FEWEST_ROWS and label in recall.index and _halved_on_other_rows(label, before, recall)
        )
        gates.append(unpaired or _old_class(label, actual.of(own), tests, chance))
    new = recall.drop(before.labels, errors="ignore")
    return gates + [_new_class(label, each, limits) for label, each in new.iterrows()]


def side_by_side(before: Evidence, after: Evidence) -> pd.DataFrame:
    """The candidate's answers on old classes' rows, with the `published` version's and its `best` marks.

    The stretches are the published version's too, or a batch that spoils whole folds would blunt its test.
    """
    theirs = before.answers[["predicted", "best", "stretch"]].rename(columns={"predicted": "published"})
    rows = after.answers[["actual", "predicted"]].join(theirs, how="inner")
    return rows[rows["actual"].isin(before.labels)]


def best_marks(before: Evidence | None, after: Evidence, reset: Collection[str]) -> np.ndarray:
    """The earlier marks, with the candidate's where a class is now as good, or is in `reset`."""
    right, classes = is_right(after.answers).astype(np.int8), after.answers["actual"]
    if before is None:
        return right.to_numpy()
    best = before.answers["best"].reindex(right.index, fill_value=-1)
    ahead = (right - best).where(best >= 0, 0).groupby(classes).transform("sum") >= 0
    return right.where(ahead | classes.isin(reset), best).to_numpy(np.int8)


def _paired_gate(code: Check, label: str | None, pairs: Pairs, failed: bool, detail: str, **how: Any) -> Gate:
    rows = len(pairs.before)
    gate = Gate(
        code=code, label=label, result=result_of(failed, rows >= FEWEST_ROWS), rows=rows, detail=detail
    )
    if rows:
        gate.before, gate.after = float(pairs.before.mean()), float(pairs.after.mean())
        gate.interval = share_interval(pairs.after, pairs.stretch, **how)
    return gate


def _retention(actual: Pairs, pairs: Pairs, classes: np.ndarray, limits: GateSettings) -> Iterator[Gate]:
    kept = actual.after.sum() / actual.before.sum() if actual.before.any() else 1.0
    failed = pairs.fell((1 - limits.retention) * pairs.before.sum() / max(len(classes), 1), CHANCE)
    excuse = "within chance" if actual.drop == pairs.drop else "lost to an accepted overlap"
    why = excuse if kept < limits.retention and not failed else f"needs {limits.retention:.0%}"
    yield _paired_gate(Check.RETENTION, None, actual, failed, f"{kept:.1%} kept; {why}", classes=classes)
    if floor := limits.accuracy_floor:
        failed = actual.after.sum() < floor * len(classes)
        yield _paired_gate(Check.ACCURACY_FLOOR, None, actual, failed, f"needs {floor:.1%}", classes=classes)


def _old_class(label: str, actual: Pairs, tests: list[tuple[Pairs, float, str]], chance: float) -> Gate:
    failed, detail = actual.halved, "lost half its recall" if actual.halved else ""
    for pairs, limit, since in tests:
        if pairs.halved or pairs.fell(limit, chance):
            failed, detail = True, f"down {100 * pairs.drop:.0f} points{since}; {100 * limit:g} allowed"
        elif pairs.drop > limit and not failed:
            detail = f"down {100 * pairs.drop:.0f} points{since}; within chance"
    return _paired_gate(Check.OLD_CLASS, label, actual, failed, detail)


def _halved_on_other_rows(label: str, before: Evidence, recall: pd.DataFrame) -> Gate | None:
    """Having few rows in common excuses nothing gross."""
    was = is_right(before.answers)[before.answers["actual"] == label].mean()
    rows, now, _, proven = recall.loc[label]
    if proven and was >= LEARNED and now <= was / 2:
        detail = "lost half its recall"
        return Gate(
            code=Check.OLD_CLASS, label=label, result="fail", before=was, after=now, rows=rows, detail=detail
        )
    return None


def _new_class(label: str, recall: pd.Series, limits: GateSettings) -> Gate:
    return Gate(
        code=Check.NEW_CLASS,
        label=label,
        result=result_of(recall["recall"] < limits.new_class_recall, recall["proven"]),
        after=recall["recall"] if recall["rows"] else None,
        interval=recall["interval"],
        rows=recall["rows"],
        detail=f"needs {limits.new_class_recall:.0%}",
    )

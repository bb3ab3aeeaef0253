"""The gates for regression: pure functions of the published version's evidence and the candidate's."""

import numpy as np
import pandas as pd

from regrow.rules.chance import chance_of_rise
from regrow.rules.class_gates import CHANCE, result_of
from regrow.rules.scores import FEWEST_ROWS, error_score
from regrow.schemas.dataset import Evidence
from regrow.schemas.verdict import Check, Gate, Result

_CLEARLY_BETTER = 0.01
_PROMISING = 0.7  # of the mean's error: let through unproven, where a few stretches can prove little
_GROSS_RISE = 2.0  # fails however few the stretches


def first_version_gate(evidence: Evidence) -> Gate:
    """The error must be clearly below that of the other folds' mean."""
    answers = evidence.answers
    fold = answers.groupby("fold")["actual"]
    others = len(answers) - fold.transform("size")
    means = ((answers["actual"].sum() - fold.transform("sum")) / others).where(
        others > 0, answers["actual"].mean()
    )
    ours, theirs = _errors(answers), (means - answers["actual"]).to_numpy()
    clear = _chance_of_larger(theirs, ours, answers) < _CLEARLY_BETTER
    promising = len(ours) < 2 * FEWEST_ROWS or _rmse(ours) <= _PROMISING * _rmse(theirs)
    failed = len(ours) > 0 and (_rmse(ours) >= _rmse(theirs) or not (clear or promising))
    return _gate(Check.ERROR, evidence, theirs, result_of(failed, clear), "RMSE against the mean's")


def update_gate(code: Check, before: Evidence, after: Evidence, allowed_rise: float) -> Gate:
    """On the rows that both have."""
    after = after.of(before.answers.index)
    earlier = before.answers.loc[after.answers.index]
    ours, theirs = _errors(after.answers), _errors(earlier)
    higher = _rmse(ours) > _rmse(theirs) * (1 + allowed_rise)
    gross = higher and np.median(np.abs(ours)) > _GROSS_RISE * (1 + allowed_rise) * np.median(np.abs(theirs))
    failed = higher and (gross or _chance_of_larger(ours, theirs * (1 + allowed_rise), earlier) < CHANCE)
    detail = "RMSE rose; within chance" if higher and not failed else f"RMSE may rise {allowed_rise:.0%}"
    return _gate(code, after, theirs, result_of(bool(failed), len(ours) >= FEWEST_ROWS), detail)


def _gate(code: Check, evidence: Evidence, theirs: np.ndarray, result: Result, detail: str) -> Gate:
    score = error_score(evidence)
    return Gate(
        code=code,
        result=result,
        before=_rmse(theirs) if len(theirs) else None,
        after=score.values.get("rmse"),
        interval=score.intervals.get("rmse"),
        is_share=False,
        rows=len(theirs),
        detail=detail,
    )


def _errors(answers: pd.DataFrame) -> np.ndarray:
    return (answers["predicted"] - answers["actual"]).to_numpy()


def _rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else 0.0


def _chance_of_larger(errors: np.ndarray, others: np.ndarray, answers: pd.DataFrame) -> float:
    """A wild error blunts the test on squares, but not the one on sizes."""
    rises = errors**2 - others**2, np.abs(errors) - np.abs(others)
    return min(chance_of_rise(each, answers["stretch"].to_numpy()) for each in rises)

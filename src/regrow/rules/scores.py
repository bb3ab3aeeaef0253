"""Scores from evidence, each with its 90% interval."""

import numpy as np
import pandas as pd
import scipy

from regrow.rules.chance import mean_interval, share_interval
from regrow.schemas.dataset import Evidence
from regrow.schemas.verdict import Interval, Score

# A class with fewer rows than this has not been put to the test.
FEWEST_ROWS = 10


def class_score(evidence: Evidence) -> Score:
    answers = evidence.answers
    if answers.empty:
        return Score()
    right, classes = is_right(answers).to_numpy(), pd.factorize(answers["actual"])[0]
    if len(evidence.labels) == 1:  # a monitor has only one label to give, and errs by its alarms
        right = right & ~answers["unknown"].to_numpy()
    weights = {"accuracy": np.ones(len(right)), "balanced_accuracy": 1 / np.bincount(classes)[classes]}
    stretch, upsets = answers["stretch"].to_numpy(), _upsets(evidence)
    score = Score(
        rows=len(right),
        values={name: float(np.average(right, weights=each)) for name, each in weights.items()},
        intervals={
            name: _widened(share_interval(right, stretch, classes, each), np.average(upsets, weights=each))
            for name, each in weights.items()
        },
    )
    if (healthy := (answers["actual"] == evidence.healthy).to_numpy()).any():
        alarms = (~right | np.asarray(answers.get("unknown", False)))[healthy]
        score.values["false_alarms"] = float(alarms.mean())
        score.intervals["false_alarms"] = share_interval(alarms, stretch[healthy])
    return score


def recalls(evidence: Evidence) -> pd.DataFrame:
    """For each class: its `rows`, its `recall`, the `interval` of that, and whether it is `proven`."""
    right, stretch = is_right(evidence.answers).to_numpy(), evidence.answers["stretch"].to_numpy()
    upsets, found = _upsets(evidence), dict.fromkeys(evidence.labels, (0, np.nan, None))
    for label, rows in evidence.answers.groupby("actual").indices.items():
        interval = _widened(share_interval(right[rows], stretch[rows]), upsets[rows].mean())
        found[label] = (len(rows), right[rows].mean(), interval)  # type: ignore[assignment]
    table = pd.DataFrame(list(found.values()), list(found), ["rows", "recall", "interval"])
    return table.assign(proven=table["rows"] >= FEWEST_ROWS)


def error_score(evidence: Evidence) -> Score:
    answers = evidence.answers
    if answers.empty:
        return Score()
    actual, stretch = answers["actual"].to_numpy(), answers["stretch"].to_numpy()
    errors = answers["predicted"].to_numpy() - actual
    covered = answers["actual"].between(answers["lower"], answers["upper"]).to_numpy()
    square, size = np.mean(errors**2), np.mean(np.abs(errors))
    squares, sizes = (np.clip(mean_interval(each, stretch), 0, None) for each in (errors**2, np.abs(errors)))
    spread = actual.var() or square or 1
    return Score(
        rows=len(errors),
        values={
            "rmse": np.sqrt(square),
            "mae": size,
            "r2": 1 - square / spread,
            "interval_coverage": covered.mean(),
        },
        intervals={
            "rmse": tuple(np.sqrt(squares)),
            "mae": tuple(sizes),
            "r2": tuple(1 - squares[::-1] / spread),
            "interval_coverage": share_interval(covered, stretch),
        },
    )


def is_right(answers: pd.DataFrame) -> pd.Series:
    return answers["actual"] == answers["predicted"]


def _upsets(evidence: Evidence) -> np.ndarray:
    """For each row that its fold's trees got wrong, the chance that the whole forest would not.

    It has more trees, and more rows. Error tends to fall as the square root of the rows.
    """
    if not evidence.voters:
        return np.zeros(len(evidence))
    winner, actual = (evidence.answers[name].to_numpy(np.float64) for name in ("confidence", "support"))
    noise = np.sqrt(np.maximum(winner + actual - (winner - actual) ** 2, 1e-9) / evidence.voters)
    still_wrong = scipy.special.ndtr((winner - actual) / noise) * np.sqrt(
        1 - 1 / max(evidence.answers["fold"].nunique(), 2)
    )
    return np.where(is_right(evidence.answers), 0, 1 - still_wrong)


def _widened(interval: Interval, upsets: float) -> Interval:
    return interval[0], min(interval[1] + float(upsets), 1.0)

"""Set a forest's novelty threshold, margins and confidence on its out-of-fold votes."""

from typing import Any, NamedTuple

import numpy as np

from regrow.alarms.confidence import fit_power
from regrow.alarms.margins import FOR_FAULTS, FOR_UNKNOWN, across_folds, fit_margins, leads_of
from regrow.alarms.unknown import fit_scales, limit_for, scaled
from regrow.forests.novelty import CEILING, threshold
from regrow.sampling import thinned
from regrow.schemas.facts import Answering
from regrow.schemas.settings import Settings

_ROWS, _POWER_ROWS = 6000, 3000


class Calibration(NamedTuple):
    novelty_threshold: float
    answering: Answering
    # Of the rows under the budget, each by the other folds' limits: those called a fault, and those unknown.
    faulty: np.ndarray
    unknown: np.ndarray


def calibrate(
    forest: Any,
    X: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    healthy: int | None,
    monitored: bool,
    settings: Settings,
) -> Calibration:
    """`healthy` is the class that the budget is for, if there is one. If it is `monitored`, novelty has no
    say in the rows that are called healthy.
    """
    usual, trees = thinned(len(y), _ROWS), forest.n_estimators
    some = np.union1d(usual, np.flatnonzero(y == healthy))
    shares = forest.votes_out_of_fold(X[some], folds[some])
    novelty = forest.novelty_out_of_fold(X[some], y[some], folds[some], shares)
    scales = fit_scales(novelty, shares.argmax(axis=1), shares.shape[1])
    novelty = scaled(novelty, shares.argmax(axis=1), scales)
    known = novelty[np.isin(some, usual)]
    # With one class no vote is ever split, and the monitor does novelty's work better.
    limit = limit_for(known, settings.false_alarm_rate) if shares.shape[1] > 1 else CEILING
    voters = trees // settings.folds if (folds >= 0).any() else trees
    few = usual[thinned(len(usual), _POWER_ROWS)]
    halved = forest.first_trees(max(trees // 2, settings.folds)).votes_out_of_fold(X[few], folds[few])
    power = fit_power(shares[np.isin(some, few)], halved, y[few], min(voters / settings.n_estimators, 1))
    usual_novelty = float(np.quantile(known, 0.9)) if len(y) else None
    answering = Answering(
        power=power, novelty_scales=scales.tolist(), usual_novelty=usual_novelty, margins=[]
    )
    if healthy is None:
        return Calibration(limit, answering, np.empty(0, bool), np.empty(0, bool))
    own, rate = y[some] == healthy, settings.false_alarm_rate
    leads, their_folds = leads_of(shares[own], healthy, voters, settings.n_estimators), folds[some][own]

    def margins(leads: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return fit_margins(leads, folds, FOR_FAULTS * rate)

    def novel(scores: np.ndarray, _: np.ndarray) -> float:
        """Novelty is not steady from run to run, so it gets only half of its share."""
        return limit if monitored else max(limit, threshold(scores, FOR_UNKNOWN / 2 * rate))

    return Calibration(
        novel(novelty[own], their_folds),
        answering.model_copy(update={"margins": margins(leads, their_folds).tolist()}),
        np.any(across_folds(leads, their_folds, margins), axis=1),
        across_folds(novelty[own], their_folds, novel) & (not monitored),
    )

"""Grow the forest: in full, or by an increment."""

import numpy as np

from regrow.preprocessing.encode import encode
from regrow.preprocessing.fitting import extend_encoding
from regrow.store.ledger import on_side
from regrow.tasks.plan import Candidate
from regrow.tasks.select import Examples
from regrow.tasks.step import step

# Fewer held-out rows than this set an interval less well than the out-of-bag rows do.
_FEWEST_ROWS_FOR_INTERVALS = 300
_FEWEST_ORDERED_ROWS_FOR_INTERVALS = 30


@step("Training")
def train(candidate: Candidate, examples: Examples) -> Candidate:
    candidate.forest.fit(examples.X, examples.y)
    _calibrate(candidate)
    if candidate.plan.settings.is_regression:
        _diagnose(candidate, examples)
    return candidate


@step("Growing the forest")
def increment(candidate: Candidate) -> Candidate:
    plan = candidate.plan
    training = on_side(plan.rows, "training")
    table = plan.inputs(training[~np.isin(training, candidate.trained)], plan.columns, None)
    candidate.labels = list(
        dict.fromkeys([*candidate.labels, *sorted(plan.classes.iloc[table.index].unique())])
    )
    candidate.encoding = extend_encoding(candidate.encoding, table)
    candidate.trained = np.concatenate([candidate.trained, table.index])
    if len(table):
        candidate.forest.partial_fit(encode(table, candidate.encoding), plan.targets(table, candidate.labels))
    _calibrate(candidate)
    return candidate


def _calibrate(candidate: Candidate) -> None:
    settings, held = candidate.plan.settings, _examples(candidate, "calibration")
    if not settings.is_regression:
        candidate.forest.calibrate_novelty(held.X, settings.false_alarm_rate)
        return
    ordered = settings.time or settings.group  # then out-of-bag rows have close relatives in the bag
    enough = len(held.y) >= (_FEWEST_ORDERED_ROWS_FOR_INTERVALS if ordered else _FEWEST_ROWS_FOR_INTERVALS)
    candidate.forest.calibrate_interval(*(held if enough else (None, None)), coverage=settings.coverage)


def _examples(candidate: Candidate, side: str) -> Examples:
    table = candidate.plan.table(side)
    return Examples(encode(table, candidate.encoding), candidate.plan.targets(table, candidate.labels))


def _diagnose(candidate: Candidate, examples: Examples) -> None:
    pass

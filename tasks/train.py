"""Grow the forest: in full, or by an increment."""

import numpy as np

from regrow.preprocessing.encode import encode
from regrow.preprocessing.fitting import extend_encoding
from regrow.store.ledger import on_side
from regrow.tasks.plan import Candidate
from regrow.tasks.select import Examples
from regrow.tasks.step import step
from regrow.wording import listed, shortened

# Fewer held-out rows than this set an interval less well than out-of-bag rows do, where those can be trusted.
_ROWS_THAT_BEAT_OUT_OF_BAG = 300
_FEWEST_ROWS_FOR_INTERVALS = 30
_TREES_THAT_STEADY_OUT_OF_BAG = 50


@step("Training")
def train(candidate: Candidate, examples: Examples) -> Candidate:
    candidate.forest.fit(examples.X, examples.y)
    _calibrate(candidate)
    if candidate.plan.settings.is_regression:
        _describe_regression(candidate, examples)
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
    # In a series or in groups, out-of-bag rows have close relatives in the bag.
    trusted = not (settings.time or settings.group) and settings.n_estimators >= _TREES_THAT_STEADY_OUT_OF_BAG
    enough = len(held.y) >= (_ROWS_THAT_BEAT_OUT_OF_BAG if trusted else _FEWEST_ROWS_FOR_INTERVALS)
    candidate.forest.calibrate_interval(*(held if enough else (None, None)), coverage=settings.coverage)


def _examples(candidate: Candidate, side: str) -> Examples:
    table = candidate.plan.table(side)
    return Examples(encode(table, candidate.encoding), candidate.plan.targets(table, candidate.labels))


def _describe_regression(candidate: Candidate, examples: Examples) -> None:
    from regrow.forests.nonlinear.diagnosis import (
        diagnose_residuals,
    )  # a classifier's run need not load these
    from regrow.forests.nonlinear.scaling import tamed

    forest, names = candidate.forest, [each.name for each in candidate.encoding.feature_inputs]
    candidate.chosen |= {"alpha": float(forest.alpha_), "min_samples_leaf": int(forest.min_samples_leaf_)}
    pairs = [
        f"{names[i]!r} and {names[j]!r} ({r:.3f})"
        for i, j, r in forest.collinear_pairs_
        if names[i] != names[j]
    ]
    if pairs and not candidate.plan.window:  # neighbouring lags always are
        candidate.notices.append(f"Columns that nearly repeat each other: {shortened(pairs)}.")
    targets = candidate.plan.rows.query("state == 'accepted'")["value"].to_numpy()
    if len(wild := np.unique(targets[tamed(targets) != targets])):
        candidate.notices.append(
            f"The target has values far from all the rest, {listed(wild.tolist(), 4)}, which training tones "
            "down. If they mean no reading, put them in the setting `missing_markers`."
        )
    found = diagnose_residuals(forest, *examples, *_examples(candidate, "holdout"))
    if not found.enough_rows:
        candidate.diagnosis = "There are too few held-out rows to look for structure in the residuals."
    elif not found.plain_leaves_structure:
        candidate.diagnosis = "A plain forest leaves no clear structure in its residuals here."
    else:
        candidate.diagnosis = (
            f"Structure in its residuals makes up {found.plain_structure:.0%} of a plain forest's error. "
            + (
                "These leaves removed it."
                if found.structure_removed
                else f"With these leaves {found.remaining_structure:.0%} remains."
            )
        )

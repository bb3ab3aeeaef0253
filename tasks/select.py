"""Fit the encoding, and choose the features and how many a split tries, on out-of-bag error."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from regrow.errors import InputError
from regrow.forests.selection import OOBFeatureSelector, choose_feature_count
from regrow.preprocessing.cells import thinned
from regrow.preprocessing.encode import encode
from regrow.preprocessing.fitting import fit_encoding
from regrow.preprocessing.labels import renamed
from regrow.preprocessing.windows import column_behind
from regrow.rules.screening import giveaways
from regrow.store.forests import new_forest
from regrow.tasks.compare import value_notices
from regrow.tasks.plan import Candidate, Plan
from regrow.tasks.step import step
from regrow.wording import listed

_SCREENED_ROWS = 5000
MOST_NODES_A_TREE = 80_000


class Examples(NamedTuple):
    X: np.ndarray
    y: np.ndarray


@step("Choosing features")
def select(plan: Plan, chosen: dict[str, Any]) -> tuple[Candidate, Examples]:
    """A candidate ready to be fitted, and what to fit it on. Parameters in `chosen` are not chosen again."""
    settings, table = plan.settings, plan.table("training")
    if len(table) < 2:
        raise InputError(
            f"Too few rows follow {settings.lags} evenly spaced ones to learn from. Lower `lags`."
        )
    labels = [] if settings.is_regression else _labels(plan, table)
    encoding = fit_encoding(table, settings)
    forest = new_forest(settings, encoding, settings.n_jobs)
    candidate = Candidate(
        plan, "full training", forest, encoding, labels, table.index.to_numpy(), dict(chosen), []
    )
    X, y = encode(table, encoding), plan.targets(table, labels)
    _screen(candidate, table, y)
    if settings.eliminate:
        X = _eliminate(candidate, X, y)
    if settings.max_features is None and not chosen:
        best, candidate.curves["Features tried at a split"] = choose_feature_count(candidate.forest, X, y)
        candidate.chosen["max_features"] = best
    candidate.forest.set_params(**candidate.chosen)
    if not (settings.is_regression or settings.min_samples_leaf or chosen):
        _bound_the_trees(candidate, X, y)
    return candidate, Examples(X, y)


def _labels(plan: Plan, table: pd.DataFrame) -> list[str]:
    """Old labels keep their order, and new ones follow."""
    published, present = plan.draft.published(), set(plan.classes.iloc[table.index].unique())
    old = renamed(pd.Series(published.labels if published else [], dtype="str"), plan.settings.labels)
    return [label for label in dict.fromkeys([*old, *sorted(present)]) if label in present]


def _screen(candidate: Candidate, table: pd.DataFrame, y: np.ndarray) -> None:
    plan, some = candidate.plan, thinned(len(table), _SCREENED_ROWS)
    if not plan.window and (leaks := giveaways(table.iloc[some], y[some], plan.settings.is_regression)):
        candidate.notices.append(
            f"The column {listed(leaks)} gives the target away on its own. "
            "If a device will not have it, leave it out with --ignore."
        )
    if not plan.window:
        candidate.notices += [
            f"Holdout: {text}" for text in value_notices(plan.table("holdout"), candidate.encoding)
        ]


def _bound_the_trees(candidate: Candidate, X: np.ndarray, y: np.ndarray) -> None:
    """A million noisy rows would grow a file of gigabytes. Larger leaves give up little but the noise."""
    size = 1
    while 2 * len(y) > MOST_NODES_A_TREE * size:
        trial = clone(candidate.forest).set_params(n_estimators=1, min_samples_leaf=size).fit(X, y)
        if len(trial.trees_.nodes) <= MOST_NODES_A_TREE:
            break
        size = int(np.ceil(size * len(trial.trees_.nodes) / MOST_NODES_A_TREE))
    if size > 1:
        candidate.chosen["min_samples_leaf"] = size
        candidate.forest.set_params(min_samples_leaf=size)
        candidate.notices.append(
            f"Leaves have at least {size} rows, to keep the file small. Set min_samples_leaf to choose."
        )


def _eliminate(candidate: Candidate, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Drop the inputs that have no feature left, so that a device is no longer asked for them."""
    plan, encoding = candidate.plan, candidate.encoding
    selector = OOBFeatureSelector(candidate.forest).fit(X, y)
    behind = np.array([each.name for each in encoding.feature_inputs], object)
    kept = set(behind[selector.get_support()])
    dropped = [name for name in encoding.input_names if name not in kept]
    encoding.numeric_inputs = [each for each in encoding.numeric_inputs if each.name in kept]
    encoding.text_inputs = [each for each in encoding.text_inputs if each.name in kept]
    used = set(map(column_behind, kept)) if plan.window else kept
    candidate.eliminated = [name for name in plan.columns.names if name not in used]
    candidate.forest = new_forest(plan.settings, encoding, plan.settings.n_jobs)
    candidate.curves["Features kept by elimination"] = selector.curve_
    if dropped:
        candidate.notices.append(f"Elimination dropped {listed(dropped)}.")
    return X[:, [name in kept for name in behind]]

"""Other regressors, each tuned on the training rows for the same processor time, on one thread."""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import ParameterSampler, train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import Split

_MOST_ROUNDS, _PATIENCE = 2000, 50
_MOST_TRIALS = 200


class Peer(NamedTuple):
    """`first` holds sound settings, which are tried before the random draws from `space`."""

    build: Callable[..., Any]
    first: list[dict[str, Any]]
    space: dict[str, Any]
    count_rounds: Callable[[Any, Split], int] | None = None  # fits a booster, and stops it early


def _xgboost(**settings: Any) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_jobs=1, random_state=0, **settings)


def _xgboost_rounds(model: Any, rows: Split) -> int:
    model.set_params(n_estimators=_MOST_ROUNDS, early_stopping_rounds=_PATIENCE)
    model.fit(rows.X_train, rows.y_train, eval_set=[(rows.X_test, rows.y_test)], verbose=False)
    return model.best_iteration + 1


def _lightgbm(**settings: Any) -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(n_jobs=1, random_state=0, verbose=-1, subsample_freq=1, **settings)


def _lightgbm_rounds(model: Any, rows: Split) -> int:
    model.set_params(n_estimators=_MOST_ROUNDS, early_stopping_round=_PATIENCE)
    return model.fit(rows.X_train, rows.y_train, eval_set=[(rows.X_test, rows.y_test)]).best_iteration_


def _cubist(**settings: Any) -> Any:
    from cubist import Cubist

    # Cubist rounds its coefficients to a few decimal places, so it too gets standardised numbers.
    return _standardised(Cubist(random_state=0, **settings))


def _mlp(**settings: Any) -> Any:
    fixed = {"early_stopping": True, "n_iter_no_change": 20, "tol": 1e-7, "max_iter": 400}
    return _standardised(MLPRegressor(random_state=0, **fixed | settings))


def _standardised(model: Any) -> Any:
    return TransformedTargetRegressor(make_pipeline(StandardScaler(), model), transformer=StandardScaler())


_BOOSTING = {
    "learning_rate": loguniform(0.02, 0.2),
    "subsample": uniform(0.5, 0.5),
    "colsample_bytree": uniform(0.5, 0.5),
    "reg_lambda": loguniform(0.01, 30),
}
PEERS = {
    "XGBoost": Peer(
        _xgboost,
        [{"learning_rate": 0.05, "max_depth": 6, "subsample": 0.8}],
        _BOOSTING | {"max_depth": randint(2, 11), "min_child_weight": loguniform(1, 30)},
        _xgboost_rounds,
    ),
    "LightGBM": Peer(
        _lightgbm,
        [{"learning_rate": 0.05}, {"learning_rate": 0.05, "linear_tree": True, "linear_lambda": 0.1}],
        _BOOSTING
        | {
            "num_leaves": [4, 8, 16, 32, 64, 128],
            "min_child_samples": [3, 5, 10, 20, 50],
            "linear_tree": [False, True],
            "linear_lambda": loguniform(0.001, 10),
        },
        _lightgbm_rounds,
    ),
    "Cubist": Peer(
        _cubist,
        [{"n_committees": 10}, {"n_committees": 10, "neighbors": 5}],
        {"n_committees": [1, 5, 20, 50], "neighbors": [None, None, 1, 3, 5, 9], "n_rules": [5, 30, 500, 500]},
    ),
    "MLP": Peer(
        _mlp,
        [{"hidden_layer_sizes": (64, 64), "learning_rate_init": 0.003, "alpha": 0.01}],
        {
            "hidden_layer_sizes": [(32,), (128,), (32, 32), (64, 64), (128, 128), (64, 64, 64)],
            "activation": ["relu", "tanh"],
            "learning_rate_init": loguniform(5e-4, 1e-2),
            "alpha": loguniform(1e-5, 3),
        },
    ),
}


def tuned_prediction(name: str, split: Split, in_time: bool, seconds: float) -> tuple[np.ndarray, int]:
    """The test rows' predictions, and the number of settings tried.

    Settings are scored on a fifth of the training rows: the last fifth, if they are in time order. Trials
    start until `seconds` are spent. The best settings are then fitted to all the training rows.
    """
    peer, trials = PEERS[name], []
    rows = Split(
        *train_test_split(split.X_train, split.y_train, test_size=0.2, shuffle=not in_time, random_state=0)
    )
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        for settings in [*peer.first, *ParameterSampler(peer.space, _MOST_TRIALS, random_state=0)]:
            model = peer.build(**settings)
            if peer.count_rounds:
                settings = settings | {"n_estimators": peer.count_rounds(model, rows)}
            else:
                model.fit(rows.X_train, rows.y_train)
            trials.append((root_mean_squared_error(rows.y_test, model.predict(rows.X_test)), settings))
            if time.process_time() - began > seconds:
                break
        best = peer.build(**min(trials, key=lambda trial: trial[0])[1])
        return best.fit(split.X_train, split.y_train).predict(split.X_test), len(trials)

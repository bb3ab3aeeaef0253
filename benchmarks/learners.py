"""Ways to take in one batch of classes after another: ours, and the peers'."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.preprocessing import MinMaxScaler

from benchmarks.datasets import Split
from regrow import IncrementalExtraTreesClassifier

TREES = 100
SMALL_BUFFER = {"replay_ratio": 0.3, "replay_min_per_class": 10}

Batches = Sequence[np.ndarray]


class Outcome(NamedTuple):
    predicted: np.ndarray
    seconds: float  # of processor time, to take in the last batch
    nodes: int


Learner = Callable[[Split, Batches, int], Outcome]


def class_batches(y: np.ndarray, seed: int) -> Batches:
    """Row numbers: half the classes, then the rest one at a time."""
    classes = np.random.default_rng(seed).permutation(np.unique(y))
    half = len(classes) // 2
    return [np.flatnonzero(np.isin(y, some)) for some in [classes[:half], *classes[half:]]]


def timed(call: Callable[..., object], *arguments: Any) -> float:
    began = time.process_time()
    call(*arguments)
    return time.process_time() - began


def count_nodes(forest: Any) -> int:
    if hasattr(forest, "trees_"):
        return len(forest.trees_.nodes)
    return sum(tree.tree_.node_count for tree in forest.estimators_)


def intelex_forest(**settings: Any) -> Any:
    from sklearnex.ensemble import ExtraTreesClassifier

    return ExtraTreesClassifier(**settings)


class YdfForest:
    """Yggdrasil's random forest, grown in full like the others. It has no extra trees."""

    def __init__(self, n_jobs: int, random_state: int) -> None:
        self.threads, self.seed = n_jobs, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "YdfForest":
        import ydf

        learner = ydf.RandomForestLearner(
            label="y",
            num_trees=TREES,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            num_threads=self.threads,
            random_seed=self.seed,
        )
        self.model = learner.train({"X": X.astype(np.float32), "y": y}, verbose=0)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict({"X": X.astype(np.float32)}, num_threads=self.threads)

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        labels = np.array(self.model.label_classes(), int)
        return float(np.mean(labels[self.predict_proba(X).argmax(axis=1)] == y))


def increments(data: Split, batches: Batches, seed: int, **settings: Any) -> Outcome:
    forest = IncrementalExtraTreesClassifier(TREES, random_state=seed, **settings)
    seconds = [timed(forest.partial_fit, data.X_train[rows], data.y_train[rows]) for rows in batches]
    return Outcome(forest.predict(data.X_test), seconds[-1], count_nodes(forest))


def retrain(make: Callable[..., Any], data: Split, batches: Batches, seed: int, **settings: Any) -> Outcome:
    forest = make(n_estimators=TREES, random_state=seed, n_jobs=1, **settings)
    rows = np.sort(np.concatenate(batches))
    seconds = timed(forest.fit, data.X_train[rows], data.y_train[rows])
    return Outcome(forest.predict(data.X_test), seconds, count_nodes(forest))


def replayed(y: np.ndarray, batches: Batches, seed: int) -> np.ndarray:
    """The rows of these batches that a small buffer holds."""
    rows = np.concatenate(batches)
    keeper = IncrementalExtraTreesClassifier(1, random_state=seed, **SMALL_BUFFER)
    return rows[keeper.fit(np.zeros((len(rows), 1)), y[rows]).replay_.positions]


def retrain_on_buffer(data: Split, batches: Batches, seed: int, **settings: Any) -> Outcome:
    buffer = replayed(data.y_train, batches[:-1], seed)
    return retrain(ExtraTreesClassifier, data, [buffer, batches[-1]], seed, **settings)


def add_trees(data: Split, batches: Batches, seed: int, **settings: Any) -> Outcome:
    """Old trees stay as they are. Each batch adds a fifth as many, grown on it and a small buffer."""
    votes, nodes = np.zeros((len(data.X_test), data.y_train.max() + 1)), 0
    for done, rows in enumerate(batches):
        if done:
            rows = np.concatenate([replayed(data.y_train, batches[:done], seed), rows])
        forest = ExtraTreesClassifier(TREES // 5 if done else TREES, random_state=seed + done, **settings)
        seconds = timed(forest.fit, data.X_train[rows], data.y_train[rows])
        votes[:, forest.classes_] += forest.n_estimators * forest.predict_proba(data.X_test)
        nodes += count_nodes(forest)
    return Outcome(votes.argmax(axis=1), seconds, nodes)


def mondrian_forest(data: Split, batches: Batches, seed: int) -> Outcome:
    from river.forest import AMFClassifier

    forest, shuffle = AMFClassifier(n_estimators=TREES, seed=seed), np.random.default_rng(seed).permutation
    scaled = MinMaxScaler().fit(data.X_train[batches[0]]).transform  # Mondrian cuts follow the units

    def learn(rows: np.ndarray) -> None:
        for readings, label in zip(
            scaled(data.X_train[rows]).tolist(), data.y_train[rows].tolist(), strict=True
        ):
            forest.learn_one(dict(enumerate(readings)), label)

    seconds = [timed(learn, shuffle(rows)) for rows in batches]
    predicted = [forest.predict_one(dict(enumerate(readings))) for readings in scaled(data.X_test).tolist()]
    return Outcome(np.array(predicted), seconds[-1], sum(tree._n_nodes for tree in forest))


REFERENCE = "scikit-learn retrain"
OURS: dict[str, Learner] = {
    "increments": increments,
    "increments, small buffer": partial(increments, **SMALL_BUFFER),
    "regrow retrain": partial(retrain, IncrementalExtraTreesClassifier),
}
PEERS: dict[str, Learner] = {
    REFERENCE: partial(retrain, ExtraTreesClassifier),
    "intelex retrain": partial(retrain, intelex_forest),
    "retrain on small buffer": retrain_on_buffer,
    "only adding trees": add_trees,
    "river AMF": mondrian_forest,
}

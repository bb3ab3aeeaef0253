"""What the two classifiers have in common."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
)

from regrow.errors import InputError
from regrow.forests import novelty
from regrow.forests.base import Forest
from regrow.forests.detail import USUAL
from regrow.forests.folds import ALL_TREES
from regrow.forests.members import Tree
from regrow.forests.nodes import Trees, Votes
from regrow.forests.voting import all_votes, out_of_bag_votes

COUNT, SHARE = Interval(Integral, 1, None, closed="left"), Interval(RealNotInt, 0, 1, closed="right")


class VotingForest(ClassifierMixin, Forest):
    """A classifier whose leaves vote."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [COUNT],
        "max_depth": [COUNT, None],
        "max_features": [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), SHARE],
        "min_samples_leaf": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "voting": [StrOptions({"soft", "hard"})],
        "class_weight": [StrOptions({"balanced", "balanced_subsample"}), dict, None],
        "bootstrap": ["boolean"],
        "max_samples": [COUNT, SHARE, None],
        "oob_score": ["boolean", callable, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _saved: ClassVar[dict[str, type]] = Forest._saved | {
        "classes_": np.ndarray,
        "votes_": Votes,
        "novelty_": novelty.Novelty,
        "novelty_threshold_": float,
    }
    _saved_if_set: ClassVar[dict[str, type]] = Forest._saved_if_set | {"oob_score_": float}
    n_outputs_ = 1

    classes_: np.ndarray
    votes_: Votes
    _novelty: novelty.Novelty | novelty.Sample
    novelty_threshold_: float
    novelty_detail = USUAL

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the votes, in the order of `classes_`."""
        return self._vote_shares(self._readings(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, which is minus infinity for a class with no votes."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def novelty_(self) -> novelty.Novelty:
        """What the training rows looked like. It is worked out on first use, which many forests never see."""
        if isinstance(self._novelty, novelty.Sample):
            self._novelty = self._novelty.described()
        return self._novelty

    @novelty_.setter
    def novelty_(self, described: novelty.Novelty) -> None:
        self._novelty = described

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def estimators_(self) -> list[Tree]:
        """The trees as they are now. Later training does not change them."""
        check_is_fitted(self)
        forest = copy.copy(self)
        gains = cache(forest._tree_gains)
        return [Tree(forest, number, gains) for number in range(self._n_trees)]

    def novelty_score(self, X: Any) -> np.ndarray:
        """How unlike the training rows each row is. Above `novelty_threshold_`, a row is unknown."""
        readings = self._readings(X)
        return novelty.score(self.novelty_, readings, self._vote_shares(readings))

    def votes_out_of_fold(self, X: Any, fold: Any) -> np.ndarray:
        """Each row's vote shares among the trees that leave out its `fold`. Fold -1 asks all the trees."""
        readings = self._readings(X)
        shares = np.empty((len(readings), len(self.classes_)), np.float32)
        for rows, trees in self._by_fold(fold, len(readings)):
            shares[rows] = self._vote_shares(readings[rows], self.trees_.only(trees))
        return shares

    def novelty_out_of_fold(self, X: Any, y: Any, fold: Any, shares: np.ndarray) -> np.ndarray:
        """The novelty scores that these training rows would get if they were fresh.

        Each fold's rows are measured against the other folds' rows, with `shares` from `votes_out_of_fold`.
        Rows of fold -1 are fresh already, so they are measured against `novelty_` and describe nothing.
        """
        readings, fold = self._readings(X), np.asarray(fold)
        check_consistent_length(readings, y, shares)
        labels, scores = pd.factorize(np.ravel(y))[0], np.empty(len(readings))
        for rows, _ in self._by_fold(fold, len(readings)):
            others = (fold != fold[rows[0]]) & (fold != ALL_TREES)
            is_fresh = fold[rows[0]] == ALL_TREES
            known = (
                self.novelty_
                if is_fresh or not others.any()
                else self._describe(readings[others], labels[others])
            )
            scores[rows] = novelty.score(known, readings[rows], shares[rows])
        return scores

    def calibrate_novelty(self, X: Any, false_alarm_rate: float = 0.01) -> Self:
        """Set `novelty_threshold_` from rows of known classes that the forest has not trained on.

        Until then, and again after any more training, only readings far from everything seen are unknown.
        """
        if not 0 <= false_alarm_rate < 1:
            raise ValueError(f"false_alarm_rate must be at least 0 and below 1, not {false_alarm_rate}.")
        scores = self.novelty_score(X) if len(X) else np.empty(0)
        self.novelty_threshold_ = novelty.threshold(scores, false_alarm_rate)
        return self

    def _keep_first(self, n: int) -> None:
        super()._keep_first(n)
        self.votes_ = self.votes_.first(self.trees_.n_leaves)
        self._forget("oob_decision_function_")

    def _tree_gains(self) -> np.ndarray:
        """What each column's splits gained, as trees by columns."""
        raise NotImplementedError

    def _validate_params(self) -> None:
        super()._validate_params()
        for name in "oob_score", "max_samples":
            if getattr(self, name) and not self.bootstrap:
                raise InputError(f"{name} needs bootstrap samples: set bootstrap=True, or leave it out.")

    def _row_weights(self, sample_weight: Any, X: np.ndarray) -> np.ndarray:
        return _check_sample_weight(sample_weight, X, dtype=np.float32, ensure_non_negative=True)

    @contextmanager
    def _progress(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        if self.verbose:
            seconds = time.perf_counter() - started
            print(f"Trained {self._n_trees} trees, with {self.trees_.n_leaves:,} leaves, in {seconds:.2f} s.")

    def _score_out_of_bag(self, readings: np.ndarray, labels: np.ndarray) -> None:
        """A row that every tree saw has NaN for its shares, and no part in the score."""
        votes = self._out_of_bag_votes(readings).astype(np.float64)
        with np.errstate(invalid="ignore"):
            self.oob_decision_function_ = votes / votes.sum(axis=1, keepdims=True)
        judged = votes.any(axis=1)
        truth, answers = labels[judged], votes.argmax(axis=1)[judged]
        if not judged.any():
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = float(self.oob_score(self.classes_[truth], self.classes_[answers]))
        else:
            self.oob_score_ = float(np.mean(truth == answers))

    def _out_of_bag_votes(self, readings: np.ndarray) -> np.ndarray:
        """The votes on the training rows, from only the trees that never saw each."""
        return out_of_bag_votes(
            self.trees_, self.votes_, len(self.classes_), readings, self.out_of_bag, self.n_jobs
        )

    def _describe(self, readings: np.ndarray, labels: np.ndarray) -> novelty.Novelty:
        bounds, nodes = novelty.bounds_of(readings), len(self.trees_.nodes)
        return novelty.Sample.of(readings, labels, bounds, nodes, self.novelty_detail).described()

    def _vote_shares(self, readings: np.ndarray, trees: Trees | None = None) -> np.ndarray:
        trees = self.trees_ if trees is None else trees
        totals = all_votes(trees, self.votes_, len(self.classes_), readings, self.n_jobs)
        return np.divide(totals, len(trees.starts) - 1, dtype=np.float64)

"""The estimator."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from regrow.errors import InputError
from regrow.forests import novelty
from regrow.forests.counts import at_least, how_many
from regrow.forests.extra_trees.increment import draw_bootstrap
from regrow.forests.extra_trees.labels import with_declared
from regrow.forests.extra_trees.renewal import SizeLimit, renewed
from regrow.forests.extra_trees.replay import Quota, ReplayBuffer
from regrow.forests.extra_trees.state import CountingTrees, SplitSettings, TreeKeys
from regrow.forests.extra_trees.training import empty_trees, leaf_order, train
from regrow.forests.extra_trees.training_rows import training_rows
from regrow.forests.folds import Folds, check_trees_have_rows, checked_folds, fold_bits, sees_none
from regrow.forests.gaps import Gaps
from regrow.forests.nodes import Trees, Votes
from regrow.forests.parallel import tree_seeds, writable
from regrow.forests.pruning import pruned
from regrow.forests.purity import gini_gains
from regrow.forests.voting import leaf_votes
from regrow.forests.voting_forest import COUNT, SHARE, VotingForest
from regrow.precision import as_float32

_UNLIMITED_DEPTH = 2**62


class IncrementalExtraTreesClassifier(VotingForest):
    """Extremely randomised trees that take in new classes, and more rows of old ones, without a retrain.

    Parameters
    ----------
    n_estimators, criterion, max_depth, min_samples_split, min_samples_leaf, n_jobs
        As in scikit-learn's `ExtraTreesClassifier`. The only criterion is "gini".
    bootstrap, max_samples, oob_score, random_state, verbose
        Likewise. Bootstrap samples are drawn by `fit` only.
    max_features : as in scikit-learn, or "auto"
        "auto" rounds the square root up to a multiple of eight, as trying eight costs no more than one.
    max_leaf_nodes : int or None
        Each tree is cut back to this many leaves, after `fit` and after every `partial_fit`.
    voting : "soft" or "hard"
        A leaf votes with its class shares, or for its heaviest class alone, which takes less room in a file.
    class_weight : "balanced", dict or None
        "balanced" follows the rows seen of each class over all calls. A dict may name classes yet to come.
    majority_share : float
        A node is not split once one class holds this share of its weight.
    entropy_threshold : float
        `partial_fit` grows a leaf only when its entropy, in bits, is above this.
    replay_ratio, replay_min_per_class, replay_max_per_class
        The share of each class that `replay_` keeps, and bounds on it in rows. The upper bound wins.

    Examples
    --------
    >>> forest = IncrementalExtraTreesClassifier(random_state=0)
    >>> forest = forest.fit([[0.1], [0.2], [1.1], [1.2]], ["normal", "normal", "worn", "worn"])
    >>> forest.partial_fit([[2.1], [2.2]], ["cracked", "cracked"]).predict([[0.15], [2.15]]).tolist()
    ['normal', 'cracked']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = VotingForest._parameter_constraints | {
        "max_features": [COUNT, SHARE, StrOptions({"auto", "sqrt", "log2"}), None],
        "criterion": [StrOptions({"gini"})],
        "majority_share": [Interval(Real, 0, 1, closed="right")],
        "entropy_threshold": [Interval(Real, 0, None, closed="left")],
        "replay_ratio": [Interval(Real, 0, 1, closed="both")],
        "replay_min_per_class": [COUNT],
        "replay_max_per_class": [COUNT],
    }
    _saved: ClassVar[dict[str, type]] = VotingForest._saved | {
        "size_limit_": SizeLimit,
        "leaf_counts_": np.ndarray,
        "replay_": ReplayBuffer,
        "seeds_": np.ndarray,
    }
    _saved_if_set: ClassVar[dict[str, type]] = VotingForest._saved_if_set | {
        "bootstrap_rows_": int,
        "bootstrap_draws_": int,
        "folds_": Folds,  # kept for `out_of_bag`, and so only with `bootstrap_rows_`
    }

    size_limit_: SizeLimit
    leaf_counts_: np.ndarray  # the rows behind each of `votes_`
    replay_: ReplayBuffer
    seeds_: np.ndarray

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_features: int | float | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        voting: str = "soft",
        majority_share: float = 1.0,
        entropy_threshold: float = 0.0,
        class_weight: str | Mapping[Any, float] | None = None,
        replay_ratio: float = 0.3,
        replay_min_per_class: int = 500,
        replay_max_per_class: int = 10_000,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: bool | Callable | None = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.voting = voting
        self.majority_share = majority_share
        self.entropy_threshold = entropy_threshold
        self.class_weight = class_weight
        self.replay_ratio = replay_ratio
        self.replay_min_per_class = replay_min_per_class
        self.replay_max_per_class = replay_max_per_class
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, folds: Folds | None = None) -> Self:
        """Grow a new forest, forgetting anything learned before. With `folds`, each tree leaves one out."""
        return self._fit(X, y, sample_weight, None, folds)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None, *, folds: Folds | None = None
    ) -> Self:
        """Learn more rows, of any classes. The first call is a `fit`.

        `classes` is never needed. It gives each label that it lists a column of `predict_proba` from now on.
        `folds` covers the new rows only. Without it, every tree trains on them.
        """
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes, folds)
        X, y, weights = self._checked(X, y, sample_weight, reset=False)
        if self.n_estimators != len(self.seeds_):
            raise ValueError(f"The forest has {len(self.seeds_)} trees: call fit to change n_estimators.")
        folds = None if folds is None else checked_folds(folds, len(X))
        if folds is not None and folds.total != getattr(self, "n_folds_", folds.total):
            raise InputError(f"The forest has {self.n_folds_} folds: call fit to change to {folds.total}.")
        classes, moved, labels = with_declared(self.classes_, y, classes)
        forest, before = self._counting_trees(), self.replay_.renumbered(moved, len(classes))
        if moved[-1] != len(moved) - 1:
            forest = forest._replace(classes=moved.take(forest.classes))
        values = as_float32(X, self.offsets_)
        gaps = self.gaps_.extended(values)
        before = before._replace(readings=gaps.widened(before.readings))
        with self._progress():
            self._learn(
                forest, classes, gaps, before, (writable(gaps.closed(values)), labels, weights), folds
            )
        self._forget("bootstrap_rows_", "bootstrap_draws_", "folds_", "oob_score_", "oob_decision_function_")
        return self

    def cut_back(self, max_leaf_nodes: int) -> Self:
        """A copy whose trees are as they would be with this `max_leaf_nodes`. It has no out-of-bag score."""
        check_is_fitted(self)
        smaller = copy.copy(self).set_params(max_leaf_nodes=max_leaf_nodes)
        smaller._validate_params()
        weights = self._class_weights(self.classes_, self.replay_)
        smaller.trees_, smaller.votes_, smaller.leaf_counts_ = smaller._finished(
            self._counting_trees(), weights
        )
        smaller._forget("oob_score_", "oob_decision_function_")
        return smaller

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        """Take back the state that `to_arrays` gave."""
        # Before there were folds, every tree saw every buffered row, and the size limit had another name.
        older = {name.replace("allowance_.", "size_limit_."): array for name, array in arrays.items()}
        older.setdefault("replay_.left_out", np.zeros(len(arrays["replay_.labels"]), np.uint32))
        if "bootstrap_rows_" in older:
            older.setdefault("bootstrap_draws_", older["bootstrap_rows_"])
        return super().restore(Gaps.unflagged_arrays(older["novelty_.centre"]) | older)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the Gini gain, averaged over the trees."""
        check_is_fitted(self)
        gains = self._tree_gains()
        gains = gains[gains.any(axis=1)]
        return (gains / gains.sum(axis=1, keepdims=True)).sum(axis=0) / max(len(gains), 1)

    def out_of_bag(self, tree: int) -> np.ndarray:
        """Which of the rows given to `fit` this tree did not see."""
        check_is_fitted(self)
        if not hasattr(self, "bootstrap_rows_"):
            raise ValueError("Rows are out of bag only after fit with bootstrap=True, until a partial_fit.")
        times = np.empty(self.bootstrap_rows_, np.float32)
        draw_bootstrap(self.seeds_[[tree]], self.bootstrap_draws_, times)
        return (times == 0) | (hasattr(self, "folds_") and self.folds_.unseen_by(tree))

    def _fit(self, X: Any, y: Any, sample_weight: Any, declared: Any, folds: Folds | None) -> Self:
        self._forget(*self._saved, *self._saved_if_set, "oob_decision_function_", "_novelty")
        X, y, weights = self._checked(X, y, sample_weight, reset=True)
        classes, _, labels = with_declared(y[:0], y, declared)
        self.seeds_ = tree_seeds(self.random_state, self.n_estimators)
        readings = self._learn_readings(X)
        forest, nothing = empty_trees(self.n_estimators), ReplayBuffer.empty(readings.shape[1], len(classes))
        folds = None if folds is None else checked_folds(folds, len(X))
        with self._progress():
            self._learn(forest, classes, self.gaps_, nothing, (readings, labels, weights), folds)
        if self.bootstrap:
            self.bootstrap_rows_, self.bootstrap_draws_ = len(X), how_many(self.max_samples, len(X))
            if folds is not None:
                self.folds_ = folds
        if self.oob_score:
            self._score_out_of_bag(readings, labels)
        return self

    def _tree_gains(self) -> np.ndarray:
        weights = np.maximum(self._class_weights(self.classes_, self.replay_), 1e-30)
        counts = self.votes_._replace(weights=self.leaf_counts_)
        return self._by_column(gini_gains(self.trees_, counts, weights, len(self._reading_columns())))

    def _keep_first(self, n: int) -> None:
        nodes_before = len(self.trees_.nodes)
        super()._keep_first(n)
        self.seeds_, self.leaf_counts_ = self.seeds_[:n], self.leaf_counts_[: len(self.votes_.weights)].copy()
        allowed = int(self.size_limit_.nodes) * len(self.trees_.nodes) // nodes_before
        self.size_limit_ = self.size_limit_._replace(nodes=allowed)
        self._forget("oob_score_")

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[np.ndarray, ...]:
        self._validate_params()
        plain_labels = type(y) is np.ndarray and y.dtype.kind in "iU" and y.ndim == 1
        plain = self._plain_matrix(X) if plain_labels and not reset else None
        if plain is not None and len(plain) == len(y) > 0:
            X = plain
        else:
            X, y = self._validated(X, y, reset=reset)
        if y.dtype.kind not in "iubU":
            check_classification_targets(y)
        return X, y, self._row_weights(sample_weight, X)

    def _learn(
        self,
        forest: CountingTrees,
        classes: np.ndarray,
        gaps: Gaps,
        before: ReplayBuffer,
        fresh: tuple[np.ndarray, np.ndarray, np.ndarray],
        folds: Folds | None,
    ) -> None:
        """Nothing is stored until all is worked out, so an interrupted call leaves the forest as it was."""
        # Without folds no row has a bit set, so it is as if there were one fold with no rows.
        folds = folds or Folds(getattr(self, "n_folds_", 1), np.zeros(len(fresh[0]), np.uint32))
        mixed = before.extended(*fresh, folds.left_out)
        class_weights = self._class_weights(classes, mixed)
        training = training_rows(before, mixed, class_weights)
        if before.stream_length == 0:
            check_trees_have_rows(training.left_out[training.counts > 0], folds.total, self.n_estimators)
        seeds = self.seeds_ + np.uint64(before.stream_length)
        keys = TreeKeys(seeds, fold_bits(np.arange(len(seeds)), folds.total))
        settings = self._split_settings(class_weights, mixed, first=before.stream_length == 0)
        forest = train(forest, keys, training, settings, self.n_jobs)
        quota = Quota(self.replay_ratio, self.replay_min_per_class, self.replay_max_per_class)
        replay = mixed.sampled(quota, before, partial(leaf_order, forest), np.random.default_rng(seeds[0]))
        size_limit = getattr(self, "size_limit_", SizeLimit()).after(forest, replay, quota.at_most)
        renewable = ~sees_none(replay.left_out[class_weights[replay.labels] > 0], keys.fold_bits)
        if len(overgrown := size_limit.overgrown(forest, renewable)):
            afresh = self._split_settings(class_weights, replay, first=True)
            forest = renewed(forest, overgrown, replay, class_weights, keys, afresh)
            size_limit = size_limit.covering(forest, overgrown)
        trees, votes, counts = self._finished(forest, class_weights)
        self._novelty = self._novelty_sample(gaps, before, mixed, len(trees.nodes))
        self.novelty_threshold_ = novelty.CEILING
        self.size_limit_, self.gaps_ = size_limit, gaps
        if folds.total > 1:
            self.n_folds_ = folds.total
        self.classes_, self.replay_, self.leaf_counts_ = classes, replay, counts
        self.trees_, self.votes_ = trees, votes

    def _finished(self, forest: CountingTrees, class_weights: np.ndarray) -> tuple[Trees, Votes, np.ndarray]:
        """The trees within their bound, their votes, and the rows behind each vote."""
        weights = np.maximum(class_weights, 1e-30)
        trees, counts = pruned(Trees(*forest[:2]), Votes(*forest[2:]), weights, self.max_leaf_nodes)
        return trees, leaf_votes(counts, weights, len(self.seeds_), self.voting == "hard"), counts.weights

    def _novelty_sample(
        self, gaps: Gaps, before: ReplayBuffer, mixed: ReplayBuffer, nodes: int
    ) -> novelty.Sample:
        readings, labels, counted = mixed.readings, mixed.labels, mixed.sample_weights > 0
        if not counted.all():
            readings, labels = readings[counted], labels[counted]
        fresh = readings[len(before.labels) :]
        seen = np.vstack([gaps.widened(self._novelty.bounds), fresh]) if before.stream_length else fresh
        return novelty.Sample.of(readings, labels, novelty.bounds_of(seen), nodes, self.novelty_detail)

    def _counting_trees(self) -> CountingTrees:
        return CountingTrees(*self.trees_, self.votes_.starts, self.votes_.classes, self.leaf_counts_)

    def _split_settings(self, class_weights: np.ndarray, rows: ReplayBuffer, first: bool) -> SplitSettings:
        n_rows, n_readings = rows.readings.shape
        tried = self._how_many_readings(self.max_features, n_readings)
        return SplitSettings(
            max_depth=int(self.max_depth or _UNLIMITED_DEPTH),
            # An increment has few splits to say what is new with, so it tries more features for each.
            max_features=tried if first else max(8, 2 * tried),
            min_samples_split=at_least(self.min_samples_split, n_rows),
            min_samples_leaf=at_least(self.min_samples_leaf, n_rows),
            majority_share=float(self.majority_share),
            entropy_threshold=float(self.entropy_threshold),
            draws=how_many(self.max_samples, n_rows) if self.bootstrap and first else 0,
            uneven_weights=bool(class_weights.max() >= 4 * class_weights[class_weights > 0].min()),
        )

    def _class_weights(self, classes: np.ndarray, seen: ReplayBuffer) -> np.ndarray:
        if isinstance(self.class_weight, str):
            totals = seen.class_totals
            return np.divide(totals.max(), totals, out=np.zeros(len(totals)), where=totals > 0)
        given = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        weights = np.array([given.get(label, 1) for label in classes.tolist()], np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must hold finite numbers from zero up, not {given}.")
        return weights

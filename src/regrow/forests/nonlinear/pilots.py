"""Small trial forests, which show what error a choice of settings would give on rows that it never saw."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from regrow.forests.folds import Folds
from regrow.forests.nonlinear.collinear import Pair, without_repeats
from regrow.forests.nonlinear.ensemble import GrowthPlan, grow
from regrow.forests.nonlinear.inputs import Inputs
from regrow.forests.nonlinear.ridge import Data
from regrow.forests.nonlinear.scaling import evenly_spaced
from regrow.forests.nonlinear.screening import Ranking, rank_columns
from regrow.forests.nonlinear.soft import DIRECTIONS, SoftTrees, depth_for, soft_tree
from regrow.forests.nonlinear.views import Rules, View
from regrow.forests.parallel import map_shares

NO_SLOPES = 1e6  # a penalty this firm would leave them at next to nothing

_TREES_A_FOLD, _SEEN_ROWS = 4, 6000
# Folds are tried until this many rows have judged, but there are limits to their number.
_JUDGED_ROWS, _FEWEST_FOLDS, _MOST_FOLDS = 3000, 2, 5
# A single tree's wildest errors, beyond this many times the usual one, would drown any comparison.
_WILD_ERROR = 4
# Pilots see targets held to this many standard deviations, so that one wild row does not decide for all.
_WILD = 10


class Training(NamedTuple):
    """What a forest is fitted to, and how."""

    data: Data
    inputs: Inputs
    pairs: list[Pair]
    rules: Rules
    seeds: np.ndarray  # one a tree
    n_jobs: int | None

    @property
    def columns(self) -> np.ndarray:
        """Those that vary. A leaf model needs one, even if none does."""
        varying = np.flatnonzero(self.inputs.scaling.high > self.inputs.scaling.low)
        return varying if len(varying) else np.arange(1)


class Choice(NamedTuple):
    alpha: float
    min_leaf: int
    n_columns: int
    n_soft_columns: int = 0
    repeats: bool = True  # whether leaf models read both columns of a collinear pair
    oblique: bool = False
    softness: float = 0.0

    @property
    def needs_soft_trees(self) -> bool:
        return self.oblique or self.softness > 0

    def applied_to(self, rules: Rules) -> Rules:
        return rules._replace(alpha=self.alpha, min_leaf=self.min_leaf)


class Change(NamedTuple):
    """In the mean squared error, as a ratio."""

    ratio: float
    standard_error: float
    absolute_ratio: float  # the same for the mean absolute error


class Fold:
    """What is learned without one fold's rows. Each part is worked out when first needed."""

    def __init__(self, training: Training, unseen: np.ndarray, seed: int) -> None:
        self.training, self.seed = training, seed
        self.seen, self.unseen = np.flatnonzero(~unseen), np.flatnonzero(unseen)
        self._soft_trees: dict[int, SoftTrees] = {}
        self._plans: dict[Choice, GrowthPlan] = {}  # the latest, which serves any penalty and leaf size

    @cached_property
    def ranking(self) -> Ranking:
        training = self.training
        return rank_columns(training.data, self.seen, training.inputs, training.columns, self.seed)

    def best_columns(self, count: int) -> np.ndarray:
        return self.ranking.best(count) if count < len(self.training.columns) else self.training.columns

    def soft_tree(self, choice: Choice) -> SoftTrees:
        if (count := choice.n_soft_columns) not in self._soft_trees:
            training, inputs = self.training, self.training.inputs.only(self.best_columns(count))
            depth = depth_for(len(training.data.targets), training.rules.max_depth, training.rules.max_leaves)
            self._soft_trees[count] = soft_tree(training.data, self.seen, inputs, depth, self.seed)
        return self._soft_trees[count]

    def view(self, choice: Choice) -> View:
        columns, soft = self.best_columns(choice.n_columns), SoftTrees.none()
        if choice.needs_soft_trees:
            soft = self.soft_tree(choice)
            soft = soft._replace(
                n_directions=choice.oblique * min(DIRECTIONS, soft.n_splits), share=choice.softness
            )
        if choice.alpha >= NO_SLOPES and self.training.rules.regressor is None:
            return View(columns, columns[:0], soft)
        return View(
            columns, columns if choice.repeats else without_repeats(columns, self.training.pairs), soft
        )

    @cached_property
    def sample(self) -> tuple[Data, int]:
        """The rows that pilots train on, and then those that judge them; and the number of the former."""
        seen = evenly_spaced(self.seen, _SEEN_ROWS)
        data = self.training.data.at(np.r_[seen, evenly_spaced(self.unseen, _JUDGED_ROWS)])
        return data._replace(targets=data.targets.clip(-_WILD, _WILD)), len(seen)

    def soft_error(self, choice: Choice) -> float:
        """The soft tree's own squared errors on the judged rows, added up."""
        (data, n_seen), soft = self.sample, self.soft_tree(choice)
        answers = soft.starts(0, self.training.inputs.only(soft.columns).read(data.readings[n_seen:]))
        return float(np.sum(((answers - data.targets[n_seen:]) * data.roots[n_seen:]) ** 2))

    def errors(self, choice: Choice, view_of: "Fold") -> np.ndarray:
        """Each pilot tree's weighted errors on the judged rows."""
        (data, n_seen), key = self.sample, choice._replace(alpha=choice.alpha >= NO_SLOPES, min_leaf=0)
        if key not in self._plans:
            rules = self.training.rules._replace(regressor=None)
            self._plans = {key: view_of.view(choice).plan(data, self.training.inputs, rules)}
        plan = self._plans[key]
        plan = plan._replace(settings=plan.settings._replace(alpha=choice.alpha, min_leaf=choice.min_leaf))
        readings, targets, roots = (part[n_seen:] for part in plan.data)
        inputs = plan.inputs(readings)
        trees = (grow(plan, np.arange(n_seen), self.seed + tree)[0] for tree in range(_TREES_A_FOLD))
        return np.array([(tree.sums(readings, inputs)[:, 0] - targets) * roots for tree in trees])


class Pilots:
    """Trials on a set of folds."""

    def __init__(self, training: Training, folds: Folds, lender: "Pilots | None" = None) -> None:
        """A `lender`'s rankings of the columns are used, to save time where they cannot mislead."""
        seed = int(training.seeds[0]) // 2
        self.training = training
        self.folds = [
            Fold(training, folds.unseen_by(k), seed + _TREES_A_FOLD * k) for k in range(folds.total)
        ]
        self._lenders = lender.folds if lender else self.folds
        judging = [k for k, fold in enumerate(self.folds) if len(fold.unseen)]
        wanted = _MOST_FOLDS if lender else np.ceil(_JUDGED_ROWS * folds.total / len(training.data.targets))
        self._judging = evenly_spaced(
            np.array(judging, int), int(np.clip(wanted, _FEWEST_FOLDS, _MOST_FOLDS))
        )
        self._errors: dict[Choice, list[np.ndarray]] = {}

    def __bool__(self) -> bool:
        return len(self._judging) > 0

    def error(self, choice: Choice) -> float:
        """The mean squared error to expect of the whole forest."""
        return float(self._losses(np.hstack(self._errors_by_fold(choice))).mean())

    def change(self, old: Choice, new: Choice) -> Change:
        errors = np.array([np.hstack(self._errors_by_fold(choice)) for choice in (old, new)])
        limit = _WILD_ERROR * np.sqrt(np.mean(errors**2, axis=(1, 2)).min())
        before, after = map(self._losses, errors.clip(-limit, limit))
        if before.mean() <= 0:
            return Change(1.0 if np.array_equal(*errors) else np.inf, 0.0, 1.0)
        standard_error = np.std(after - before) / len(before) ** 0.5 / before.mean()
        sizes = abs(errors.mean(axis=1)).mean(axis=1)
        return Change(after.mean() / before.mean(), standard_error, sizes[1] / sizes[0])

    def soft_handicap(self, choice: Choice, n_folds: int = _MOST_FOLDS) -> float:
        """The squared error of the first few folds' soft trees, over that of their hard trees."""
        folds, n_jobs = [self.folds[k] for k in self._judging[:n_folds]], self.training.n_jobs
        soft = map_shares(lambda share: sum(folds[k].soft_error(choice) for k in share), len(folds), n_jobs)
        hard = self._losses(np.hstack(self._errors_by_fold(choice)[:n_folds])).sum()
        return sum(soft) / hard if hard > 0 else np.inf

    def views(self, choice: Choice) -> list[View]:
        folds = self.folds[: len(self.training.seeds)]
        shares = map_shares(
            lambda share: [folds[k].view(choice) for k in share], len(folds), self.training.n_jobs
        )
        return [view for share in shares for view in share]

    def _errors_by_fold(self, choice: Choice) -> list[np.ndarray]:
        def errors(share: np.ndarray) -> list[np.ndarray]:
            return [self.folds[k].errors(choice, self._lenders[k]) for k in self._judging[share]]

        if not choice.needs_soft_trees:
            choice = choice._replace(n_soft_columns=0)
        if choice not in self._errors:
            shares = map_shares(errors, len(self._judging), self.training.n_jobs)
            self._errors[choice] = [fold for share in shares for fold in share]
        return self._errors[choice]

    def _losses(self, errors: np.ndarray) -> np.ndarray:
        """Each row's squared error, from a few trees', less the part that is due to their being few."""
        return errors.mean(axis=0) ** 2 - errors.var(axis=0, ddof=1) * (
            1 / len(errors) - 1 / len(self.training.seeds)
        )

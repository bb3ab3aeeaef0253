"""Splits, gains, votes and out-of-bag errors against a plain, slow reading of the method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr
from sklearn.utils.class_weight import compute_sample_weight

from regrow import ID3ForestClassifier
from regrow.forests.nodes import vote_steps

CLOSE = 1e-8


@st.composite
def forests(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    rows, sizes = draw(st.integers(8, 60)), draw(st.lists(st.integers(1, 9), min_size=1, max_size=4))
    X = random.integers(sizes, size=(rows, len(sizes))).astype(float)
    categorical = [column for column in range(len(sizes)) if draw(st.booleans())]
    if draw(st.booleans()):
        X = np.c_[X, random.normal(size=rows).astype(np.float32)]
    noise = random.integers(2, size=rows) * draw(st.integers(0, 1))
    y = (X[:, 0] + X[:, len(sizes) - 1] ** 2 + noise).astype(int) % draw(st.integers(2, 4))
    forest = ID3ForestClassifier(
        n_estimators=2,
        criterion=draw(st.sampled_from(["entropy", "gain_ratio"])),
        many_way=draw(st.booleans()),
        categorical_features=categorical,
        max_features=None,
        max_samples=draw(st.sampled_from([None, 0.6])),
        max_depth=draw(st.sampled_from([None, None, 2])),
        min_samples_leaf=draw(st.sampled_from([1, 1, 3])),
        voting=draw(st.sampled_from(["soft", "hard"])),
        class_weight=draw(st.sampled_from([None, "balanced"])),
        random_state=draw(st.integers(0, 99)),
    )
    return forest.fit(X, y), X, np.unique(y, return_inverse=True)[1]


def entropy(totals):
    return entr(totals / totals.sum(axis=-1, keepdims=True)).sum(axis=-1)


class Reference:
    """Follows one tree with its bootstrap sample, and checks each node against every split it could make."""

    def __init__(self, forest, X, y, tree):
        self.forest, self.X, self.y = forest, X, y
        self.nodes = forest.trees_.nodes[forest.trees_.starts[tree] : forest.trees_.starts[tree + 1]]
        self.readings = forest._readings(X)
        self.sources = [*range(X.shape[1]), *forest.categories_.indicators()[0]]
        self.weights = compute_sample_weight(forest.class_weight, y)
        self.gains, self.visited = np.zeros(X.shape[1]), []
        self.check(0, np.repeat(np.arange(len(X)), forest.bags_.draw(tree)[0]), depth=0)
        assert sorted(self.visited) == list(range(len(self.nodes)))

    def totals(self, rows):
        return np.bincount(self.y[rows], self.weights[rows], len(self.forest.classes_))

    def measure(self, branches):
        """The information gain, and the score that the criterion gives it."""
        totals = np.array([self.totals(rows) for rows in branches])
        shares = totals.sum(axis=1) / totals.sum()
        gain = entropy(totals.sum(axis=0)) - shares @ entropy(totals)
        return gain, gain / entropy(shares) if self.forest.criterion == "gain_ratio" else gain

    def is_many_way(self, column):
        return self.forest.many_way and column in self.forest.categorical_features

    def splits(self, rows, column):
        values, order = self.X[rows, column], self.readings[rows, column]
        if self.is_many_way(column):
            found = [[rows[values == value] for value in np.unique(values)]]
        else:
            sides = [order <= value for value in np.unique(order)]
            if column in self.forest.categorical_features:
                sides += [values == value for value in np.unique(values)]
            found = [[rows[side], rows[~side]] for side in sides]
        least = self.forest.min_samples_leaf
        return [split for split in found if sum(len(branch) >= least for branch in split) > 1]

    def best(self, rows):
        """Each column's highest gain, and the score that a split with that gain is sure of."""
        best = {}
        for column in range(self.X.shape[1]):
            measures = [self.measure(split) for split in self.splits(rows, column)]
            top = max((gain for gain, _ in measures), default=0)
            if top > CLOSE:
                best[column] = top, min(score for gain, score in measures if gain > top - CLOSE)
        return best

    def branches(self, at, rows, column):
        """The nodes under the comparisons that make up one split, each with its rows."""
        self.visited.append(at)
        feature, threshold, child, _ = self.nodes[at].item()
        right = self.readings[rows, feature] > threshold
        for below, part in (child, rows[~right]), (child + 1, rows[right]):
            node = self.nodes[below]
            if self.is_many_way(column) and node["leaf"] < 0 and node["feature"] == column:
                yield from self.branches(below, part, column)
            else:
                yield below, part

    def check(self, at, rows, depth):
        best = {} if depth == self.forest.max_depth else self.best(rows)
        assert (self.nodes[at]["leaf"] < 0) == bool(best)
        if not best:
            return self.check_vote(at, rows)
        column = self.sources[self.nodes[at]["feature"]]
        branches = list(self.branches(at, rows, column))
        full = [part for _, part in branches if len(part)]
        assert len(full) == (len(set(self.X[rows, column])) if self.is_many_way(column) else 2)
        gain, score = self.measure(full)
        assert gain == pytest.approx(best[column][0], abs=CLOSE)
        assert score > max(sure for _, sure in best.values()) - CLOSE
        self.gains[column] += gain * self.weights[rows].sum()
        for below, part in branches:
            self.check(below, part, depth + 1) if len(part) else self.check_vote(below, rows)

    def check_vote(self, at, rows):
        self.visited.append(at)
        vote, totals = leaf_vote(self.forest, self.nodes[at]["leaf"]), self.totals(rows)
        assert vote.sum() == 1
        if self.forest.voting == "hard":
            assert vote.max() == 1
            assert totals[vote.argmax()] == pytest.approx(totals.max())
        else:
            assert vote == pytest.approx(totals / totals.sum(), abs=1 / vote_steps(self.forest.n_estimators))


def leaf_vote(forest, leaf):
    assert leaf >= 0
    votes = slice(*forest.votes_.starts[leaf : leaf + 2])
    return np.bincount(forest.votes_.classes[votes], forest.votes_.weights[votes], len(forest.classes_))


@settings(max_examples=60)
@given(forests())
def test_every_node_makes_the_best_split_and_importances_add_up_its_gains(case):
    forest, X, y = case
    gains = sum(Reference(forest, X, y, tree).gains for tree in range(forest.n_estimators))
    assert forest.feature_importances_ == pytest.approx(gains / (gains.sum() or 1))


@settings(max_examples=40)
@given(forests())
def test_out_of_bag_error_counts_only_the_trees_that_never_saw_a_row(case):
    forest, X, y = case
    forest.set_params(n_estimators=7).fit(X, y)
    unseen = np.array([forest.out_of_bag(tree) for tree in range(7)]).T
    wrong = [
        sum(leaf_vote(forest, leaf) for leaf in leaves[trees]).argmax() != label
        for leaves, trees, label in zip(forest.apply(X), unseen, y, strict=True)
        if trees.any()
    ]
    assert forest.oob_error_ == pytest.approx(np.mean(wrong))
    assert forest.oob_score_ == pytest.approx(1 - np.mean(wrong))

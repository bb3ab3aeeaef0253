"""What must hold of every tree, checked one at a time, since a vote hides a broken one."""

from itertools import pairwise

import numpy as np

from regrow.forests.nodes import vote_steps


def trees_of(forest):
    return [forest.trees_.nodes[start:end] for start, end in pairwise(forest.trees_.starts)]


def depths(tree):
    depth = np.zeros(len(tree), int)
    for at in np.flatnonzero(tree["leaf"] < 0):
        depth[tree["child"][at] : tree["child"][at] + 2] = depth[at] + 1
    return depth


def assert_sound(forest):
    for tree in trees_of(forest):
        splits, leaves = np.flatnonzero(tree["leaf"] < 0), np.flatnonzero(tree["leaf"] >= 0)
        children = tree["child"][splits]
        assert (children > splits).all()
        assert sorted([*children, *children + 1]) == list(range(1, len(tree))), "one parent each"
        assert np.isfinite(tree["threshold"][splits]).all()
        assert (tree["child"][leaves] == leaves).all()
        assert (tree["threshold"][leaves] == np.inf).all()
        assert (tree["feature"] >= 0).all()
    if hasattr(forest, "votes_"):
        assert_whole_votes(forest)


def assert_whole_votes(forest):
    votes, leaves = forest.votes_, forest.trees_.nodes["leaf"]
    assert sorted(leaves[leaves >= 0]) == list(range(len(votes.starts) - 1))
    assert (np.diff(votes.starts) > 0).all()
    assert (np.add.reduceat(votes.weights, votes.starts[:-1]) == 1).all()
    assert (votes.weights >= 0).all()
    assert (votes.weights * vote_steps(forest.n_estimators) % 1 == 0).all()
    assert set(votes.classes) <= set(range(len(forest.classes_)))
    voters = np.repeat(np.arange(len(votes.starts) - 1), np.diff(votes.starts))
    assert len(np.unique(voters * len(forest.classes_) + votes.classes)) == len(voters), "a class once a leaf"

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from regrow import IncrementalExtraTreesClassifier
from regrow.forests.traversal import LANES, count_votes, find_leaves
from regrow.forests.voting import all_votes
from tests.forests.invariants import trees_of


@pytest.fixture(scope="module", params=[1, 2], ids=["pure", "mixed"])
def forest(request):
    """Skewed readings and random labels give leaves at very different depths, and mixed ones."""
    random = np.random.default_rng(0)
    X, y = random.lognormal(size=(400, 3)), random.integers(4, size=400)
    return IncrementalExtraTreesClassifier(5, min_samples_leaf=request.param, random_state=0).fit(X, y)


def leaf_by_hand(tree, row):
    node = tree[0]
    while node["leaf"] < 0:
        node = tree[node["child"] + (row[node["feature"]] > node["threshold"])]
    return node["leaf"]


@pytest.mark.parametrize("rows", [0, 1, 2, LANES - 1, LANES, LANES + 1, 300, 1100])
def test_leaves_and_votes_match_a_plain_walk(forest, rows):
    X = np.random.default_rng(rows).lognormal(size=(rows, 3)).astype(np.float32)
    leaves = np.array([[leaf_by_hand(tree, row) for tree in trees_of(forest)] for row in X]).reshape(rows, 5)
    assert_array_equal(find_leaves(forest.trees_, X), leaves)
    votes, expected = forest.votes_, np.zeros((rows, 4))
    for (row, _), leaf in np.ndenumerate(leaves):
        own = slice(votes.starts[leaf], votes.starts[leaf + 1])
        expected[row, votes.classes[own]] += votes.weights[own]
    assert_array_equal(count_votes(forest.trees_, votes, X, 4), expected)


def test_a_reading_on_a_threshold_goes_left(forest):
    tree = trees_of(forest)[0]
    on = np.repeat(tree["threshold"][tree["leaf"] < 0, None], 3, axis=1)
    X = np.vstack([on, np.nextafter(on, np.inf)])
    assert find_leaves(forest.trees_, X)[:, 0].tolist() == [leaf_by_hand(tree, row) for row in X]


def test_rows_beyond_one_block_are_each_counted_once(forest):
    X = np.random.default_rng(1).lognormal(size=(1000, 3)).astype(np.float32)
    once = count_votes(forest.trees_, forest.votes_, X, 4)
    many = count_votes(forest.trees_, forest.votes_, np.tile(X, (200, 1)), 4)
    assert_array_equal(many, np.tile(once, (200, 1)))


@pytest.mark.parametrize("rows", [300, 300_000])
def test_threads_give_the_same_votes_whether_they_share_trees_or_rows(forest, rows):
    X = np.random.default_rng(2).lognormal(size=(rows, 3)).astype(np.float32)
    one, three = (all_votes(forest.trees_, forest.votes_, 4, X, threads) for threads in (1, 3))
    assert_array_equal(one, three)

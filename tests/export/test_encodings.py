"""Each encoding against the estimators' own traversal, and the facts about onnxruntime that they rest on."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from regrow.errors import InputError
from regrow.export import batch, compact, fast, lean, tree_operator
from regrow.export.graph import Graph
from regrow.export.layout import Voters, share_votes
from regrow.export.packing import packed
from regrow.forests import traversal
from regrow.forests.nodes import Votes, vote_steps
from tests.export.random_forests import N_FEATURES, random_trees, random_votes, rows_at_thresholds

encodings = pytest.mark.parametrize("encoding", [fast, lean, compact, batch])


def voters_of(trees, votes, n_classes):
    leaf_rows = np.random.default_rng(0).exponential(size=len(votes.starts) - 1)
    return Voters(trees, votes, leaf_rows, N_FEATURES, n_classes)


def model_of(encoding, trees, votes, n_classes):
    graph = Graph()
    X = graph.input("X", np.float32, ["rows", N_FEATURES])
    shares = encoding.vote_shares(graph, voters_of(trees, votes, n_classes), X)
    graph.output("shares", shares, np.float32, ["rows", n_classes])
    if "TreeEnsembleRegressor" in {node.op_type for node in graph.proto.node} and encoding is lean:
        encoding = fast  # too many mixed ballots, and one file cannot have both operators
    graph.output("leaves", encoding.find_leaves(graph, trees, X), np.int64, ["rows", len(trees.starts) - 1])
    return graph.model()


def assert_same(outputs, trees, votes, n_classes, X):
    totals = traversal.count_votes(trees, votes, X, n_classes)
    assert_array_equal(outputs["leaves"], traversal.find_leaves(trees, X).astype(np.int64), strict=True)
    assert_array_equal(outputs["shares"], totals / np.float32(len(trees.starts) - 1), strict=True)


@encodings
@pytest.mark.parametrize(("n_classes", "mixed_share"), [(1, 0), (2, 0), (2, 0.3), (3, 0.3), (11, 0.3)])
@pytest.mark.parametrize("sizes", [[0], [0, 0, 0], [1], [0, 40, 3, 300, 0], [20] * 101], ids=len)
def test_rows_at_and_beside_thresholds_reach_the_same_leaves(run, encoding, sizes, n_classes, mixed_share):
    random = np.random.default_rng(n_classes)
    trees = random_trees(random, sizes)
    votes, X = random_votes(random, trees, n_classes, mixed_share), rows_at_thresholds(random, trees, 300)
    outputs = run(model_of(encoding, trees, votes, n_classes), X=X)
    assert_same(outputs, trees, votes, n_classes, X)
    np.testing.assert_allclose(outputs["shares"].sum(axis=1), 1, rtol=1e-6)


@encodings
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("rows", [0, 1, 2, 128, 129, 1001])
def test_any_batch_size_and_thread_count_gives_the_same_bits(run, encoding, rows, threads):
    random = np.random.default_rng(0)
    trees = random_trees(random, [15] * 90)
    votes, X = random_votes(random, trees, 3, mixed_share=1), rows_at_thresholds(random, trees, rows)
    assert_same(run(model_of(encoding, trees, votes, 3), threads, X=X), trees, votes, 3, X)


@encodings
@pytest.mark.parametrize(("size", "chain"), [(900, True), (40_000, False)], ids=["deep", "large"])
def test_trees_beyond_narrow_integers(run, encoding, size, chain):
    random = np.random.default_rng(0)
    trees = random_trees(random, [size, 5], chain)
    votes, X = random_votes(random, trees, 3), rows_at_thresholds(random, trees, 500)
    assert_same(run(model_of(encoding, trees, votes, 3), X=X), trees, votes, 3, X)


@pytest.mark.parametrize("encoding", [fast, lean])
def test_a_forest_spread_over_several_operators(run, monkeypatch, encoding):
    monkeypatch.setattr(tree_operator, "_NODES_AN_OPERATOR", 100)
    random = np.random.default_rng(0)
    trees = random_trees(random, [0, 30, 90, 0, 7, 12, 40])
    votes, X = random_votes(random, trees, 3), rows_at_thresholds(random, trees, 300)
    model = model_of(encoding, trees, votes, 3)
    assert "Sum" in {node.op_type for node in model.graph.node}
    assert_same(run(model, X=X), trees, votes, 3, X)


@encodings
def test_infinite_readings_follow_the_outer_branches(run, encoding):
    random = np.random.default_rng(0)
    trees = random_trees(random, [50, 50])
    votes = random_votes(random, trees, 3)
    X = random.choice(np.array([-np.inf, np.inf, 0.5], np.float32), (60, N_FEATURES))
    assert_same(run(model_of(encoding, trees, votes, 3), X=X), trees, votes, 3, X)


@encodings
def test_a_class_that_no_leaf_votes_for_keeps_its_column(run, encoding):
    random = np.random.default_rng(0)
    trees = random_trees(random, [9, 9])
    votes, X = random_votes(random, trees, 2), rows_at_thresholds(random, trees, 20)
    assert_same(run(model_of(encoding, trees, votes, 4), X=X), trees, votes, 4, X)


@pytest.mark.parametrize("n_trees", [3, 100, 255, 256, 1000])
def test_dividing_by_the_tree_count_never_turns_a_lead_into_a_tie(n_trees):
    steps = vote_steps(n_trees)
    totals = np.arange(n_trees * steps // 2 + 2, dtype=np.float32) / np.float32(steps)
    assert (np.diff(totals / np.float32(n_trees)) > 0).all()


@encodings
@pytest.mark.parametrize(("n_classes", "mixed_share"), [(1, 0), (2, 0.3), (5, 0), (300, 0.3)])
def test_other_runtimes_give_the_same_bits(run_elsewhere, encoding, n_classes, mixed_share):
    random = np.random.default_rng(1)
    trees = random_trees(random, [0, 1, 1, 1, 200, 0, 1, *[30] * 90])
    votes = random_votes(random, trees, n_classes, mixed_share)
    batches = [rows_at_thresholds(random, trees, rows) for rows in (0, 1, 300)]
    outputs = run_elsewhere(model_of(encoding, trees, votes, n_classes), [{"X": X} for X in batches])
    for X, found in zip(batches, outputs, strict=True):
        assert_same(found, trees, votes, n_classes, X)


@pytest.mark.parametrize(("encoding", "most_bytes"), [(fast, 43), (lean, 17), (compact, 9.5)])
def test_pure_leaves_take_little_room(encoding, most_bytes):
    random = np.random.default_rng(0)
    trees = random_trees(random, [1000] * 20)
    graph = Graph()
    encoding.vote_shares(graph, voters_of(trees, random_votes(random, trees, 5, mixed_share=0), 5), "X")
    assert graph.model().ByteSize() < most_bytes * 20_000


@encodings
def test_leaf_numbers_that_float32_cannot_hold_are_refused(encoding):
    trees = random_trees(np.random.default_rng(0), [0, 0])
    trees.nodes["leaf"][1] = 2**24 + 1
    with pytest.raises(InputError, match="fewer trees"):
        encoding.find_leaves(Graph(), trees, "X")


def test_packing_makes_a_smaller_file_of_the_same_model():
    random = np.random.default_rng(0)
    trees = random_trees(random, [1000] * 5)
    model = model_of(lean, trees, random_votes(random, trees, 5, mixed_share=0), 5)
    assert onnx.load_from_string(packed(model)) == model
    assert len(packed(model)) < 0.8 * model.ByteSize()


def test_leaves_that_vote_alike_share_a_ballot_and_a_vote_of_nothing_is_left_out():
    trees = random_trees(np.random.default_rng(0), [3])
    weights = np.array([0.25, 0.75, 0, 1, 0.25, 0.75, 0.5, 0.5], np.float32)
    ballots, shared = share_votes(trees, Votes(np.arange(0, 9, 2), np.resize(np.int32([0, 1]), 8), weights))
    by_leaf = ballots[trees.nodes["leaf"].argsort()][-4:]
    assert by_leaf[0] == by_leaf[2] != by_leaf[3]
    assert by_leaf[1] == 1
    assert np.diff(shared.starts).tolist() == [1, 1, 2, 2]

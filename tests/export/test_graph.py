import numpy as np
import pytest
from numpy.testing import assert_array_equal

from regrow.export.chunks import in_chunks
from regrow.export.graph import Graph


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 50])
def test_every_row_is_computed_in_a_bounded_chunk(run, rows):
    graph = Graph()
    inputs = [graph.input("A", np.float64, ["rows", 2]), graph.input("B", np.int64, ["rows"])]
    outer = graph.constant([10.0, 20.0])

    def compute(body, a, b):
        column = body.op("Unsqueeze", b, np.array([1]))
        size = body.op("Expand", body.op("Size", b), body.op("Shape", column))
        numbers = body.cast(body.op("Concat", column, size, axis=1), np.float64)
        return body.op("Concat", body.op("Add", a, outer), numbers, axis=1)

    graph.output("out", in_chunks(graph, inputs, compute, rows=8), np.float64, ["rows", 4])
    A, B = np.random.default_rng(0).normal(size=(rows, 2)), np.arange(rows)
    out = run(graph.model(), A=A, B=B)["out"]
    assert_array_equal(out[:, :3], np.c_[A + np.array([10, 20]), B])
    assert (out[:, 3] <= min(rows, 8)).all()


def test_matrices_taken_apart_by_column_load_on_other_runtimes(run_elsewhere):
    """Some runtimes fuse each set of Gathers into a Split, whose name comes from the Gathers' names."""
    graph = Graph()
    X = graph.input("X", np.float32, ["rows", 2])
    matrices = X, graph.op("Neg", X)
    columns = [graph.op("Gather", each, np.array([place]), axis=1) for each in matrices for place in (1, 0)]
    graph.output("out", graph.op("Concat", *columns, axis=1), np.float32, ["rows", 4])
    rows = np.array([[1, 2]], np.float32)
    one, none = run_elsewhere(graph.model(), [{"X": rows}, {"X": rows[:0]}])
    assert (one["out"].tolist(), none["out"].shape) == ([[2, 1, -2, -1]], (0, 4))

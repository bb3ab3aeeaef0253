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

"""Running part of a graph over a few rows at a time, so that its memory does not grow with the batch."""

from collections.abc import Callable, Sequence

import numpy as np

from regrow.export.graph import Graph

_ZERO, _ONE = np.int64(0), np.int64(1)


def in_chunks(graph: Graph, inputs: Sequence[str], compute: Callable[..., str], rows: int = 128) -> str:
    """Give `compute(body, *chunks)` for all rows, working on at most `rows` of them at once.

    `inputs` name values with one entry a row, of any type and rank. `compute` adds its operators to `body`,
    may use any value of `graph` by name, and returns one matrix, [rows of the chunk, columns]. With no rows
    it runs once, on empty chunks: use Flatten or Unsqueeze there, as Reshape cannot work out a -1.

    An encoding's `find_leaves` works inside (pass it `body`) or outside. Inside bounds the memory of its
    [rows, trees] result too; outside spares the compact profile a loop within a loop.
    """
    count = graph.op("Gather", graph.op("Shape", inputs[0]), _ZERO)
    last = graph.op("Sub", count, _ONE)
    most = graph.constant(rows, np.int64)
    # Both divisions round up.
    chunks = graph.op("Max", graph.op("Div", graph.op("Add", last, most), most), _ONE)
    size = graph.op("Div", graph.op("Add", last, chunks), chunks)
    places = graph.op("Range", _ZERO, size, _ONE)

    def step(body: Graph, chunk: str) -> tuple[None, str]:
        # Stacked results must have one shape, so the last row repeats to fill the last chunk.
        chosen = body.op("Min", body.op("Add", places, body.op("Mul", chunk, size)), last)
        return None, compute(body, *(body.op("Gather", value, chosen) for value in inputs))

    (stack,) = graph.loop(chunks, [], step)
    first = np.zeros(1, np.int64)
    return graph.op("Slice", graph.op("Flatten", stack, axis=2), first, graph.op("Unsqueeze", count, first))

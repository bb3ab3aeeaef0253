"""Kernels that turn a tree's leaves into votes, and cast them on the rows that it never saw."""

import numpy as np

from regrow.forests.compiled import inlined, kernel
from regrow.forests.id3.splits import draws_of, label_of
from regrow.forests.nodes import Votes
from regrow.forests.traversal import LANES, walk


@kernel
def leaf_votes(
    entries: np.ndarray, leaves: np.ndarray, class_weights: np.ndarray, steps: int, hard: bool
) -> Votes:
    """Each leaf's class shares, in `steps` equal parts; or if `hard`, its majority class."""
    room = 0
    for start, end in leaves:
        room += min(end - start, len(class_weights))
    votes = Votes(np.zeros(len(leaves) + 1, np.int32), np.empty(room, np.int32), np.empty(room, np.float32))
    totals = np.zeros(len(class_weights))
    weighed, whole, size = (0, 0), 0.0, 0
    for leaf, (start, end) in enumerate(leaves):
        if weighed != (start, end):  # the empty branches of a many-way split share its rows
            weighed, whole = (start, end), _weigh_classes(entries[start:end], class_weights, hard, totals)
        so_far, given = 0.0, 0
        for label, total in enumerate(totals):
            so_far += total
            share = round(so_far / whole * steps) - given if total else 0
            if share:
                votes.classes[size], votes.weights[size] = label, share / steps
                given += share
                size += 1
        votes.starts[leaf + 1] = size
    return Votes(votes.starts, votes.classes[:size].copy(), votes.weights[:size].copy())


@kernel
def vote_on_rows(
    tree: np.ndarray, votes: Votes, readings: np.ndarray, rows: np.ndarray, totals: np.ndarray
) -> None:
    """Add one tree's votes on `readings[rows]` to `totals[rows]`."""
    lanes, at = np.empty((LANES, readings.shape[1]), np.float32), np.empty(LANES, np.uint32)
    for first in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        for lane in range(count):
            row = rows[first + lane]
            for column in range(readings.shape[1]):
                lanes[lane, column] = readings[row, column]
        walk(tree, lanes, 0, count, at)
        for lane in range(count):
            leaf = tree[at[lane]].leaf
            for vote in range(votes.starts[leaf], votes.starts[leaf + 1]):
                totals[rows[first + lane], votes.classes[vote]] += votes.weights[vote]


@inlined
def _weigh_classes(entries: np.ndarray, class_weights: np.ndarray, hard: bool, totals: np.ndarray) -> float:
    totals[:] = 0
    for entry in entries:
        totals[label_of(entry)] += draws_of(entry)
    winner, whole = 0, 0.0
    for label in range(len(totals)):
        totals[label] *= class_weights[label]
        whole += totals[label]
        winner = label if totals[label] > totals[winner] else winner
    if hard:
        totals[:] = 0
        totals[winner] = whole
    return whole

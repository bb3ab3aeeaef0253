"""What an ID3 tree's leaves count, and how they vote."""

from typing import NamedTuple

import numpy as np

from regrow.forests.compiled import inlined, kernel
from regrow.forests.id3.splits import draws_of, label_of
from regrow.forests.nodes import Votes
from regrow.forests.voting import leaf_votes


class LeafCounts(NamedTuple):
    """Leaf `i` has `counts[j]` rows of class `classes[j]`, for `j` in `starts[i]:starts[i + 1]`."""

    starts: np.ndarray  # int32
    classes: np.ndarray  # int32
    counts: np.ndarray  # float32


@kernel
def count_leaves(
    entries: np.ndarray, leaves: np.ndarray, class_weights: np.ndarray, hard: bool
) -> LeafCounts:
    """The rows drawn of each class in each leaf; or if `hard`, only those of its majority class."""
    room = 0
    for start, end in leaves:
        room += min(end - start, len(class_weights))
    starts, classes, counts = (
        np.zeros(len(leaves) + 1, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    totals = np.zeros(len(class_weights))
    counted, winner, size = (0, 0), 0, 0
    for leaf, (start, end) in enumerate(leaves):
        if counted != (start, end):  # the empty branches of a many-way split share its rows
            counted, winner = (start, end), _count_classes(entries[start:end], class_weights, totals)
        for label, total in enumerate(totals):
            if total and (label == winner or not hard):
                classes[size], counts[size] = label, total
                size += 1
        starts[leaf + 1] = size
    return LeafCounts(starts, classes[:size].copy(), counts[:size].copy())


def joined_votes(trees: list[LeafCounts], class_weights: np.ndarray) -> Votes:
    """The votes of these trees' leaves, end to end, less any that round to nothing."""
    starts, classes, counts = zip(*trees, strict=True)
    ends = np.cumsum(np.concatenate([[0], *map(np.diff, starts)]), dtype=np.int32)
    votes = leaf_votes(ends, np.concatenate(classes), np.concatenate(counts), class_weights, len(trees))
    if (cast := votes.weights > 0).all():
        return votes
    return Votes(np.append(0, cast.cumsum())[ends].astype(np.int32), votes.classes[cast], votes.weights[cast])


@inlined
def _count_classes(entries: np.ndarray, class_weights: np.ndarray, totals: np.ndarray) -> int:
    """Fill in `totals`, and give the class that weighs most."""
    totals[:] = 0
    for entry in entries:
        totals[label_of(entry)] += draws_of(entry)
    winner = 0
    for label in range(len(totals)):
        if totals[label] * class_weights[label] > totals[winner] * class_weights[winner]:
            winner = label
    return winner

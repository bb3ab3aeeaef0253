"""Turning leaves' counts into votes, and casting them on the rows that a tree never saw."""

from collections.abc import Callable

import numpy as np

from regrow.forests.compiled import bare_kernel
from regrow.forests.nodes import Trees, Votes, vote_steps
from regrow.forests.parallel import map_shares
from regrow.forests.traversal import add_votes_on


def leaf_votes(
    starts: np.ndarray, classes: np.ndarray, counts: np.ndarray, class_weights: np.ndarray, n_trees: int
) -> Votes:
    """Divide each leaf's vote by its weighted `counts` of rows, which are laid out like `Votes.weights`."""
    votes = Votes(starts, classes, np.empty(len(counts), np.float32))
    _share_votes(votes, counts, class_weights, vote_steps(n_trees))
    return votes


def out_of_bag_votes(
    trees: Trees,
    votes: Votes,
    n_classes: int,
    readings: np.ndarray,
    unseen_by: Callable[[int], np.ndarray],
    n_jobs: int | None,
) -> np.ndarray:
    """Each training row's votes, from the trees whose mask `unseen_by(tree)` has it. As rows by classes."""

    def totals_of(share: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(readings), n_classes), np.float32)
        for tree in share:
            add_votes_on(
                trees.nodes[trees.starts[tree] :], votes, readings, np.flatnonzero(unseen_by(tree)), totals
            )
        return totals

    return np.sum(map_shares(totals_of, len(trees.starts) - 1, n_jobs), axis=0)


@bare_kernel
def _share_votes(votes: Votes, counts: np.ndarray, class_weights: np.ndarray, steps: int) -> None:
    """Rounding the running sum keeps each leaf's total at exactly one."""
    for leaf in range(len(votes.starts) - 1):
        first, last = np.uint32(votes.starts[leaf]), np.uint32(votes.starts[leaf + 1])
        if last - first == 1:
            votes.weights[first] = 1
            continue
        total = running = given = 0.0
        for entry in range(first, last):
            total += counts[entry] * class_weights[votes.classes[entry]]
        for entry in range(first, last):
            running += counts[entry] * class_weights[votes.classes[entry]]
            due = np.rint(running / total * steps) / steps
            votes.weights[entry], given = due - given, due

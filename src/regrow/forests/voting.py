"""Turning leaves' counts into votes, and casting them on the rows that a tree never saw."""

from collections.abc import Callable

import numpy as np

from regrow.forests.compiled import bare_kernel
from regrow.forests.nodes import Trees, Votes, vote_steps
from regrow.forests.parallel import ROWS_WORTH_A_THREAD, map_rows, map_shares
from regrow.forests.traversal import add_votes_on, count_votes

_MOST_TOTALS_A_THREAD = 2**20


def leaf_votes(counts: Votes, class_weights: np.ndarray, n_trees: int, hard: bool) -> Votes:
    """Divide each leaf's vote by its weighted `counts` of rows; or, if `hard`, give all to the heaviest."""
    votes = counts._replace(weights=np.empty(len(counts.weights), np.float32))
    _share_votes(votes, counts.weights, class_weights, vote_steps(n_trees), hard)
    return votes


def all_votes(trees: Trees, votes: Votes, n_classes: int, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Threads share the trees, so that each is fetched from memory once, unless their totals are large."""
    if len(X) < ROWS_WORTH_A_THREAD or len(X) * n_classes > _MOST_TOTALS_A_THREAD:
        return map_rows(lambda rows: count_votes(trees, votes, rows, n_classes), X, n_jobs)
    shares = map_shares(
        lambda share: count_votes(trees.only(share), votes, X, n_classes), len(trees.starts) - 1, n_jobs
    )
    return sum(shares[1:], shares[0])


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
def _share_votes(votes: Votes, counts: np.ndarray, class_weights: np.ndarray, steps: int, hard: bool) -> None:
    """Rounding the running sum keeps each leaf's total at exactly one."""
    for leaf in range(len(votes.starts) - 1):
        first, last = np.uint32(votes.starts[leaf]), np.uint32(votes.starts[leaf + 1])
        if last - first == 1:
            votes.weights[first] = 1
            continue
        total = running = given = most = 0.0
        heaviest = first
        for entry in range(first, last):
            weight = counts[entry] * class_weights[votes.classes[entry]]
            total += weight
            if weight > most:
                most, heaviest = weight, np.uint32(entry)
        for entry in range(first, last):
            running += counts[entry] * class_weights[votes.classes[entry]]
            due = np.float64(entry >= heaviest) if hard else np.rint(running / total * steps) / steps
            votes.weights[entry], given = due - given, due

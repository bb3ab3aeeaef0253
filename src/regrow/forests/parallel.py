"""Spreading trees or rows over threads, or over the joblib backend that the user has chosen."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import joblib
import numpy as np
from sklearn.utils import check_random_state

T = TypeVar("T")

ROWS_WORTH_A_THREAD = 256


def tree_seeds(random_state: Any, n_trees: int) -> np.ndarray:
    """One seed a tree, so that the forest does not depend on who grows which tree."""
    return check_random_state(random_state).randint(2**63, size=n_trees, dtype=np.uint64)


def map_trees(work: Callable[..., list[T]], n_trees: int, n_jobs: int | None, *shared: Any) -> list[T]:
    """Call `work(tree_numbers, *shared)` on a share of the trees for each worker, and chain the results.

    `work` must be a module-level function that leaves `shared` unchanged: it may run on another machine.
    """
    backend, configured_jobs = joblib.parallel.get_active_backend(prefer="threads")
    workers = min(joblib.effective_n_jobs(n_jobs or configured_jobs), n_trees)
    shares = np.array_split(np.arange(n_trees), workers)
    if workers == 1:
        return work(shares[0], *shared)
    if getattr(backend, "uses_threads", False):
        # joblib polls for results every 10 ms, which is longer than a small increment takes.
        results = map_shares(lambda share: work(share, *shared), n_trees, workers)
    else:
        results = joblib.Parallel(workers)(joblib.delayed(work)(share, *shared) for share in shares)
    return [tree for result in results for tree in result]


def map_rows(work: Callable[[np.ndarray], np.ndarray], X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """`work(X)`, with the rows shared among threads where there are enough of them."""
    most = len(X) // ROWS_WORTH_A_THREAD
    workers = min(joblib.effective_n_jobs(n_jobs), most) if most > 1 else 1
    if workers == 1:
        return work(X)
    return np.concatenate(_side_by_side(work, np.array_split(X, workers)))


def map_shares(work: Callable[[np.ndarray], T], n_trees: int, n_jobs: int | None) -> list[T]:
    """`work(tree_numbers)` for each thread's share of the trees, for work too light to send elsewhere."""
    workers = min(joblib.effective_n_jobs(n_jobs), n_trees)
    return _side_by_side(work, np.array_split(np.arange(n_trees), workers))


def _side_by_side(work: Callable[[np.ndarray], T], shares: list[np.ndarray]) -> list[T]:
    """The caller takes the first share, and so is at work while the other threads are still waking."""
    if len(shares) == 1:
        return [work(shares[0])]
    with ThreadPoolExecutor(len(shares) - 1) as pool:
        others = pool.map(work, shares[1:])
        return [work(shares[0]), *others]


def writable(value: T) -> T:
    """Workers may be handed read-only arrays, for which numba would compile every kernel again."""
    if not isinstance(value, np.ndarray):
        return value
    return cast(T, np.require(np.asarray(value), requirements=["C", "W"]))

"""Speed and memory of the incremental extra trees. Every ratio is the peer's time over ours."""

import copy
import multiprocessing
import os
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.datasets import MULTI_CLASS, Split, multi_class
from benchmarks.learners import SMALL_BUFFER, YdfForest, class_batches, count_nodes, intelex_forest, timed
from benchmarks.measure import arguments, best_seconds, geometric_mean, show
from regrow import IncrementalExtraTreesClassifier

PARTS = ["fit", "increment", "updates", "million", "compile"]
LIBRARIES: dict[str, Callable[..., Any]] = {
    "regrow": IncrementalExtraTreesClassifier,
    "scikit-learn": ExtraTreesClassifier,
    "intelex": intelex_forest,
    "ydf": YdfForest,
}


def fit_and_predict(data: Split, threads: int, repeats: int) -> dict[tuple[str, str], float]:
    results = {}
    for name, make in LIBRARIES.items():
        forest = make(n_jobs=threads, random_state=0)
        forest.fit(data.X_train[::7], data.y_train[::7]).predict_proba(data.X_test[:1])
        results["fit", name] = best_seconds(partial(forest.fit, data.X_train, data.y_train), repeats)
        results["batch", name] = best_seconds(partial(forest.predict_proba, data.X_test), repeats)
        results["one row", name] = best_seconds(partial(forest.predict_proba, data.X_test[:1]), 10)
        results["accuracy", name] = 100 * forest.score(data.X_test, data.y_test)
    return results


def show_fit_and_predict(sets: dict[str, Split], threads: int, repeats: int) -> None:
    results = pd.DataFrame({name: fit_and_predict(data, threads, repeats) for name, data in sets.items()}).T
    for task in ("fit", "batch", "one row"):
        ours = results[task, "regrow"]
        table = results[task].div(ours, axis=0).drop(columns="regrow").assign(**{"our ms": 1000 * ours})
        table.loc["geometric mean"] = table.apply(geometric_mean)
        show(f"{task}, {threads} thread(s)", table)
    accuracy = results["accuracy"]
    show("accuracy", pd.concat([accuracy, accuracy.mean().to_frame("mean").T]))


def last_increment(data: Split, repeats: int) -> dict[tuple[str, str], float]:
    """For each buffer, with the share of the rows that it kept. `increments` has their accuracy."""
    *earlier, last = class_batches(data.y_train, seed=0)
    peer, results = ExtraTreesClassifier(random_state=0), {}
    refit = best_seconds(partial(peer.fit, data.X_train, data.y_train), repeats)
    for name, buffer in {"small": SMALL_BUFFER, "default": {}}.items():
        forest = IncrementalExtraTreesClassifier(random_state=0, **buffer)
        for rows in earlier:
            forest.partial_fit(data.X_train[rows], data.y_train[rows])
        X, y = data.X_train[last], data.y_train[last]
        ours = best_seconds(lambda: copy.copy(forest).partial_fit(X, y), repeats)  # noqa: B023
        results[name, "our ms"], results[name, "times as fast"] = 1000 * ours, refit / ours
        results[name, "% kept"] = 100 * len(forest.partial_fit(X, y).replay_.labels) / len(data.y_train)
    return results


def clusters(rows: int, features: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten overlapping classes that differ on ten features. Made in place, so that it sets no memory peak."""
    random = np.random.default_rng(seed)
    X, y = random.standard_normal((rows, features), np.float32), random.integers(10, size=rows)
    X[np.arange(rows), y] += 3
    return X, y


def many_updates(cap: int = 1000) -> pd.DataFrame:
    """A hundred batches of 1,000 rows. The buffer fills at about the thirty-third."""
    (X, y), test = clusters(101_000, 12, seed=0), clusters(5000, 12, seed=1)
    forest = IncrementalExtraTreesClassifier(replay_max_per_class=cap, random_state=0).fit(X[:1000], y[:1000])
    rows, seconds = {}, []
    for update in range(1, 101):
        seen = slice(1000 * (update + 1))
        seconds.append(best_seconds(partial(forest.partial_fit, X[seen][-1000:], y[seen][-1000:]), 1))
        if update in (10, 40, 70, 100):
            full = IncrementalExtraTreesClassifier(random_state=0).fit(X[seen], y[seen])
            rows[update] = {
                "ms, median of 5": 1000 * np.median(seconds[-5:]),
                "buffer / cap": np.bincount(forest.replay_.labels).max() / cap,
                "thousand nodes": count_nodes(forest) / 1000,
                "nodes / retrain's": count_nodes(forest) / count_nodes(full),
                "accuracy": 100 * forest.score(*test),
                "retrain's": 100 * full.score(*test),
            }
    return pd.DataFrame(rows).T


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def large_fit(library: str, rows: int, trees: int) -> dict[str, float]:
    forest = LIBRARIES[library](n_estimators=trees, n_jobs=2, random_state=0).fit(*clusters(100, 50, seed=0))
    before = peak_megabytes()
    seconds = timed(forest.fit, *clusters(rows, 50, seed=0))
    memory = {"peak MB": peak_megabytes(), "of which data and fit": peak_megabytes() - before}
    return {
        "processor seconds": seconds,
        **memory,
        "accuracy": 100 * forest.score(*clusters(5000, 50, seed=1)),
    }


def first_calls() -> float:
    X, y = clusters(200, 12, seed=0)
    forest = IncrementalExtraTreesClassifier(n_jobs=2)
    return best_seconds(lambda: forest.fit(X, y).partial_fit(X, y).novelty_score(X), 1)


def in_new_process(call: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(call, *arguments).result()


def compile_seconds() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        seconds = [in_new_process(first_calls) for _ in range(2)]
    del os.environ["NUMBA_CACHE_DIR"]
    return pd.DataFrame({"seconds": seconds}, ["first process", "later process"])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=MULTI_CLASS, default=MULTI_CLASS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--large-trees", type=int, default=30, help="for the million rows")
    options = parser.parse_args()
    # First, because a new process starts from its parent's memory peak.
    if "million" in options.parts:
        cases = [(library, rows) for library in ("regrow", "scikit-learn") for rows in (100_000, 1_000_000)]
        results = {case: in_new_process(large_fit, *case, options.large_trees) for case in cases}
        show(f"50 features, {options.large_trees} trees, 2 threads", pd.DataFrame(results).T)
    sets = {name: multi_class(options.data, name) for name in options.sets}
    if "fit" in options.parts:
        for threads in options.threads:
            show_fit_and_predict(sets, threads, options.repeats)
    if "increment" in options.parts:
        results = {name: last_increment(data, options.repeats) for name, data in sets.items()}
        table = pd.DataFrame(results).T
        table.loc["geometric mean"] = table.apply(geometric_mean)
        show("last partial_fit against scikit-learn's refit, 1 thread, by buffer", table)
    if "updates" in options.parts:
        show("100 updates in a row", many_updates())
    if "compile" in options.parts:
        show("fit, partial_fit and novelty_score on a few rows", compile_seconds())


if __name__ == "__main__":
    main()

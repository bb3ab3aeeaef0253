"""Accuracy after learning classes one at a time, beside retraining and other incremental forests.

Half the classes come first. Scores are percentages, averaged over class orders. `retention` is accuracy on
those first classes as a share of scikit-learn's full retrain; `worst old` is the most recall that one of
them gives up to it; `new recall` is the mean over the later classes; `seconds` is for the last batch.
"""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from benchmarks.datasets import MULTI_CLASS, Split, multi_class
from benchmarks.learners import (
    OURS,
    PEERS,
    REFERENCE,
    SMALL_BUFFER,
    Batches,
    Learner,
    Outcome,
    class_batches,
    increments,
)
from benchmarks.measure import arguments, show

PARTS = ["public", "reference", "sweeps"]
SWEEPS: dict[str, Learner] = {
    f"replay_ratio={ratio}": partial(increments, **SMALL_BUFFER | {"replay_ratio": ratio})
    for ratio in (0.1, 0.3, 0.5, 1.0)
} | {
    f"entropy_threshold={bits}": partial(increments, **SMALL_BUFFER, entropy_threshold=bits)
    for bits in (0.0, 0.3, 0.7, 1.0)
}


def scores(data: Split, batches: Batches, outcome: Outcome, reference: Outcome) -> dict[str, float]:
    right = pd.DataFrame(
        {"this": outcome.predicted == data.y_test, "full": reference.predicted == data.y_test}
    )
    first = np.isin(data.y_test, data.y_train[batches[0]])
    old, new = (right[rows].groupby(data.y_test[rows]).mean() for rows in (first, ~first))
    return {
        "accuracy": 100 * right["this"].mean(),
        "below retrain": 100 * (right["full"].mean() - right["this"].mean()),
        "retention": 100 * right["this"][first].mean() / right["full"][first].mean(),
        "worst old": 100 * (old["full"] - old["this"]).max(),
        "new recall": 100 * new["this"].mean(),
        "seconds": outcome.seconds,
        "thousand nodes": outcome.nodes / 1000,
    }


def kept_in(file: Path, learner: Learner, data: Split, batches: Batches, seed: int) -> Outcome:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, **learner(data, batches, seed)._asdict())
    with np.load(file) as stored:
        return Outcome(*(stored[field][()] for field in Outcome._fields))


def compare(
    sets: dict[str, Split], learners: dict[str, Learner], orders: int, cache: Path | None
) -> pd.DataFrame:
    rows = {}
    for (name, data), seed in product(sets.items(), range(orders)):
        batches, outcomes = class_batches(data.y_train, seed), {}
        for method, learner in ({REFERENCE: PEERS[REFERENCE]} | learners).items():
            if cache and method in PEERS:
                learner = partial(kept_in, cache / f"{name} {seed} {method}.npz", learner)
            outcomes[method] = learner(data, batches, seed)
            rows[name, method, seed] = scores(data, batches, outcomes[method], outcomes[REFERENCE])
    return pd.DataFrame(rows).T.groupby(level=[0, 1], sort=False).mean()


def show_with_means(title: str, table: pd.DataFrame) -> None:
    show(title, table)
    by_method = table.groupby(level=1, sort=False)
    show(
        f"{title}: mean over sets",
        by_method.mean().assign(**{"most below": by_method["below retrain"].max()}),
    )


def reference_shape(orders: int) -> pd.DataFrame:
    """Six features, 600 rows a class, three classes and then one more twice, trees of depth 12."""
    methods = ["increments, small buffer", "regrow retrain", "retrain on small buffer", "only adding trees"]
    rows = {}
    for seed, rounds in product(range(orders), (1, 2)):
        X, y = make_classification(
            6000, 6, n_informative=6, n_redundant=0, n_classes=5, class_sep=1.8, flip_y=0, random_state=seed
        )
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.5, stratify=y, random_state=seed
        )
        data = Split(X_train, X_test[y_test < 3 + rounds], y_train, y_test[y_test < 3 + rounds])
        batches = [np.flatnonzero(np.maximum(y_train - 2, 0) == done) for done in range(rounds + 1)]
        outcomes = {
            each: (OURS | PEERS)[each](data, batches, seed, max_depth=12) for each in [REFERENCE, *methods]
        }
        for method, outcome in outcomes.items():
            rows[f"round {rounds}", method, seed] = scores(data, batches, outcome, outcomes[REFERENCE])
    return pd.DataFrame(rows).T.groupby(level=[0, 1], sort=False).mean()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=MULTI_CLASS, default=MULTI_CLASS)
    parser.add_argument("--methods", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--orders", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder to keep the peers' results in; river's are slow")
    options = parser.parse_args()
    sets = {name: multi_class(options.data, name) for name in options.sets}
    if "public" in options.parts:
        learners = {method: (OURS | PEERS)[method] for method in options.methods}
        show_with_means("Public sets", compare(sets, learners, options.orders, options.cache))
    if "reference" in options.parts:
        show("Generated data, depth 12", reference_shape(options.orders))
    if "sweeps" in options.parts:
        show_with_means("Sweeps, small buffer", compare(sets, SWEEPS, options.orders, options.cache))


if __name__ == "__main__":
    main()

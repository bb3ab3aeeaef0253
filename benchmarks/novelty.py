"""Faults that the forest has never seen, and faults that it has seen only thirty times."""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import MULTI_CLASS, Split, multi_class
from benchmarks.measure import arguments, show
from regrow import IncrementalExtraTreesClassifier

PARTS = ["unknown", "rare", "balance"]
RARE_ROWS = 30


def left_out(data: Split, label: int, seed: int) -> dict[str, float]:
    """AUROC for telling one untrained class from the rest, and rates at the calibrated threshold."""
    X, y, unknown = (
        data.X_train[data.y_train != label],
        data.y_train[data.y_train != label],
        data.y_test == label,
    )
    forest = IncrementalExtraTreesClassifier(class_weight="balanced", random_state=seed).fit(X, y)
    scores = {
        "novelty_score": forest.novelty_score(data.X_test),
        "vote share": -forest.predict_proba(data.X_test).max(axis=1),
        "isolation forest": -IsolationForest(random_state=seed).fit(X).score_samples(data.X_test),
    }
    calibrating = ~unknown & (np.arange(len(unknown)) % 2 == 0)
    alarms = scores["novelty_score"] > forest.calibrate_novelty(data.X_test[calibrating]).novelty_threshold_
    rates = {"false alarms": alarms[~unknown & ~calibrating].mean(), "caught": alarms[unknown].mean()}
    return {name: roc_auc_score(unknown, score) for name, score in scores.items()} | rates


def rare(data: Split, label: int, seed: int) -> dict[str, float]:
    """Recall of a class that arrives last with few rows, and accuracy on the other classes."""
    old, is_new = np.flatnonzero(data.y_train != label), data.y_test == label
    new = np.random.default_rng(seed).permutation(np.flatnonzero(data.y_train == label))[:RARE_ROWS]
    both, settings = np.append(old, new), {"class_weight": "balanced", "random_state": seed}
    grown = IncrementalExtraTreesClassifier(**settings).fit(data.X_train[old], data.y_train[old])
    forests = {
        "increment": grown.partial_fit(data.X_train[new], data.y_train[new]),
        "scikit-learn retrain": ExtraTreesClassifier(**settings).fit(data.X_train[both], data.y_train[both]),
    }
    right = {name: forest.predict(data.X_test) == data.y_test for name, forest in forests.items()}
    recalls = {f"recall, {name}": hits[is_new].mean() for name, hits in right.items()}
    return recalls | {f"others, {name}": hits[~is_new].mean() for name, hits in right.items()}


def balance(data: Split, seed: int) -> dict[str, float]:
    """What class_weight="balanced" does to accuracy and to mean recall, in one fit on all the rows."""
    forests = {
        "unweighted": IncrementalExtraTreesClassifier(random_state=seed),
        "balanced": IncrementalExtraTreesClassifier(class_weight="balanced", random_state=seed),
        "scikit-learn balanced": ExtraTreesClassifier(class_weight="balanced", random_state=seed),
    }
    scores = {}
    for name, forest in forests.items():
        right = pd.Series(forest.fit(data.X_train, data.y_train).predict(data.X_test) == data.y_test)
        scores |= {
            f"{name}: accuracy": right.mean(),
            f"{name}: recall": right.groupby(data.y_test).mean().mean(),
        }
    return scores


def show_by_set(title: str, results: dict[str, list[dict[str, float]]]) -> None:
    table = pd.DataFrame({name: pd.DataFrame(runs).mean() for name, runs in results.items()}).T
    table.loc["mean"] = table.mean()
    show(title, table)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", choices=MULTI_CLASS, default=MULTI_CLASS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sets, seed = {name: multi_class(options.data, name) for name in options.sets}, options.seed
    if "unknown" in options.parts:
        runs = {
            name: [left_out(data, c, seed) for c in np.unique(data.y_test)] for name, data in sets.items()
        }
        show_by_set("Each class left out in turn: AUROC, then rates at the calibrated threshold", runs)
    if "rare" in options.parts:
        runs = {
            name: [rare(data, c, seed) for c in np.unique(data.y_test)[:3]] for name, data in sets.items()
        }
        show_by_set(f"Each of three classes in turn, cut to {RARE_ROWS} rows", runs)
    if "balance" in options.parts:
        show_by_set("Class weights", {name: [balance(data, seed)] for name, data in sets.items()})


if __name__ == "__main__":
    main()

"""ONNX files against skl2onnx's, for 100 extra trees on each multi-class set, on one thread."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import regrow  # isort: skip  (turns off telemetry before onnxruntime is imported)

import numpy as np
import onnx
import pandas as pd
import skl2onnx
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.datasets import MULTI_CLASS, Split, multi_class
from benchmarks.measure import arguments, best_seconds, geometric_mean, show
from regrow.export.memory import memory_after_load
from regrow.export.packing import packed
from regrow.export.profiles import PROFILES
from regrow.export.runtime import open_session

TREES, BATCH, SINGLE_ROWS, ROUNDS = 100, 10_000, 300, 3


def batch_of_rows(split: Split) -> np.ndarray:
    """The test rows in their order, made up to 10,000 with blends of two of a class.

    Repeating rows would flatter the batch profile, which sorts like rows together.
    """
    X, y = split.X_test[:BATCH], split.y_test[:BATCH]
    random = np.random.default_rng(0)
    first = random.integers(len(X), size=BATCH - len(X))
    second = np.array([random.choice(np.flatnonzero(y == label)) for label in y[first]], int)
    blends = X[first] + random.random((len(first), 1)) * (X[second] - X[first])
    return np.vstack([X, blends]).astype(np.float32)


def exported(
    convert: Callable[[], onnx.ModelProto], write: Callable = onnx.ModelProto.SerializeToString
) -> tuple[bytes, float]:
    began = time.perf_counter()
    return write(convert()), time.perf_counter() - began


def peer_file(name: str, split: Split, cache: Path | None) -> tuple[bytes, float]:
    if cache and (cache / f"{name}.json").exists():
        return (cache / f"{name}.onnx").read_bytes(), json.loads((cache / f"{name}.json").read_text())
    forest = ExtraTreesClassifier(TREES, random_state=0).fit(split.X_train, split.y_train)
    row = split.X_train[:1].astype(np.float32)
    model, seconds = exported(lambda: skl2onnx.to_onnx(forest, row, options={"zipmap": False}))
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        (cache / f"{name}.onnx").write_bytes(model)
        (cache / f"{name}.json").write_text(json.dumps(seconds))
    return model, seconds


def own_files(forest: regrow.IncrementalExtraTreesClassifier) -> dict[str, tuple[bytes, float]]:
    files = {profile: exported(partial(regrow.to_onnx, forest, profile)) for profile in PROFILES}
    for profile in "fast", "lean":  # as the pipeline writes them
        files[f"{profile}, packed"] = exported(partial(regrow.to_onnx, forest, profile), packed)
    # skl2onnx's file has no novelty score, so show what that costs.
    files["fast, no novelty"] = exported(partial(regrow.to_onnx, forest, novelty=False))
    return files


def one_row_seconds(run: Callable, rows: np.ndarray) -> float:
    return float(np.median([best_seconds(partial(run, {"X": row[None]}), repeats=1) for row in rows]))


def measure_set(name: str, split: Split, cache: Path | None) -> pd.DataFrame:
    forest = regrow.IncrementalExtraTreesClassifier(TREES, random_state=0).fit(split.X_train, split.y_train)
    files = {"skl2onnx": peer_file(name, split, cache), **own_files(forest)}
    rows = batch_of_rows(split)
    singles = np.random.default_rng(0).permutation(rows)[: ROUNDS * SINGLE_ROWS]
    table = {}
    for contender, (model, export_seconds) in files.items():
        memory = memory_after_load(model)
        run = partial(open_session(model, threads=1).run, None)
        if contender != "skl2onnx" and (run({"X": rows})[0] != forest.predict(rows)).any():
            raise SystemExit(f"On {name}, the {contender} file's labels differ from the estimator's.")
        table[contender] = {
            "file MB": len(model) / 1e6,
            "memory MB": memory.model / 1e6,
            "with runtime MB": sum(memory) / 1e6,
            "load ms": 1e3 * load_seconds(model),
            "10,000 rows ms": 1e3 * best_seconds(partial(run, {"X": rows}), ROUNDS),
            "one row us": 1e6 * min(one_row_seconds(run, part) for part in np.split(singles, ROUNDS)),
            "export s": export_seconds,
        }
    return pd.DataFrame(table).T


def load_seconds(model: bytes) -> float:
    sessions = []  # kept, so that freeing one is not timed
    return best_seconds(lambda: sessions.append(open_session(model, threads=1)), repeats=2)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=MULTI_CLASS, default=MULTI_CLASS)
    parser.add_argument("--cache", type=Path, help="keep skl2onnx's files and export times in this folder")
    options = parser.parse_args()
    ratios = []
    for name in options.sets:
        table = measure_set(name, multi_class(options.data, name), options.cache)
        show(name, table)
        ratios.append(table.loc["skl2onnx"] / table.drop("skl2onnx"))
    means = pd.concat(ratios).groupby(level=0, sort=False).agg(geometric_mean)
    means.columns = [column.rpartition(" ")[0] for column in means.columns]
    show("Times smaller or quicker than skl2onnx: geometric mean", means)


if __name__ == "__main__":
    main()

"""The accuracy that a budget for the file's size costs on each classification table, by the command line."""

import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.datasets import MULTI_CLASS, NOT_FEATURES, multi_class_tables
from benchmarks.folder import Folder
from benchmarks.measure import arguments, show
from regrow.store.folder import ModelFolder

TABLES = [*MULTI_CLASS, "car_evaluation", "nursery", "german_credit", "loan_approval"]


def measured(home: Path, train: pd.DataFrame, test: pd.DataFrame, *options: str) -> dict[str, float]:
    folder, began = Folder(home), time.perf_counter()
    folder.train(train, "--set", "missing=fill", *options)
    seconds, stored = time.perf_counter() - began, ModelFolder(home / "model")
    manifest = stored.manifest()
    return {
        "accuracy": 100 * folder.evaluate(test)["accuracy"],
        "kB": len(stored.read("model.onnx")) / 1e3,
        "trees": manifest.trees,
        "leaves": manifest.shrunk.leaves if manifest.shrunk else float("nan"),
        "inputs": len(manifest.input_names),
        "seconds": seconds,
    }


def compared(data: Path, name: str, kilobytes: float) -> dict[str, float]:
    train, test = (
        each.drop(columns=NOT_FEATURES, errors="ignore") for each in multi_class_tables(data, name)
    )
    with tempfile.TemporaryDirectory() as home:
        full = measured(Path(home, "full"), train, test)
        small = measured(Path(home, "small"), train, test, "--set", f"device.max_size_mb={kilobytes / 1e3}")
    if small["kB"] > kilobytes:
        raise SystemExit(f"On {name}, the file has {small['kB']} kB.")
    lost = full["accuracy"] - small["accuracy"]
    return {"full accuracy": full["accuracy"], "full kB": full["kB"], "points lost": lost} | small


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--kilobytes", type=float, default=64)
    options = parser.parse_args()
    table = pd.DataFrame({name: compared(options.data, name, options.kilobytes) for name in options.sets}).T
    show(f"In {options.kilobytes:g} kB", pd.concat([table, table.mean().to_frame("mean").T]))


if __name__ == "__main__":
    main()

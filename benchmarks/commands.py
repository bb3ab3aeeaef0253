"""Whole commands, each in a process of its own: start-up, sizes, a hand-wired peer, and a long life."""

import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import multi_class_tables
from benchmarks.measure import arguments, show
from regrow.tables.write import write_chunks

REGROW = [sys.executable, "-m", "regrow"]
LIBRARIES = "import numba, onnx, onnxruntime, pandas, pandera.pandas, sklearn.base; from prefect import flow"
BY_HAND = """
import sys, numpy as np, pandas as pd, skl2onnx
from sklearn.ensemble import ExtraTreesClassifier
rows = pd.concat(map(pd.read_csv, sys.argv[2:]))
X = rows.drop(columns="target").to_numpy(np.float32)
forest = ExtraTreesClassifier(n_jobs=-1, random_state=0).fit(X, rows["target"])
open(sys.argv[1], "wb").write(skl2onnx.to_onnx(forest, X[:1], options={"zipmap": False}).SerializeToString())
"""
# A child inherits its parent's peak memory, so a small process stands between.
MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
FEATURES, CLASSES = 20, 6


def run(*command: object) -> dict[str, float]:
    figures = subprocess.check_output(
        [sys.executable, "-c", MEASURED, *map(str, command)], cwd=tempfile.gettempdir()
    ).split()
    return dict(zip(["seconds", "peak MB"], map(float, figures), strict=True))


def generated(kind: str, rows: int, seed: int, classes: range = range(CLASSES)) -> pd.DataFrame:
    """Classes that overlap a little, as readings or as codes; or a smooth quantity with noise."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, rows)
    X = random.normal(size=(rows, FEATURES)) + 4.5 * np.eye(CLASSES + 1, FEATURES)[labels]
    table = pd.DataFrame(X.round(0 if kind == "id3" else 4)).add_prefix("x")
    if kind == "nonlinear":
        return table.assign(target=np.sin(X[:, 6]) * X[:, 0] + X[:, 7] ** 2 + random.normal(0, 0.3, rows))
    return table.assign(target=pd.Series(labels).astype("str").radd("fault"))


def saved(table: pd.DataFrame, path: Path) -> Path:
    write_chunks([table], path)
    return path


def start_up(data: Path, home: Path) -> None:
    table, model = multi_class_tables(data, "tennessee_eastman")[0], home / "plant"
    first = saved(table[table["target"].str.match("normal|fault0[124]")], home / "first.csv")
    later = saved(table[table["target"].str.match("fault06")], home / "later.csv")
    run(
        *REGROW,
        "train",
        first,
        "--model",
        model,
        "--target",
        "target",
        "--ignore",
        "run",
        "--ignore",
        "sample",
    )

    def update() -> list[object]:
        copy = shutil.copytree(model, tempfile.mkdtemp(dir=home), dirs_exist_ok=True)
        return [*REGROW, "update", later, "--model", copy]

    commands = {
        "--help": lambda: [*REGROW, "--help"],
        "status": lambda: [*REGROW, "status", "--model", model],
        "predict, 480 rows": lambda: [*REGROW, "predict", later, "--model", model],
        "update, empty inbox": lambda: [*REGROW, "update", "--model", model],
        "update, one new fault": update,
        "importing the libraries": lambda: [sys.executable, "-c", LIBRARIES],
    }
    seconds = {name: min(run(*command())["seconds"] for _ in range(3)) for name, command in commands.items()}
    show("Tennessee Eastman, best of three", pd.DataFrame({"seconds": seconds}))


def sizes(kinds: list[str], counts: list[int], home: Path) -> None:
    for kind in kinds:
        results = {}
        for rows in counts:
            first, later = (
                saved(generated(kind, count, count), home / f"{count}.csv") for count in (rows, rows // 10)
            )
            commands = {
                "train": [first, "--target", "target", "--kind", kind],
                "update": [saved(generated(kind, rows // 10, 1), later)],
                "predict": [first, "--out", home / "answers.csv"],
                "evaluate": [first],
                "explain": [later],
                "status": [],
                "ship": ["--to", home / "devices"],
                "rollback": [],
            }
            for name, rest in commands.items():
                for measure, figure in run(*REGROW, name, *rest, "--model", home / f"{kind}-{rows}").items():
                    results.setdefault((rows, measure), {})[name] = figure
        show(f"{kind}, {FEATURES} features, by rows; the update adds a tenth", pd.DataFrame(results))


def against(python: Path, kinds: list[str], rows: int, home: Path) -> None:
    """Beside another version of regrow, in another environment."""
    for kind in kinds:
        results = {}
        for count in 2000, rows:  # the first round leaves each side's kernels compiled
            first, later = (
                saved(generated(kind, size, size), home / f"{size}.csv") for size in (count, count // 10)
            )
            commands = {
                "train": [first, "--target", "target", "--kind", kind],
                "update": [later],
                "predict": [first, "--out", home / "answers.csv"],
            }
            for (name, rest), (side, own) in product(
                commands.items(), {"other": python, "this": sys.executable}.items()
            ):
                figures = run(own, "-m", "regrow", name, *rest, "--model", home / f"{side}-{kind}-{count}")
                results.setdefault(side, {})[name] = figures["seconds"]
        table = pd.DataFrame(results)
        show(
            f"{kind}, {rows:,} rows, in seconds",
            table.assign(**{"times as fast": table["other"] / table["this"]}),
        )


def by_hand(counts: list[int], home: Path) -> None:
    results = {}
    for rows in counts:
        first, model = saved(generated("extra-trees", rows, 0), home / "first.csv"), home / f"peer-{rows}"
        later = saved(
            generated("extra-trees", rows // 20, 1, range(CLASSES, CLASSES + 1)), home / "later.csv"
        )
        run(*REGROW, "train", first, "--model", model, "--target", "target")
        ours = run(*REGROW, "update", later, "--model", model)["seconds"]
        theirs = run(sys.executable, "-c", BY_HAND, home / "peer.onnx", first, later)["seconds"]
        results[rows] = {
            "regrow update": ours,
            "scikit-learn and skl2onnx": theirs,
            "times as fast": theirs / ours,
        }
    show("Seconds to take in a new fault, by stored rows", pd.DataFrame(results).T)


def long_life(updates: int, home: Path) -> None:
    """In one process, with caps low enough that the buffer and holdout fill in the first quarter."""
    from regrow.flows.train import train
    from regrow.flows.update import update

    model, results = home / "long", []
    caps = {"replay_max_per_class": 1000, "holdout_max_per_class": 600}
    train.fn(
        str(model),
        [str(saved(generated("extra-trees", 3000, 0), home / "rows.csv"))],
        "target",
        settings=caps,
    )
    for number in range(1, updates + 1):
        path = saved(generated("extra-trees", 600, number), home / "rows.csv")
        began = time.perf_counter()
        verdict = update.fn(str(model), [str(path)]).verdicts[0]
        seconds = time.perf_counter() - began
        size = sum(each.stat().st_size for each in Path(verdict.report).parent.iterdir()) / 1e6
        results.append(
            [
                seconds,
                size if verdict.version else np.nan,
                "an increment" in verdict.summary,
                not verdict.version,
            ]
        )
    table = pd.DataFrame(results, columns=["seconds", "MB a version", "increments", "rejected"])
    summary = {"seconds": "median", "MB a version": "median", "increments": "sum", "rejected": "sum"}
    show("Updates of 600 rows, up to the nth", table.groupby((table.index // 25 + 1) * 25).agg(summary))


def main() -> None:
    parser = arguments(__doc__)
    parts = ["start-up", "sizes", "by-hand", "long-life"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--kinds", nargs="+", default=["extra-trees", "id3", "nonlinear"])
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000, 1_000_000])
    parser.add_argument("--against", type=Path, help="only compare with the regrow of this Python")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        if options.against:
            return against(options.against.absolute(), options.kinds, max(options.rows), home)
        calls = {
            "start-up": lambda: start_up(options.data, home),
            "sizes": lambda: sizes(options.kinds, options.rows, home),
            "by-hand": lambda: by_hand([100_000, 300_000], home),
            "long-life": lambda: long_life(200, home),
        }
        for part in options.parts:
            calls[part]()


if __name__ == "__main__":
    main()

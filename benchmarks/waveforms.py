"""From raw recordings to a fault's name, beside MiniRocket; always on a group that training did not have."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
import soundfile
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.folder import Folder
from benchmarks.measure import arguments, best_seconds, show
from regrow.delivery.recordings import in_windows
from regrow.export.session import open_session
from regrow.store.folder import ModelFolder


class Task(NamedTuple):
    folder: str
    group: str
    window: int
    label: str = "target"


TASKS = {
    "CWRU, load": Task("cwru", "load_hp", 2048),
    "CWRU, defect size": Task("cwru", "size_mil", 4096, "fault"),
    "ITSC, repetition": Task("itsc", "repetition", 256),
    "MFPT, load": Task("mfpt", "load_lb", 4096),
    "FEMTO, bearing": Task("femto", "unit", 2048),
}
_MOST_SPLITS = 5
# A child starts with its parent's peak memory, so a small process stands between.
_PEAK = (
    "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


def index_of(data: Path, task: Task) -> pd.DataFrame:
    folder = data.resolve() / "signals" / task.folder
    table = pd.read_csv(folder / "index.csv")
    table = table.assign(file=[str(folder / each) for each in table["file"]], target=table[task.label])
    return table.filter(["file", "rpm", task.group, "target"])


def splits(index: pd.DataFrame, task: Task) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Every group is held out once. A class with a single recording only ever trains."""
    testable = index["target"].map(index["target"].value_counts()) > 1
    parts = index.loc[testable, task.group].rank(method="dense") % _MOST_SPLITS
    for _, own in parts.groupby(parts):
        yield index.drop(own.index), index.loc[own.index]


def options(task: Task, index: pd.DataFrame) -> list[str]:
    speed = ["--set", "signal.speed=rpm"] * ("rpm" in index)
    return ["--signal", "file", "--group", task.group, "--set", f"signal.window={task.window}", *speed]


def windows_of(index: pd.DataFrame, size: int) -> tuple[np.ndarray, np.ndarray]:
    each = [
        in_windows(soundfile.read(path, dtype="float32", always_2d=True)[0], size) for path in index["file"]
    ]
    return np.concatenate(each), index["target"].to_numpy().repeat(list(map(len, each)))


def accuracy(folders: Iterator[Folder], data: Path, with_peer: bool) -> None:
    """Both read the files within their time, and both have been run once before it is taken."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    def fit_peer(train: pd.DataFrame, size: int) -> MiniRocketClassifier:
        X, y = windows_of(train, size)
        return MiniRocketClassifier(n_jobs=-1, random_state=0).fit(X.transpose(0, 2, 1), y)

    results = {}
    for name, task in TASKS.items():
        index, runs = index_of(data, task), []
        next(folders).train(index, *options(task, index))
        if with_peer:
            fit_peer(index[:: len(index) // 8], task.window)
        for train, test in splits(index, task):
            (X, y), began = windows_of(test, task.window), time.perf_counter()
            (folder := next(folders)).train(train, *options(task, index))
            run = {"windows": len(y), "seconds": time.perf_counter() - began}
            run["regrow"] = folder.evaluate(test)["window_accuracy"] * len(y)
            if with_peer:
                began, peer = time.perf_counter(), fit_peer(train, task.window)
                run["MiniRocket's seconds"] = time.perf_counter() - began
                run["MiniRocket"] = np.sum(peer.predict(X.transpose(0, 2, 1)) == y)
            runs.append(run)
        totals = pd.DataFrame(runs).sum()
        results[name] = totals.drop("windows") / [
            len(runs) if "seconds" in each else totals["windows"] / 100 for each in totals.index[1:]
        ]
    table = pd.DataFrame(results).T
    show("Accuracy by window, %, and the time to train", pd.concat([table, table.mean().to_frame("mean").T]))


def by_hand(samples: np.ndarray, rate: float, rpm: float) -> np.ndarray:
    """The same families for one window of one channel, as a script would have them."""
    x = samples - samples.mean()
    z, size = x / x.std(), len(x)
    statistics = [x.var(), (z**4).mean(), (z**2).max(), np.abs(z).mean(), (z**3).mean()]
    transform = scipy.fft.rfft(z * np.hanning(size))
    envelope = np.abs(scipy.fft.ifft(np.where(np.arange(size // 2) >= size // 16, transform[:-1], 0)))
    bands = []
    for power, edges, orders in (
        (np.abs(transform) ** 2, size // 2 * np.linspace(0, 1, 33) ** 1.6, np.arange(0.25, 8.3, 0.5)),
        (
            np.abs(scipy.fft.rfft(envelope)) ** 2,
            np.linspace(2, 600 * size / rate, 33),
            np.arange(0.3, 13, 0.2),
        ),
    ):
        below = np.cumsum(power) / power.sum()
        bands += [
            np.diff(np.interp(each, np.arange(len(below)), below))
            for each in (edges, orders * rpm / 60 * size / rate)
        ]
    return np.concatenate([statistics, np.log10(np.concatenate(bands) + 1e-9)])


def one_window(folder: Folder, data: Path) -> None:
    index = index_of(data, task := TASKS["CWRU, load"])
    folder.train(index, *options(task, index))
    session, (X, y) = (
        open_session(ModelFolder(folder.home / "model").read("model.onnx"), threads=1),
        windows_of(index, 2048),
    )
    forest, speed = (
        ExtraTreesClassifier(random_state=0).fit([by_hand(each[:, 0], 12_000, 1770) for each in X], y),
        np.float32([1770]),
    )
    calls = {
        "regrow's file": lambda window: session.run(None, {"samples": window[None], "speed": speed}),
        "numpy, scipy and scikit-learn": lambda window: forest.predict([by_hand(window[:, 0], 12_000, 1770)]),
        "of which the features": lambda window: by_hand(window[:, 0], 12_000, 1770),
    }
    times = {
        name: best_seconds(lambda call=call: list(map(call, X[::8]))) * 1e6 / len(X[::8])
        for name, call in calls.items()
    }
    show("One window of 2,048 samples", pd.Series(times).to_frame("microseconds"))


def an_hour(folder: Folder, data: Path) -> None:
    """Of FEMTO's two channels at 25.6 kHz, through `regrow predict` in a process of its own."""
    index = index_of(data, task := TASKS["FEMTO, bearing"])
    folder.train(index, *options(task, index))
    minute = np.resize(windows_of(index[:20], task.window)[0], (60 * 25_600, 2))
    with soundfile.SoundFile(folder.home / "hour.wav", "w", 25_600, 2, "PCM_16") as file:
        for _ in range(60):
            file.write(minute)
    path = folder.saved(pd.DataFrame({"file": ["hour.wav"], "rpm": [1800]}))
    command = [
        sys.executable,
        "-c",
        _PEAK,
        sys.executable,
        "-m",
        "regrow",
        "predict",
        path,
        "--model",
        folder.home / "model",
    ]
    began, peak = time.perf_counter(), int(subprocess.check_output(command).split()[-1])
    seconds = time.perf_counter() - began
    print(f"\nAn hour: {seconds:.1f} s, {3600 / seconds:.0f} times real time, in {peak / 1e3:.0f} MB")


def main() -> None:
    parser, parts = arguments(__doc__), ["accuracy", "window", "hour"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        folders = (Folder(Path(home, str(number))) for number in count())
        if "accuracy" in given.parts:
            accuracy(folders, given.data, not given.no_peer)
        if "window" in given.parts:
            one_window(next(folders), given.data)
        if "hour" in given.parts:
            an_hour(next(folders), given.data)


if __name__ == "__main__":
    main()

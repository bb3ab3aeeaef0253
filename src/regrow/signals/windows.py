"""An index of recordings as a table with a row for each window."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.delivery.recordings import SAME_RATE, flaws_of, in_windows, worst_flaw
from regrow.errors import InputError
from regrow.export.session import open_session
from regrow.schemas.facts import Waveform
from regrow.schemas.settings import FLAW, RECORDING, Settings
from regrow.signals.features import add_features, features_of
from regrow.signals.formats import Recording, numbered, open_recording, reading
from regrow.tables.cells import to_numbers, to_text
from regrow.wording import counted, listed

MOST_CHANNELS = 16
_SECONDS, _SHORTEST, _SHORTEST_HALVED = 0.25, 64, 256  # of a window that is chosen; in samples
_SAMPLES_AT_ONCE, _SURVEYED = 2**16, 200


class NotAnIndex(InputError):
    """A file beside the indexes, which is one of their recordings."""


class Index(NamedTuple):
    table: pd.DataFrame
    path: Path

    def files(self, column: str) -> list[Path | None]:
        """An index that was written on Windows has backslashes."""
        return [
            self.path.parent / name.replace("\\", "/") if name else None
            for name in to_text(self.table[column])
        ]


def plan(indexes: Sequence[Index], settings: Settings, by_class: bool) -> Waveform:
    """From a folder's first recordings. A window is about a quarter of a second, if they are long enough."""
    wanted, column = settings.signal, settings.signal.column or ""
    table = pd.DataFrame({"file": [each for index in indexes for each in index.files(column)]})
    labels = np.concatenate([to_text(index.table[settings.target]) for index in indexes])
    table = table.assign(label=labels if by_class else "").dropna()
    if table.empty:
        raise InputError(f"The column {column!r} names no recording. Fill it in, or check --signal.")
    some = table.groupby("label").head(max(_SURVEYED // table["label"].nunique(), 2))[: 2 * _SURVEYED]
    first = open_recording(path := some["file"].iloc[0], settings.files)
    places = _chosen(first, wanted.channels, path)
    names = (
        [each.strip("*_. ") for each in wanted.channels]
        if len(wanted.channels) == len(places)
        else [first.channels[each] for each in places]
    )
    names = numbered(len(names)) if "" in names or "".join(names).isdecimal() else names
    signal = Waveform(
        column=column, speed=wanted.speed, rate=_rate(first, path, wanted.rate), window=0, channels=names
    )
    if not (window := wanted.window):
        lengths = pd.Series(
            [sum(map(len, _blocks(each, signal, settings))) for each in some["file"]], some.index
        )
        window = max(
            min(2 ** round(np.log2(_SECONDS * signal.rate)), 2 ** int(np.log2(lengths.quantile(0.2) + 1e-9))),
            _SHORTEST,
        )
        files = table["label"].value_counts()
        while (
            window > _SHORTEST_HALVED
            and ((lengths // window).groupby(some["label"]).mean() * files).median() < settings.min_class_rows
        ):
            window //= 2
    signal = signal.model_copy(update={"window": int(window)})
    return signal.model_copy(update={"features": [each.name for each in features_of(signal)]})


class Featurer:
    def __init__(self, signal: Waveform, settings: Settings) -> None:
        from regrow.export.graph import Graph

        graph, self.signal, self.settings = Graph(), signal, settings
        graph.output(
            "features",
            add_features(graph, signal, signal.features),
            np.float32,
            ["rows", len(signal.features)],
        )
        self._session = open_session(graph.model().SerializeToString(), threads=1)

    def features(self, samples: np.ndarray, speed: float) -> np.ndarray:
        """Of windows, as float32 [windows, samples, channels]."""
        feed = {"samples": samples} | (
            {"speed": np.full(len(samples), speed, np.float32)} if self.signal.speed else {}
        )
        return self._session.run(None, feed)[0]

    def windows(self, index: Index) -> tuple[pd.DataFrame, np.ndarray]:
        """The table, with each row's line as its index, and the place in the index of each window's row.

        A recording with no whole window still has one row, so that it can be quarantined or answered.
        """
        signal, files = self.signal, index.files(self.signal.column)
        speeds = to_numbers(index.table[signal.speed]) if signal.speed else np.ones(len(files))
        # One pool shares out the files, and the other the windows of a long one.
        with ThreadPoolExecutor(os.cpu_count()) as readers, ThreadPoolExecutor(os.cpu_count()) as workers:
            features, flaws, digests = zip(
                *readers.map(self._recording, files, speeds, repeat(workers)), strict=True
            )
        owners = np.arange(len(files)).repeat(list(map(len, features)))
        table = index.table.drop(columns=[*signal.features, RECORDING, FLAW], errors="ignore").iloc[owners]
        added = {
            RECORDING: pd.array(np.array(digests)[owners], "str"),
            FLAW: pd.array(np.concatenate(flaws), "str"),
        }
        made = pd.DataFrame(np.concatenate(features, dtype=np.float64), table.index, signal.features)
        return pd.concat([table, pd.DataFrame(added, table.index), made], axis=1), owners

    def _recording(
        self, path: Path | None, speed: float, workers: ThreadPoolExecutor
    ) -> tuple[np.ndarray, np.ndarray, str]:
        signal, digest, flaws = self.signal, hashlib.sha256(), []
        features: list[np.ndarray] = []
        rest = np.empty((0, len(signal.channels)), np.float32)
        for block in _blocks(path, signal, self.settings) if path else ():
            samples = np.concatenate([rest, block], dtype=np.float32)
            windows, rest = (
                in_windows(samples, signal.window),
                samples[len(samples) // signal.window * signal.window :],
            )
            if len(windows):
                parts = np.array_split(windows, min(windows.size // _SAMPLES_AT_ONCE + 1, len(windows)))
                found = workers.map(self.features, parts, repeat(speed))
                digest.update(windows.data)
                flaws.append(flaws_of(windows, speed))
                features += found
        if not features:
            why = "too short for one window" if path else "missing"
            return np.full((1, len(signal.features)), np.nan), np.array([why], object), str(path)
        each = np.concatenate(flaws)
        return np.concatenate(features), np.where(each == "", worst_flaw(each), each), digest.hexdigest()[:16]


def _blocks(path: Path, signal: Waveform, settings: Settings) -> Iterator[np.ndarray]:
    recording, wanted = open_recording(path, settings.files), settings.signal
    if abs((rate := _rate(recording, path, wanted.rate)) / signal.rate - 1) > SAME_RATE:
        raise InputError(
            f"{path} has {rate:g} samples a second, but this model's recordings have {signal.rate:g}. "
            "Resample it, or train another model folder."
        )
    if (
        not wanted.channels
        and set(signal.channels) <= set(recording.channels)
        and signal.channels != numbered(len(signal.channels))
    ):
        places = [recording.channels.index(name) for name in signal.channels]
    else:
        places = _chosen(recording, wanted.channels, path)
        is_named = not (wanted.channels or numbered(len(places)) in (recording.channels, signal.channels))
        if len(places) != len(signal.channels) or (is_named and len(places) > 1):
            raise InputError(
                f"{path} has {listed(recording.channels[each] for each in places)}, "
                f"but this model takes {listed(signal.channels)}. Say which they are with signal.channels."
            )
    with reading(path):
        yield from recording.blocks(places)


def _rate(recording: Recording, path: Path, otherwise: float | None) -> float:
    if not (rate := recording.rate or otherwise):
        raise InputError(f"{path} does not say how many samples it has a second. Set signal.rate.")
    return float(f"{rate:.7g}")


def _chosen(recording: Recording, patterns: list[str], path: Path) -> list[int]:
    """The places of the channels to read. Channels without names go by their numbers."""
    names = recording.channels
    if names == numbered(len(names)) and not "".join(patterns).removeprefix("channel ")[:1].isdecimal():
        patterns = []  # they are meant for files of another format
    if not patterns:
        if not (recording.together and 0 < len(names) <= MOST_CHANNELS):
            has = listed(names) or "no column of numbers"
            raise InputError(
                f"{path} has {has}. Name up to {MOST_CHANNELS} with signal.channels, "
                "where * stands for any text."
            )
        return list(range(len(names)))
    places = []
    for pattern in patterns:
        found = [
            place
            for place, name in enumerate(names)
            if name in (pattern, f"channel {pattern}") or fnmatchcase(name, pattern)
        ]
        if len(found) != 1:
            raise InputError(
                f"In {path}, {pattern!r} fits {counted(len(found), 'channel')} of {listed(names)}. "
                "Make each of signal.channels fit one."
            )
        places += found
    return places

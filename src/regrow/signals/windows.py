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
from regrow.signals.formats import Recording, has_own_format, numbered, open_recording, reading
from regrow.tables.cells import to_numbers, to_text
from regrow.wording import counted, listed, shortened

MOST_CHANNELS = 16
_SECONDS, _SHORTEST, _SHORTEST_HALVED = 0.25, 64, 256  # of a window that is chosen; in samples
_SAMPLES_AT_ONCE, _SURVEYED = 2**16, 200


class NotAnIndex(InputError):
    """A file beside the indexes, which is one of their recordings."""


def refuse_a_recording(path: Path, column: str, table: pd.DataFrame | None = None) -> None:
    """An index is a table, and has file names in it, even if their column is misnamed."""
    names = (
        to_text(cells[:100]).str.contains(r"\.[A-Za-z]\w*$").any()
        for _, cells in (table.items() if table is not None else ())
    )
    if has_own_format(path) or (table is not None and column not in table and not any(names)):
        raise NotAnIndex(
            f"{path} looks like a recording. Give an index that names it in the column {column!r}."
        )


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
        column=column,
        speed=wanted.speed,
        rate=_rate(first, path, wanted.rate),
        window=0,
        channels=names,
        chosen_by=wanted.channels,
        scale=first.scale,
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
    recording = open_recording(path, settings.files)
    if not _is_same(rate := _rate(recording, path, settings.signal.rate), signal.rate):
        raise InputError(
            f"{path} has {rate:g} samples a second, but this model's recordings have {signal.rate:g}. "
            "Resample it, or train another model folder."
        )
    if "" != recording.scale != signal.scale != "":
        raise InputError(
            f"{path} holds samples as {recording.scale}, but this model's recordings have them as "
            f"{signal.scale}. Save it in the same unit as those."
        )
    places = _places(recording, path, signal, settings.signal.channels)
    with reading(path):
        yield from recording.blocks(places)


def _places(recording: Recording, path: Path, signal: Waveform, otherwise: list[str]) -> list[int]:
    """Of the model's channels in a recording: by the choice that it began with, by name, or else in order."""
    names, plain = recording.channels, numbered(len(signal.channels))
    if signal.chosen_by and (names != plain or signal.channels == plain):
        return _chosen(recording, signal.chosen_by, path)
    if signal.channels != plain and set(signal.channels) <= set(names):
        return [names.index(name) for name in signal.channels]
    if len(names) == len(plain) and (
        plain in (names, signal.channels) or (recording.variables and recording.together)
    ):
        return list(range(len(names)))
    if len(otherwise) == len(plain):
        return _chosen(recording, otherwise, path)
    raise InputError(
        f"{path} has {listed(names) or 'no channel'}, but this model takes {listed(signal.channels)}. "
        "If it has those, say which they are with signal.channels."
    )


def _is_same(rate: float, other: float) -> bool:
    return abs(rate / other - 1) <= SAME_RATE


def _rate(recording: Recording, path: Path, given: float | None) -> float:
    rates = recording.rates
    if given and rates and not any(_is_same(each, given) for each in rates):
        raise InputError(
            f"{path} has {shortened((f'{each:g}' for each in rates), 3, 'or')} samples a second, but "
            f"signal.rate is {given:g}. A model takes one rate: resample the file, or correct the setting."
        )
    if not given and len(rates) != 1:
        raise InputError(f"{path} does not say how many samples it has a second. Set signal.rate.")
    return given or float(f"{rates[0]:.6g}")


def _chosen(recording: Recording, patterns: list[str], path: Path) -> list[int]:
    """The places of the channels to read. Channels without names go by their numbers."""
    names = recording.channels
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

"""Answers from a version's ONNX file. Needs neither Prefect nor numba."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regrow.delivery.recordings import pooled, worst_flaw
from regrow.delivery.watch import Past, Sensors, Watch, add_note
from regrow.errors import InputError
from regrow.export.runtime import open_session
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import require_columns, typed
from regrow.preprocessing.names import aliases, under_every_name
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Inputs
from regrow.schemas.settings import FLAW
from regrow.signals.front import sent_numbers
from regrow.signals.windows import Featurer, Index, refuse_a_recording
from regrow.stages.base import Departure, with_columns, with_numbers
from regrow.stages.chain import Chain
from regrow.stages.history import as_recorded
from regrow.stages.inputs import graph_inputs, narrowed
from regrow.stages.lags import SERIES, TIME, Lags, column_behind
from regrow.store.folder import ModelFolder
from regrow.store.settings_file import read_settings
from regrow.store.versions import for_rows
from regrow.tables.cells import to_text, to_times
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_chunks, read_table

_SHARE, _RECORDINGS = 4096, 64  # rows


def run_onnx(model: bytes, readings: Readings, inputs: Inputs) -> dict[str, np.ndarray]:
    """Every output of the graph, by name, for typed rows."""
    return Session(model, inputs).run(readings)


class Session:
    """It loads in the background, while the caller reads its rows."""

    def __init__(self, model: bytes, inputs: Inputs) -> None:
        loader, self.inputs = ThreadPoolExecutor(1), inputs
        self._loading = loader.submit(open_session, model, threads=1)
        loader.shutdown(wait=False)

    def run(self, readings: Readings) -> dict[str, np.ndarray]:
        """Threads take a share of the rows each, because onnxruntime runs a graph's loops on one core."""
        session = self._loading.result()
        names = [output.name for output in session.get_outputs()]
        feeds = (graph_inputs(piece, self.inputs) for piece in readings.pieces(_SHARE))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            shares = pool.map(lambda feed: session.run(names, feed), feeds)
            return dict(zip(names, map(np.concatenate, zip(*shares, strict=True)), strict=True))


class Chunk(NamedTuple):
    raw: pd.DataFrame  # with a renamed column under each of its names
    own: list[str]  # the columns that the file has
    inputs: pd.DataFrame  # typed
    whole: np.ndarray  # false for a forecast's window with a gap, or a recording with a flaw
    sent: Readings  # as the graph is fed
    order: np.ndarray | None = None  # of time, where the file has another
    # Of an index of recordings: their windows, the place of each one's row, and each row's flaw.
    windows: "Chunk | None" = None
    owners: np.ndarray = np.empty(0, int)
    flaws: np.ndarray = np.empty(0, object)

    def at(self, places: np.ndarray) -> "Chunk":
        chunk = Chunk(
            self.raw.iloc[places],
            self.own,
            self.inputs.iloc[places],
            self.whole[places],
            self.sent.at(places),
        )
        if self.windows is None:
            return chunk
        theirs = np.flatnonzero(np.isin(self.owners, places))
        return chunk._replace(
            windows=self.windows.at(theirs),
            owners=places.searchsorted(self.owners[theirs]),
            flaws=self.flaws[places],
        )


class Predictor:
    def __init__(self, folder: ModelFolder, options: ReadOptions, version: int | None = None) -> None:
        self.folder, self.manifest, self.options = folder, folder.manifest(version), options
        self.kind, self.chain = kind_of(self.manifest.settings), Chain.of(self.manifest)
        self.settings = read_settings(folder.settings_path).model_copy(update={"files": options})
        self.rename = self.manifest.settings.rename | self.settings.rename
        self.repairs: Counter[str] = Counter()  # over all the rows answered so far
        self.session = Session(folder.read(for_rows(self.manifest), version), self.manifest)
        self._past, self._watch, self.sensors = Past(), Watch(), Sensors(self.manifest.model_dump())

    def read(self, path: Path, labelled: bool = False) -> Iterator[Chunk]:
        """A file in pieces. In a labelled series, each row gets the window that forecasts it."""
        manifest, recipe = self.manifest, self.manifest.settings
        numbers = [each.name for each in manifest.numeric_inputs]
        texts = [each.name for each in manifest.text_inputs]
        needed = [recipe.target] if labelled else []
        if manifest.window:
            numbers, texts = (list(dict.fromkeys(map(column_behind, names))) for names in (numbers, texts))
            needed += filter(None, [recipe.time, recipe.group])
        if signal := manifest.signal:
            refuse_a_recording(path, signal.column)
            numbers, needed = (
                sent_numbers(signal, manifest),
                [*needed, signal.column, *filter(None, [signal.speed])],
            )
        as_numbers = {*numbers, recipe.target} - set(self.kind.text_columns(recipe))
        expected = [*numbers, *texts, recipe.target, *needed]
        as_numbers = set(aliases(as_numbers, self.rename))
        reading = path, self.options, lambda name: name not in as_numbers, aliases(expected, self.rename)
        self._past, self._watch = Past(), Watch()
        raws = iter([read_table(*reading)]) if manifest.window else read_chunks(*reading)
        first = next(raws)
        if signal:
            refuse_a_recording(path, signal.column, under_every_name(first, self.rename))
        own, raws = list(first), (under_every_name(raw, self.rename) for raw in chain([first], raws))
        for raw, order in self._in_pieces(raws):
            require_columns(raw, [*needed, *numbers, *texts], path)
            if manifest.signal:
                yield from (self._recordings(Index(part, path), own) for part in _in_parts(raw, _RECORDINGS))
                continue
            inputs, whole = typed(raw, numbers, texts, recipe.missing_markers), np.ones(len(raw), bool)
            if window := manifest.window:
                series = pd.factorize(to_text(raw[recipe.group]))[0] if recipe.group else np.zeros(len(raw))
                placed = with_columns(inputs, {TIME: self.times(raw), SERIES: series})
                inputs, whole = Lags(**dict(window)).windows(placed, window.horizon if labelled else 0)
            yield Chunk(raw, own, inputs, whole, self._with_past(raw, inputs, order), order)

    @cached_property
    def _featurer(self) -> Featurer:
        assert self.manifest.signal
        return Featurer(self.manifest.signal, self.settings)

    def _recordings(self, index: Index, own: list[str]) -> Chunk:
        """A recording's own inputs are its windows' medians."""
        if index.table.empty:
            raise InputError(f"{index.path} names no recording. Add rows.")
        manifest, (table, owners) = self.manifest, self._featurer.windows(index)
        numbers, texts = (
            [each.name for each in inputs] for inputs in (manifest.numeric_inputs, manifest.text_inputs)
        )
        inputs = typed(table, numbers, texts, manifest.settings.missing_markers)
        windows = Chunk(index.table.iloc[owners], own, inputs, np.ones(len(table), bool), Readings(inputs))
        members = _starts(owners)
        medians = np.concatenate(
            [pooled({"X": each})["X"] for each in np.split(inputs[numbers].to_numpy(), members)]
        )
        usual = with_numbers(inputs.iloc[np.append(0, members)], numbers, medians)
        flaws = np.array(
            [worst_flaw(each) for each in np.split(table[FLAW].to_numpy(object), members)], object
        )
        return Chunk(index.table, own, usual, flaws == "", Readings(usual), None, windows, owners, flaws)

    def _outputs(self, chunk: Chunk) -> dict[str, np.ndarray]:
        if chunk.windows is None:
            return self.session.run(chunk.sent)
        outputs = self.session.run(chunk.windows.sent)
        parts = zip(*(np.split(each, _starts(chunk.owners)) for each in outputs.values()), strict=True)
        found = [pooled(dict(zip(outputs, each, strict=True))) for each in parts]
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}

    def _in_pieces(self, raws: Iterator[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, np.ndarray | None]]:
        """Under `history`, a file that is not in the order of time is read whole, with that order."""
        first = next(raws)
        if self.manifest.history and as_recorded(self.times(first), self.machines(first)) is not None:
            whole = pd.concat([first, *raws])
            yield whole, as_recorded(self.times(whole), self.machines(whole))
        else:
            yield from ((raw, None) for raw in chain([first], raws))

    def _with_past(self, raw: pd.DataFrame, inputs: pd.DataFrame, order: np.ndarray | None) -> Readings:
        if not (span := self.manifest.history):
            return Readings(inputs)
        order, names = np.arange(len(raw)) if order is None else order, self.sensors.names
        X, machines, times = (
            inputs[names].to_numpy()[order],
            self.machines(raw)[order],
            self.times(raw)[order],
        )
        X, windows = self._past.windows(names, X, machines, times, span.model_dump())
        windows = windows[np.argsort(order)]
        texts = inputs.drop(columns=names).set_axis(windows[:, 1]).reindex(range(len(X)), fill_value="")
        return Readings(with_numbers(texts, names, X), windows)

    def answer(self, chunk: Chunk) -> pd.DataFrame:
        """The columns that `predict` adds to the rows."""
        manifest, raw = self.manifest, chunk.raw
        # In a forecast, the file's target is the past, not what the answer should have been.
        has_target = manifest.settings.target in raw and not manifest.window
        actual = self.kind.actual(raw, manifest).to_numpy() if has_target else None
        columns = self.kind.predictions(self._outputs(chunk), manifest, actual)
        flawed = chunk.flaws != "" if manifest.signal else np.zeros(len(raw), bool)
        if manifest.labels:
            columns |= self._watched(
                chunk, np.asarray(columns["prediction"], object), columns["unknown"] | flawed, self.sensors
            )
        if window := manifest.window:
            due = self.times(raw) + window.step * window.horizon
            is_number = self.folder.catalog.survey and self.folder.catalog.survey.numbered_time
            dates = due if is_number else pd.to_datetime(due, unit="s").astype("str").fillna("")
            columns["prediction_for"] = dates
        found = self.chain.departures(chunk.inputs)
        if signal := manifest.signal:
            found = [each for each in found if each.column not in signal.features]
            notes = np.asarray(columns.get("faulty_sensors", [""] * len(raw)), object).copy()
            add_note(notes, flawed, f"{signal.column}: " + chunk.flaws[flawed])
            columns["faulty_sensors"] = pd.array(notes, "str")
        self.repairs.update({f"{each.column}: {each.what}": int(each.rows.sum()) for each in found})
        columns["repairs"] = pd.array(_repair_notes(found, len(raw)), "str")
        return pd.DataFrame(columns, index=raw.index)

    def blind(self, chunk: Chunk, labels: np.ndarray) -> np.ndarray:
        """Which answers rest on failed sensors. This takes the place of `answer`."""
        sensors = copy(self.sensors)
        sensors.healthy = None  # which spares the alarms and their reasons
        return self._watched(chunk, labels, np.zeros(len(labels), bool), sensors)["unknown"]

    def _watched(
        self, chunk: Chunk, labels: np.ndarray, unknown: np.ndarray, sensors: Sensors
    ) -> dict[str, Any]:
        X, stamps = narrowed(chunk.inputs, self.manifest), self._cells(chunk.raw, self.manifest.settings.time)
        order, back = (slice(None),) * 2 if chunk.order is None else (chunk.order, np.argsort(chunk.order))
        rows = (each[order] for each in (X, labels, unknown, self.machines(chunk.raw), stamps))
        found = {name: each[back] for name, each in self._watch.answers(sensors, *rows).items()}
        return {name: pd.array(each, "str") if each.dtype == object else each for name, each in found.items()}

    def predict(self, path: Path) -> Iterator[pd.DataFrame]:
        """The file's rows with their answers, in pieces."""
        for chunk in self.read(path):
            answers = self.answer(chunk)
            taken = {name: f"{name} (input)" for name in answers if name in chunk.raw}
            yield pd.concat([chunk.raw[chunk.own].rename(columns=taken), answers], axis=1)

    def machines(self, raw: pd.DataFrame) -> np.ndarray:
        return self._cells(raw, self.manifest.settings.group)

    def _cells(self, raw: pd.DataFrame, name: str | None) -> np.ndarray:
        return to_text(raw[name]).to_numpy(str) if name in raw else np.zeros(len(raw), bool)

    def seconds(self, raw: pd.DataFrame) -> np.ndarray | None:
        """Each row's time, if the file has dates in its --time column."""
        survey = self.folder.catalog.survey
        return (
            self.times(raw)
            if self.manifest.settings.time in raw and survey and not survey.numbered_time
            else None
        )

    def times(self, raw: pd.DataFrame) -> np.ndarray:
        name = self.manifest.settings.time
        return to_times(raw[name], self.options.day_first) if name in raw else np.full(len(raw), np.nan)


def _starts(owners: np.ndarray) -> np.ndarray:
    """Where each recording's windows begin, from the second on."""
    return np.flatnonzero(np.diff(owners)) + 1


def _in_parts(table: pd.DataFrame, most: int) -> Iterator[pd.DataFrame]:
    return (table.iloc[first : first + most] for first in range(0, max(len(table), 1), most))


def _repair_notes(found: list[Departure], count: int) -> np.ndarray:
    """For each row, what was mended in it."""
    notes = np.full(count, "", object)
    for column, what, repair, rows in found:
        if repair:
            add_note(notes, rows, f"{column}: {what}, {repair}")
    return notes

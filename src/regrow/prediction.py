"""Answers from a version's ONNX file. Needs neither Prefect nor numba."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.delivery.runner import Sensors, Watch
from regrow.export.runtime import open_session
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import require_columns, typed
from regrow.schemas.facts import Inputs
from regrow.stages.base import Departure, with_columns
from regrow.stages.chain import Chain
from regrow.stages.inputs import graph_inputs
from regrow.stages.lags import SERIES, TIME, Lags, column_behind
from regrow.store.folder import ModelFolder
from regrow.tables.cells import to_text, to_times
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_chunks, read_table

_SHARE = 4096  # rows


def run_onnx(model: bytes, table: pd.DataFrame, inputs: Inputs) -> dict[str, np.ndarray]:
    """Every output of the graph, by name, for typed rows."""
    return Session(model, inputs).run(table)


class Session:
    """It loads in the background, while the caller reads its rows."""

    def __init__(self, model: bytes, inputs: Inputs) -> None:
        loader, self.inputs = ThreadPoolExecutor(1), inputs
        self._loading = loader.submit(open_session, model, threads=1)
        loader.shutdown(wait=False)

    def run(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Threads take a share of the rows each, because onnxruntime runs a graph's loops on one core."""
        tensors, session = graph_inputs(table, self.inputs), self._loading.result()
        names = [output.name for output in session.get_outputs()]

        def run_from(first: int) -> list[np.ndarray]:
            return session.run(names, {name: rows[first : first + _SHARE] for name, rows in tensors.items()})

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            shares = pool.map(run_from, range(0, max(len(table), 1), _SHARE))
            return dict(zip(names, map(np.concatenate, zip(*shares, strict=True)), strict=True))


class Chunk(NamedTuple):
    raw: pd.DataFrame
    inputs: pd.DataFrame  # typed, as the graph is fed
    whole: np.ndarray  # in a series, whether the row's window has no gap


class Predictor:
    def __init__(self, folder: ModelFolder, options: ReadOptions, version: int | None = None) -> None:
        self.folder, self.manifest, self.options = folder, folder.manifest(version), options
        self.kind, self.chain = kind_of(self.manifest.settings), Chain.of(self.manifest)
        self.repairs: Counter[str] = Counter()  # over all the rows answered so far
        self._session = Session(folder.read("model.onnx", version), self.manifest)
        self._watch, self._sensors = Watch(), Sensors(self.manifest.model_dump())

    def read(self, path: Path, labelled: bool = False) -> Iterator[Chunk]:
        """A file in pieces. In a labelled series, each row gets the window that forecasts it."""
        manifest, recipe = self.manifest, self.manifest.settings
        numbers = [each.name for each in manifest.numeric_inputs]
        texts = [each.name for each in manifest.text_inputs]
        needed = [recipe.target] if labelled else []
        if manifest.window:
            numbers, texts = (list(dict.fromkeys(map(column_behind, names))) for names in (numbers, texts))
            needed += filter(None, [recipe.time, recipe.group])
        as_numbers = {*numbers, recipe.target} - set(self.kind.text_columns(recipe))
        expected = [*numbers, *texts, recipe.target, *needed]
        reading = path, self.options, lambda name: name not in as_numbers, expected
        for raw in [read_table(*reading)] if manifest.window else read_chunks(*reading):
            require_columns(raw, [*needed, *numbers, *texts], path)
            inputs, whole = typed(raw, numbers, texts, recipe.missing_markers), np.ones(len(raw), bool)
            if window := manifest.window:
                series = pd.factorize(to_text(raw[recipe.group]))[0] if recipe.group else np.zeros(len(raw))
                placed = with_columns(inputs, {TIME: self._times(raw), SERIES: series})
                inputs, whole = Lags(**dict(window)).windows(placed, window.horizon if labelled else 0)
            yield Chunk(raw, inputs, whole)

    def answer(self, chunk: Chunk) -> pd.DataFrame:
        """The columns that `predict` adds to the rows."""
        manifest, raw = self.manifest, chunk.raw
        # In a forecast, the file's target is the past, not what the answer should have been.
        has_target = manifest.settings.target in raw and not manifest.window
        actual = self.kind.actual(raw, manifest).to_numpy() if has_target else None
        columns = self.kind.predictions(self._session.run(chunk.inputs), manifest, actual)
        if "unknown" in columns:
            X = chunk.inputs[[each.name for each in manifest.numeric_inputs]].to_numpy(np.float64)
            with np.errstate(over="ignore"):
                X = X.astype(manifest.input_type)
            labels = np.asarray(columns["prediction"], object)
            columns |= self._watch.answers(
                self._sensors,
                X,
                labels,
                columns["unknown"],
                self.machines(raw),
                self._cells(raw, manifest.settings.time),
            )
            columns["faulty_sensors"] = pd.array(columns["faulty_sensors"], "str")
        if window := manifest.window:
            due = self._times(raw) + window.step * window.horizon
            is_number = self.folder.catalog.survey and self.folder.catalog.survey.numbered_time
            dates = due if is_number else pd.to_datetime(due, unit="s").astype("str").fillna("")
            columns["prediction_for"] = dates
        found = self.chain.departures(chunk.inputs)
        self.repairs.update({f"{each.column}: {each.what}": int(each.rows.sum()) for each in found})
        columns["repairs"] = pd.array(_repair_notes(found, len(raw)), "str")
        return pd.DataFrame(columns, index=raw.index)

    def predict(self, path: Path) -> Iterator[pd.DataFrame]:
        """The file's rows with their answers, in pieces."""
        for chunk in self.read(path):
            answers = self.answer(chunk)
            taken = {name: f"{name} (input)" for name in answers if name in chunk.raw}
            yield pd.concat([chunk.raw.rename(columns=taken), answers], axis=1)

    def machines(self, raw: pd.DataFrame) -> np.ndarray:
        return self._cells(raw, self.manifest.settings.group)

    def _cells(self, raw: pd.DataFrame, name: str | None) -> np.ndarray:
        return to_text(raw[name]).to_numpy(str) if name in raw else np.zeros(len(raw), bool)

    def seconds(self, raw: pd.DataFrame) -> np.ndarray | None:
        """Each row's time, if the file has dates in its --time column."""
        survey = self.folder.catalog.survey
        return (
            self._times(raw)
            if self.manifest.settings.time in raw and survey and not survey.numbered_time
            else None
        )

    def _times(self, raw: pd.DataFrame) -> np.ndarray:
        return to_times(raw[self.manifest.settings.time], self.options.day_first)


def _repair_notes(found: list[Departure], count: int) -> np.ndarray:
    """For each row, what was mended in it."""
    notes = np.full(count, "", object)
    for column, what, repair, rows in found:
        if repair:
            notes[rows] += (
                np.where(notes[rows] == "", "", "; ").astype(object) + f"{column}: {what}, {repair}"
            )
    return notes

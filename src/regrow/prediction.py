"""Answers from a version's ONNX file. Needs neither Prefect nor numba."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.export.runtime import open_session
from regrow.preprocessing.cells import require_columns, typed
from regrow.preprocessing.encode import graph_inputs
from regrow.preprocessing.repairs import departures, repair_notes
from regrow.preprocessing.windows import column_behind, windows
from regrow.schemas.facts import Encoding
from regrow.store.folder import ModelFolder
from regrow.tables.cells import to_text, to_times
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_chunks, read_table

_SHARE = 4096  # rows


def run_onnx(model: bytes, table: pd.DataFrame, encoding: Encoding) -> dict[str, np.ndarray]:
    """Every output of the graph, by name, for typed rows."""
    return _Session(model, encoding).run(table)


class _Session:
    def __init__(self, model: bytes, encoding: Encoding) -> None:
        self.session, self.encoding = open_session(model, threads=1), encoding

    def run(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Threads take a share of the rows each, because onnxruntime runs a graph's loops on one core."""
        names = [output.name for output in self.session.get_outputs()]
        inputs = graph_inputs(table, self.encoding)

        def run_from(first: int) -> list[np.ndarray]:
            return self.session.run(
                names, {name: rows[first : first + _SHARE] for name, rows in inputs.items()}
            )

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            shares = pool.map(run_from, range(0, max(len(table), 1), _SHARE))
            return dict(zip(names, map(np.concatenate, zip(*shares, strict=True)), strict=True))


class Chunk(NamedTuple):
    raw: pd.DataFrame
    inputs: pd.DataFrame  # typed, as the graph is fed
    whole: np.ndarray  # in a series, whether the row's window has no gap


class Predictor:
    def __init__(self, folder: ModelFolder, options: ReadOptions) -> None:
        self.folder, self.manifest, self.options = folder, folder.manifest(), options
        self.repairs: Counter[str] = Counter()  # over all the rows answered so far
        self._session = _Session(folder.read("model.onnx"), self.manifest)

    def read(self, path: Path, labelled: bool = False) -> Iterator[Chunk]:
        """A file in pieces. In a labelled series, each row gets the window that forecasts it."""
        manifest, recipe = self.manifest, self.manifest.settings
        numbers = [each.name for each in manifest.numeric_inputs]
        texts = [each.name for each in manifest.text_inputs]
        needed = [recipe.target] if labelled else []
        if manifest.window:
            numbers, texts = (list(dict.fromkeys(map(column_behind, names))) for names in (numbers, texts))
            needed += filter(None, [recipe.time, recipe.group])
        as_numbers = {*numbers, recipe.target} if recipe.is_regression else set(numbers)
        reading = (
            path,
            self.options,
            lambda name: name not in as_numbers,
            [*numbers, *texts, recipe.target, *needed],
        )
        for raw in [read_table(*reading)] if manifest.window else read_chunks(*reading):
            require_columns(raw, [*needed, *numbers, *texts], path)
            inputs, whole = typed(raw, numbers, texts, manifest.missing_markers), np.ones(len(raw), bool)
            if window := manifest.window:
                used = window.model_copy(update={"lags": {name: window.lags[name] for name in inputs}})
                groups = pd.factorize(to_text(raw[recipe.group]))[0] if recipe.group else np.zeros(len(raw))
                inputs, whole = windows(
                    inputs, self._times(raw), groups, used, window.horizon if labelled else 0
                )
            yield Chunk(raw, inputs, whole)

    def answer(self, chunk: Chunk) -> pd.DataFrame:
        """The columns that `predict` adds to the rows."""
        outputs, manifest = self._session.run(chunk.inputs), self.manifest
        if manifest.settings.is_regression:
            columns = outputs | self._regression_extras(chunk.raw, outputs)
        else:
            columns = {
                "prediction": pd.array(outputs["label"], "str"),
                "confidence": outputs["probabilities"].max(axis=1).astype(np.float64).round(4),
                "unknown": outputs["novelty"] > np.float64(manifest.novelty_threshold),
            }
        found = departures(chunk.inputs, manifest)
        self.repairs.update({f"{each.column}: {each.what}": int(each.rows.sum()) for each in found})
        columns["repairs"] = pd.array(repair_notes(found, len(chunk.raw)), "str")
        return pd.DataFrame(columns, index=chunk.raw.index)

    def predict(self, path: Path) -> Iterator[pd.DataFrame]:
        """The file's rows with their answers, in pieces."""
        for chunk in self.read(path):
            answers = self.answer(chunk)
            taken = {name: f"{name} (input)" for name in answers if name in chunk.raw}
            yield pd.concat([chunk.raw.rename(columns=taken), answers], axis=1)

    def actual(self, raw: pd.DataFrame) -> np.ndarray:
        """The target as a quantity, where the file has it."""
        target = self.manifest.settings.target
        return typed(raw, [target], [], self.manifest.missing_markers)[target].to_numpy()

    def _times(self, raw: pd.DataFrame) -> np.ndarray:
        return to_times(raw[self.manifest.settings.time], self.options.day_first)

    def _regression_extras(self, raw: pd.DataFrame, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        recipe = self.manifest.settings
        if window := self.manifest.window:
            due = self._times(raw) + window.step * window.horizon
            is_number = self.folder.catalog.survey and self.folder.catalog.survey.numbered_time
            return {
                "prediction_for": due if is_number else pd.to_datetime(due, unit="s").astype("str").fillna("")
            }
        if recipe.target not in raw:
            return {}
        reach = (outputs["upper"] - outputs["lower"]) / 2 * (self.manifest.outlier_threshold or np.inf)
        return {"outlier": np.abs(self.actual(raw) - outputs["prediction"]) > reach}

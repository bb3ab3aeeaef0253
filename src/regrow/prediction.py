"""Answers from a version's ONNX file. Needs neither Prefect nor numba."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regrow.delivery.recordings import pooled
from regrow.delivery.watch import Sensors, Watch, add_note
from regrow.export.runtime import open_session
from regrow.feeding import Chunk, Feeder, later_starts
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Inputs
from regrow.stages.base import Departure
from regrow.stages.chain import Chain
from regrow.stages.inputs import graph_inputs, narrowed
from regrow.store.folder import ModelFolder
from regrow.store.versions import for_rows
from regrow.tables.options import ReadOptions
from regrow.tables.rows import in_threads

_SHARE = 4096  # rows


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


class Predictor(Feeder):
    def __init__(self, folder: ModelFolder, options: ReadOptions, version: int | None = None) -> None:
        super().__init__(folder, options, version)
        self.session = Session(folder.read(for_rows(self.manifest), version), self.manifest)
        self.chain, self.sensors = Chain.of(self.manifest), Sensors(self.manifest.model_dump())
        self.repairs: Counter[str] = Counter()  # over all the rows answered so far
        self._watch = Watch()

    def read(self, path: Path, labelled: bool = False) -> Iterator[Chunk]:
        self._watch = Watch()
        return super().read(path, labelled)

    def _outputs(self, chunk: Chunk) -> dict[str, np.ndarray]:
        if chunk.windows is None:
            return self.session.run(chunk.sent)
        outputs = self.session.run(chunk.windows.sent)
        parts = zip(*(np.split(each, later_starts(chunk.owners)) for each in outputs.values()), strict=True)
        found = [pooled(dict(zip(outputs, each, strict=True))) for each in parts]
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}

    def answer(self, chunk: Chunk) -> pd.DataFrame:
        """The columns that `predict` adds to the rows."""
        return self._answer(chunk, self._outputs(chunk))

    def answered(self, path: Path, labelled: bool = False) -> Iterator[tuple[Chunk, pd.DataFrame]]:
        """Each piece of a file with its `answer`. The graph works on the next pieces meanwhile."""
        for chunk, outputs in in_threads(lambda each: (each, self._outputs(each)), self.read(path, labelled)):
            yield chunk, self._answer(chunk, outputs)

    def _answer(self, chunk: Chunk, outputs: dict[str, np.ndarray]) -> pd.DataFrame:
        manifest, raw = self.manifest, chunk.raw
        # In a forecast, the file's target is the past, not what the answer should have been.
        has_target = manifest.settings.target in raw and not manifest.window
        actual = self.kind.actual(raw, manifest).to_numpy() if has_target else None
        columns = self.kind.predictions(outputs, manifest, actual)
        flawed = chunk.flaws != "" if manifest.signal else np.zeros(len(raw), bool)
        if manifest.labels:
            columns |= self._watched(
                chunk, np.asarray(columns["prediction"], object), columns["unknown"] | flawed, self.sensors
            )
        if window := manifest.window:
            columns["prediction_for"] = self.times_after(raw, window.step * window.horizon)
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
        for chunk, answers in self.answered(path):
            taken = {name: f"{name} (input)" for name in answers if name in chunk.raw}
            yield pd.concat([chunk.raw[chunk.own].rename(columns=taken), answers], axis=1)


def _repair_notes(found: list[Departure], count: int) -> np.ndarray:
    """For each row, what was mended in it."""
    notes = np.full(count, "", object)
    for column, what, repair, rows in found:
        if repair:
            add_note(notes, rows, f"{column}: {what}, {repair}")
    return notes

"""A file's rows as a version takes them: typed, a piece at a time, each with its past or its windows."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.delivery.past import Past
from regrow.delivery.recordings import pooled, worst_flaw
from regrow.errors import InputError
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import require_columns, require_times, typed
from regrow.preprocessing.names import aliases, under_every_name
from regrow.schemas.dataset import Readings
from regrow.schemas.settings import FLAW
from regrow.signals.front import sent_numbers
from regrow.signals.windows import Featurer, Index, refuse_a_recording
from regrow.stages.base import with_columns, with_numbers
from regrow.stages.history import as_recorded
from regrow.stages.lags import SERIES, TIME, Lags, column_behind
from regrow.store.folder import ModelFolder
from regrow.store.settings_file import read_settings
from regrow.tables.cells import to_text, to_times
from regrow.tables.columns import Part
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_parts
from regrow.tables.stamps import read_stamps, write_stamps
from regrow.tables.write import DIGITS

_RECORDINGS = 64  # in a piece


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


class Feeder:
    # For rows that are written out as text again: `raw` then has its readings as the file spelt them.
    keeps_digits = False

    def __init__(self, folder: ModelFolder, options: ReadOptions, version: int | None = None) -> None:
        self.folder, self.manifest, self.options = folder, folder.manifest(version), options
        self.kind, self._past = kind_of(self.manifest.settings), Past()
        self.settings = read_settings(folder.settings_path).model_copy(update={"files": options})
        self._day_first = folder.catalog.survey.day_first if folder.catalog.survey else None
        self.rename = self.manifest.settings.rename | self.settings.rename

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
        self._past = Past()
        parts = read_parts(*reading, whole=bool(manifest.window))
        first = next(parts)
        if signal:
            refuse_a_recording(path, signal.column, under_every_name(first.frame, self.rename))
        own = list(first.frame)
        parts = (Part(under_every_name(raw, self.rename), digits) for raw, digits in chain([first], parts))
        for (raw, digits), order in self._in_pieces(parts):
            require_columns(raw, [*needed, *numbers, *texts], path)
            if manifest.signal:
                yield from (self._recordings(Index(part, path), own) for part in _in_parts(raw, _RECORDINGS))
                continue
            inputs, whole = typed(raw, numbers, texts, recipe.missing_markers), np.ones(len(raw), bool)
            if window := manifest.window:
                series = pd.factorize(to_text(raw[recipe.group]))[0] if recipe.group else np.zeros(len(raw))
                require_times(raw[recipe.time], times := self.times(raw), path)
                placed = with_columns(inputs, {TIME: times, SERIES: series})
                inputs, whole = Lags(**dict(window)).windows(placed, window.horizon if labelled else 0)
            sent = self._with_past(raw, inputs, order)
            if self.keeps_digits:
                raw = _as_spelt(raw, {name: digits[name] for name in digits.keys() - {recipe.target}})
            yield Chunk(raw, own, inputs, whole, sent, order)

    def machines(self, raw: pd.DataFrame) -> np.ndarray:
        return self._cells(raw, self.manifest.settings.group)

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
        return (
            to_times(raw[name], self.options, self._day_first) if name in raw else np.full(len(raw), np.nan)
        )

    def times_after(self, raw: pd.DataFrame, seconds: float) -> np.ndarray:
        """So long after each row's time, in the same zone and form."""
        cells, options = to_text(raw[self.manifest.settings.time]), self.options
        times, forms = read_stamps(cells, options.day_first, options.time_format, self._day_first)
        return write_stamps(times + seconds, forms) if forms.any() else self.times(raw) + seconds

    def _cells(self, raw: pd.DataFrame, name: str | None) -> np.ndarray:
        return to_text(raw[name]).to_numpy(str) if name in raw else np.zeros(len(raw), bool)

    def _in_pieces(self, parts: Iterator[Part]) -> Iterator[tuple[Part, np.ndarray | None]]:
        """Under `history`, a file that is not in the order of time is read whole, with that order."""
        first = next(parts)
        if (
            self.manifest.history
            and as_recorded(self.times(first.frame), self.machines(first.frame)) is not None
        ):
            frames, digits = zip(first, *parts, strict=True)
            whole = pd.concat(frames)
            spelt = {
                name: [chunk for each in digits for chunk in each[name].chunks]
                for name in set(digits[0]).intersection(*digits)
            }
            part = Part(whole, {name: pa.chunked_array(each) for name, each in spelt.items()})
            yield part, as_recorded(self.times(whole), self.machines(whole))
        else:
            yield from ((each, None) for each in chain([first], parts))

    def _with_past(self, raw: pd.DataFrame, inputs: pd.DataFrame, order: np.ndarray | None) -> Readings:
        if not (span := self.manifest.history):
            return Readings(inputs)
        order, names = (
            np.arange(len(raw)) if order is None else order,
            [each.name for each in self.manifest.numeric_inputs],
        )
        X, machines, times = (
            inputs[names].to_numpy()[order],
            self.machines(raw)[order],
            self.times(raw)[order],
        )
        X, windows = self._past.windows(names, X, machines, times, span.model_dump())
        windows = windows[np.argsort(order)]
        texts = inputs.drop(columns=names).set_axis(windows[:, 1]).reindex(range(len(X)), fill_value="")
        return Readings(with_numbers(texts, names, X), windows)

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
        members = later_starts(owners)
        medians = np.concatenate(
            [pooled({"X": each})["X"] for each in np.split(inputs[numbers].to_numpy(), members)]
        )
        usual = with_numbers(inputs.iloc[np.append(0, members)], numbers, medians)
        flaws = np.array(
            [worst_flaw(each) for each in np.split(table[FLAW].to_numpy(object), members)], object
        )
        return Chunk(index.table, own, usual, flaws == "", Readings(usual), None, windows, owners, flaws)


def later_starts(owners: np.ndarray) -> np.ndarray:
    """Where each recording's windows begin, from the second on."""
    return np.flatnonzero(np.diff(owners)) + 1


def _as_spelt(raw: pd.DataFrame, digits: dict[str, pa.ChunkedArray]) -> pd.DataFrame:
    spelt = {name: pd.arrays.ArrowExtensionArray(cells.cast(DIGITS)) for name, cells in digits.items()}
    return pd.DataFrame({name: spelt.get(name, cells) for name, cells in raw.items()}, raw.index, copy=False)


def _in_parts(table: pd.DataFrame, most: int) -> Iterator[pd.DataFrame]:
    return (table.iloc[first : first + most] for first in range(0, max(len(table), 1), most))

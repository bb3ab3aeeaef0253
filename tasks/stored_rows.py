"""Stored rows as a model takes them: typed, with their past, and with stand-ins for a later sensor."""

import numpy as np
import pandas as pd

from regrow.delivery.past import Past
from regrow.preprocessing.cells import typed
from regrow.preprocessing.stand_ins import stand_ins
from regrow.rules.hashing import mixed
from regrow.schemas.dataset import Readings
from regrow.schemas.facts import Columns, Span, Window
from regrow.stages.base import with_columns
from regrow.stages.history import as_recorded, span_of
from regrow.stages.lags import SERIES, TIME, Lags, column_behind
from regrow.store.snapshot import Snapshot


def readings(snapshot: Snapshot, ids: np.ndarray, columns: Columns, window: Window | None) -> pd.DataFrame:
    """Typed, by ascending id. In a forecast each row gets the window before it, or else drops out."""
    if window is None:
        return _cells(snapshot, ids, columns.numbers, columns.texts)
    rows = snapshot.rows
    others = np.flatnonzero((rows["state"] == "accepted") & ~rows["key"].isin(rows["key"].iloc[ids]))
    table, whole = Lags(**dict(window)).windows(
        series(snapshot, np.union1d(ids, others), columns), window.horizon
    )
    return table[whole & table.index.isin(ids)]


def with_stand_ins(snapshot: Snapshot, inputs: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """For stored rows that lack a later sensor."""
    later = [name for name in inputs if name in columns.later or column_behind(name) in columns.later]
    if not later:
        return inputs
    others = inputs.drop(columns=later).select_dtypes("number").to_numpy(np.float64)
    classes, keys = (
        pd.factorize(snapshot.classes.iloc[inputs.index])[0],
        snapshot.rows["key"].to_numpy(np.uint64)[inputs.index],
    )
    filled = {}
    for place, name in enumerate(later):
        lots = (mixed(keys, np.uint64(place), np.uint64(2)) >> np.uint64(11)) / 2.0**53
        filled[name] = pd.Series(
            stand_ins(inputs[name], others, classes, lots), inputs.index, inputs[name].dtype
        )
    return with_columns(inputs, filled)


def with_past(snapshot: Snapshot, inputs: pd.DataFrame, columns: Columns, span: Span | None) -> Readings:
    """Each of these rows with those that a device would have met before it, learned or not."""
    if span is None:
        return Readings(inputs)
    rows, ids = snapshot.rows, inputs.index.to_numpy()
    beside = (rows["state"] == "accepted") | rows["batch"].isin(snapshot.batches_of(ids))
    others = rows[beside & ~rows["key"].isin(rows["key"].iloc[ids])]
    others = others.sort_values("state", kind="stable").drop_duplicates("key").index.to_numpy()
    table = pd.concat(
        [inputs, _cells(snapshot, others, columns.numbers, columns.texts)] if len(others) else [inputs]
    )
    order, times, machines = _recording(snapshot, table.index.to_numpy())
    places, windows = Past().windows([], order[:, None], machines, times, span.model_dump())
    return Readings(table.iloc[places[:, 0]], windows[np.argsort(order)[: len(ids)]])


def _recording(snapshot: Snapshot, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order in which these rows were recorded and, in that order, their times and machines.

    A correction stands where its row first came. Without times, nothing says that one file follows another.
    """
    first = snapshot.rows.iloc[snapshot.rows["key"].to_numpy()[ids]]
    order = np.argsort(first.index.to_numpy(), kind="stable")
    times, groups, batches = (first[name].to_numpy()[order] for name in ("time", "group", "batch"))
    for members in pd.Series(batches).groupby(batches).indices.values():
        if (by_time := as_recorded(times[members], groups[members])) is not None:
            order[members], times[members], groups[members] = (
                each[members[by_time]] for each in (order, times, groups)
            )
    origins = np.array([each.source.origin for each in snapshot.catalog.batches], np.uint64)[batches - 1]
    return order, times, groups if snapshot.settings.time else mixed(groups, origins)


def span_for(snapshot: Snapshot, ids: np.ndarray) -> Span | None:
    if (rows := snapshot.settings.history) == 1:
        return None
    published = snapshot.published
    if published and published.history and published.history.rows == rows:
        return published.history
    return span_of(rows, *_recording(snapshot, ids)[1:])


def _cells(snapshot: Snapshot, ids: np.ndarray, numbers: list[str], texts: list[str]) -> pd.DataFrame:
    raws = list(snapshot.raw(np.sort(ids))) or [pd.DataFrame(index=ids)]
    return pd.concat([typed(raw, numbers, texts, snapshot.settings.missing_markers) for raw in raws])


def series(snapshot: Snapshot, ids: np.ndarray, columns: Columns) -> pd.DataFrame:
    cells = _cells(snapshot, ids, [snapshot.settings.target, *columns.numbers], columns.texts)
    rows = snapshot.rows.iloc[cells.index]
    return with_columns(cells, {TIME: rows["time"].to_numpy(), SERIES: rows["group"].to_numpy()})

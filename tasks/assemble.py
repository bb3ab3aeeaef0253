"""Gather stored rows into a dataset: their readings, their folds, and which of them give evidence."""

import numpy as np
import pandas as pd

from regrow.delivery.watch import Past
from regrow.errors import InputError
from regrow.kinds.registry import kind_of
from regrow.preprocessing.cells import typed
from regrow.preprocessing.stand_ins import stand_ins
from regrow.rules.folds import UNSET, apart_by_windows, assign_folds, left_out, recordings, shows_order
from regrow.rules.hashing import mixed
from regrow.schemas.dataset import NO_FOLD, Dataset, Readings
from regrow.schemas.facts import Columns, Span, Window
from regrow.stages.base import Training, with_columns
from regrow.stages.history import as_recorded, span_of
from regrow.stages.inputs import windows_of
from regrow.stages.lags import SERIES, TIME, Lags, column_behind
from regrow.store.snapshot import Snapshot
from regrow.tasks.step import task

_RARE_COINCIDENCE = 1e-3
_MOST_TWINS = 0.1  # of a class; more equal rows than this are a state that recurs, such as standing idle
# With `eliminate`, these folds have no say in the choice of columns, and they alone give evidence.
FOLDS_THAT_JUDGE_ELIMINATION = 2


@task(name="Cutting the folds")
def assemble(
    snapshot: Snapshot, columns: Columns, kept: pd.Series | None, ids: np.ndarray | None = None
) -> Dataset:
    """The accepted rows, or those with `ids`. `kept` has the folds that rows and corrections stay in."""
    ids = snapshot.in_state("accepted") if ids is None else ids
    settings, kind = snapshot.settings, kind_of(snapshot.settings)
    kind.check_learnable(snapshot.classes.iloc[ids], settings)
    window = Lags.fit(_series(snapshot, ids, columns), Training(settings, ids, {})) if settings.lags else None
    inputs = readings(snapshot, ids, columns, window)
    if len(inputs) < settings.min_class_rows and window:
        raise InputError(
            f"Too few rows follow {settings.lags} evenly spaced ones to learn from. Lower `lags`."
        )
    inputs = with_stand_ins(snapshot, inputs, columns)
    if settings.time:
        inputs = inputs.iloc[np.argsort(snapshot.rows["time"].to_numpy()[inputs.index], kind="stable")]
    ledger, classes = snapshot.rows.iloc[inputs.index], snapshot.classes.iloc[inputs.index]
    reserved = snapshot.rows["batch"].isin([each.number for each in snapshot.catalog.batches if each.holdout])
    rows = ledger[["group", "time"]].assign(
        target=kind.targets(ledger, classes),
        label=classes,
        trains=~ledger["key"].isin(snapshot.rows.loc[reserved, "key"]),
        fold=np.int8(NO_FOLD),
    )
    # A class that only a holdout file has must still be learned from something.
    rows["trains"] |= ~classes.isin(classes[rows["trains"]].unique())
    trains, numbers = rows["trains"].to_numpy(), inputs.select_dtypes("number").to_numpy()
    rows.loc[trains, "fold"] = _folds(
        snapshot, ledger[trains], numbers if trains.all() else numbers[trains], kept
    )
    rows["recording"] = recordings(classes, rows["time"].fillna(0).to_numpy(), numbers)
    span, past = _span(snapshot, inputs.index.to_numpy()), None
    if span:
        past = with_past(snapshot, inputs, columns, span)
        rows["fold"], rows["left_out"] = apart_by_windows(
            rows["fold"], classes, windows_of(past), span.rows - 1
        )
    else:
        margin = window.horizon + max(window.lags.values()) - 1 if window else 0
        order = np.argsort(rows["group"].to_numpy(), kind="stable") if window else np.arange(len(rows))
        rows["left_out"] = left_out(rows["fold"].to_numpy(), np.argsort(order), margin)
    rows["is_evidence"] = _evidence_rows(snapshot, rows, ledger["key"])
    largest = (classes == classes.mode()[0]).to_numpy()
    return Dataset(
        inputs,
        rows,
        settings.folds,
        columns,
        window and Window(**dict(window)),
        not snapshot.survey.signal and shows_order(numbers[largest]),
        span,
        past,
        snapshot.survey.signal,
    )


def readings(snapshot: Snapshot, ids: np.ndarray, columns: Columns, window: Window | None) -> pd.DataFrame:
    """Typed, by ascending id. In a forecast each row gets the window before it, or else drops out."""
    if window is None:
        return _cells(snapshot, ids, columns.numbers, columns.texts)
    rows = snapshot.rows
    others = np.flatnonzero((rows["state"] == "accepted") & ~rows["key"].isin(rows["key"].iloc[ids]))
    table, whole = Lags(**dict(window)).windows(
        _series(snapshot, np.union1d(ids, others), columns), window.horizon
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


def _span(snapshot: Snapshot, ids: np.ndarray) -> Span | None:
    if (rows := snapshot.settings.history) == 1:
        return None
    published = snapshot.published
    if published and published.history and published.history.rows == rows:
        return published.history
    return span_of(rows, *_recording(snapshot, ids)[1:])


def _cells(snapshot: Snapshot, ids: np.ndarray, numbers: list[str], texts: list[str]) -> pd.DataFrame:
    raws = list(snapshot.raw(np.sort(ids))) or [pd.DataFrame(index=ids)]
    return pd.concat([typed(raw, numbers, texts, snapshot.settings.missing_markers) for raw in raws])


def _series(snapshot: Snapshot, ids: np.ndarray, columns: Columns) -> pd.DataFrame:
    cells = _cells(snapshot, ids, [snapshot.settings.target, *columns.numbers], columns.texts)
    rows = snapshot.rows.iloc[cells.index]
    return with_columns(cells, {TIME: rows["time"].to_numpy(), SERIES: rows["group"].to_numpy()})


def _folds(
    snapshot: Snapshot, ledger: pd.DataFrame, numbers: np.ndarray, kept: pd.Series | None
) -> np.ndarray:
    settings, survey, classes = snapshot.settings, snapshot.survey, snapshot.classes.iloc[ledger.index]
    folds, twins = np.full(len(snapshot.rows), UNSET, np.int8), ledger["key"].to_numpy(np.uint64)
    if kept is not None:
        folds[snapshot.rows["key"].to_numpy()[kept.index]] = kept
    # Equal sensor readings are one observation, whatever their ids. Equal codes are separate cases.
    if survey.continuous and survey.coincidence(survey.readings) < _RARE_COINCIDENCE and not settings.lags:
        alike = pd.Series(mixed(ledger["readings"].to_numpy(), ledger["group"].to_numpy()), ledger.index)
        copies, sizes = (each.groupby(each).transform("size") for each in (alike, classes))
        twins = np.where(copies <= np.maximum(_MOST_TWINS * sizes, 2), alike, twins)
    rows = ledger[["batch"]].assign(
        label=classes,
        clock=ledger["time"] if settings.time else ledger.index,
        fold=folds[ledger["key"]],
        # A forecast is judged on other times, not other series.
        group=0 if settings.lags else ledger["group"],
        twin=twins,
    )
    forecasts = kind_of(settings).forecasts
    # What a person has promoted is unlike the other rows. Whole in one fold, it would pass for false alarms.
    promoted = ledger["batch"].isin(ledger.loc[ledger["doubt"] == "suspect", "batch"]) & (not forecasts)
    promoted |= promoted.groupby(ledger["group"]).transform("first") & bool(settings.group)  # a new machine
    promoted &= ledger["key"] == ledger.index
    if not promoted.any() or promoted.all():
        return assign_folds(rows, numbers, settings.folds, bool(settings.time) and forecasts)
    files = rows[promoted].groupby(["batch", "label"])["label"]
    found = np.empty(len(rows), np.int8)
    found[promoted] = files.cumcount() * settings.folds // files.transform("size")
    found[~promoted] = assign_folds(rows[~promoted], numbers[~promoted], settings.folds)
    return found


def _evidence_rows(snapshot: Snapshot, rows: pd.DataFrame, keys: pd.Series) -> pd.Series:
    """A holdout file judges the classes that it has. Past the cap, the same rows are chosen every time."""
    settings = snapshot.settings
    folds = min(FOLDS_THAT_JUDGE_ELIMINATION, settings.folds - 1) if settings.eliminate else settings.folds
    supplied = rows["label"].isin(rows.loc[~rows["trains"], "label"].unique())
    eligible = ~rows["trains"] | (rows["fold"].between(0, folds - 1) & ~supplied)
    cap = settings.holdout_max_per_class * kind_of(settings).evidence_factor
    if eligible.sum() <= cap:
        return eligible
    lots = pd.Series(mixed(keys.to_numpy(np.uint64), np.uint64(1)) / 2.0**64, rows.index)[eligible]
    return (lots.groupby(rows["label"]).rank(method="first") <= cap).reindex(rows.index, fill_value=False)

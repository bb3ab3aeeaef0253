"""Gather stored rows into a dataset: their readings, their folds, and which of them give evidence."""

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.kinds.registry import kind_of
from regrow.rules.folds import (
    UNSET,
    apart_by_windows,
    assign_folds,
    judging_folds,
    left_out,
    recordings,
    shows_order,
)
from regrow.rules.hashing import mixed
from regrow.schemas.dataset import NO_FOLD, Dataset
from regrow.schemas.facts import Columns, Window
from regrow.stages.base import Training
from regrow.stages.inputs import windows_of
from regrow.stages.lags import Lags
from regrow.store.snapshot import Snapshot
from regrow.tasks.step import task
from regrow.tasks.stored_rows import readings, series, span_for, with_past, with_stand_ins

_RARE_COINCIDENCE = 1e-3
_MOST_TWINS = 0.1  # of a class; more equal rows than this are a state that recurs, such as standing idle


@task(name="Cutting the folds")
def assemble(
    snapshot: Snapshot, columns: Columns, kept: pd.Series | None, ids: np.ndarray | None = None
) -> Dataset:
    """The accepted rows, or those with `ids`. `kept` has the folds that rows and corrections stay in."""
    ids = snapshot.in_state("accepted") if ids is None else ids
    settings, kind = snapshot.settings, kind_of(snapshot.settings)
    kind.check_learnable(snapshot.classes.iloc[ids], settings)
    window = Lags.fit(series(snapshot, ids, columns), Training(settings, ids, {})) if settings.lags else None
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
    span, past = span_for(snapshot, inputs.index.to_numpy()), None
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
        copies, sizes = (np.bincount(codes)[codes] for codes, _ in map(pd.factorize, (alike, classes)))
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
    folds = judging_folds(settings.folds) if settings.eliminate else settings.folds
    supplied = rows["label"].isin(rows.loc[~rows["trains"], "label"].unique())
    eligible = ~rows["trains"] | (rows["fold"].between(0, folds - 1) & ~supplied)
    cap = settings.holdout_max_per_class * kind_of(settings).evidence_factor
    if eligible.sum() <= cap:
        return eligible
    lots, chosen = mixed(keys.to_numpy(np.uint64), np.uint64(1)), np.zeros(len(rows), bool)
    for members in rows.groupby("label").indices.values():
        own = members[eligible.to_numpy()[members]]
        chosen[own[lots[own].argpartition(cap)[:cap]] if len(own) > cap else own] = True
    return pd.Series(chosen, rows.index)

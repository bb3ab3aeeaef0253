"""From a stream and the stored rows to proposed faults."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.discovery.drift import drifted
from regrow.discovery.grouping import FEWEST_ROWS, NO_GROUP, Groups, Sample, Stored, find_groups, landmarks
from regrow.discovery.space import Rows, Space
from regrow.discovery.spells import by_spells
from regrow.discovery.stream import Stream
from regrow.sampling import thinned

_SHOWN_ROWS = 300
_EVEN_ROWS, _UNKNOWN_ROWS, _ROWS_AT_ONCE = 7000, 1000, 20_000


class Found(NamedTuple):
    answers: pd.DataFrame  # as `Stream.answers` gives them, with each row's `group`, from 0 for the largest
    readings: dict[int, np.ndarray]  # of some of each group's rows
    nearest: dict[int, int]  # each group's nearest class
    drifted: np.ndarray  # the readings of some rows that show a drift of healthy running


def search(stream: Stream, stored: Rows, classes: np.ndarray) -> Found:
    answers, manifest = stream.answers().assign(group=NO_GROUP), stream.predictor.manifest
    if answers["strange"].sum() < FEWEST_ROWS:
        return Found(answers, {}, {}, stored.readings[:0])
    even, weights = _even_sample(answers, classes)
    usable, unknown = np.flatnonzero(~answers["blind"]), answers.loc[answers["unknown"], "novelty"]
    plain = usable[thinned(len(usable), _UNKNOWN_ROWS)]
    extra = [
        plain,
        unknown.nlargest(_UNKNOWN_ROWS).index,
        unknown.index[thinned(len(unknown), _UNKNOWN_ROWS)],
    ]
    places = np.unique(np.concatenate([even, *extra]))
    rows, marks = stream.rows_at(places), answers.iloc[places]
    strange, flagged = marks["strange"].to_numpy(), marks["unknown"].to_numpy()
    modes = stream.predictor.sensors.modes
    space = Space.fit(stored, classes, rows.at(np.flatnonzero(strange)), modes)
    sample = Sample(space.points(rows), space.with_votes(rows), strange, flagged, np.isin(places, even))
    known = Stored(space.points(stored), space.with_votes(stored), classes, weights)
    groups = find_groups(sample, known)
    marked = landmarks(sample, known, groups)
    moved, some = np.zeros(len(plain), bool), np.isin(places, plain)
    if modes:
        healthy = marks["label"].to_numpy() == manifest.labels.index(manifest.answering.healthy or "")
        theirs = np.where(strange, marked.of(sample.with_votes), NO_GROUP)[some]
        rate = manifest.answering.budget or 0.01
        moved = drifted(modes, rows.readings[some], healthy[some], strange[some], flagged[some], theirs, rate)
        marked = marked._replace(
            groups=np.where(np.isin(marked.groups, theirs[moved]), NO_GROUP, marked.groups)
        )
    if not (marked.groups >= 0).any():
        return Found(answers, {}, {}, rows.readings[some][moved])
    theirs, points = map(np.concatenate, zip(*_groups_of(stream, answers, space, marked), strict=True))
    answers.loc[answers["strange"], "group"] = theirs
    answers["group"] = _by_size(by_spells(answers["group"].to_numpy(), answers["machine"].to_numpy(), points))
    members = answers[answers["group"] >= 0].groupby("group").groups.values()
    shown = np.sort(
        np.concatenate([[], *(each[thinned(len(each), _SHOWN_ROWS)] for each in members)])
    ).astype(int)
    examples, nearest = stream.rows_at(shown), Groups(known.points, classes, np.full(len(classes), np.inf))
    each_group = [examples.at(own) for own in answers.iloc[shown].groupby("group").indices.values()]
    return Found(
        answers,
        {number: each.readings for number, each in enumerate(each_group)},
        {
            number: int(np.bincount(nearest.of(space.points(each))).argmax())
            for number, each in enumerate(each_group)
        },
        rows.readings[some][moved],
    )


def _by_size(groups: np.ndarray) -> np.ndarray:
    """Numbered from the largest, without those that are too small."""
    sizes = pd.Series(groups[groups >= 0]).value_counts()
    return sizes.index[sizes >= FEWEST_ROWS].get_indexer(groups)


def _even_sample(answers: pd.DataFrame, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the stream, with no class denser than it is in store, and what each stored row counts for.

    A denser sample would crowd the edges of a known class, where the stored rows are merely few.
    """
    usable, stored = answers[~answers["blind"]], np.bincount(classes, minlength=answers["label"].max() + 1)
    usual = np.bincount(usable.loc[~usable["strange"], "label"], minlength=len(stored))
    rates = np.minimum(stored.clip(1) / usual.clip(1), 1)
    rates *= min(_EVEN_ROWS / rates[usable["label"]].sum(), 1)
    parts = [
        own.index[thinned(len(own), round(rates[label] * len(own)))] for label, own in usable.groupby("label")
    ]
    return np.concatenate(parts), (usual * rates / stored.clip(1)).clip(0.5)[classes]


def _groups_of(
    stream: Stream, answers: pd.DataFrame, space: Space, marked: Groups
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Of the strange rows, with the points of those that have one."""
    strange = answers["strange"].to_numpy()
    for _, start, chunk, _ in stream.pieces():
        own = np.flatnonzero(strange[start : start + len(chunk.raw)])
        for part in np.array_split(own, len(own) // _ROWS_AT_ONCE + 1):
            points = space.with_votes(stream.rows(chunk.inputs.iloc[part], chunk.sent.at(part)))
            groups = marked.of(points)
            yield groups, points[groups >= 0, : space.basis.shape[1]]

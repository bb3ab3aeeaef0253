"""For a pair of confused classes: a view of their overlap, and the columns that separate them best."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.report.charts import Chart, Series, axis, drawable, unmarked
from regrow.report.classes import Tally
from regrow.report.separation import FOLDS, beyond_chance, main_directions, ranks, separation, unseen_scores
from regrow.report.story import Story
from regrow.sampling import thinned

_MOST_PAIRS = 3
_MOST_ROWS = 200  # of each class
_MOST_COLUMNS = 120
_MOST_VALUES = 6  # of a text column
_SEPARATORS = 5
_WORTH_A_LOOK = 0.05  # of a class's rows


class Reading(NamedTuple):
    """A numeric column, or whether a column meets a condition."""

    column: str
    condition: str
    values: np.ndarray


class Span(NamedTuple):
    """Where one class lies in a reading. Places are percentages."""

    typical: float  # the median, or the share that meets the condition
    start: float
    middle: float
    end: float


class Separator(NamedTuple):
    reading: Reading
    by_spread: bool
    separation: float
    clear: bool
    spans: list[Span | None]


class Overlap(NamedTuple):
    labels: tuple[str, str]
    rows: list[int]
    mistaken: list[int]  # for the other class
    columns: int = 0  # examined
    chart: Chart | None = None  # None with too few rows, or no column that varies
    sorted_rightly: float | None = None  # None if no better than chance
    separators: tuple[Separator, ...] = ()


def overlaps(story: Story, answers: Tally) -> list[Overlap]:
    """Those behind a failed gate, or else those that cost a class many rows."""
    pairs = [
        _counted(pair, answers) for pair in story.confusions if len(set(pair) & set(answers.labels)) == 2
    ]
    if not story.verdict.failures:
        pairs = [
            each for each in pairs if any(np.greater(each.mistaken, _WORTH_A_LOOK * np.array(each.rows)))
        ]
    if not pairs:
        return []
    names = sorted(story.inputs.columns, key=lambda name: -story.importances.get(name, 0))[:_MOST_COLUMNS]
    columns = [story.inputs[name] for name in names]
    return [_examined(each._replace(columns=len(columns)), answers, columns) for each in pairs[:_MOST_PAIRS]]


def _counted(pair: tuple[str, str], answers: Tally) -> Overlap:
    members = [answers.rows_of(label) for label in pair]
    mistaken = [
        int((answers.predicted[rows] == answers.labels.index(other)).sum())
        for rows, other in zip(members, pair[::-1], strict=True)
    ]
    return Overlap(pair, [len(rows) for rows in members], mistaken)


def _examined(found: Overlap, answers: Tally, columns: list[pd.Series]) -> Overlap:
    pair, members = found.labels, map(answers.rows_of, found.labels)
    some = [rows[thinned(len(rows), _MOST_ROWS)] for rows in members]
    readings = [each for column in columns for each in _readings(column, np.concatenate(some))]
    if min(found.rows) < FOLDS or not readings:
        return found
    second = np.repeat([False, True], [len(rows) for rows in some])
    levels = ranks(np.column_stack([each.values for each in readings]))
    # A fault can leave a reading's level alone and widen its swings.
    cues = np.hstack([levels, ranks(np.abs(levels))])
    scores, separators = unseen_scores(cues, second), _separators(readings, cues, second)
    right = float((scores[second] > 0).mean() + (scores[~second] < 0).mean()) / 2
    apart = right > 0.5 and (separators[0].clear or beyond_chance(ranks(scores[:, None]), second, FOLDS)[0])
    return found._replace(
        chart=_view(pair, levels, second, scores if apart else None),
        sorted_rightly=right if apart else None,
        separators=separators,
    )


def _readings(column: pd.Series, rows: np.ndarray) -> Iterator[Reading]:
    """Those that vary among `rows`."""
    values = np.asarray(column.array.take(rows))
    if values.dtype.kind == "f":
        known = drawable(values)
        conditions, distinct = {"is empty": ~known}, np.unique(values[known])
        if len(distinct) == 2:  # a flag's median is often the same in both classes
            conditions[f"is {distinct[1]:g}"] = values == distinct[1]
        elif len(distinct) > 2:
            yield Reading(column.name, "", np.where(known, values, np.nan))
    else:
        values = np.where(pd.isna(values), "", values)
        common = Counter(values.tolist()).most_common(_MOST_VALUES)
        conditions = {f"is {value or 'empty'}": values == value for value, _ in common}
    for condition, met in conditions.items():
        if met.any() and not met.all():
            yield Reading(column.name, condition, met.astype(float))


def _view(pair: tuple[str, str], levels: np.ndarray, second: np.ndarray, scores: np.ndarray | None) -> Chart:
    if scores is None:
        x, y = main_directions(levels)
        titles = "Main direction of spread", "Second direction"
        note = "Drawn without the labels. Rows recorded at different times can lie apart through drift alone."
    else:
        x, y = scores, main_directions(levels - np.outer(scores, scores @ levels) / (scores @ scores))[0]
        titles = "Direction that separates them", "Main direction of other spread"
        note = "Each row is placed by a rule fitted on other rows, so a gap is not overfitting."
    series = [
        Series("dots blue", x[~second], y[~second], pair[0]),
        Series("rings orange", x[second], y[second], pair[1]),
    ]
    return Chart(
        "Where the rows lie", axis(titles[0], x, unmarked), axis(titles[1], y, unmarked), series, note
    )


def _separators(readings: list[Reading], cues: np.ndarray, second: np.ndarray) -> tuple[Separator, ...]:
    """Each column once, by its best cue."""
    strength, clear = separation(cues, second).round(6), beyond_chance(cues, second, cues.shape[1])
    best: dict[str, Separator] = {}
    for cue in np.lexsort((-strength, ~clear)):
        by_spread, place = divmod(int(cue), len(readings))
        reading = readings[place]
        if reading.column not in best and len(best) < _SEPARATORS:
            spans = _spans(reading, second)
            best[reading.column] = Separator(reading, bool(by_spread), strength[cue], clear[cue], spans)
    return tuple(best.values())


def _spans(reading: Reading, second: np.ndarray) -> list[Span | None]:
    """The middle 80% of each class, on a scale that the two share."""
    sides = [reading.values[members & ~np.isnan(reading.values)] for members in (~second, second)]
    if reading.condition:
        return [Span(side.mean(), 0, round(100 * side.mean()), round(100 * side.mean())) for side in sides]
    marks = np.array([np.quantile(side, [0.1, 0.5, 0.9]) if len(side) else [np.nan] * 3 for side in sides])
    scale = axis("", marks)
    return [None if np.isnan(each[1]) else Span(each[1], *scale.place(each)) for each in marks]

"""For regression: predicted against actual, and the residuals."""

from typing import NamedTuple

import numpy as np

from regrow.report.charts import Chart, Series, axis, drawable
from regrow.report.story import Story
from regrow.sampling import thinned

_MOST_POINTS = 800
_WORST_POINTS = 10
_MOST_BINS = 12
_ROWS_A_BIN = 15


class Residuals(NamedTuple):
    charts: list[Chart]
    rows: int
    drawn: int
    mean: float
    median_size: float
    usual_limit: float  # 95% of the errors are no larger
    largest: float


def residuals(story: Story) -> Residuals | None:
    columns = story.answers[["actual", "predicted", "lower", "upper"]].to_numpy(float)
    actual, predicted, lower, upper = columns[drawable(columns[:, :2]).all(axis=1)].T
    if not len(actual):
        return None
    errors, order = actual - predicted, np.arange(1, len(actual) + 1)
    sizes = np.abs(errors)
    drawn = np.union1d(thinned(len(sizes), _MOST_POINTS), np.argsort(sizes, kind="stable")[-_WORST_POINTS:])
    outside = ((actual < lower) | (actual > upper))[drawn]
    groups = drawn[~outside], drawn[outside]
    charts = [
        _agreement(actual, predicted, groups),
        _against(
            "Prediction", predicted, errors, groups, "A slope or a bend is bias; a funnel is uneven noise."
        ),
        _against("Row", order, errors, groups, "In the order received: a trend or a step is drift."),
    ]
    return Residuals(charts, len(sizes), len(drawn), errors.mean(), *np.quantile(sizes, [0.5, 0.95, 1]))


def _scatter(x: np.ndarray, y: np.ndarray, groups: tuple[np.ndarray, np.ndarray]) -> list[Series]:
    inside, outside = groups
    return [
        Series("dots blue", x[inside], y[inside], "within its interval"),
        Series("rings orange", x[outside], y[outside], "outside"),
    ]


def _agreement(actual: np.ndarray, predicted: np.ndarray, groups: tuple[np.ndarray, np.ndarray]) -> Chart:
    scale = axis("Actual", [actual, predicted])
    ends = [scale.low, scale.high]
    series = [Series("line guide", ends, ends), *_scatter(actual, predicted, groups)]
    note = "A perfect model puts every row on the diagonal."
    return Chart("Predicted against actual", scale, scale._replace(title="Predicted"), series, note)


def _against(
    title: str, x: np.ndarray, errors: np.ndarray, groups: tuple[np.ndarray, np.ndarray], note: str
) -> Chart:
    across = axis(title, x)
    series = [Series("line guide", [across.low, across.high], [0, 0]), *_scatter(x, errors, groups)]
    if (count := min(len(x) // _ROWS_A_BIN, _MOST_BINS)) > 1:
        bins = np.array_split(np.argsort(x, kind="stable"), count)
        middles, means = ([values[rows].mean() for rows in bins] for values in (x, errors))
        series.append(Series("line ink", middles, means, "mean"))
    up = axis("Actual minus predicted", np.append(errors, 0))
    return Chart(f"Residuals by {title.lower()}", across, up, series, note)

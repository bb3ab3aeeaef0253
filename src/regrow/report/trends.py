"""Scores over versions, and the out-of-bag curves."""

import numpy as np

from regrow.report.charts import Chart, Series, axis, drawable, percent, whole
from regrow.report.story import Past, Story
from regrow.sampling import thinned

SCORES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "false_alarms": "Healthy rows that raise an alarm",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "r2": "R²",
    "interval_coverage": "Values within their interval",
}
SHARES = {"accuracy", "balanced_accuracy", "false_alarms", "interval_coverage"}

_MOST_POINTS = 200
_MOST_DOTS = 40  # more would hide their line


def entries(story: Story) -> list[Past]:
    """Oldest first, ending with the candidate. One that is not published has the number 0."""
    files = tuple(each.name for each in story.changes.added)
    return [
        *story.history,
        Past(story.version or 0, story.score.values, len(story.labels), story.written, files),
    ]


def history_chart(story: Story) -> Chart | None:
    names = ["accuracy", "balanced_accuracy"] if story.labels else ["rmse", "mae"]
    shown = entries(story)[-_MOST_POINTS:]
    scores = np.array([[each.score.get(name, np.nan) for each in shown] for name in names])
    if drawable(scores[0, :-1]).sum() < 2:
        return None
    numbers = [each.number for each in shown[:-1]]
    numbers.append(story.version or max(numbers) + 1)
    published = slice(None if story.version else -1)
    series = [
        each
        for name, colour, values in zip(names, ("blue", "orange"), scores, strict=True)
        for each in _trace(colour, np.array(numbers[published]), values[published], SCORES[name])
    ]
    across = axis("Version", numbers, whole)
    if story.version is None:
        style, name = ("rings ink", "waiting") if story.verdict.waiting else ("rings red", "rejected")
        series.append(Series(style, numbers[-1:] * 2, scores[:, -1], name))
        across = across._replace(ticks=[tick for tick in across.ticks if round(tick[0]) < numbers[-1]])
    up = axis("", scores, percent if story.labels else None)
    return Chart("Score by version", across, up, series, "Each version was scored on the rows of its day.")


def curve_charts(story: Story) -> list[Chart]:
    charts = []
    for title, curve in story.curves.items():
        points = np.array(sorted(curve), float).reshape(-1, 2)
        counts, errors = points[drawable(points[:, 1])].T
        if len(counts):
            best, some = errors.argmin(), thinned(len(counts), _MOST_POINTS)
            lowest = Series("rings orange", [counts[best]], [errors[best]], f"lowest, at {counts[best]:,.0f}")
            up = axis("Rows misclassified", errors, percent) if story.labels else axis("1 - R²", errors)
            series = [*_trace("blue", counts[some], errors[some]), lowest]
            charts.append(Chart(title, axis("Features", counts, whole), up, series))
    return charts


def _trace(colour: str, x: np.ndarray, y: np.ndarray, name: str = "") -> list[Series]:
    dots = [Series(f"dots solid {colour}", x, y)] if len(x) <= _MOST_DOTS else []
    return [Series(f"line {colour}", x, y, name), *dots]

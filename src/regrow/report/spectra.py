"""Each class's spectrum and envelope spectrum against the healthy one's, with the bands that matter."""

from typing import NamedTuple

import numpy as np

from regrow.report.charts import Chart, Series, axis
from regrow.report.story import Story
from regrow.signals.features import ENVELOPE, SPECTRUM, features_of

_MOST_CLASSES, _MOST_MARKS = 16, 4
_APART = 2  # standard deviations, between a class's median and the reference's


class Spectra(NamedTuple):
    label: str
    charts: list[Chart]


def spectra(story: Story) -> list[Spectra]:
    """Of the newest classes, each in the channel where it differs most."""
    if not (story.signal and story.labels):
        return []
    bands = [each for each in features_of(story.signal) if each.hertz and each.name in story.windows]
    names, actual = [each.name for each in bands], story.answers["actual"].to_numpy()
    table, found = story.windows[names].to_numpy(), []
    for label in [each for each in story.labels if each != story.healthy and each in actual][-_MOST_CLASSES:]:
        own, others = (
            table[actual == label],
            table[actual == story.healthy if story.healthy else actual != label],
        )
        if not (len(others) and bands):
            continue
        curves = {story.healthy or "other classes": np.median(others, axis=0), label: np.median(own, axis=0)}
        raised = -np.subtract(*curves.values()) / np.sqrt(own.var(axis=0) + others.var(axis=0) + 0.1)
        channel, hertz, charts = (
            bands[np.abs(raised).argmax()].channel,
            np.array([each.hertz for each in bands]),
            [],
        )
        for family in (SPECTRUM, ENVELOPE):
            if shown := [
                place for place, each in enumerate(bands) if (each.family, each.channel) == (family, channel)
            ]:
                lines = {name: each[shown] for name, each in curves.items()}
                charts.append(
                    _chart(f"{family.capitalize()} of {channel}", hertz[shown], lines, raised[shown])
                )
        found.append(Spectra(label, charts))
    return found


def _chart(title: str, hertz: np.ndarray, curves: dict[str, np.ndarray], raised: np.ndarray) -> Chart:
    (reference, usual), (label, own) = curves.items()
    marked = np.argsort(-raised)[: min((raised >= _APART).sum(), _MOST_MARKS)]
    series = [Series("line blue", hertz, usual, reference), Series("line orange", hertz, own, label)]
    series += [Series("rings red", hertz[marked], own[marked], "raised most clearly")] * (len(marked) > 0)
    return Chart(title, axis("Hz", hertz), axis("Share of the power, dB", [usual, own]), series)

"""Stories to render, and a reader for the pages."""

import re
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd

from regrow.report.page import render
from regrow.report.story import Changes, Past, Story
from regrow.schemas.verdict import Gate, Score, Trade, Verdict


def versions(count, **score):
    return [Past(each + 1, score, classes=2) for each in range(count)]


def scored(rows, **values):
    intervals = {name: (0.9 * value, 1.1 * value) for name, value in values.items()}
    return Score(rows=rows, values=values, intervals=intervals)


def changed(story, **changes):
    """Each change goes to the story or to its verdict."""
    of_verdict = {name: changes.pop(name) for name in Verdict.model_fields if name in changes}
    return replace(story, verdict=story.verdict.model_copy(update=of_verdict), **changes)


def classified(actual="aaaaabbbbb", predicted=None, published=None, **changes):
    actual = list(actual)
    answers = {
        "actual": actual,
        "predicted": list(predicted or actual),
        "published": [each or None for each in published or [""] * len(actual)],
    }
    labels = sorted({*actual, *answers["predicted"]}) or ["a", "b"]
    verdict = Verdict(
        version=3,
        summary="The verdict.",
        advice="The advice.",
        gates=[Gate(code="export", result="pass", after=1, rows=len(actual), detail="agrees")],
        trades=[Trade(loser=labels[0], taker=labels[-1])],
    )
    story = Story(
        folder=Path("pump"),
        written="2024-03-01 08:00:00",
        changes=Changes(),
        target="condition",
        verdict=verdict,
        score=scored(len(actual), accuracy=0.9, balanced_accuracy=0.8),
        history=versions(2, accuracy=0.95, balanced_accuracy=0.85),
        importances={"x": 0.75, "y": 0.25},
        curves={"Features tried": [(1, 0.2), (2, 0.1)]},
        row_counts={"accepted": 50, "quarantined": 2},
        quarantined={"no label": 2},
        notices=["A notice."],
        answers=pd.DataFrame(answers, dtype="str"),
        inputs=pd.DataFrame(np.random.default_rng(0).normal(size=(len(actual), 2)), columns=["x", "y"]),
        labels=labels,
        diagnosis="",
    )
    return changed(story, **changes)


def confused(*answers, **changes):
    """A candidate that failed a gate, so that the page looks into its first and last classes."""
    return classified(*answers, **{"gates": [Gate(code="retention", result="fail", detail="")]} | changes)


def regressed(actual, predicted, **changes):
    actual, predicted = np.array(actual, float), np.array(predicted, float)
    story = classified(
        "a" * len(actual),
        labels=[],
        trades=[],
        score=scored(len(actual), rmse=1.5, mae=1.0, r2=0.5, interval_coverage=0.9),
        history=versions(2, rmse=2, mae=1),
        answers=pd.DataFrame(
            {"actual": actual, "predicted": predicted, "lower": predicted - 1, "upper": predicted + 1}
        ),
        diagnosis="The diagnosis.",
    )
    return changed(story, **changes)


class Page(HTMLParser):
    """A story's page, or a file's. It must have been drawn in full, with every mark at a finite place."""

    def __init__(self, story):
        super().__init__()
        self.html = render(story) if isinstance(story, Story) else Path(story).read_text()
        self.tags, self.attributes, self.words = [], [], []
        self.feed(self.html[self.html.index("<body>") :])
        self.text = " ".join(" ".join(self.words).split())
        assert "could not be drawn" not in self.text
        for name, value in self.attributes:
            if name in {"x", "y", "cx", "cy", "points", "style"}:
                assert "nan" not in value and "inf" not in value and "n/a" not in value

    @property
    def opening(self):
        """The words above the scores."""
        return " ".join(
            unescape(re.sub("<[^>]*>", "", self.html.split("<body>")[1].split("<dl>")[0])).split()
        )

    @property
    def commands(self):
        return [unescape(each) for each in re.findall("<pre><code>(.*?)</code>", self.html, re.DOTALL)]

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.words.append(data)

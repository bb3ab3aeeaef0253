"""Recall before and after, and the confusion matrix."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.report.story import Story
from regrow.schemas.verdict import Check

_MOST_RECALLS = 40
_MOST_IN_MATRIX = 30


class Tally(NamedTuple):
    """The answers, with each class as its place in `labels`."""

    labels: list[str]
    actual: np.ndarray
    predicted: np.ndarray
    published: np.ndarray  # -1 where the published version has no answer

    def sizes(self, classes: np.ndarray) -> np.ndarray:
        return np.bincount(classes, minlength=len(self.labels))

    def rows_of(self, label: str) -> np.ndarray:
        return np.flatnonzero(self.actual == self.labels.index(label))


class Recall(NamedTuple):
    label: str
    rows: int
    before: float | None
    after: float
    new: bool
    failed: bool
    mistaken_for: str
    mistakes: int


class Matrix(NamedTuple):
    labels: list[str]
    counts: list[list[int]]  # one column more than `labels` if some answers were classes left out
    rows: list[int]


def tally(story: Story) -> Tally:
    columns = [pd.factorize(story.answers[name].fillna("")) for name in ("actual", "predicted", "published")]
    labels = list(dict.fromkeys([*story.labels, *columns[0][1], *columns[1][1]]))
    index = pd.Index(labels)
    return Tally(labels, *(index.get_indexer(names)[codes] for codes, names in columns))


def recalls(story: Story, answers: Tally) -> list[Recall]:
    """The classes that most need a look: failed, then new, then by recall lost, then by recall."""
    gates = story.verdict.gates
    new = np.isin(answers.labels, [gate.label or "" for gate in gates if gate.code == Check.NEW_CLASS])
    failed = np.isin(answers.labels, [gate.label or "" for gate in gates if gate.failed])
    rows, earlier = answers.sizes(answers.actual), answers.sizes(answers.actual[answers.published >= 0])
    after, before = (
        answers.sizes(answers.actual[answers.actual == given]) / np.maximum(counts, 1)
        for given, counts in ((answers.predicted, rows), (answers.published, earlier))
    )
    compared = ~new & (earlier > 0)
    order = np.lexsort((after, np.minimum(after - before, 0), ~new, ~failed))
    return [
        Recall(
            answers.labels[each],
            int(rows[each]),
            float(before[each]) if compared[each] else None,
            float(after[each]),
            bool(new[each]),
            bool(failed[each]),
            *_commonest_mistake(answers, each),
        )
        for each in order[rows[order] > 0][:_MOST_RECALLS]
    ]


def matrix(story: Story, answers: Tally) -> Matrix:
    """Of too many classes: those blamed, then those with most mistakes."""
    wrong = answers.actual != answers.predicted
    mistakes = answers.sizes(answers.actual[wrong]) + answers.sizes(answers.predicted[wrong])
    blamed = np.isin(answers.labels, [label for pair in story.confusions for label in pair])
    shown = np.sort(np.lexsort((-mistakes, ~blamed))[:_MOST_IN_MATRIX])
    size = len(shown)
    place = np.full(len(answers.labels), size)
    place[shown] = np.arange(size)
    cells = place[answers.actual] * (size + 1) + place[answers.predicted]
    counts = np.bincount(cells, minlength=(size + 1) ** 2).reshape(size + 1, -1)[:size]
    counts = counts if counts[:, size].any() else counts[:, :size]
    return Matrix([answers.labels[each] for each in shown], counts.tolist(), counts.sum(axis=1).tolist())


def _commonest_mistake(answers: Tally, label: int) -> tuple[str, int]:
    counts = answers.sizes(answers.predicted[answers.actual == label])
    counts[label] = 0
    return answers.labels[counts.argmax()], int(counts.max())

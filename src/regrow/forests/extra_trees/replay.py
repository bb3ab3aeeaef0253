"""The rows that a forest keeps, to remind it of old classes when it learns new ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regrow.forests.extra_trees.spreading import spread_out

_CANDIDATES = 4  # for each place in the buffer


class Quota(NamedTuple):
    """How many rows of a class to keep: `ratio` of those seen, within these bounds."""

    ratio: float
    at_least: int
    at_most: int

    def of(self, seen: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(np.ceil(self.ratio * seen), self.at_least), self.at_most).astype(int)


class ReplayBuffer(NamedTuple):
    """A sample of each class, from every row seen so far.

    >>> from regrow import IncrementalExtraTreesClassifier
    >>> forest = IncrementalExtraTreesClassifier(replay_ratio=0.3, replay_min_per_class=20)
    >>> buffer = forest.fit(np.arange(110).reshape(-1, 1), [0] * 100 + [1] * 10).replay_
    >>> np.bincount(buffer.labels).tolist()
    [30, 10]
    """

    readings: np.ndarray  # float32, after offsets
    labels: np.ndarray  # indices into `classes_`
    sample_weights: np.ndarray
    left_out: np.ndarray  # uint32, as in `Folds`
    positions: np.ndarray  # in the stream of all rows given to `fit` and `partial_fit`
    stream_length: int
    class_rows: np.ndarray  # rows seen of each class, kept or not
    class_totals: np.ndarray  # the sum of their sample weights

    @classmethod
    def empty(cls, n_features: int, n_classes: int) -> "ReplayBuffer":
        rows = np.empty((0, n_features), np.float32), np.empty(0, np.uint32), np.empty(0, np.float32)
        marks = np.empty(0, np.uint32), np.empty(0, np.int64)
        return cls(*rows, *marks, 0, np.zeros(n_classes, np.int64), np.zeros(n_classes))

    def renumbered(self, new_indices: np.ndarray, n_classes: int) -> "ReplayBuffer":
        """With class `i` now called `new_indices[i]`."""
        rows, totals = np.zeros(n_classes, np.int64), np.zeros(n_classes)
        rows[new_indices], totals[new_indices] = self.class_rows, self.class_totals
        labels = new_indices.astype(np.uint32)[self.labels]
        return self._replace(labels=labels, class_rows=rows, class_totals=totals)

    def extended(
        self, readings: np.ndarray, labels: np.ndarray, weights: np.ndarray, left_out: np.ndarray
    ) -> "ReplayBuffer":
        """With all of these rows after its own."""
        end, n_classes = self.stream_length + len(labels), len(self.class_rows)
        return ReplayBuffer(
            readings=np.concatenate([self.readings, readings]) if len(self.readings) else readings,
            labels=np.concatenate([self.labels, labels.astype(np.uint32)]),
            sample_weights=np.concatenate([self.sample_weights, weights], dtype=np.float32),
            left_out=np.concatenate([self.left_out, left_out]),
            positions=np.concatenate([self.positions, np.arange(self.stream_length, end)]),
            stream_length=end,
            class_rows=self.class_rows + np.bincount(labels[weights > 0], minlength=n_classes),
            class_totals=self.class_totals + np.bincount(labels, weights, n_classes),
        )

    def sampled(
        self,
        quota: Quota,
        before: "ReplayBuffer",
        place: Callable[[np.ndarray], np.ndarray],
        random: np.random.Generator,
    ) -> "ReplayBuffer":
        """This buffer, which extends `before`, cut down to the quota.

        Early and late rows are kept alike. `place` gives readings that are alike numbers that are close;
        taking rows at even steps along those covers a class better than chance would. A class's edges are
        what keeps a later one out, so a few times too many late rows are taken, and the most spread out stay.
        Early rows are not sifted again, or in the end only outliers would be left.
        """
        keep, allowed = self.sample_weights > 0, quota.of(self.class_rows)
        for label in np.flatnonzero(np.bincount(self.labels[keep], minlength=len(allowed)) > allowed):
            rows = np.flatnonzero(keep & (self.labels == label))
            early, late = np.split(rows, [rows.searchsorted(len(before.labels))])
            due = int(allowed[label] * before.class_rows[label] / self.class_rows[label] + random.random())
            from_early = np.clip(due, allowed[label] - len(late), len(early))
            for some, wanted, is_late in (
                (early, from_early, False),
                (late, allowed[label] - from_early, True),
            ):
                if wanted < len(some):
                    in_order = some[place(self.readings.take(some, axis=0)).argsort(kind="stable")]
                    chosen = _evenly(
                        in_order, min(len(some), wanted * (_CANDIDATES if is_late else 1)), random
                    )
                    keep[some] = False
                    keep[chosen[spread_out(self.readings.take(chosen, axis=0), wanted)]] = True
        return self._only(np.flatnonzero(keep))

    def rows_stood_for(self) -> np.ndarray:
        """Each row's sample weight, scaled so that a class adds up to all that was seen of it."""
        kept = np.bincount(self.labels, self.sample_weights, len(self.class_totals))
        return self.sample_weights * (self.class_totals[self.labels] / kept[self.labels])

    def _only(self, rows: np.ndarray) -> "ReplayBuffer":
        return self._replace(
            readings=self.readings.take(rows, axis=0),
            labels=self.labels[rows],
            sample_weights=self.sample_weights[rows],
            left_out=self.left_out[rows],
            positions=self.positions[rows],
        )


def _evenly(rows: np.ndarray, wanted: int, random: np.random.Generator) -> np.ndarray:
    return rows[(np.arange(wanted) * len(rows) + random.integers(len(rows))) // max(wanted, 1)]

"""Choosing among random splits, and moving rows to either side.

A node's rows always stay grouped by class. Gini sums then need no table of classes, and a node is pure
when its first and last rows agree.
"""

import numpy as np

from regrow.forests.compiled import int64, random_bits, subroutine
from regrow.forests.extra_trees.lanes import WIDTH, fractions, gather, if_above, load, spread, store
from regrow.forests.extra_trees.state import Splitter, Task, TrainingRows

NO_SPLIT = -1
_SAMPLE_PER_CLASS = 32  # more gained no accuracy
_JUDGED_WHOLE = 4 * _SAMPLE_PER_CLASS
_SCORES, _THRESHOLDS, _SPANS = 0, WIDTH, 2 * WIDTH


@subroutine
def group_end(rows: np.ndarray, groups: np.ndarray, start: int) -> int:
    """Where the group that `rows[start]` belongs to ends."""
    group, left = groups[rows[start]], len(rows) - start
    while left > 1:
        half = left >> 1
        start += half * (groups[rows[start + half]] == group)
        left -= half
    return start + 1


@subroutine
def draw_sample(splitter: Splitter, rows: np.ndarray, groups: np.ndarray, per_group: int) -> int:
    """Take evenly spaced rows of each group, weighted to stand for the rest, so no rare class is missed."""
    size = start = 0
    phase = (random_bits(splitter.random) >> np.uint64(48)) / 2**16
    while start < len(rows):
        end = group_end(rows, groups, start)
        wanted = min(end - start, per_group)
        stride = (end - start) / wanted
        for i in range(wanted):
            row = rows[np.uint32(start + (i + phase) * stride)]
            splitter.sample[np.uint32(size + i)] = row
            splitter.sample_weights[row] = splitter.weights[row] * stride
        size += wanted
        start = end
    return size


@subroutine
def _draw_features(splitter: Splitter, drawn: int, n_features: int) -> None:
    """Shuffle the next few features into place."""
    store(splitter.lanes, 0, fractions(random_bits(splitter.random)))
    features = splitter.features
    for lane in range(min(WIDTH, n_features - drawn)):
        here = np.uint32(drawn + lane)
        there = np.uint32(here + int64(np.float64(splitter.lanes[lane]) * (n_features - here)))
        features[here], features[there] = features[there], features[here]


@subroutine
def _draw_thresholds(splitter: Splitter, X: np.ndarray, rows: np.ndarray, drawn: int) -> None:
    """Read the candidate features, and cut each somewhere between its least and greatest value."""
    columns = load(splitter.features, drawn)
    low, high = spread(np.inf), spread(-np.inf)
    for i in range(len(rows)):
        values = gather(X, rows[i], columns)
        store(splitter.values, i * WIDTH, values)
        low, high = if_above(low, values, values, low), if_above(values, high, values, high)
    share = fractions(random_bits(splitter.random))
    cut = low * (spread(1) - share) + high * share
    store(splitter.lanes, _THRESHOLDS, if_above(high, cut, if_above(cut, low, cut, low), low))
    store(splitter.lanes, _SPANS, high - low)


@subroutine
def _score(splitter: Splitter, rows: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> None:
    """Each candidate's Gini gain, up to a constant: squared class weights over total weight, side by side."""
    cut, zero = load(splitter.lanes, _THRESHOLDS), spread(0)
    left = right = left_squares = right_squares = zero
    left_total = right_total = spread(1e-30)
    previous = groups[rows[0]]
    for i in range(len(rows)):
        group, weight = groups[rows[i]], spread(weights[rows[i]])
        to_right = if_above(load(splitter.values, i * WIDTH), cut, weight, zero)
        to_left = weight - to_right
        same = spread(group == previous)
        left_before, right_before = left * same, right * same
        left, right = left_before + to_left, right_before + to_right
        left_squares = left_squares + to_left * (left_before + left)
        right_squares = right_squares + to_right * (right_before + right)
        left_total, right_total = left_total + to_left, right_total + to_right
        previous = group
    store(splitter.lanes, _SCORES, left_squares / left_total + right_squares / right_total)


@subroutine
def _rule_out_small_sides(splitter: Splitter, n_rows: int, min_rows: int) -> None:
    cut, right = load(splitter.lanes, _THRESHOLDS), spread(0)
    for i in range(n_rows):
        right = right + if_above(load(splitter.values, i * WIDTH), cut, spread(1), spread(0))
    left = spread(n_rows) - right
    smaller = if_above(left, right, right, left)
    scores = if_above(spread(min_rows), smaller, spread(-1), load(splitter.lanes, _SCORES))
    store(splitter.lanes, _SCORES, scores)


@subroutine
def best_split_on(
    splitter: Splitter,
    X: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    candidates: int,
    min_rows: int,
) -> tuple[int, np.float32]:
    """The feature and threshold that best part `groups`, among random cuts of features that vary."""
    feature, threshold, best = int64(NO_SPLIT), np.float32(0), np.float32(-1)
    drawn, n_features = int64(0), X.shape[1]
    while candidates > 0 and drawn < n_features:
        _draw_features(splitter, drawn, n_features)
        _draw_thresholds(splitter, X, rows, drawn)
        _score(splitter, rows, groups, weights)
        if min_rows > 1:
            _rule_out_small_sides(splitter, len(rows), min_rows)
        winner = -1
        for lane in range(WIDTH):
            counts = (splitter.lanes[_SPANS + lane] > 0) & (candidates > 0) & (drawn + lane < n_features)
            score = splitter.lanes[_SCORES + lane] * np.float32(counts) - np.float32(not counts)
            winner += (lane - winner) * (score > best)
            best = max(best, score)
            candidates -= counts
        if winner >= 0:
            feature, threshold = splitter.features[drawn + winner], splitter.lanes[_THRESHOLDS + winner]
        drawn += WIDTH
    return feature, threshold


@subroutine
def best_split(
    splitter: Splitter,
    X: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    candidates: int,
    min_rows: int,
) -> tuple[int, np.float32]:
    """The same for a node's rows: judged on a sample where they are many, unless that shows no split."""
    judged, weights = rows, splitter.weights
    if len(rows) > _JUDGED_WHOLE * min_rows:
        judged = splitter.sample[: draw_sample(splitter, rows, groups, _SAMPLE_PER_CLASS * min_rows)]
        weights = splitter.sample_weights
    while True:
        feature, threshold = best_split_on(splitter, X, judged, groups, weights, candidates, min_rows)
        if feature != NO_SPLIT or len(judged) == len(rows):
            return feature, threshold
        judged, weights = rows, splitter.weights


@subroutine
def partition(
    order: np.ndarray, training: TrainingRows, task: Task, feature: int, threshold: np.float32, child: int
) -> tuple[Task, Task]:
    """Move the task's rows to the other half of `order`, filling it from both ends."""
    n_rows, column = len(training.readings), np.uint32(feature)
    start = task.start + (n_rows if task.start < n_rows else -n_rows)
    end = start + task.end - task.start
    rows = order[task.start : task.end]
    # A few rows are still in the cache from choosing the split. Many lie closer together in their column.
    values = training.readings[:, column] if len(rows) <= _JUDGED_WHOLE else training.columns[column]
    front, back = np.uint64(start), np.uint64(end - 1)
    for i in range(len(rows)):
        row = rows[i]
        right = np.uint64(values[row] > threshold)
        order[front] = row
        order[back] = row
        front += np.uint64(1) - right
        back -= right
    middle = int64(front)
    return Task(child, start, middle, task.depth + 1), Task(child + 1, middle, end, task.depth + 1)

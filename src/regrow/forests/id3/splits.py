"""Kernels that find a node's best split.

Information is in nats, times the node's weight. A node's rows are an array of `pack`ed entries.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from regrow.forests.compiled import random_below, subroutine
from regrow.forests.id3.levels import Table

NO_SPLIT, UP_TO_LEVEL, ONE_LEVEL, EACH_LEVEL = range(4)
# A gain below this, for each unit of weight, is rounding error.
_NO_GAIN = 1e-10


class SplitSettings(NamedTuple):
    """How to grow a tree."""

    columns_per_tree: int
    columns_per_split: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    gain_ratio: bool
    class_weights: np.ndarray
    x_log_x: np.ndarray  # for each whole number up to the size of a bootstrap sample


class Split(NamedTuple):
    kind: int
    column: int
    level: int | np.int64
    gain: float
    spread: float  # the information in the branches' sizes alone: the gain ratio's divisor


class Tally(NamedTuple):
    """Scratch space. `counts` and `marks` are all zero between uses."""

    counts: np.ndarray  # levels by classes
    marks: np.ndarray  # a bit for each level that occurs
    present: np.ndarray  # those levels, ascending
    totals: np.ndarray  # the node's rows, by class
    classes: np.ndarray  # the classes that it has
    side: np.ndarray  # the rows on one side of a split, by class


class Node(NamedTuple):
    size: int
    n_classes: int
    weight: float
    heaviest: float
    class_term: float


def new_tally(table: Table, n_classes: int) -> Tally:
    most = np.diff(table.starts).max()
    return Tally(
        np.zeros((most, n_classes), np.uint32),
        np.zeros(most // 64 + 1, np.uint64),
        np.empty(most, np.uint32),
        np.zeros(n_classes, np.uint32),
        np.empty(n_classes, np.uint32),
        np.zeros(n_classes, np.uint32),
    )


@subroutine
def pack(row: int, label: int, draws: int) -> np.uint64:
    """A row, its class and the times that the bootstrap drew it, in one word."""
    return np.uint64(row << 32 | label << 16 | draws)


@subroutine
def row_of(entry: np.uint64) -> np.uint64:
    return entry >> np.uint64(32)


@subroutine
def label_of(entry: np.uint64) -> np.uint64:
    return (entry >> np.uint64(16)) & np.uint64(0xFFFF)


@subroutine
def draws_of(entry: np.uint64) -> np.uint32:
    return np.uint32(entry & np.uint64(0xFFFF))


@subroutine
def describe(entries: np.ndarray, settings: SplitSettings, tally: Tally) -> Node:
    """Fill in `tally.totals` and `tally.classes`."""
    tally.totals[:] = 0
    for entry in entries:
        tally.totals[label_of(entry)] += draws_of(entry)
    size, n_classes, weight, heaviest, class_term = 0, 0, 0.0, 0.0, 0.0
    for label, count in enumerate(tally.totals):
        if count:
            tally.classes[n_classes] = label
            n_classes += 1
            size += count
            weight += settings.class_weights[label] * count
            heaviest = max(heaviest, settings.class_weights[label] * count)
            class_term += settings.class_weights[label] * settings.x_log_x[count]
    return Node(size, n_classes, weight, heaviest, class_term)


@subroutine
def best_split(
    entries: np.ndarray,
    node: Node,
    columns: np.ndarray,
    table: Table,
    settings: SplitSettings,
    tally: Tally,
    rng: np.ndarray,
) -> Split:
    """The best split on a random few of `columns`. Those that offer no gain do not count toward the few."""
    best, best_score = Split(NO_SPLIT, 0, 0, 0.0, 0.0), 0.0
    tried = 0
    for place in range(len(columns)):
        split = _best_on_column(entries, node, draw_next(columns, place, rng), table, settings, tally)
        if split.gain > _NO_GAIN * node.weight:
            score = split.gain / split.spread if settings.gain_ratio else split.gain
            if score > best_score:
                best, best_score = split, score
            tried += 1
            if tried == settings.columns_per_split:
                break
    return best


@subroutine
def draw_next(columns: np.ndarray, place: int, rng: np.ndarray) -> int:
    """One step of a shuffle."""
    pick = place + random_below(rng, len(columns) - place)
    columns[place], columns[pick] = columns[pick], columns[place]
    return columns[place]


@subroutine
def count_levels(entries: np.ndarray, table: Table, column: int, tally: Tally) -> int:
    """Fill in `tally.counts` and `tally.present`, and give the number of levels present."""
    for entry in entries:
        level = np.uint64(table.levels[column, row_of(entry)])
        tally.counts[level, label_of(entry)] += draws_of(entry)
        tally.marks[level >> np.uint64(6)] |= np.uint64(1) << (level & np.uint64(63))
    n_present = 0
    for word in range((table.starts[column + 1] - table.starts[column] + 63) >> 6):
        bits = tally.marks[word]
        tally.marks[word] = 0
        while bits:
            tally.present[n_present] = 64 * word + np.int64(trailing_zeros(bits))
            n_present += 1
            bits &= bits - np.uint64(1)
    return n_present


@subroutine
def clear_counts(n_present: int, node: Node, tally: Tally) -> None:
    for place in range(n_present):
        for k in range(node.n_classes):
            tally.counts[tally.present[place], tally.classes[k]] = 0


@subroutine
def _best_on_column(
    entries: np.ndarray, node: Node, column: int, table: Table, settings: SplitSettings, tally: Tally
) -> Split:
    n_present = count_levels(entries, table, column, tally)
    split = Split(NO_SPLIT, column, 0, 0.0, 0.0)
    if n_present > 1:
        if table.many_way[column]:
            split = _each_level(n_present, node, column, settings, tally)
        else:
            split = _best_in_two(n_present, node, column, table, settings, tally)
    clear_counts(n_present, node, tally)
    return split


@subroutine
def _best_in_two(
    n_present: int, node: Node, column: int, table: Table, settings: SplitSettings, tally: Tally
) -> Split:
    """Of the thresholds, and the levels that have an indicator, the one with the highest gain."""
    best = Split(NO_SPLIT, column, 0, 0.0, 0.0)
    whole = _x_log_x(node.weight, settings)
    tally.side[:] = 0
    for place in range(n_present - 1):
        level = np.int64(tally.present[place])
        for k in range(node.n_classes):
            tally.side[tally.classes[k]] += tally.counts[level, tally.classes[k]]
        gain, spread = _gain_in_two(tally.side, whole, node, settings, tally)
        if gain > best.gain:
            best = Split(UP_TO_LEVEL, column, (level + tally.present[place + 1]) >> 1, gain, spread)
        if place and table.indicators[table.starts[column] + level] >= 0:
            gain, spread = _gain_in_two(tally.counts[level], whole, node, settings, tally)
            if gain > best.gain:
                best = Split(ONE_LEVEL, column, level, gain, spread)
    return best


@subroutine
def _gain_in_two(
    side: np.ndarray, whole: float, node: Node, settings: SplitSettings, tally: Tally
) -> tuple[float, float]:
    size, weight, class_term = 0, 0.0, 0.0
    for k in range(node.n_classes):
        label = tally.classes[k]
        count, rest = side[label], tally.totals[label] - side[label]
        size += count
        weight += settings.class_weights[label] * count
        class_term += settings.class_weights[label] * (settings.x_log_x[count] + settings.x_log_x[rest])
    if min(size, node.size - size) < settings.min_samples_leaf:
        return 0.0, 0.0
    spread = whole - _x_log_x(weight, settings) - _x_log_x(node.weight - weight, settings)
    return spread - (node.class_term - class_term), spread


@subroutine
def _each_level(n_present: int, node: Node, column: int, settings: SplitSettings, tally: Tally) -> Split:
    """A branch for each level. As in C4.5, it is enough that two of them reach the minimum size."""
    spread, class_term, large = _x_log_x(node.weight, settings), 0.0, 0
    for place in range(n_present):
        size, weight = 0, 0.0
        for k in range(node.n_classes):
            label = tally.classes[k]
            count = tally.counts[tally.present[place], label]
            size += count
            weight += settings.class_weights[label] * count
            class_term += settings.class_weights[label] * settings.x_log_x[count]
        spread -= _x_log_x(weight, settings)
        large += size >= settings.min_samples_leaf
    gain = spread - (node.class_term - class_term) if large > 1 else 0.0
    return Split(EACH_LEVEL, column, 0, gain, spread)


@subroutine
def _x_log_x(x: float, settings: SplitSettings) -> float:
    whole = np.int64(x)
    if whole == x and whole < len(settings.x_log_x):
        return settings.x_log_x[np.uint64(whole)]
    return x * np.log(x) if x > 0 else 0.0

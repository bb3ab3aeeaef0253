"""Long folds. Each tree leaves one out, so every row is judged by some trees and trained on by the rest."""

import numpy as np
import pandas as pd

from regrow.schemas.dataset import NO_FOLD

UNSET = -2
_MOST_OF_A_CLASS = 0.5  # that one fold may take
_ONE_GROUP = 0.8  # a class with more than this in one group has too little elsewhere to learn from
_LOPSIDED = 0.6  # a class with this much in one fold is cut afresh
_STRETCHED = 1.5  # fair shares, up to which a later file extends its class's latest fold
_LONG_GAP = 10  # usual steps between rows
_JUMP = 6  # usual changes from one row to the next
_AROUND_A_JUMP = 5  # rows
_FEWEST_RECORDINGS = 4
_ROWS_THAT_SHOW_ORDER = 2000


def assign_folds(rows: pd.DataFrame, numbers: np.ndarray, total: int, drifts: bool = False) -> np.ndarray:
    """Each row's fold. `rows` are in order, and `numbers` are their readings. The columns are:

    label, batch, clock (its time, or else its id), fold (the one to keep, or UNSET),
    group (rows of one group share a fold) and twin (so do copies of one observation).

    Where the target `drifts`, a large later file takes two folds. In one, no tree that had learned the drift
    would answer for it, and the gates would see only what it cost the earlier rows.
    """
    first = rows.sort_values("fold", ascending=False, kind="stable").drop_duplicates("twin").index
    leads = rows.index.isin(first)
    leaders, places = rows[leads], np.flatnonzero(leads)
    folds = leaders["fold"].to_numpy(copy=True)
    grouped = ~has_one_group(leaders)
    folds[grouped] = _by_group(leaders[grouped], total)
    for members in leaders.groupby("label").indices.values():
        if not grouped[members[0]] and _needs_work(folds[members]):
            folds[members] = _by_order(leaders.iloc[members], numbers, places[members], total, drifts)
    copied = folds[pd.Index(leaders["twin"]).get_indexer(rows["twin"])]
    return np.where(leads | (rows["fold"] == UNSET), copied, rows["fold"]).astype(np.int8)


def judging_folds(total: int) -> int:
    """Where inputs are dropped, the first so many folds have no say in which, and they give the evidence."""
    return min(2, total - 1)


def has_one_group(rows: pd.DataFrame) -> np.ndarray:
    """For each row, whether nearly all its class is from one group. Such a class is cut within it."""
    classes = pd.factorize(rows["label"])[0]
    sizes = rows.groupby([classes, "group"]).size().groupby(level=0)
    return (sizes.max() > _ONE_GROUP * sizes.sum()).to_numpy(bool)[classes]


def left_out(folds: np.ndarray, places: np.ndarray, margin: int) -> np.ndarray:
    """A bit for each fold that has the row, or a row whose place is within `margin` of its own."""
    bits = np.where(folds >= 0, np.uint32(1) << folds.clip(0).astype(np.uint32), np.uint32(0))
    for fold in np.unique(folds[folds >= 0]).tolist() if margin else ():
        own = np.sort(places[folds == fold])
        bits[own.searchsorted(places - margin) < own.searchsorted(places + margin, "right")] |= 1 << fold
    return bits


def apart_by_windows(
    folds: pd.Series, classes: pd.Series, windows: np.ndarray, margin: int
) -> tuple[np.ndarray, np.ndarray]:
    """The folds, and the `left_out` bits of rows whose windows overlap.

    Where that would hide most of a class from a fold's trees, they learn it all, and do not judge it.
    """
    order, kept = np.argsort(windows[:, 1]), folds.to_numpy(copy=True)
    first, last = windows[order].T
    places = (last + margin * np.append(0, first[1:] > last[:-1]).cumsum())[np.argsort(order)]
    bits = left_out(kept, places, margin)
    for fold in np.unique(kept[kept >= 0]).tolist():
        hidden = pd.Series(bits >> fold & 1, classes.index).groupby(classes).transform("mean").to_numpy()
        starved = hidden > _LOPSIDED
        bits[starved] &= ~np.uint32(1 << fold)
        kept[starved & (kept == fold)] = NO_FOLD
    return kept, bits


def shows_order(numbers: np.ndarray) -> bool:
    """Whether, in any column, a row is clearly more like the next than like a stranger."""
    some = pd.DataFrame(numbers[:_ROWS_THAT_SHOW_ORDER]).rank().to_numpy()
    some = np.nan_to_num(some - (np.isfinite(some).sum(axis=0) + 1) / 2)
    likeness = (some[1:] * some[:-1]).sum(axis=0) / np.maximum((some**2).sum(axis=0), 1e-9)
    return bool((likeness > 0.25 + 3 / np.sqrt(len(some))).any())


def breaks(clock: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Where one recording seems to end: at a gap in time, or at a jump that lasts."""
    steps, changes = np.diff(clock), np.abs(np.diff(numbers, axis=0))
    ends = steps > _LONG_GAP * np.median(np.append(steps[steps > 0], 1))
    usual = np.median(np.nan_to_num(changes[:_ROWS_THAT_SHOW_ORDER]), axis=0)
    if (moving := usual > 0).any():
        sizes = np.nan_to_num(changes[:, moving] / usual[moving])
        jumps, near = (
            np.flatnonzero(np.sqrt((sizes**2).mean(axis=1)) > _JUMP)[:1000],
            np.arange(_AROUND_A_JUMP),
        )
        before, after = (
            np.median(numbers[(jumps[:, None] + side).clip(0, len(numbers) - 1)], axis=1)
            for side in (-near, near + 1)
        )
        lasting = np.nan_to_num((after - before)[:, moving] / usual[moving])
        ends[jumps] |= np.sqrt((lasting**2).mean(axis=1)) > _JUMP
    return np.flatnonzero(ends) + 1


def recordings(classes: pd.Series, clock: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Each row's recording within its class, or 0 where the class has few. The end of a file is no sign."""
    found = np.zeros(len(classes), np.int64)
    for members in classes.groupby(classes).indices.values():
        long_enough = len(members) >= _FEWEST_RECORDINGS * _AROUND_A_JUMP
        if long_enough and shows_order(numbers[members[:_ROWS_THAT_SHOW_ORDER]]):
            own = breaks(clock[members], numbers[members]).searchsorted(np.arange(len(members)), side="right")
            found[members] = own * (np.bincount(own).max() <= len(members) / (_FEWEST_RECORDINGS - 1))
    return found


def _needs_work(folds: np.ndarray) -> bool:
    return bool((folds == UNSET).any()) or _is_lopsided(folds)


def _is_lopsided(folds: np.ndarray) -> bool:
    return not (folds >= 0).any() or np.bincount(folds[folds >= 0]).max() > _LOPSIDED * len(folds)


def _by_order(
    rows: pd.DataFrame, numbers: np.ndarray, places: np.ndarray, total: int, drifts: bool
) -> np.ndarray:
    """One class: a new one is cut, and an old one's later files are placed whole."""
    folds = rows["fold"].to_numpy(copy=True)
    if len(rows) < 2:
        return np.array([NO_FOLD])
    if _is_lopsided(folds):
        if not shows_order(numbers[places[:_ROWS_THAT_SHOW_ORDER]]):
            return _cut(len(rows), np.empty(0, int), total)
        files = np.flatnonzero(np.diff(rows["batch"])) + 1
        return _cut(len(rows), np.union1d(files, breaks(rows["clock"].to_numpy(), numbers[places])), total)
    batches = np.where(folds == UNSET, rows["batch"], 0)
    for batch in np.unique(batches[batches > 0]):
        file, placed = np.flatnonzero(batches == batch), np.flatnonzero(folds >= 0)
        latest = folds[placed[max(placed.searchsorted(file[0]) - 1, 0)]]
        folds[file] = _placed(len(file), np.bincount(folds[placed], minlength=total), latest, drifts)
    return folds


def _cut(count: int, ends: np.ndarray, total: int) -> np.ndarray:
    """Even folds, with each edge moved to the nearest break. Only a piece of over half is cut within."""
    edges = even = np.unique(np.arange(1, total) * count // total)
    if len(ends):
        edges = np.unique(ends[np.abs(ends[:, None] - even).argmin(axis=0)])
        bounds = np.r_[0, edges, count]
        longest = np.diff(bounds).argmax()
        start, end = bounds[longest : longest + 2]
        if end - start > _MOST_OF_A_CLASS * count:
            pieces = min(round(total * (end - start) / count), total - len(edges))
            edges = (
                np.union1d(edges, start + np.arange(1, pieces) * (end - start) // pieces)
                if pieces > 1
                else even
            )
    return np.searchsorted(edges[edges > 0], np.arange(count), side="right")


def _placed(count: int, sizes: np.ndarray, latest: int, drifts: bool) -> np.ndarray:
    """A later file's folds: the latest, else the smallest, or as few as leave each tree half the class."""
    whole = sizes.sum() + count
    fewest = 2 if drifts and count > whole / len(sizes) / 2 else 1
    if fewest == 1 and sizes[latest] + count <= min(_STRETCHED / len(sizes), _MOST_OF_A_CLASS) * whole:
        return np.full(count, latest)
    smallest = np.argsort(sizes, kind="stable")
    fitting = sizes[smallest] + count / np.arange(1, len(sizes) + 1) <= _MOST_OF_A_CLASS * whole
    pieces = max(fitting.argmax() + 1, fewest) if fitting.any() else len(sizes)
    return smallest[np.arange(count) * pieces // count]


def _by_group(rows: pd.DataFrame, total: int) -> np.ndarray:
    """Classes with several groups. A new group goes where its classes have least, the largest first."""
    groups, classes = pd.factorize(rows["group"])[0], pd.factorize(rows["label"])[0]
    kept, sizes = rows["fold"].to_numpy(), np.bincount(classes)
    had = pd.Series(kept[kept >= 0]).groupby(groups[kept >= 0])
    settled = had.first()[had.nunique() == 1]  # the others were cut within, as their class's only group
    folds = settled.reindex(groups, fill_value=UNSET).to_numpy(copy=True)
    shares = np.zeros((total, len(sizes)))
    np.add.at(shares, (folds[folds >= 0], classes[folds >= 0]), 1 / sizes[classes[folds >= 0]])
    members = pd.Series(groups).groupby(groups).indices
    for group in sorted(set(members) - set(settled.index), key=lambda each: (-len(members[each]), each)):
        brought = np.bincount(classes[members[group]], minlength=len(sizes)) / sizes
        folds[members[group]] = fold = np.lexsort((shares.sum(axis=1), shares @ brought))[0]
        shares[fold] += brought
    return folds

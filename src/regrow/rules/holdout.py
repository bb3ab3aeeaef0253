"""Which accepted rows train the forest, which the gates judge it on, and which calibrate it."""

import numpy as np
import pandas as pd

from regrow.schemas.facts import Survey
from regrow.schemas.settings import Settings

NONE, TRAINING, HOLDOUT, CALIBRATION = range(4)  # as in the ledger's `SIDES`
_FEWEST_HELD_TO_SHARE = 15
_REGRESSION_CAP_FACTOR = 5  # its one "class" has to cover the whole range of the target


class Sides:
    """Gives a side to each accepted row that has none. `sides` is changed in place."""

    def __init__(
        self, rows: pd.DataFrame, classes: np.ndarray, sides: np.ndarray, settings: Settings, survey: Survey
    ) -> None:
        self.rows, self.classes, self.sides = rows, classes, sides
        self.settings, self.survey = settings, survey
        self.members = pd.Series(classes).groupby(classes).indices
        self.random = np.random.default_rng([settings.random_state, len(rows)])
        self.without_groups: list[int] = []  # the classes that had too few groups to hold one out

    def assign(self, given: np.ndarray, twins: np.ndarray) -> None:
        """`given` marks rows from a holdout file. Rows with equal `twins` end on one side."""
        kept = np.where(given, self.sides, NONE)
        given = given & (self.sides == NONE)
        self.sides[given] = HOLDOUT
        open_rows = self.sides == NONE
        supplied = np.unique(self.classes[given])
        self.sides[open_rows & np.isin(self.classes, supplied)] = TRAINING
        if self.settings.group and not self.settings.time:
            self._by_group(open_rows)
        loose = np.flatnonzero(self.sides == NONE)
        for members in self.members.values():
            if (self.sides[members] == NONE).any():
                (self._by_time if self.settings.time else self._by_blocks)(members)
        self.sides[given], self.sides[kept > NONE] = HOLDOUT, kept[kept > NONE]  # no newer row replaces these
        self.sides[loose] = pd.Series(self.sides[loose]).groupby(twins[loose]).transform("first")
        for members in self.members.values():
            if not (self.sides[members] == TRAINING).any():
                self.sides[members[open_rows[members]]] = TRAINING
            self._set_aside_for_calibration(members, open_rows | given)

    def _quota(self, count: int) -> int:
        cap = self.settings.holdout_max_per_class * (
            _REGRESSION_CAP_FACTOR if self.survey.is_regression else 1
        )
        return min(max(round(count * self.settings.holdout_share), 1), cap)

    def _by_blocks(self, members: np.ndarray) -> None:
        fresh = members[self.sides[members] == NONE]
        wanted = self._quota(len(members)) - (self.sides[members] >= HOLDOUT).sum()
        self.sides[fresh] = TRAINING
        self.sides[self._blocks(fresh, wanted)] = HOLDOUT

    def _blocks(self, candidates: np.ndarray, wanted: int) -> np.ndarray:
        """Runs of consecutive candidates, one in each stretch. Only sensor rows resemble their neighbours."""
        wanted = min(wanted, (len(candidates) + 1) // 2)
        if wanted <= 0:
            return candidates[:0]
        count = int(np.ceil(np.sqrt(wanted) / 2)) if self.survey.continuous else wanted
        stretches = np.linspace(0, len(candidates), count + 1).astype(int)
        before = np.linspace(0, wanted, count + 1).astype(int)
        lengths = np.diff(before)
        starts = stretches[:-1] + self.random.integers(np.maximum(np.diff(stretches) - lengths, 0) + 1)
        return candidates[np.repeat(starts - before[:-1], lengths) + np.arange(wanted)]

    def _by_time(self, members: np.ndarray) -> None:
        """Hold the latest rows, but keep enough of the earlier holdout to judge this batch on."""
        untrained = members[self.sides[members] != TRAINING]
        untrained = untrained[np.argsort(-self.rows["time"].to_numpy()[untrained], kind="stable")]
        quota, is_fresh = self._quota(len(members)), self.sides[untrained] == NONE
        earlier = untrained[~is_fresh]
        room = quota - min((len(earlier) + 1) // 2, (quota + 1) // 2)
        newest = untrained[:quota][is_fresh[:quota]][: min(room, max(is_fresh.sum() // 2, 1))]
        self.sides[untrained[is_fresh]] = TRAINING
        self.sides[newest] = HOLDOUT
        self.sides[earlier[quota - len(newest) :]] = TRAINING

    def _by_group(self, open_rows: np.ndarray) -> None:
        """Whole groups. What is left without a side falls back to blocks."""
        groups, names = pd.factorize(self.rows["group"])
        shape = (len(names), self.classes.max() + 1)

        def tally(which: np.ndarray) -> np.ndarray:
            cells = np.ravel_multi_index((groups[which], self.classes[which]), shape)
            return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

        trained, held, fresh = (
            tally(self.sides == TRAINING),
            tally(self.sides >= HOLDOUT),
            tally(self.sides == NONE),
        )
        in_blocks = (trained > 0) & (held > 0)
        is_held = held.sum(axis=1, where=~in_blocks) > 0
        free = ~is_held & (trained.sum(axis=1) == 0)
        self._pick_groups(
            trained + held + fresh, held.sum(axis=0) + fresh[is_held].sum(axis=0), is_held, free
        )
        whole = (self.sides == NONE) & ~in_blocks[groups, self.classes]
        self.sides[whole] = np.where(is_held[groups[whole]], HOLDOUT, TRAINING)
        for label, members in self.members.items():
            is_out = self.sides[members] >= HOLDOUT
            if open_rows[members].any() and (is_out.all() or not is_out.any()):
                self.sides[members[open_rows[members]]] = NONE
                self.without_groups.append(label)

    def _pick_groups(
        self, counts: np.ndarray, held: np.ndarray, is_held: np.ndarray, free: np.ndarray
    ) -> None:
        totals = counts.sum(axis=0)
        for label in np.argsort((counts > 0).sum(axis=0), kind="stable"):  # those with least choice first
            quota = self._quota(totals[label])
            for group in self.random.permutation(np.flatnonzero(free & (counts[:, label] > 0))):
                if held[label] >= quota:
                    break
                closer = not held[label] or held[label] + counts[group, label] / 2 <= quota
                leaves_enough = (held + counts[group] <= 0.6 * totals)[counts[group] > 0].all()
                if closer and leaves_enough:
                    is_held[group], free[group] = True, False
                    held += counts[group]

    def _set_aside_for_calibration(self, members: np.ndarray, fresh: np.ndarray) -> None:
        sides = self.sides[members]
        if (held := (sides >= HOLDOUT).sum()) >= _FEWEST_HELD_TO_SHARE:
            candidates = members[fresh[members] & (sides == HOLDOUT)]
            self.sides[self._blocks(candidates, held // 3 - (sides == CALIBRATION).sum())] = CALIBRATION

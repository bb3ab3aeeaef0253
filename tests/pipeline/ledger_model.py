"""The rules for rows, put plainly. It knows which labels are wrong, so it needs no forest."""

from collections import Counter
from dataclasses import dataclass, replace

FEWEST_ROWS = 10


@dataclass
class Row:
    case: int  # one observation, whatever its label
    label: str
    wrong: bool = False  # and plainly so: its file is to be held
    gap: bool = False
    batch: int = 0
    state: str = "held"
    waits: bool = False  # for a person, or for other settings


@dataclass
class Version:
    parent: int | None
    accepted: set[int]
    corrections: Counter
    fills_gaps: bool


class Ledger:
    def __init__(self):
        self.rows, self.versions, self.current, self.fills_gaps = [], [], None, False

    @property
    def batches(self):
        return self.rows[-1].batch if self.rows else 0

    def where(self, *states):
        return [row for row in self.rows if row.state in states]

    def earlier_forms(self, row):
        return [each for each in self.rows if each.case == row.case and each.batch < row.batch]

    def update(self, *files):
        for file in files:
            known, batch = {(row.case, row.label) for row in self.rows}, self.batches + 1
            for row in [replace(row, batch=batch) for row in file if (row.case, row.label) not in known]:
                self.rows.append(row)
                self._outdate(row, "held", "rolled_back")
        self.learn()

    def learn(self, retrain=False):
        for row in self.where("held", "quarantined"):
            row.state = "quarantined" if row.gap and not self.fills_gaps else "held"
        sizes = Counter(row.label for row in self.where("accepted"))
        corrections = self.versions[self.current - 1].corrections if self.current else Counter()
        for batch in range(1, self.batches + 1):
            file = [row for row in self.where("held") if row.batch == batch and not row.waits]
            own = self._corrected(file)
            too_many = any((corrections + own)[label] > max(3, sizes[label] / 20) for label in own)
            if too_many or any(row.wrong for row in file):
                for row in file:
                    row.waits = True
            else:
                corrections = corrections + own
        due = [row for row in self.where("held") if not row.waits]
        counts = Counter(row.label for row in due)
        ready = [row for row in due if sizes[row.label] or counts[row.label] >= FEWEST_ROWS]
        if ready or retrain:
            self._publish(ready, corrections)

    def train(self, fills_gaps):
        """Under changed settings, so what waits is examined again."""
        self.fills_gaps = fills_gaps
        again = [row for row in self.rows if row.waits]
        for row in self.where("accepted"):
            row.state = "quarantined" if row.gap and not fills_gaps else "accepted"
        self.learn(retrain=True)
        for row in again:
            row.waits = False
        self.learn()

    def promote(self, batch):
        self._publish([row for row in self.where("held") if row.batch == batch], Counter())

    def withdraw(self, batch):
        leaving = [row for row in self.rows if row.batch == batch]
        in_use = any(row.state == "accepted" for row in leaving)
        for row in leaving:
            for earlier in self.earlier_forms(row) if row.state != "withdrawn" else ():
                if earlier.state == "superseded":
                    earlier.state = "accepted" if earlier.batch == 1 else "held"
            row.state = "withdrawn"
        if in_use:
            self._publish([], self.versions[self.current - 1].corrections)

    def readmit(self, batch):
        for row in self.rows:
            if row.batch == batch and row.state in ("withdrawn", "rolled_back"):
                row.state, row.waits = "held", False
                self._outdate(row, "held")
        self.learn()

    def can_roll_back(self, to):
        return all(self.rows[place].state != "withdrawn" for place in self.versions[to - 1].accepted)

    def roll_back(self, to):
        self.current, self.fills_gaps = to, self.versions[to - 1].fills_gaps
        before = self.where("accepted")
        for row in before:
            row.state = "rolled_back"
        for place in self.versions[to - 1].accepted:
            self.rows[place].state = "accepted"
        for row in self.where("accepted"):
            self._outdate(row, "held", "rolled_back")

    def _corrected(self, rows):
        return Counter(
            each.label for row in rows for each in self.earlier_forms(row) if each.state == "accepted"
        )

    def _outdate(self, row, *states):
        for each in self.earlier_forms(row):
            each.state = "superseded" if each.state in states else each.state

    def _publish(self, rows, corrections):
        for row in rows:
            row.state, row.waits = "accepted", False
            self._outdate(row, "accepted")
        accepted = {place for place, row in enumerate(self.rows) if row.state == "accepted"}
        self.versions.append(Version(self.current, accepted, corrections, self.fills_gaps))
        self.current = len(self.versions)

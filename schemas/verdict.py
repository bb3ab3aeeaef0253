"""Gate results, the verdict on one group of rows, and what a whole run did."""

from enum import StrEnum, auto
from typing import Literal

from pydantic import BaseModel, computed_field

Result = Literal["pass", "fail", "unproven"]
Interval = tuple[float, float]


class Check(StrEnum):
    """What a gate checks."""

    FIRST_VERSION = auto()
    STEADY_RUNNING = auto()
    RETENTION = auto()
    ACCURACY_FLOOR = auto()
    OLD_CLASS = auto()
    NEW_CLASS = auto()
    ERROR = auto()
    ERROR_ON_EARLIER_ROWS = auto()
    EXPORT = auto()
    DEVICE_SIZE = auto()
    DEVICE_MEMORY = auto()
    DEVICE_LATENCY = auto()
    # Of a file, before anything is learned from it.
    CORRECTIONS = auto()
    COLUMNS = auto()
    LABELS = auto()
    HEALTHY_ROWS = auto()


class Cause(StrEnum):
    """Why rows, or a retrain, were not published."""

    MANY_CORRECTIONS = auto()
    BROKEN_COLUMN = auto()
    WRONG_LABELS = auto()
    MISSED_FAULT = auto()
    FORGETTING = auto()
    OVERLAP = auto()
    WORSE = auto()
    NO_BETTER_THAN_CHANCE = auto()
    UNSTEADY = auto()
    OVER_BUDGET = auto()
    BAD_EXPORT = auto()


class Gate(BaseModel):
    code: Check
    label: str | None = None
    result: Result
    before: float | None = None
    after: float | None = None
    interval: Interval | None = None  # of `after`
    is_share: bool = True
    rows: int | None = None
    detail: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def name(self) -> str:
        return self.code.replace("_", " ")

    @property
    def failed(self) -> bool:
        return self.result == "fail"

    @property
    def routine(self) -> bool:
        """An old class that passed with nothing to remark."""
        return self.code == Check.OLD_CLASS and self.result == "pass" and not self.detail

    def cells(self) -> dict[str, str]:
        """The gate as a row of a table. Too few rows give an interval, but no figure to quote."""
        return {
            "gate": self.name,
            "class": self.label or "",
            "before": self._figure(self.before),
            "after": "" if self.result == "unproven" else self._figure(self.after),
            "90% interval": " to ".join(map(self._figure, self.interval or ())),
            "rows": "" if self.rows is None else f"{self.rows:,}",
            "result": self.result,
            "detail": self.detail,
        }

    def _figure(self, value: float | None) -> str:
        return "" if value is None else f"{value:.1%}" if self.is_share else f"{value:.4g}"


class Score(BaseModel):
    """How well some rows were answered: accuracy and balanced accuracy, or the size of the errors."""

    rows: int = 0
    values: dict[str, float] = {}
    intervals: dict[str, Interval] = {}  # 90%


class Trade(BaseModel):
    """Two classes that a candidate confuses, and what learning from the new rows would do to each."""

    loser: str
    taker: str
    lost: int = 0  # rows of `loser` that the published version gets right, net
    gained: int = 0  # rows of `taker` that the candidate gets right and the published version does not, net


class Verdict(BaseModel):
    """The fate of one group of rows, or of a retrain. Code goes by `cause` and the gates' codes."""

    gates: list[Gate]
    cause: Cause | None = None  # None if nothing failed
    trades: list[Trade] = []  # worst first
    forgot: bool = False  # an increment lost what this full retrain keeps
    version: int | None = None  # None unless it was published
    waiting: bool = False  # it passed, and needs a person's approval
    retry: bool = False  # of rows whose rejection has been reported before
    # The words, made once for the terminal, the report and the event.
    summary: str = ""
    advice: str = ""
    command: str = ""  # the one to run next
    report: str = ""

    @property
    def failures(self) -> list[Gate]:
        return [each for each in self.gates if each.failed]


class Alert(BaseModel):
    """Something other than a verdict that needs a person, or that changes what devices run."""

    name: Literal[
        "version.rolled-back",
        "batch.withdrawn",
        "file.unusable",
        "shipping.failed",
        "group.discovered",
        "drift.discovered",
    ]
    text: str
    version: int | None = None
    advice: str = ""
    report: str = ""


class Outcome(BaseModel):
    """What one run of a flow did."""

    model: str
    verdicts: list[Verdict] = []
    changes: list[str] = []  # to the model folder, other than by a verdict
    notices: list[str] = []
    errors: list[str] = []  # that did not stop the rest of the run
    alerts: list[Alert] = []  # of those changes and errors
    dry_run: bool = False
    members: list["Outcome"] = []  # of a fleet

    @property
    def rejected(self) -> bool:
        """Held rows that fail again do not spoil a run that published others."""
        passed = [bool(each.version or each.waiting) for each in self.verdicts]
        return any(
            not (ok or (each.retry and any(passed))) for each, ok in zip(self.verdicts, passed, strict=True)
        )

    @property
    def idle(self) -> bool:
        return not (self.verdicts or self.changes or self.errors)

    @property
    def summary(self) -> str:
        said = [each.summary for each in self.verdicts] + self.changes + self.errors
        return " ".join(said) or "Nothing to do."

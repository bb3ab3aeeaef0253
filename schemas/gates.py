"""Gate results, and what a run decided."""

from typing import Literal

from pydantic import BaseModel

Result = Literal["pass", "fail", "too few rows"]
Method = Literal["increment", "full training"]


class Gate(BaseModel):
    name: str
    label: str | None = None
    result: Result
    before: float | None = None
    after: float | None = None
    rows: int | None = None
    detail: str

    @property
    def failed(self) -> bool:
        return self.result == "fail"

    def cells(self) -> dict[str, str]:
        """The gate as a row of a table."""
        return {
            "gate": self.name,
            "class": self.label or "",
            "before": self._figure(self.before),
            "after": self._figure(self.after),
            "rows": "" if self.rows is None else f"{self.rows:,}",
            "result": self.result,
            "detail": self.detail,
        }

    def _figure(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:.4g}" if self.name.startswith(("error", "device")) else f"{value:.1%}"


class Decision(BaseModel):
    """The fate of one candidate."""

    version: int | None  # None if it was rejected
    verdict: str
    advice: str = ""
    gates: list[Gate]
    report: str
    retry: bool = False  # of rows whose rejection has been reported before


class Outcome(BaseModel):
    """What one run of a flow did."""

    model: str
    decisions: list[Decision] = []
    changes: list[str] = []  # to the model folder, other than by a candidate
    notices: list[str] = []
    errors: list[str] = []  # that did not stop the rest of the run
    members: list["Outcome"] = []  # of a fleet

    @property
    def rejected(self) -> bool:
        """Held rows that fail again do not spoil a run that published others."""
        published = any(each.version for each in self.decisions)
        return any(each.version is None and not (each.retry and published) for each in self.decisions)

    @property
    def idle(self) -> bool:
        return not (self.decisions or self.changes or self.errors)

    @property
    def summary(self) -> str:
        said = [each.verdict for each in self.decisions] + self.changes + self.errors
        return " ".join(said) or "Nothing to do."

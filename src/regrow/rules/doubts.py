"""Labels and targets that the published version disputes far more often than its evidence predicts.

`file` has its answers for a file's rows, with each row's `remoteness` from the stored ones. `earlier` has the
`actual` target of the rows that small files have brought lately, and whether each was `doubted`.
"""

import numpy as np
import pandas as pd
import scipy

from regrow.preprocessing.labels import is_healthy
from regrow.rules.findings import Finding
from regrow.schemas.verdict import Cause, Check, Gate
from regrow.wording import counted, shortened

_CHANCE = 0.001
_FIRM, _SLIGHT = 0.5, 0.1  # shares of the votes, for another class and for the row's label
# What another run may add to the evidence's share of disputed rows: in a whole file, and in one class of it.
_FILE_MARGIN, _CLASS_MARGIN = 0.04, 0.15
_FAR = 0.97  # the quantile of the evidence's errors, beyond which a target is far off
_SCALE_JUMP = 5.0  # times the stored targets' range


def wrong_labels(
    file: pd.DataFrame, evidence: pd.DataFrame, earlier: pd.DataFrame
) -> tuple[Finding | None, pd.Series]:
    """Also gives which rows are doubted, since small files add up."""
    familiar = file["remoteness"] <= 1
    doubted, usual = _contradicted(file) & familiar, _rates(_contradicted(evidence), evidence)
    rows = file[["actual"]].assign(doubted=doubted)
    suspects = _in_excess(rows, usual) or set()
    if not suspects and len(earlier) and doubted.any():
        suspects = _in_excess(pd.concat([earlier, rows]), usual)
    if not (found := file[doubted & file["actual"].isin(suspects)]).empty:
        return _finding(Cause.WRONG_LABELS, Check.LABELS, found, len(file)), doubted
    return None, doubted


def missed_faults(file: pd.DataFrame, evidence: pd.DataFrame, false_alarm_rate: float) -> Finding | None:
    """Rows labelled healthy that would have raised an alarm, however unfamiliar they are."""
    healthy = [label for label in file["actual"].unique() if is_healthy(label)]
    rows, known = (each[each["actual"].isin(healthy)] for each in (file, evidence))
    as_fault, usually = (~each["predicted"].isin(healthy) for each in (rows, known))
    for alarms, usual in ((rows["unknown"], false_alarm_rate), (as_fault, usually.mean())):
        if len(rows) and _is_excess(alarms.sum(), len(rows), _allowed(usual, _CLASS_MARGIN), _CHANCE):
            found = rows[alarms]
            found = found.assign(predicted=found["predicted"].mask(found["unknown"]))
            return _finding(Cause.MISSED_FAULT, Check.HEALTHY_ROWS, found, len(rows))
    return None


def wrong_targets(
    file: pd.DataFrame, evidence: pd.DataFrame, earlier: pd.DataFrame, drifts: bool
) -> tuple[Finding | None, pd.Series]:
    """Where the process `drifts`, all the targets may move together by the size of its past errors."""
    errors, past = (each["actual"] - each["predicted"] for each in (file, evidence))
    far, (low, high) = past.abs().quantile(_FAR), evidence["actual"].quantile([0.01, 0.99])
    shift = np.clip(errors.median(), -far, far) if drifts else 0
    off_scale = errors.abs() > _SCALE_JUMP * (high - low)
    doubted = ((errors - shift).abs() > far) & ((file["remoteness"] <= 1) | off_scale)
    allowed = _allowed(1 - _FAR, _CLASS_MARGIN if drifts else _FILE_MARGIN)
    pooled = pd.concat([earlier["doubted"], doubted])
    if not doubted.any() or not any(
        _is_excess(each.sum(), len(each), allowed, _CHANCE) for each in (doubted, pooled)
    ):
        return None, doubted
    found = file[doubted]
    what = (
        f"{len(found):,} of {counted(len(file), 'row')} have a target far from what their readings predict, "
        f"around {found['actual'].median():.4g} for {found['predicted'].median():.4g}"
    )
    gate = Gate(code=Check.LABELS, result="fail", rows=len(file), detail=what)
    return Finding(Cause.WRONG_LABELS, gate, what, found["predicted"].map("predicted {:.6g}".format)), doubted


def _contradicted(answers: pd.DataFrame) -> pd.Series:
    return (answers["confidence"] >= _FIRM) & (answers["support"] <= _SLIGHT)


def _rates(doubted: pd.Series, evidence: pd.DataFrame) -> pd.Series:
    """By class. One with little evidence is given the benefit of the doubt."""
    counts = doubted.groupby(evidence["actual"]).agg(["sum", "size"])
    return (counts["sum"] + 0.5) / (counts["size"] + 1)


def _in_excess(rows: pd.DataFrame, usual: pd.Series) -> set[str]:
    """The classes with too many doubted rows: all of them, if the rows as a whole have too many."""
    counts = rows.groupby("actual")["doubted"].agg(["sum", "size"])
    rates = usual.reindex(counts.index, fill_value=0.5)
    overall = _allowed(np.average(rates, weights=counts["size"]), _FILE_MARGIN)
    over = _is_excess(counts["sum"], counts["size"], _allowed(rates, _CLASS_MARGIN), _CHANCE / len(counts))
    return set(counts.index[over | _is_excess(counts["sum"].sum(), len(rows), overall, _CHANCE)])


def _allowed(usual: np.ndarray | float, margin: float) -> np.ndarray:
    """About twice a small share, and less of a rise in a large one."""
    return np.minimum(usual + usual * (1 - usual) + margin, 1)


def _is_excess(
    count: np.ndarray | int, rows: np.ndarray | int, allowed: np.ndarray, chance: float
) -> np.ndarray:
    return scipy.special.bdtrc(count - 1, rows, allowed) < chance


def _finding(cause: Cause, check: Check, found: pd.DataFrame, rows: int) -> Finding:
    looks = found["predicted"].map(repr, na_action="ignore").fillna("nothing that the forest knows")
    pairs = looks.groupby(found["actual"]).value_counts().sort_values(ascending=False, kind="stable")
    said = (f"{count:,} labelled {label!r} like {other}" for (label, other), count in pairs.items())
    what = f"{len(found):,} of {counted(rows, 'row')} do not look as labelled ({shortened(said, 3)})"
    gate = Gate(code=check, result="fail", rows=rows, after=len(found) / rows, detail="rows in doubt")
    return Finding(cause, gate, what, "looks like " + looks)

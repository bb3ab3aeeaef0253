"""Quantities that are far from what the published version predicts, far more often than in its evidence."""

import numpy as np
import pandas as pd

from regrow.examination.excess import allowed, is_excess, pooled
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.schemas.verdict import Cause, Check, Gate
from regrow.wording import counted

_FAR = 0.97  # the quantile of the evidence's errors, beyond which a target is far off
_SCALE_JUMP = 5.0  # times the stored targets' range: no drift in the readings explains that
_ABRUPT = 0.9  # the same, for an error's jump from its neighbours' in a series
_MARGIN, _RUN_MARGIN = 0.04, 0.1  # a series' periods differ more than samples do
_JUMPS_A_STRETCH = 32  # rows; a stretch's errors move together, but their jumps much less
_NEARBY = 9  # rows of a series


def wrong_targets(
    around: Surroundings, evidence: pd.DataFrame, earlier: pd.DataFrame, in_time: bool
) -> tuple[Finding | None, pd.Series]:
    """Also gives which rows are doubted. `in_time`, all the targets may drift by the size of past errors."""
    file = around.file.answers
    errors, past = (each["actual"] - each["predicted"] for each in (file, evidence))
    far, (low, high) = past.abs().quantile(_FAR), evidence["actual"].quantile([0.01, 0.99])
    drift = np.clip(errors.median(), -far, far) if in_time else 0
    far_off = around.familiar((errors - drift).abs() > far) | (errors.abs() > _SCALE_JUMP * (high - low))
    abrupt = _is_abrupt(file, evidence) & in_time
    far_off, doubted = around.unvouched(far_off), around.unvouched(far_off | abrupt)
    share = allowed(1 - (_ABRUPT if in_time else _FAR), 1, _MARGIN)
    held = is_excess(far_off, file["stretch"], allowed(1 - _FAR, 1, _RUN_MARGIN if in_time else _MARGIN))
    held |= is_excess(doubted, file["stretch"], share, most=_JUMPS_A_STRETCH)
    if not (held or (len(earlier) and doubted.any() and is_excess(*pooled(doubted, earlier), share))):
        return None, doubted
    found = file[doubted]
    off = (found["actual"] - found["predicted"]).abs().median()
    what = (
        f"{len(found):,} of {counted(len(file), 'row')} have a target far from what their readings predict "
        f"(typically {off:.4g} off, where {past.abs().median():.4g} is usual)"
    )
    gate = Gate(
        code=Check.LABELS, result="fail", rows=len(file), after=doubted.mean(), detail="rows in doubt"
    )
    return Finding(Cause.WRONG_LABELS, gate, what, found["predicted"].map("predicted {:.6g}".format)), doubted


def _is_abrupt(file: pd.DataFrame, evidence: pd.DataFrame) -> pd.Series:
    """Drift is slow, so a wrong target stands out from its neighbours', unless these are far apart too."""
    ours, theirs = (_jumps(each["actual"] - each["predicted"]) for each in (file, evidence))
    step, usual = (each["predicted"].diff().abs().mean() for each in (file, evidence))
    return (ours > theirs.quantile(_ABRUPT) * max(step / (usual or 1), 1)) & (len(file) >= _NEARBY)


def _jumps(errors: pd.Series) -> pd.Series:
    return (errors - errors.rolling(_NEARBY, min_periods=1, center=True).median()).abs()

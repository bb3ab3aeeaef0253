"""Labels that the published version disputes far more often than its evidence predicts."""

import pandas as pd

from regrow.examination.excess import allowed, is_excess, is_lower, pooled
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.preprocessing.labels import healthy_label
from regrow.schemas.settings import Settings
from regrow.schemas.verdict import Cause, Check, Gate
from regrow.wording import counted, shortened

# The forest is sure of an answer with as many votes as all but this share of that class's right ones.
_UNSURE, _ALWAYS_SURE = 0.25, 0.9
# A label has almost no votes with fewer than this share of its evidence has, or with under this many.
_LEAST_SUPPORTED, _NO_SUPPORT = 0.03, 0.015
_MARGIN, _RUN_MARGIN = 0.04, 0.15  # for all of a file's rows; for one class, whose runs differ more


def wrong_labels(
    around: Surroundings, evidence: pd.DataFrame, earlier: pd.DataFrame
) -> tuple[Finding | None, pd.Series]:
    """Also gives which rows are doubted, since small files add up. Drift gives neither of the two signs.

    A row is contradicted if the forest is sure of another class, on familiar readings. It is a stray if its
    label gets almost no votes, and its neighbour in the file does not share it.
    """
    file = around.file.answers
    if not _is_wrong(file).any():
        return None, _is_wrong(file)
    sure, were_sure = (_is_sure(each, evidence) for each in (file, evidence))
    contradicted = around.unvouched(around.familiar(sure & _is_wrong(file)))
    strays = around.unvouched(around.lonely(_is_unsupported(file, evidence)))
    past = were_sure & _is_wrong(evidence), _is_unsupported(evidence, evidence)
    doubted, among_sure = contradicted | strays, _usual(past[0][were_sure], evidence, file[sure])
    overall = is_excess(contradicted[sure], file["stretch"][sure], allowed(among_sure.mean(), 0.5, _MARGIN))
    overall |= is_excess(
        strays, file["stretch"], allowed(_usual(past[1], evidence, file).mean(), 0.25, _MARGIN)
    )
    if len(earlier) and doubted.any():
        usual = _usual(past[0] | past[1], evidence, pd.concat([earlier, file]))
        overall |= is_excess(*pooled(doubted, earlier), allowed(usual.mean(), 0.5, _MARGIN))
    classes = _in_excess(contradicted, file, _usual(past[0], evidence, file), _RUN_MARGIN)
    classes += _in_excess(strays, file, _usual(past[1], evidence, file), _MARGIN)
    overall |= _is_nearer_a_guess(around, evidence)
    if not (overall or classes):
        return None, doubted
    # Once a file is in doubt, the list errs on the side of showing too many.
    listed = doubted | (
        _is_wrong(file) & (sure | file["actual"].isin(classes) | (_is_wrong(file).mean() > 0.5))
    )
    return _finding(Cause.WRONG_LABELS, Check.LABELS, file[listed], len(file)), doubted


def missed_faults(around: Surroundings, evidence: pd.DataFrame, settings: Settings) -> Finding | None:
    """Rows labelled healthy that would have raised an alarm, however unfamiliar they are."""
    file = around.file.answers
    healthy = [label for label in file["actual"].unique() if healthy_label([label], settings.normal)]
    rows, usually = file["actual"].isin(healthy), _is_wrong(evidence)[evidence["actual"].isin(healthy)].mean()
    for alarms, usual in (
        (file["unknown"], settings.false_alarm_rate),
        (~file["predicted"].isin(healthy), usually),
    ):
        alarms = around.unvouched(rows & alarms)
        if is_excess(alarms[rows], file["stretch"][rows], allowed(usual, 1, _MARGIN)):
            found = file.assign(predicted=file["predicted"].mask(file["unknown"]))[alarms]
            return _finding(Cause.MISSED_FAULT, Check.HEALTHY_ROWS, found, rows.sum())
    return None


def _is_nearer_a_guess(around: Surroundings, evidence: pd.DataFrame) -> bool:
    """Whether the answers are nearer a guess's than the usual ones. This needs no sure answers."""
    file = around.file.answers
    guess = evidence["predicted"].value_counts(normalize=True).reindex(file["actual"], fill_value=0).mean()
    halfway = (_usual(~_is_wrong(evidence), evidence, file).mean() + guess) / 2
    if 1 - _is_wrong(file).mean() > halfway:
        return False
    file = file[around.unvouched(around.familiar(_is_wrong(file))) | ~_is_wrong(file)]
    near, past = (each["support"] / each["confidence"] for each in (file, evidence))
    by_label = past.groupby(evidence["actual"]).agg(["mean", "var"]).reindex(file["actual"]).mean()
    return bool(1 - _is_wrong(file).mean() <= halfway) and is_lower(near, file["stretch"], *by_label)


def _is_wrong(answers: pd.DataFrame) -> pd.Series:
    return answers["actual"] != answers["predicted"]


def _is_sure(answers: pd.DataFrame, evidence: pd.DataFrame) -> pd.Series:
    bars = evidence[~_is_wrong(evidence)].groupby("predicted")["confidence"].quantile(_UNSURE)
    return (
        answers["confidence"]
        >= bars.clip(upper=_ALWAYS_SURE).reindex(answers["predicted"]).fillna(_ALWAYS_SURE).to_numpy()
    )


def _is_unsupported(answers: pd.DataFrame, evidence: pd.DataFrame) -> pd.Series:
    bars = evidence.groupby("actual")["support"].quantile(_LEAST_SUPPORTED).clip(lower=_NO_SUPPORT)
    return _is_wrong(answers) & (answers["support"] < bars.reindex(answers["actual"]).to_numpy())


def _usual(marks: pd.Series, evidence: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """For each row, the share of its label's evidence with this mark. Little evidence gives a larger one."""
    counts = marks.groupby(evidence["actual"]).agg(["sum", "size"])
    shares = (counts["sum"] + 0.5) / (counts["size"] + 1)
    return shares.reindex(rows["actual"]).fillna(0.5).set_axis(rows.index)


def _in_excess(marks: pd.Series, file: pd.DataFrame, usual: pd.Series, margin: float) -> list[str]:
    rows, tests = file.assign(mark=marks, allowed=allowed(usual, 1, margin)), file["actual"].nunique()
    over = rows[rows.groupby("actual")["mark"].transform("mean") > rows["allowed"]]
    return [
        label
        for label, own in over.groupby("actual")
        if is_excess(own["mark"], own["stretch"], own["allowed"].iloc[0], tests)
    ]


def _finding(cause: Cause, check: Check, found: pd.DataFrame, rows: int) -> Finding:
    looks = found["predicted"].map(lambda label: "nothing known" if pd.isna(label) else repr(label))
    pairs = looks.groupby(found["actual"]).value_counts().sort_values(ascending=False, kind="stable")
    said = (f"{count:,} labelled {label!r} look like {other}" for (label, other), count in pairs.items())
    what = f"{len(found):,} of {counted(rows, 'row')} do not look as labelled ({shortened(said, 3)})"
    gate = Gate(code=check, result="fail", rows=rows, after=len(found) / rows, detail="rows in doubt")
    return Finding(cause, gate, what, "looks like " + looks)

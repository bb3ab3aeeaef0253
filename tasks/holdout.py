"""Accept the rows on trial in a copy of the ledger, and give each its side."""

import numpy as np
import pandas as pd

from regrow.rules.holdout import Sides
from regrow.rules.identity import replaced_by
from regrow.rules.targets import check_learnable
from regrow.schemas.facts import Columns
from regrow.store.draft import Draft
from regrow.store.ledger import DTYPES, mark
from regrow.tasks.plan import Plan, classes_of
from regrow.tasks.step import step
from regrow.wording import counted, listed

_RARE_COINCIDENCE = 1e-3


@step("Holding out rows")
def hold_out(draft: Draft, columns: Columns, fresh: np.ndarray) -> Plan:
    rows, settings, survey = draft.rows.copy(), draft.settings, draft.survey
    # Equal sensor readings are one observation, whatever their ids. Equal codes are separate cases.
    varied = survey.continuous and survey.coincidence(survey.readings) < _RARE_COINCIDENCE
    by_readings = varied and not (settings.time or settings.group)
    twins = rows["readings" if by_readings else "key"].to_numpy()
    sides = _inherited_sides(rows, fresh, twins)
    earlier = sides > 0
    corrects = _accept(draft, rows, fresh)
    accepted = np.flatnonzero(rows["state"] == "accepted")
    classes = classes_of(rows, settings).iloc[accepted]
    check_learnable(classes, settings)
    codes, labels = pd.factorize(classes)
    reserved = [batch.number for batch in draft.catalog.batches if batch.holdout]
    given = rows["batch"].isin(reserved).to_numpy()
    splitter = Sides(rows.iloc[accepted], codes, sides[accepted], settings, survey)
    splitter.assign(given[accepted], twins[accepted])
    sides[accepted] = splitter.sides
    rows["side"] = pd.Categorical.from_codes(sides, dtype=DTYPES["side"])
    if splitter.without_groups:
        whose = "" if settings.is_regression else f" of {listed(labels[splitter.without_groups])}"
        draft.note(
            f"No whole {settings.group!r} group{whose} could be held out, so blocks of rows are. "
            "Scores on them may flatter."
        )
    return Plan(draft, columns, rows, fresh, earlier, corrects)


def _accept(draft: Draft, rows: pd.DataFrame, fresh: np.ndarray) -> bool:
    """Tells whether any of the rows corrects an accepted one."""
    replaced = replaced_by(rows, fresh)
    corrected = replaced[(rows["state"].iloc[replaced] == "accepted").to_numpy()]
    mark(rows, fresh, "accepted")
    mark(rows, corrected, "superseded", "corrected")
    if len(corrected):
        draft.note(
            f"The new rows correct {counted(len(corrected), 'stored row')}, which calls for a full retrain."
        )
    return bool(len(corrected))


def _inherited_sides(rows: pd.DataFrame, fresh: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """A correction or a repeat takes the side of the accepted row that it is a form of."""
    sides = rows["side"].cat.codes.to_numpy().copy()
    sides[fresh] = 0
    accepted = (rows["state"] == "accepted").to_numpy()
    for match in (twins, rows["key"].to_numpy()):
        forms = accepted & pd.Series(match).isin(match[fresh]).to_numpy()
        known = pd.Series(sides[forms]).groupby(match[forms]).first()
        inherited = known.reindex(match[fresh], fill_value=0).to_numpy()
        sides[fresh] = np.where(inherited > 0, inherited, sides[fresh])
    return sides

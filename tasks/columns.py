"""Choose the columns that rows are validated and trained on."""

from collections.abc import Iterable

import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.cells import typed
from regrow.preprocessing.labels import healthy_label
from regrow.preprocessing.names import aliases, latest
from regrow.preprocessing.stand_ins import FEWEST_READINGS
from regrow.schemas.facts import Columns
from regrow.store.change import Change
from regrow.store.snapshot import Snapshot
from regrow.tasks.validate import requeue
from regrow.wording import listed, suggestion

MOSTLY_EMPTY = 0.5


def settle_columns(
    snapshot: Snapshot, retrain: bool = False, first_rows: Iterable[pd.DataFrame] = ()
) -> tuple[Columns, Change]:
    """The published version's, unless a retrain or other settings reopen it, and the rows to requeue."""
    published = snapshot.published
    if published and published.settings == snapshot.settings.recipe and not retrain:
        return published.columns, requeue(snapshot, published.columns)
    before = published.columns if published else Columns(numbers=[], texts=[])
    columns = _choose(
        snapshot, [*first_rows, *snapshot.raw(snapshot.in_state("accepted", "held", "quarantined"))]
    )
    columns.optional = [
        name for name in before.optional if name in columns.names and snapshot.settings.eliminate
    ]
    notices = [
        f"Left out the column {name!r}: {why}."
        for name, why in columns.left_out.items()
        if name not in before.left_out
    ]
    return columns, Change(notices=notices) + requeue(snapshot, columns)


def _choose(snapshot: Snapshot, raws: list[pd.DataFrame]) -> Columns:
    settings, survey = snapshot.settings, snapshot.survey
    _check_names(snapshot)
    keep, ignore, text = (
        set(aliases(each, settings.rename)) for each in (settings.keep, settings.ignore, settings.text)
    )
    types = {latest(name, settings.rename): name for name in reversed(survey.types)}
    types = {name: first for name, first in reversed(types.items()) if first not in ignore}
    left_out = {
        name: f"{survey.identifiers[first]} (the setting `keep` overrides this)"
        for name, first in types.items()
        if first in survey.identifiers and first not in keep | text
    }
    later = [name for name, first in types.items() if first in survey.later]
    names = [name for name in types if name not in left_out and (name not in later or name in keep)]
    numbers = [name for name in names if survey.types[types[name]] == "number" and name not in text]
    texts = [name for name in names if name not in numbers]
    gaps, rows = pd.Series(0, names), pd.Series(0, names)
    for raw in raws:
        cells = typed(raw, numbers, texts, settings.missing_markers)
        asked = pd.Series([name in raw or name not in later for name in names], names)
        gaps += asked * pd.concat([cells[numbers].isna().sum(), (cells[texts] == "").sum()])[names]
        rows += asked * len(raw)
    for name, share in (gaps / rows)[gaps > MOSTLY_EMPTY * rows].items():
        left_out[name] = f"it is empty in {share:.0%} of the rows"
    for name in set(later) & set(names):
        if why := _too_new(snapshot, name):
            left_out[name] = why
    if set(names) <= set(left_out) and not settings.lags:
        why = (
            "; ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
            or "every other one is ignored"
        )
        raise InputError(
            f"No column is left to predict {settings.target!r} from ({why}). Add feature columns."
        )
    return Columns(
        numbers=[name for name in numbers if name not in left_out],
        texts=[name for name in texts if name not in left_out],
        later=[name for name in later if name in names and name not in left_out],
        left_out=left_out,
    )


def _too_new(snapshot: Snapshot, name: str) -> str | None:
    """Without healthy readings of a new sensor, a fault's would be taken for the usual ones."""
    classes = snapshot.classes.iloc[snapshot.in_state("accepted")]
    healthy = healthy_label(list(classes.unique()), snapshot.settings.normal)
    ids = classes.index[classes == healthy] if healthy else classes.index
    if sum(len(raw) for raw in snapshot.raw(ids.to_numpy()) if name in raw) >= FEWEST_READINGS:
        return None
    return f"it takes {FEWEST_READINGS} accepted rows{f' of {healthy!r}' * bool(healthy)} that have it"


def _check_names(snapshot: Snapshot) -> None:
    """A misspelt `ignore` would leave a leaking column in the model."""
    settings = snapshot.settings
    known = aliases([*snapshot.survey.types, *settings.role_columns], settings.rename)
    if "" in settings.labels.values():
        raise InputError("`labels` renames a label to nothing. Give it a name.")
    for setting in ("ignore", "keep", "text", "decimals", "bins"):
        for name in getattr(settings, setting):
            if name not in known:
                hint = suggestion(name, known) or f" The columns are {listed(known)}."
                hint += " A new sensor first comes in a file for `regrow update`." * (setting == "keep")
                raise InputError(
                    f"`{setting}` names {name!r}, which is not a column of the training rows.{hint}"
                )

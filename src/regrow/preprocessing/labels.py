"""Labels are text, kept as they were first typed."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from regrow.tables.cells import name_key


def label_key(label: str) -> str:
    """What two spellings of one label have in common.

    >>> label_key("1.0") == label_key("1"), label_key("Gear  Wear") == label_key("gear wear")
    (True, True)
    >>> label_key("1.10") == label_key("1.1")
    False
    """
    return re.sub(r"^(-?\d+)\.0+$", r"\1", name_key(label))


def respelt(labels: pd.Series, known: Iterable[str]) -> pd.Series:
    """Each label in its known spelling or, if it is new, in its commonest one."""
    typed = list(labels.value_counts().index)
    spellings = {label_key(label): label for label in reversed([*known, *typed])}
    return _replaced(labels, {label: spellings[label_key(label)] for label in typed})


def renamed(labels: pd.Series, renames: Mapping[str, str]) -> pd.Series:
    """Apply the `labels` setting."""
    if not renames:
        return labels
    names = {label_key(new): new for new in renames.values()} | {
        label_key(old): new for old, new in renames.items()
    }
    return _replaced(labels, {label: names.get(label_key(label), label) for label in labels.unique()})


def _replaced(labels: pd.Series, replacements: dict[str, str]) -> pd.Series:
    unchanged = all(old == new for old, new in replacements.items())
    return labels if unchanged else labels.map(replacements).astype("str")

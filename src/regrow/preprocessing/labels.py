"""Labels are text, kept as they were first typed."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from regrow.tables.cells import name_key

_HEALTHY = {"normal", "healthy", "no failure", "no fault", "ok", "正常"}


def label_key(label: str) -> str:
    """What two spellings of one label have in common.

    >>> label_key("1.0") == label_key("1"), label_key("Gear  Wear") == label_key("gear wear")
    (True, True)
    >>> label_key("1.10") == label_key("1.1")
    False
    """
    return re.sub(r"^(-?\d+)\.0+$", r"\1", name_key(label))


def respelt(labels: pd.Series, known: Sequence[str]) -> pd.Series:
    """Each label as it is, if it is known; else in a known spelling, or in its commonest one."""
    typed = list(labels.value_counts().index)
    spellings = {label_key(label): label for label in reversed([*known, *typed])}
    return replaced(labels, {each: spellings[label_key(each)] for each in set(typed) - set(known)})


def renamed(labels: pd.Series, renames: Mapping[str, str]) -> pd.Series:
    """Apply the `labels` setting. A name there stands for other spellings only if no label has its own."""
    if not renames:
        return labels
    present, names = set(labels.unique()), {new: new for new in renames.values()} | dict(renames)
    loose = {label_key(old): new for old, new in names.items() if old not in present}
    return replaced(labels, {each: names.get(each, loose.get(label_key(each), each)) for each in present})


def replaced(labels: pd.Series, replacements: Mapping[str, str]) -> pd.Series:
    if all(old == new for old, new in replacements.items()):
        return labels
    return labels.map({each: replacements.get(each, each) for each in labels.unique()}).astype("str")


def is_healthy(label: str) -> bool:
    """Whether a label has one of the usual names for healthy running.

    >>> is_healthy("No_Failure"), is_healthy("abnormal")
    (True, False)
    """
    return label_key(label) in _HEALTHY


def healthy_label(labels: Sequence[str], normal: str | None) -> str | None:
    """The one that the setting `normal` names or, without that, the first with a usual name."""
    return next(filter(is_healthy, labels), None) if normal is None else find_label(labels, normal)


def find_label(labels: Sequence[str], typed: str) -> str | None:
    spelt = respelt(pd.Series([typed], dtype="str"), labels).iloc[0]
    return spelt if spelt in labels else None

"""Targets that the chosen kind of forest cannot learn."""

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.preprocessing.labels import healthy_label
from regrow.schemas.settings import Settings
from regrow.tables.cells import to_numbers
from regrow.wording import counted

MOST_CLASSES, FEWEST_HEALTHY_ROWS = 1000, 20
_MOST_NUMBERED_CLASSES = 20


def check_classes(classes: pd.Series, known: set[str], settings: Settings, where: str) -> None:
    """Refuse arriving labels that are really measurements, or too many to be classes."""
    counts = classes[(classes != "") & ~classes.isin(known)].value_counts()
    numbers = to_numbers(pd.Series(counts.index, dtype="str"))
    if len(counts) and np.isfinite(numbers).mean() > 0.9:
        many, scattered = (
            len(counts) > _MOST_NUMBERED_CLASSES,
            (counts < settings.min_class_rows).mean() > 0.25,
        )
        fractional = (numbers % 1 > 0).mean() > 0.5
        if (many and (scattered or fractional)) or (fractional and scattered and len(counts) > 5):
            fix = "Check that column." if known else "Use --kind nonlinear to predict a quantity."
            raise InputError(
                f"The target {settings.target!r} in {where} looks continuous "
                f"({counted(len(counts), 'different number')}), but {settings.kind} predicts classes. {fix}"
            )
    if len(counts) + len(known) > MOST_CLASSES:
        raise InputError(
            f"The target {settings.target!r} in {where} would make {len(counts) + len(known):,} classes; "
            f"the limit is {MOST_CLASSES:,}. Check the column, or merge labels with the `labels` setting."
        )


def check_quantity(cells: pd.Series, settings: Settings, where: str) -> None:
    if np.isnan(to_numbers(cells)).all() and not pd.api.types.is_numeric_dtype(cells):
        raise InputError(
            f"The target {settings.target!r} in {where} holds text such as {cells.max()!r}, but "
            f"{settings.kind} predicts a quantity. Check the column, or use --kind extra-trees for classes."
        )


def check_enough_rows(count: int, settings: Settings) -> None:
    if count < settings.min_class_rows:
        raise InputError(
            f"Only {counted(count, 'valid row')} would be left to learn from; "
            f"at least {settings.min_class_rows} are needed. Add rows."
        )


def check_enough_classes(classes: pd.Series, settings: Settings) -> None:
    if classes.nunique() == 1 and settings.normal and healthy_label([classes.iloc[0]], settings.normal):
        if len(classes) < FEWEST_HEALTHY_ROWS:
            raise InputError(
                f"A monitor needs {FEWEST_HEALTHY_ROWS} valid healthy rows, and several hundred to keep its "
                f"budget, but there would be {len(classes)}. Add rows."
            )
    elif classes.nunique() < 2:
        found = f"only one class, {classes.iloc[0]!r}," if len(classes) else "no class"
        raise InputError(
            f"The target {settings.target!r} has {found} to learn from. A classifier needs two, "
            f"each with {settings.min_class_rows} or more valid rows. Add rows, or check --target."
            + " If the rows are all healthy, --normal LABEL trains a monitor on them."
            * (not settings.normal)
        )

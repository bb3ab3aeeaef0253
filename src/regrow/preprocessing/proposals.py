"""A file from `discover`, in which a person has replaced some proposals with labels."""

from collections.abc import Collection

import pandas as pd

from regrow.schemas.discovery import PROPOSAL, PROPOSED


def labelled_rows(table: pd.DataFrame, target: str, known: Collection[str], in_column: bool) -> pd.DataFrame:
    """Only the rows with a label, which is then in `target`. Any other file comes back as it is.

    With `in_column`, labels may be in the column of proposals, and count before the target's. A name that is
    `known` as a class is no proposal.
    """
    # A full column of that name, beside a full target, is the user's own.
    if in_column and {PROPOSAL, target} <= set(table) and (table[[PROPOSAL, target]] != "").all(axis=None):
        in_column = bool(table[PROPOSAL].str.fullmatch(PROPOSED.pattern).any())
    columns = [table[name] for name in [PROPOSAL] * in_column + [target] if name in table]
    proposed = [cells.str.fullmatch(PROPOSED.pattern) & ~cells.isin(known) for cells in columns]
    if not ((in_column and PROPOSAL in table) or any(each.any() for each in proposed)):
        return table
    labels = pd.Series("", table.index, "str")
    for cells, is_proposal in zip(columns, proposed, strict=True):
        labels = labels.where(labels != "", cells.mask(is_proposal, ""))
    table = table.drop(columns=[PROPOSAL] * in_column, errors="ignore").copy().assign(**{target: labels})
    return table[labels != ""]

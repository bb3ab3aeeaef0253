"""The setting `rename`. A column answers to every name that it has had, so old files still work."""

from collections.abc import Iterable, Mapping

import pandas as pd

from regrow.errors import InputError


def latest(name: str, rename: Mapping[str, str]) -> str:
    """
    >>> latest("T1", {"T1": "temp", "temp": "heat"})
    'heat'
    """
    for _ in rename:
        name = rename.get(name, name)
    return name


def aliases(names: Iterable[str], rename: Mapping[str, str]) -> list[str]:
    """These names, and all others that their columns have had."""
    names = list(names)
    today = {latest(name, rename) for name in names}
    others = (each for each in [*rename, *rename.values()] if latest(each, rename) in today)
    return list(dict.fromkeys([*names, *others]))


def under_every_name(table: pd.DataFrame, rename: Mapping[str, str]) -> pd.DataFrame:
    if not rename:
        return table
    found = {latest(name, rename): name for name in table}
    found |= {name: name for name in table if name not in rename}
    missing = [name for name in aliases(table, rename) if name not in table]
    return table.assign(**{name: table[found[latest(name, rename)]] for name in missing})


def check_rename(rename: Mapping[str, str], columns: Iterable[str]) -> None:
    """`columns` are those of the folder's first rows."""
    today: dict[str, str] = {}
    for name in columns:
        if (new := latest(name, rename)) in rename or not new:
            raise InputError(
                f'`rename` leaves {name!r} without a name of its own. Write it as {{old = "new"}}.'
            )
        if today.setdefault(new, name) != name:
            raise InputError(f"`rename` gives {today[new]!r} and {name!r} the same name. Correct it.")
    if strangers := [old for old in rename if latest(old, rename) not in today]:
        raise InputError(
            f'`rename` names {strangers[0]!r}, which is not a column. Write it as {{old = "new"}}.'
        )

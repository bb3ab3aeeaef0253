"""Small pieces of the sentences that users read."""

import difflib
from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row"), counted(2, "class")
    ('1 row', '1,200 rows', '2 classes')
    """
    plural = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """
    >>> listed(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    return shortened(map(repr, names), most)


def shortened(phrases: Iterable[str], most: int = 4, last: str = "and") -> str:
    parts = list(phrases)
    if len(parts) > most:
        parts[most:] = [f"{len(parts) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """
    >>> suggestion("tagret", ["target", "time"])
    " Did you mean 'target'?"
    """
    close = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""

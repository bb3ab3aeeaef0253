"""How large a table may be. Past these, a file is refused before it can exhaust memory."""

from regrow.errors import InputError

LIMITS = {
    "bytes": (2**32, "split it into parts"),
    "bytes when unpacked": (2**32, "split it into parts"),
    "cells": (500_000_000, "split it into parts"),
    "cells in a sheet": (100_000_000, "delete stray cells far from the table, or save it as CSV"),
    "columns": (20_000, "save it with one row a case and only the columns needed"),
    "characters in a line": (2**22, "save it with one row a line"),
}


def check(what: str, count: int) -> None:
    most, fix = LIMITS[what]
    if count > most:
        raise InputError(f"has more than the limit of {most:,} {what}; {fix}")

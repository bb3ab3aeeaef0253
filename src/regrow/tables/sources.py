"""Rows from a SQL query or an fsspec URL. They are fetched to a private copy, and read as any file is."""

import hashlib
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from regrow.errors import InputError
from regrow.tables.limits import check
from regrow.tables.options import SUFFIXES
from regrow.tables.parquet import plain
from regrow.tables.write import write_parquet
from regrow.urls import concealed, expanded, is_url, shown

_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--.*|/\*(?s:.*?)\*/""")
_ONE_SELECT = re.compile(r"(?is)[\s(]*(select|with)\b(?!.*\b(into|commit)\b)[^;]*[;\s]*")
_SIGN_OF_CHANGE = re.compile(r"(?i)etag|md5|mtime|modif|updated")


class Copy(type(Path())):  # type: ignore[misc]
    """A local file that prints as where it came from, and is deleted once nothing refers to it."""

    origin, mark = "", 0  # the mark changes with the content

    def __str__(self) -> str:
        return self.origin or super().__str__()

    def __fspath__(self) -> str:
        return super().__str__()


def fetch(url: str, query: str | None, is_due: Callable[[Copy], bool] = bool) -> Iterator[Copy]:
    """The query's rows, if any; or the tables that the URL names, in the order of their names."""
    try:
        whole = expanded(url)
    except KeyError as name:
        raise InputError(f"{shown(url)}: the environment variable {name} is not set; set it") from None
    try:
        yield from filter(is_due, _queried(url, whole, query) if query else _listed(url, whole, is_due))
    except Exception as error:  # each driver and file system has errors of its own
        cause = " ".join(str(getattr(error, "orig", error)).split())
        if isinstance(error, ImportError):
            cause = f"its driver is not installed ({cause}); add it with pip"
        elif isinstance(error, FileNotFoundError):
            cause = "no such file; check the URL"
        elif cause.startswith(("Protocol not known", "Can't load plugin")):
            cause = "its kind is unknown; give a query with postgresql:// and the like, and none with s3://"
        raise InputError(f"{shown(url)}: {concealed(cause or type(error).__name__, url)}") from None


def files_at(places: Sequence[str], query: str | None = None) -> Iterator[Path]:
    """What a user has named: paths as they are, and copies of all that each URL holds."""
    if query and not any(map(is_url, places)):
        raise InputError("--query needs a database's URL in place of FILE, such as sqlite:///plant.db.")
    for place in places:
        if not (found := list(fetch(place, query)) if is_url(place) else [Path(place)]):
            raise InputError(f"{shown(place)}: {'the query gives no rows' if query else 'no table is there'}")
        yield from found


def _copy(name: str, origin: str) -> Copy:
    copy = Copy(folder := tempfile.mkdtemp(prefix="regrow-"), name)
    weakref.finalize(copy, shutil.rmtree, folder, ignore_errors=True)
    copy.origin = origin
    return copy


def _listed(url: str, whole: str, is_due: Callable[[Copy], bool]) -> Iterator[Copy]:
    import fsspec

    system, path = fsspec.url_to_fs(whole, skip_instance_cache=True)
    found = {path: system.info(path)} if "*" not in path else {}
    if not found or found[path]["type"] == "directory":
        found = system.find(path, detail=True) if found else system.glob(path, detail=True)
        found = {name: found[name] for name in sorted(found) if name.lower().endswith(SUFFIXES)}
    for place, facts in found.items():
        origin = concealed(system.unstrip_protocol(place), url) if place != path else shown(url)
        origin += "".join(place.partition("#")[1:]) * (place != path)  # part of a listed name, not a fragment
        name = Path(origin).name
        copy = _copy(name if name.lower().endswith(SUFFIXES) else f"{name}.csv", origin)
        signs = [each for each in sorted(facts.items()) if _SIGN_OF_CHANGE.search(each[0]) and each[1]]
        copy.mark = int.from_bytes(hashlib.sha256(str([facts.get("size"), signs]).encode()).digest()[:6])
        if not name.startswith((".", "~$")) and (not signs or is_due(copy)):
            check("bytes", facts.get("size") or 0)
            system.get_file(place, os.fspath(copy))
            yield copy if signs else _marked_by_content(copy)


def _marked_by_content(copy: Copy) -> Copy:
    with copy.open("rb") as stream:
        copy.mark = int.from_bytes(hashlib.file_digest(stream, "sha256").digest()[:6])
    return copy


def _queried(url: str, whole: str, query: str) -> Iterator[Copy]:
    import sqlalchemy

    if not _ONE_SELECT.fullmatch(_QUOTED_OR_COMMENT.sub(" ", query)):
        raise InputError("the query must be one SELECT, since a source is only ever read")
    address = sqlalchemy.make_url(whole)
    if address.get_backend_name() == "sqlite":
        file = Path(address.database or "").resolve(strict=True)
        address = address.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})
    copy, options = _copy("query", shown(url)), {"no_parameters": True, "stream_results": True}
    # The connection never commits, and closing it rolls back.
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect() as connection:
        if connection.dialect.name in ("postgresql", "mysql", "mariadb", "oracle"):
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        with closing(connection.exec_driver_sql(query, None, options)) as result, copy.open("wb") as stream:
            names = list(result.keys())
            parts = (map(_column, names, zip(*rows, strict=True)) for rows in result.partitions(20_000))
            tables = (pa.table(list(columns), names) for columns in parts)
            if (first := next(tables, None)) is None:
                return
            write_parquet(chain([first], tables), stream, copy)
    yield _marked_by_content(copy)


def _column(name: str, values: Sequence[Any]) -> pa.ChunkedArray:
    if isinstance(first := next(filter(None, values), None), datetime) and first.tzinfo:
        values = [each and str(each) for each in values]  # pandera has told Arrow to ignore their zones
    try:
        cells = pa.array(values)
    except (pa.ArrowException, OverflowError):  # SQLite lets a column mix numbers and words
        cells = pa.array([None if each is None else str(each) for each in values])
    return plain(name, pa.chunked_array([cells]))

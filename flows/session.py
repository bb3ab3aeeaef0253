"""How every flow begins and ends: with the folder's lock, and with its commit."""

import getpass
import shlex
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect.runtime import deployment

from regrow.schemas.verdict import Outcome
from regrow.store.commit import commit
from regrow.store.lock import locked
from regrow.store.snapshot import Snapshot
from regrow.tasks.ship import ship_if_due
from regrow.urls import masked


@contextmanager
def opened(
    model: str, overrides: Mapping[str, Any] | None = None, create: bool = False, dry_run: bool = False
) -> Iterator[Snapshot]:
    with locked(model) as folder:
        if not create:
            folder.require_rows()
        snapshot = Snapshot.of(folder, overrides)
        yield replace(snapshot, scratch=Path(tempfile.mkdtemp(prefix="regrow-"))) if dry_run else snapshot


def finish(snapshot: Snapshot, *command: str) -> Outcome:
    """Commit all that the run has changed, at once, under its command. Then ship, and record that."""
    if snapshot.scratch:
        for directory, files in snapshot.uncommitted.directories.items():
            snapshot.shown(directory).mkdir(parents=True)
            for name in files.keys() & {"report.html", "suspects.csv"}:
                (snapshot.shown(directory) / name).write_bytes(files[name])
        return snapshot.outcome
    committed = commit(snapshot, _user(), shlex.join(["regrow", *masked(command)]))
    shipped = ship_if_due(committed)
    commit(committed.after(shipped))
    return snapshot.after(shipped).outcome


def options(**given: Any) -> list[str]:
    """A flow's parameters as the command line has them.

    >>> options(readmit=[2, 3], replace=True, to=None)
    ['--readmit', '2', '--readmit', '3', '--replace']
    """
    pairs = [
        (name, each)
        for name, value in given.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    return [
        word for name, each in pairs if each for word in [f"--{name}", str(each)][: 1 if each is True else 2]
    ]


def _user() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = "unknown"
    return f"{name}@{socket.gethostname()}" + (
        f", by the deployment {deployment.name}" if deployment.id else ""
    )

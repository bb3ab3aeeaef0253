"""How every flow begins and ends: with the folder's lock, and with its commit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from regrow.schemas.verdict import Outcome
from regrow.store.commit import commit
from regrow.store.lock import locked
from regrow.store.snapshot import Snapshot
from regrow.tasks.ship import ship_if_due


@contextmanager
def opened(
    model: str, overrides: Mapping[str, Any] | None = None, create: bool = False
) -> Iterator[Snapshot]:
    with locked(model) as folder:
        if not create:
            folder.require_rows()
        yield Snapshot.of(folder, overrides)


def finish(snapshot: Snapshot) -> Outcome:
    """Commit all that the run has changed, at once. Then ship, and record that."""
    committed = commit(snapshot)
    shipped = ship_if_due(committed)
    commit(committed.after(shipped))
    return snapshot.after(shipped).outcome

"""One writer at a time."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from regrow.errors import InputError
from regrow.store.folder import ModelFolder


@contextmanager
def locked(path: str | Path) -> Iterator[ModelFolder]:
    """Wait for the folder's OS lock, which dies with its process. A failed first run leaves no folder."""
    folder = ModelFolder(path)
    if folder.path.is_file():
        raise InputError(f"{folder.path} is a file. Give --model a folder.")
    created = [each for each in (folder.path, *folder.path.parents) if not each.exists()]
    folder.path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.path / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        logging.getLogger(__name__).warning("Waiting for another run to finish with %s.", folder.path)
        lock.acquire()
    try:
        yield folder
    finally:
        if not folder.catalog_path.exists():
            with suppress(OSError):
                Path(lock.lock_file).unlink()
                for each in created:
                    each.rmdir()
        lock.release()

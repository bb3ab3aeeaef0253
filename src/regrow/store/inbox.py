"""Which files in the inbox are ready to read, and what is new at the source."""

import time
from collections.abc import Iterator
from pathlib import Path

from regrow.schemas.catalog import InboxFile
from regrow.schemas.settings import SourceSettings
from regrow.store.folder import ModelFolder
from regrow.tables.options import PLAIN_TEXT

SETTLE_SECONDS = 1.0
# A copy can stall in mid-line, where "fault_14" reads as the valid label "fault_1".
UNFINISHED_LINE_SECONDS = 300.0
_NOT_DATA = ("thumbs.db", "desktop.ini", ".tmp", ".part", ".partial", ".crdownload", ".filepart", ".swp", "~")


def signature(path: Path) -> InboxFile:
    status = path.stat()
    return InboxFile(size=status.st_size, modified=status.st_mtime_ns)


def files_in(directory: Path) -> dict[str, InboxFile]:
    """Every file there, but for hidden ones, Excel's lock files and unfinished downloads."""
    files = {}
    for path in directory.rglob("*"):
        name = path.relative_to(directory)
        hidden = any(part.startswith((".", "~$")) for part in name.parts)
        if not hidden and not path.name.lower().endswith(_NOT_DATA) and path.is_file():
            files[name.as_posix()] = signature(path)
    return files


def unread(folder: ModelFolder, retry_errors: bool) -> dict[str, InboxFile]:
    """The files that are new or changed, oldest first, so that a correction follows what it corrects."""
    files = sorted(files_in(folder.inbox).items(), key=lambda item: (item[1].modified, item[0]))
    return {name: file for name, file in files if _is_due(folder, name, file, retry_errors)}


def polled(
    folder: ModelFolder, source: SourceSettings, retry_errors: bool
) -> Iterator[tuple[Path, InboxFile]]:
    """Copies of what is new or changed at the source. The catalog remembers them with the inbox's."""
    if not source.url:
        return
    from regrow.tables.sources import Copy, fetch

    def seen(copy: Copy) -> InboxFile:
        return InboxFile(size=0, modified=copy.mark)

    for copy in fetch(
        source.url, source.query, lambda each: _is_due(folder, str(each), seen(each), retry_errors)
    ):
        yield copy, seen(copy)


def _is_due(folder: ModelFolder, name: str, file: InboxFile, retry_errors: bool) -> bool:
    known = folder.catalog.inbox.get(name)
    if not known or (known.size, known.modified) != (file.size, file.modified):
        return True
    return retry_errors and known.error is not None


def is_complete(path: Path, seen: InboxFile) -> bool:
    """Whether a file has stopped growing. Waits a moment for one that has only just been written."""
    try:
        return _has_settled(path, seen)
    except OSError:
        return path.exists()  # so that reading it says what is wrong


def _has_settled(path: Path, seen: InboxFile) -> bool:
    time.sleep(min(max(SETTLE_SECONDS - (time.time() - path.stat().st_ctime), 0), SETTLE_SECONDS))
    if signature(path) != seen:
        return False
    if time.time() - path.stat().st_mtime > UNFINISHED_LINE_SECONDS:
        return True
    with path.open("rb") as file:
        file.seek(max(seen.size - 2, 0))
        ending = file.read().rstrip(b"\0")[-1:]
    return seen.size > 0 and (path.suffix.lower() not in PLAIN_TEXT or ending in (b"\n", b"\r"))

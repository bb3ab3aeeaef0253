"""Which files in the inbox are ready to read."""

import time
from pathlib import Path

from regrow.schemas.catalog import InboxFile
from regrow.store.folder import ModelFolder

SETTLE_SECONDS = 1.0
# A copy can stall in mid-line, where "fault_14" reads as the valid label "fault_1".
UNFINISHED_LINE_SECONDS = 300.0
_PLAIN_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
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
    known = folder.catalog.inbox

    def is_due(name: str, file: InboxFile) -> bool:
        if name not in known or (known[name].size, known[name].modified) != (file.size, file.modified):
            return True
        return retry_errors and known[name].error is not None

    files = sorted(files_in(folder.inbox).items(), key=lambda item: (item[1].modified, item[0]))
    return {name: file for name, file in files if is_due(name, file)}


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
    return seen.size > 0 and (path.suffix.lower() not in _PLAIN_TEXT or ending in (b"\n", b"\r"))

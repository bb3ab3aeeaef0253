"""What the scheduled `discover` remembers, so that it tells of each group once. None of it shapes a model."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from regrow.files import write_atomically
from regrow.schemas.catalog import InboxFile
from regrow.store.folder import ModelFolder


class Memory(BaseModel):
    version: int | None = None  # that last looked
    files: dict[str, InboxFile] = {}  # that it looked at
    groups: dict[str, list[int]] = {}  # for each name ever given, the digests of some of its rows
    drifted: bool = False


def recall(folder: ModelFolder) -> Memory:
    """Losing it costs only a repeated event."""
    try:
        return Memory.model_validate_json(_path(folder).read_bytes())
    except (FileNotFoundError, ValidationError):
        return Memory()


def remember(folder: ModelFolder, memory: Memory) -> None:
    folder.discovered.mkdir(exist_ok=True)
    write_atomically(_path(folder), memory.model_dump_json().encode())


def next_directory(folder: ModelFolder) -> Path:
    """Always a new one, since a person may be labelling the rows in the last."""
    numbers = [int(each.name) for each in folder.discovered.glob("*") if each.name.isdecimal()]
    directory = folder.discovered / str(max(numbers, default=0) + 1)
    directory.mkdir(parents=True)
    return directory


def _path(folder: ModelFolder) -> Path:
    return folder.discovered / "seen.json"

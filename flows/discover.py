"""The `discover` flow. It changes no model, so it never waits for the folder's lock."""

from pathlib import Path
from typing import Any

from regrow.errors import InputError
from regrow.flows.tracking import pipeline
from regrow.schemas.verdict import Outcome
from regrow.store.discovered import recall
from regrow.store.folder import ModelFolder
from regrow.store.inbox import files_in


@pipeline
def discover(
    model: str,
    files: list[str] | None = None,
    out: str | None = None,
    folder: str | None = None,
    reading: dict[str, Any] | None = None,
) -> Outcome:
    """Group the rows that the published version does not know into proposed faults.

    Args:
        model: The model folder.
        files: Unlabelled tables. With none, a folder is watched, and each new group raises an event.
        out: With files: where to write their rows, each with its proposal.
        folder: The one to watch. By default, `unlabelled` in the model folder.
        reading: With files: how to read them this once, such as {"files.sheet": "March"}.
    """
    home = ModelFolder(model)
    version = home.version
    if bool(files) != bool(out):
        raise InputError("Give both a FILE and --out FILE, or neither to look in the folder `unlabelled`.")
    if files and out:
        return _once(home, list(map(Path, files)), Path(out), reading)
    if folder and not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Check its name.")
    directory, memory = Path(folder or home.unlabelled), recall(home)
    present = files_in(directory)
    seen = {name: each.model_copy(update={"error": None}) for name, each in memory.files.items()}
    if not present or (present, version) == (seen, memory.version):
        return Outcome(model=str(home.path))
    from regrow.store.snapshot import Snapshot
    from regrow.tasks.watch_unlabelled import watch

    return watch(Snapshot.of(home), directory, present, memory)


def _once(home: ModelFolder, paths: list[Path], out: Path, reading: dict[str, Any] | None) -> Outcome:
    from regrow.report import discovery as words
    from regrow.store.settings_file import read_options
    from regrow.store.snapshot import Snapshot
    from regrow.tasks.discover import look, page_beside, write_proposals

    snapshot = Snapshot.of(home)
    searched = look(snapshot, paths, read_options(home.settings_path, reading))
    names = [f"unknown_{number + 1}" for number in searched.found.nearest]
    found, advice = write_proposals(snapshot, searched, names, out)
    said = [words.summary(found), words.drift_in_words(found), *map(words.in_words, found.proposals)]
    return Outcome(
        model=str(home.path), changes=list(filter(None, [*said, f"Report: {page_beside(out)}", advice]))
    )

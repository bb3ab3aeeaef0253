"""The scheduled look at a folder of unlabelled files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.prediction import Predictor
from regrow.report import discovery as words
from regrow.sampling import thinned
from regrow.schemas.catalog import InboxFile
from regrow.schemas.verdict import Alert, Outcome
from regrow.signals.formats import has_own_format
from regrow.signals.windows import NotAnIndex
from regrow.store.discovered import Memory, next_directory, remember
from regrow.store.folder import DamagedFile
from regrow.store.inbox import is_complete
from regrow.store.snapshot import Snapshot
from regrow.tasks.discover import look, page_beside, write_proposals

_MOST_FILES, _MOST_BYTES = 500, 2**29  # the latest are read as one stream, so that small files add up
_A_RECORDING = "a recording"
_REMEMBERED, _SHARED = 200, 3  # rows of each group; of those, that make a later group the same one


def watch(snapshot: Snapshot, directory: Path, files: dict[str, InboxFile], memory: Memory) -> Outcome:
    folder, outcome = snapshot.folder, Outcome(model=str(snapshot.folder.path))
    is_signal = snapshot.settings.signal.column
    recordings = {name: each for name, each in files.items() if is_signal and has_own_format(Path(name))}
    files = _checked(
        snapshot, directory, {name: each for name, each in files.items() if name not in recordings}, memory
    )
    for name, seen in files.items():
        if seen.error and seen.error != _A_RECORDING and seen != memory.files.get(name):
            outcome.errors.append(seen.error)
            outcome.alerts.append(Alert(name="file.unusable", text=seen.error))
    memory = memory.model_copy(update={"version": folder.version, "files": files | recordings})
    if latest := _latest(files):
        searched = look(snapshot, [directory / name for name in latest], snapshot.settings.files)
        groups = _named(searched.found.answers, memory)
        fresh, drifted = (
            [name for name in groups if name not in memory.groups],
            len(searched.found.drifted) > 0,
        )
        if fresh or (drifted and not memory.drifted):
            out = next_directory(folder) / "rows.csv"
            found, advice = write_proposals(snapshot, searched, list(groups), out, all_rows=False)
            where: dict[str, Any] = {"version": found.version, "report": str(page_beside(out))}
            news = [
                Alert(name="group.discovered", text=words.in_words(each), advice=advice, **where)
                for each in found.proposals
                if each.name in fresh
            ]
            if drifted and not memory.drifted:
                news.append(Alert(name="drift.discovered", text=words.drift_in_words(found), **where))
            outcome.alerts += news
            outcome.changes += [each.text for each in news]
        memory = memory.model_copy(update={"groups": memory.groups | groups, "drifted": drifted})
    remember(folder, memory)
    return outcome


def _checked(
    snapshot: Snapshot, directory: Path, files: dict[str, InboxFile], memory: Memory
) -> dict[str, InboxFile]:
    """Those that have stopped growing, each with the reason if it cannot be read."""
    predictor, checked = Predictor(snapshot.folder, snapshot.settings.files), {}
    same_version, due = memory.version == snapshot.folder.version, _latest(files)
    for name, seen in files.items():
        known = memory.files.get(name)
        if name not in due or (same_version and known == seen):
            checked[name] = seen
        elif is_complete(directory / name, seen):
            try:
                sum(1 for _ in predictor.read(directory / name))
                checked[name] = seen
            except DamagedFile:
                raise
            except NotAnIndex:
                checked[name] = seen.model_copy(update={"error": _A_RECORDING})
            except InputError as error:
                checked[name] = seen.model_copy(update={"error": str(error)})
    return checked


def _latest(files: dict[str, InboxFile]) -> list[str]:
    """Oldest first."""
    names = sorted(
        (name for name in files if not files[name].error), key=lambda name: (files[name].modified, name)
    )
    sizes = pd.Series([files[name].size for name in reversed(names)], dtype=int).cumsum()
    return names[-max(min((sizes <= _MOST_BYTES).sum(), _MOST_FILES), 1) :]


def _named(answers: pd.DataFrame, memory: Memory) -> dict[str, list[int]]:
    """Each group's name, with some of its rows. It keeps the name under which its rows were told of."""
    group_of = answers[answers["group"] >= 0].set_index("digest")["group"]
    named: dict[str, list[int]] = {}
    earlier = {
        name: group_of[group_of.index.isin(np.array(known, np.uint64))].value_counts()
        for name, known in memory.groups.items()
    }
    for group, own in group_of.groupby(group_of):
        shared = {name: counts.get(group, 0) for name, counts in earlier.items() if name not in named}
        name = max(shared, key=shared.__getitem__, default="")
        if not name or shared[name] < _SHARED:
            name = f"unknown_{len({*memory.groups, *named}) + 1}"
        named[name] = own.index[thinned(len(own), _REMEMBERED)].tolist()
    return named

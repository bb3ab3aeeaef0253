"""The `update` flow."""

from typing import Any

from regrow.flows.tracking import pipeline
from regrow.schemas.gates import Outcome
from regrow.store.folder import ModelFolder
from regrow.store.idle import is_idle


@pipeline
def update(
    model: str,
    files: list[str] | None = None,
    readmit: list[int | str] | None = None,
    reading: dict[str, Any] | None = None,
) -> Outcome:
    """Take in new labelled rows, grow the forest, and publish it if the gates pass.

    Args:
        model: The model folder.
        files: Labelled tables. With none, the folder's inbox is read.
        readmit: Rolled-back or withdrawn batches to try again.
        reading: How to read the files this once, such as {"files.sheet": "March"}.
    """
    if not (files or readmit or reading) and is_idle(folder := ModelFolder(model)):
        return Outcome(model=str(folder.path))
    # Most scheduled runs end above, without having loaded the forests' libraries.
    from regrow.flows.updating import take_in_and_learn

    return take_in_and_learn(model, files or [], [str(each) for each in readmit or []], reading or {})

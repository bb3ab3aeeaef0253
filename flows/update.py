"""The `update` flow."""

from pathlib import Path
from typing import Any

from regrow.flows.intake import take_files, take_inbox
from regrow.flows.learning import learn
from regrow.flows.tracking import pipeline
from regrow.schemas.gates import Outcome
from regrow.schemas.settings import fingerprint
from regrow.store.folder import ModelFolder
from regrow.store.idle import is_idle
from regrow.store.settings_file import read_options
from regrow.tasks.amend import readmit_rows
from regrow.tasks.columns import current_columns
from regrow.tasks.configure import editing
from regrow.tasks.ship import ship_if_due
from regrow.tasks.validate import review_stored_rows, validate_untried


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
    with editing(model) as draft:
        options = read_options(draft.folder.settings_path, reading)
        settings_changed = draft.catalog.settings_hash != fingerprint(draft.settings)
        columns = current_columns(draft)
        review_stored_rows(draft, columns)
        if readmit:
            readmit_rows(draft, [str(each) for each in readmit])
            validate_untried(draft, columns)
        if files:
            take_files(draft, [Path(name) for name in files], columns, options)
        else:
            take_inbox(draft, columns, options, retry_errors=settings_changed or bool(reading))
        learn(draft, columns)
        draft.commit()
        ship_if_due(draft)
        return draft.outcome

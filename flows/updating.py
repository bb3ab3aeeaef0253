"""An update that has work to do."""

from pathlib import Path
from typing import Any

from regrow.flows.intake import take_files, take_inbox
from regrow.flows.learning import learn
from regrow.schemas.gates import Outcome
from regrow.schemas.settings import fingerprint
from regrow.store.settings_file import read_options
from regrow.tasks.amend import readmit_rows
from regrow.tasks.columns import current_columns
from regrow.tasks.configure import editing
from regrow.tasks.ship import ship_if_due
from regrow.tasks.validate import review_stored_rows, validate_untried


def take_in_and_learn(model: str, files: list[str], readmit: list[str], reading: dict[str, Any]) -> Outcome:
    with editing(model) as draft:
        options = read_options(draft.folder.settings_path, reading)
        settings_changed = draft.catalog.settings_hash != fingerprint(draft.settings)
        columns = current_columns(draft)
        review_stored_rows(draft, columns)
        if readmit:
            readmit_rows(draft, readmit)
            validate_untried(draft, columns)
        if files:
            take_files(draft, [Path(name) for name in files], columns, options)
        else:
            take_inbox(draft, columns, options, retry_errors=settings_changed or bool(reading))
        learn(draft, columns)
        if (
            settings_changed
            and (published := draft.published())
            and published.settings != draft.settings.recipe
        ):
            draft.note(
                "regrow.toml differs from the published version's settings. `regrow train` applies it."
            )
        draft.commit()
        ship_if_due(draft)
        return draft.outcome

"""Reading and validating files: those named, or those in the inbox."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from regrow.errors import InputError
from regrow.schemas.facts import Columns
from regrow.store.draft import Draft
from regrow.store.folder import DamagedFile
from regrow.store.inbox import is_complete, unread
from regrow.tables.options import ReadOptions
from regrow.tasks.compare import compare
from regrow.tasks.ingest import read_more
from regrow.tasks.validate import validate


def take_files(
    draft: Draft, paths: Sequence[Path], columns: Columns, options: ReadOptions
) -> list[np.ndarray]:
    """Gives the new row ids of each file."""
    published, batches = draft.published(), []
    for path in paths:
        batches.append(ids := read_more(draft, path, columns, options))
        if len(ids):
            validate(draft, ids, columns)
            if published:
                compare(draft, ids, published)
    return batches


def take_inbox(draft: Draft, columns: Columns, options: ReadOptions, retry_errors: bool) -> None:
    """A file that cannot be used blocks no other, and is reported once: until it or the settings change."""
    for name, file in unread(draft.folder, retry_errors).items():
        path = draft.folder.inbox / name
        try:
            if not is_complete(path, file):
                draft.note(f"{name} seems to be still copying. If it is whole, run regrow update FILE.")
                continue
            with draft.all_or_nothing():
                take_files(draft, [path], columns, options)
        except FileNotFoundError:
            continue  # taken away again
        except DamagedFile:
            raise  # the folder's fault, not this file's
        except (InputError, PermissionError) as error:
            file.error = str(error) if name in str(error) else f"{name}: {error}"
            draft.outcome.errors.append(file.error)
        draft.catalog.inbox[name] = file

"""Whether an update would find anything to do. This takes no lock and writes nothing there."""

from regrow.errors import InputError
from regrow.schemas.settings import SourceSettings, fingerprint
from regrow.store.folder import ModelFolder
from regrow.store.inbox import polled, unread
from regrow.store.settings_file import read_settings
from regrow.store.shipping import shipment


def is_idle(folder: ModelFolder) -> bool:
    folder.require_rows()
    catalog, settings = folder.catalog, read_settings(folder.settings_path)
    return (
        not catalog.untried
        and catalog.settings_hash == fingerprint(settings)
        and shipment(folder, settings) in (None, catalog.shipped)
        and not unread(folder, retry_errors=False)
        and _is_quiet(folder, settings.source)
    )


def _is_quiet(folder: ModelFolder, source: SourceSettings) -> bool:
    try:
        return not any(polled(folder, source, retry_errors=False))
    except InputError:  # the update tries again, and reports it
        return False

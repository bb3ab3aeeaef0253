"""Whether an update would find anything to do. This is cheap, takes no lock and writes nothing."""

from regrow.schemas.settings import fingerprint
from regrow.store.folder import ModelFolder
from regrow.store.inbox import unread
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
    )

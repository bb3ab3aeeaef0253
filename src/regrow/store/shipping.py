"""The published version, as delivery wants it."""

import json
from pathlib import Path

from regrow.files import checksum
from regrow.schemas.settings import Settings
from regrow.store.folder import ModelFolder


def shipment(folder: ModelFolder, settings: Settings) -> str | None:
    """What should have been shipped where, hashed because a URL may hold a password."""
    device = settings.device
    if not (device.ship_to and folder.catalog.version):
        return None
    return checksum(
        json.dumps([folder.catalog.version, device.ship_to, device.name or folder.path.name]).encode()
    )


def ship_published(folder: ModelFolder, destination: str, name: str | None) -> str:
    """A relative destination starts from the model folder: a scheduled run has no directory of its own."""
    from regrow.delivery.ship import ship

    if "://" not in destination:
        destination = str(folder.path / Path(destination).expanduser())
    manifest = json.loads(folder.read("manifest.json"))
    return ship(folder.read("model.onnx"), manifest, destination, name or folder.path.name)

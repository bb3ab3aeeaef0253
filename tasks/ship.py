"""Keep the destination in `device.ship_to` on the published version."""

from regrow.errors import InputError
from regrow.schemas.verdict import Alert
from regrow.store.change import Change
from regrow.store.shipping import ship_published, shipment
from regrow.store.snapshot import Snapshot
from regrow.tasks.step import task


def ship_if_due(snapshot: Snapshot) -> Change:
    """`snapshot` is committed: devices must never get a version that the folder could still lose."""
    due, version = shipment(snapshot.folder, snapshot.settings), snapshot.catalog.version
    if due in (None, snapshot.catalog.shipped):
        return Change()
    try:
        return Change(catalog={"shipped": due}, changes=[f"Shipped version {version} to {_ship(snapshot)}."])
    except (InputError, OSError) as error:
        text = f"Version {version} was not shipped; the next run will try again. {error}"
        return Change(errors=[text], alerts=[Alert(name="shipping.failed", text=text, version=version)])


@task(name="Shipping")  # delivery does its own retries, which `regrow ship` needs too
def _ship(snapshot: Snapshot) -> str:
    device = snapshot.settings.device
    return ship_published(snapshot.folder, device.ship_to or "", device.name)

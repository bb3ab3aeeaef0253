"""Keep the destination in `device.ship_to` on the published version."""

from regrow.errors import InputError
from regrow.store.draft import Draft
from regrow.store.shipping import ship_published, shipment
from regrow.tasks.step import step


def ship_if_due(draft: Draft) -> None:
    if (due := shipment(draft.folder, draft.settings)) and due != draft.catalog.shipped:
        _ship(draft, due)


@step("Shipping")
def _ship(draft: Draft, due: str) -> None:
    device = draft.settings.device
    try:
        where = ship_published(draft.folder, device.ship_to or "", device.name)
    except (InputError, OSError) as error:
        draft.outcome.errors.append(
            f"Version {draft.catalog.version} was not shipped; the next run will try again. {error}"
        )
        return
    draft.catalog.shipped = due
    draft.commit()
    draft.outcome.changes.append(f"Shipped version {draft.catalog.version} to {where}.")

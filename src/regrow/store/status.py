"""What a model folder holds, from `current` and one manifest. The ledger is read only for unused rows."""

from typing import Any

from regrow.store.folder import ModelFolder
from regrow.store.inbox import files_in, unread


def status(folder: ModelFolder) -> dict[str, Any]:
    folder.require_rows()
    catalog = folder.catalog
    manifest = folder.manifest() if catalog.version else None
    arrival = manifest.on_arrival if manifest else None
    home = folder.version_path(catalog.version or 0)
    waiting_files, present = unread(folder, retry_errors=False), files_in(folder.inbox)
    return {
        "version": catalog.version,
        "kind": manifest and manifest.kind,
        "classes": manifest.labels if manifest else [],
        "features": manifest.features if manifest else [],
        "score": manifest.score if manifest else {},
        "intervals": manifest.intervals if manifest else {},
        "on_arrival": arrival and arrival.values | {"rows": arrival.rows, "intervals": arrival.intervals},
        "not_learned": manifest.not_learned if manifest else [],
        "unproven": manifest.unproven if manifest else [],
        "onnx": manifest and str(home / "model.onnx"),
        "report": manifest and str(home / "report.html"),
        "rows": {"received": sum(catalog.rows.values()), **catalog.rows},
        "waiting": [each.model_dump() for each in catalog.waiting],
        "unused": _unused(folder),
        "inbox": dict.fromkeys(waiting_files, "not read yet")
        | {
            name: file.error
            for name, file in catalog.inbox.items()
            if file.error and name in present and name not in waiting_files
        },
        "batches": [
            {"number": each.number, "file": each.source.name, "rows": each.rows, "received": each.received}
            for each in catalog.batches
        ],
        "history": [
            each.model_dump(include={"time", "user", "command", "kind", "text", "version", "batches"})
            for each in catalog.history
        ],
    }


def _unused(folder: ModelFolder) -> list[dict[str, Any]]:
    if not (folder.catalog.rows["quarantined"] or folder.catalog.rows["held"]):
        return []
    from regrow.store.unused import by_reason, unused_rows

    return by_reason(unused_rows(folder))

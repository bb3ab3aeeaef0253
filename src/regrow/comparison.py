"""What changed from one version to another."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from regrow.prediction import Predictor
from regrow.rules.scores import is_right
from regrow.schemas.settings import differences
from regrow.store.folder import ModelFolder
from regrow.store.versions import EVIDENCE, ROWS, VersionRows, read_evidence


def compare(folder: ModelFolder, versions: tuple[int, int]) -> dict[str, Any]:
    """Each pair is the first version's figure, then the second's. A figure that one lacks is None."""
    before, after = manifests = [folder.manifest(each) for each in versions]
    old, new = (VersionRows.read(folder.read(ROWS, each)).accepted for each in versions)
    recalls = [_recalls(folder, each) for each in versions]
    labels = list(dict.fromkeys([*before.labels, *after.labels]))
    return {
        "versions": list(versions),
        "added": _by_file(folder, np.setdiff1d(new, old)),
        "removed": _by_file(folder, np.setdiff1d(old, new)),
        "settings": {
            name: [getattr(each.settings, name) for each in manifests]
            for name in differences(before.settings, after.settings)
        },
        "score": {name: [each.score.get(name) for each in manifests] for name in after.score},
        "recall": {label: [each.get(label) for each in recalls] for label in labels},
        "false_alarms": [each.score.get("false_alarms") for each in manifests],
    }


def differing_rows(before: Predictor, after: Predictor, path: Path) -> Iterator[pd.DataFrame]:
    """The file's rows that the two answer differently, each with its line and both answers."""
    answers = pd.concat(before.answer(chunk) for chunk in before.read(path))
    for chunk in after.read(path):
        old, new = answers.loc[chunk.raw.index], after.answer(chunk)
        added = {"line": chunk.raw.index}
        for name in (name for name in ("prediction", "unknown") if name in new):
            added |= {
                f"{name} {before.manifest.version}": old[name],
                f"{name} {after.manifest.version}": new[name],
            }
        rows = pd.concat(
            [
                pd.DataFrame(added, chunk.raw.index),
                chunk.raw[chunk.own].rename(columns={"line": "line (input)"}),
            ],
            axis=1,
        )
        yield rows[after.kind.differ(old, new)]


def _by_file(folder: ModelFolder, ids: np.ndarray) -> list[dict[str, Any]]:
    batches = folder.catalog.batches
    counts = np.diff(ids.searchsorted([*(each.first_row for each in batches), np.iinfo(np.int64).max]))
    return [
        {"batch": batch.number, "file": batch.source.name, "rows": int(count)}
        for batch, count in zip(batches, counts, strict=True)
        if count
    ]


def _recalls(folder: ModelFolder, version: int) -> dict[str, float]:
    if EVIDENCE not in folder.catalog.versions[version - 1].checksums:  # format 1
        return {
            gate.label: gate.after
            for gate in folder.manifest(version).gates
            if gate.label and gate.after is not None
        }
    answers = read_evidence(folder.read(EVIDENCE, version))
    return is_right(answers).groupby(answers["actual"]).mean().to_dict() if "support" in answers else {}

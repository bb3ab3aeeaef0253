"""Commit a verdict: a new version, or a rejection with its rows held."""

import numpy as np
import onnx

from regrow.export.profiles import PROFILES
from regrow.files import checksum
from regrow.preprocessing.cells import thinned
from regrow.preprocessing.encode import encode
from regrow.rules.class_gates import best_marks
from regrow.rules.hashing import answers, mixed
from regrow.schemas.catalog import Event, Version
from regrow.schemas.gates import Decision
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import fingerprint
from regrow.store.arrays import VersionRows, pack
from regrow.store.draft import Draft
from regrow.store.ledger import accepted_sides, mark
from regrow.tasks import verdict as words
from regrow.tasks.gate import Trial
from regrow.tasks.step import step

_USUAL_ROWS = 256


@step("Publishing")
def publish(trial: Trial, overruled: str | None = None, retry: bool = False) -> None:
    """`overruled` is the recorded reason for publishing whatever gates have failed."""
    candidate, draft = trial.candidate, trial.candidate.plan.draft
    catalog, number = draft.catalog, len(draft.catalog.versions) + 1
    overruled = overruled if trial.failures else None
    verdict, advice = words.acceptance(trial, number, overruled)
    draft.rows = candidate.plan.rows
    manifest = _manifest(trial, number, overruled)
    model = _stamped(trial.export.model, manifest)
    manifest.checksum = checksum(model)
    files = {
        "model.onnx": model,
        "manifest.json": manifest.model_dump_json(indent=1).encode(),
        "report.html": words.report(trial, number, verdict, advice),
        "forest.npz.zst": pack(candidate.forest.to_arrays()),
        "rows.npz.zst": pack(_version_rows(trial)._asdict()),
    }
    path = draft.folder.version_path(number)
    checksums = draft.stage(path, files)
    catalog.versions.append(
        Version(
            number=number,
            parent=catalog.version,
            score=trial.score,
            classes=len(manifest.labels),
            checksums=checksums,
        )
    )
    catalog.version = number
    for old in catalog.versions[: -draft.settings.keep_versions]:
        old.checksums = {}
    batches = _batches(draft, candidate.plan.fresh)
    catalog.history.append(Event(kind="published", text=verdict, version=number, batches=batches))
    draft.note(*candidate.notices)
    draft.commit(save_settings=True)
    draft.outcome.decisions.append(
        Decision(
            version=number,
            verdict=verdict,
            advice=advice,
            gates=trial.gates,
            report=str(path / "report.html"),
            retry=retry,
        )
    )


@step("Recording the rejection")
def reject(trial: Trial, held: np.ndarray, retry: bool = False) -> None:
    """Hold the rows with ids `held`, which are those on trial or the part of them at fault."""
    draft = trial.candidate.plan.draft
    verdict, advice = words.rejection(trial, held)
    mark(draft.rows, held, "held", f"rejected: {words.why_it_failed(trial)}", "rejected")
    number = _rejections(draft) + 1
    path = draft.folder.rejection_path(number)
    draft.stage(path, {"report.html": words.report(trial, None, verdict, advice)})
    batches = _batches(draft, held)
    draft.catalog.history.append(
        Event(kind="rejected", text=verdict, rejection=number, batches=batches, settings=draft.changes)
    )
    draft.commit()
    draft.outcome.decisions.append(
        Decision(
            version=None,
            verdict=verdict,
            advice=advice,
            gates=trial.gates,
            report=str(path / "report.html"),
            retry=retry,
        )
    )


def _rejections(draft: Draft) -> int:
    return sum(event.kind == "rejected" for event in draft.catalog.history)


def _batches(draft: Draft, ids: np.ndarray) -> list[int]:
    return np.unique(draft.rows["batch"].to_numpy()[ids]).tolist()


def _manifest(trial: Trial, number: int, overruled: str | None) -> Manifest:
    candidate, plan = trial.candidate, trial.candidate.plan
    accepted = plan.rows[plan.rows["state"] == "accepted"]
    sides = accepted["side"].cat.codes.to_numpy().astype(np.uint64)
    return Manifest(
        **dict(candidate.encoding),
        version=number,
        parent=plan.draft.catalog.version,
        kind=plan.settings.kind,
        method=candidate.method,
        features=candidate.encoding.input_names,
        labels=candidate.labels,
        not_learned=words.not_learned(trial),
        window=plan.window,
        novelty_threshold=getattr(candidate.forest, "novelty_threshold_", None),
        outlier_threshold=getattr(candidate.forest, "outlier_threshold_", None),
        profile=trial.export.profile,
        minimum_runtime=PROFILES[trial.export.profile].minimum_runtime,
        gates=trial.gates,
        overruled=overruled,
        score=trial.score,
        data_hash=checksum(
            mixed(accepted["readings"].to_numpy(), answers(accepted, plan.draft.survey), sides).tobytes()
        ),
        settings_hash=fingerprint(plan.settings.recipe),
        settings=plan.settings.recipe,
        columns=plan.columns.model_copy(update={"optional": candidate.eliminated}),
        forest=candidate.chosen,
    )


def _stamped(model: bytes, manifest: Manifest) -> bytes:
    """Protobuf merges messages that are put end to end, so the judged graph is not rewritten."""
    entry = onnx.StringStringEntryProto(
        key="regrow.manifest", value=manifest.model_dump_json(exclude={"checksum"})
    )
    return model + onnx.ModelProto(metadata_props=[entry]).SerializeToString()


def _version_rows(trial: Trial) -> VersionRows:
    candidate, ids = trial.candidate, trial.inputs.index.to_numpy()
    overruled = [gate.label for gate in trial.failures if gate.label]
    best = best_marks(trial.answers, overruled) if trial.answers else np.full(len(ids), -1)
    buffer = getattr(candidate.forest, "replay_", None)
    return VersionRows(
        sides=accepted_sides(candidate.plan.rows),
        trained=candidate.trained,
        replay=candidate.trained[:0] if buffer is None else candidate.trained[buffer.positions],
        best_rows=ids[best >= 0],
        best_right=best[best >= 0] == 1,
        usual=encode(trial.inputs.iloc[thinned(len(ids), _USUAL_ROWS)], candidate.encoding),
    )

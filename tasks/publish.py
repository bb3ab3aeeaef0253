"""Make a candidate the next version."""

from collections import Counter

import numpy as np
import onnx

from regrow.errors import InputError
from regrow.export.profiles import PROFILES
from regrow.files import checksum
from regrow.report import words
from regrow.rules.hashing import mixed, target_bits
from regrow.schemas.catalog import Event, Version
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import fingerprint
from regrow.schemas.verdict import Cause, Verdict
from regrow.signals.front import in_use
from regrow.stages.lags import column_behind
from regrow.store.change import Change
from regrow.store.snapshot import Snapshot
from regrow.store.versions import EVIDENCE, FOREST, FROM_FEATURES, ROWS, VersionRows, evidence_file, pack
from regrow.tasks.device import has_brief_manifest
from regrow.tasks.export import Candidate
from regrow.tasks.gate import Trial
from regrow.tasks.model import forest_file
from regrow.tasks.queue import corrections, is_retry
from regrow.tasks.report import candidate_page, score_on_arrival
from regrow.tasks.step import task

_USUAL_ROWS = 256


@task(name="Publishing")
def publish(
    snapshot: Snapshot, accepted: Change, ids: np.ndarray, trial: Trial, overruled: str | None
) -> Change:
    """`accepted` is what becomes of the rows on trial, `ids`. `overruled` is a person's reason to publish."""
    candidate, model, verdict = trial.candidate, trial.candidate.model, trial.verdict
    if verdict.cause == Cause.BAD_EXPORT:
        raise InputError(
            "The ONNX file disagrees with its forest, which cannot be overruled. Try another device.profile."
        )
    after = snapshot.after(accepted)
    manifest = _manifest(after, trial, overruled)
    path, content = snapshot.folder.version_path(manifest.version), _stamped(candidate, manifest)
    manifest.checksum = checksum(content)
    place = words.Place(
        snapshot.folder.path, snapshot.shown(path), snapshot.published, bool(snapshot.scratch)
    )
    verdict = verdict.model_copy(update={"version": manifest.version, "retry": is_retry(snapshot, ids)})
    verdict = words.published(verdict, manifest, model.evidence, place)
    folds = candidate.dataset.rows["fold"].loc[model.trained].to_numpy()
    usual = model.examples(candidate.dataset.sample(_USUAL_ROWS)).X
    files = {
        "model.onnx": content,
        "manifest.json": manifest.model_dump_json(indent=1).encode(),
        "report.html": candidate_page(after, trial, verdict, manifest.on_arrival),
        FOREST: forest_file(model),
        ROWS: pack(VersionRows(after.in_state("accepted"), model.trained, folds, usual)._asdict()),
        EVIDENCE: evidence_file(model.kind.stored(trial.before, model.evidence, verdict.failures)),
    }
    files |= {FROM_FEATURES: candidate.from_features} if manifest.signal else {}
    return accepted + Change(
        directories={path: files},
        versions=[_version(snapshot, ids, manifest, verdict, files)],
        catalog={"version": manifest.version},
        settings=snapshot.overrides,
        events=[
            Event(
                kind="published",
                text=verdict.summary,
                version=manifest.version,
                batches=snapshot.batches_of(ids),
            )
        ],
        verdicts=[verdict],
        notices=model.notices,
    )


def _version(
    snapshot: Snapshot, ids: np.ndarray, manifest: Manifest, verdict: Verdict, files: dict[str, bytes]
) -> Version:
    """What a person has overruled is remembered: the corrections are approved, and the overlaps accepted."""
    parent, corrected = snapshot.version, Counter(corrections(snapshot, ids))
    approved = manifest.overruled and corrected
    overlaps = [
        (each.loser, each.taker) for each in verdict.trades if verdict.cause == Cause.OVERLAP and len(ids)
    ]
    return Version(
        number=manifest.version,
        parent=manifest.parent,
        score=manifest.score,
        classes=len(manifest.labels),
        corrections={} if approved else corrected + Counter(parent.corrections if parent else {}),
        overlaps=list(dict.fromkeys([*(parent.overlaps if parent else []), *overlaps])),
        checksums={name: checksum(content) for name, content in files.items()},
    )


def _manifest(snapshot: Snapshot, trial: Trial, overruled: str | None) -> Manifest:
    dataset, model, profile = trial.candidate.dataset, trial.candidate.model, trial.candidate.profile
    rows, inputs = snapshot.rows.iloc[dataset.rows.index], model.chain.inputs.input_names
    # An input that only the device does without is still learned from, should the budget grow.
    wanted = [*inputs, *(model.shrunk.dropped if model.shrunk else [])]
    used = set(map(column_behind, wanted)) if dataset.window else set(wanted)
    score, (not_learned, unproven) = model.kind.score(model.evidence), model.kind.weak_classes(model.evidence)
    folds = dataset.rows["fold"].to_numpy().astype(np.uint64)
    return Manifest(
        **model.chain.saved(),
        version=len(snapshot.catalog.versions) + 1,
        parent=snapshot.catalog.version,
        kind=model.settings.kind,
        method=model.method,
        features=[name for name in inputs if not (dataset.signal and name in dataset.signal.features)],
        signal=dataset.signal and in_use(dataset.signal, model.chain.inputs),
        labels=model.labels,
        not_learned=not_learned,
        unproven=unproven,
        window=dataset.window,
        answering=model.answering,
        novelty_threshold=getattr(model.forest, "novelty_threshold_", None),
        outlier_threshold=getattr(model.forest, "outlier_threshold_", None),
        profile=profile,
        minimum_runtime=PROFILES[profile].minimum_runtime,
        gates=trial.verdict.gates,
        overruled=overruled,
        folds=dataset.folds,
        score=score.values,
        intervals=score.intervals,
        on_arrival=score_on_arrival(trial),
        data_hash=checksum(
            mixed(rows["readings"].to_numpy(), target_bits(rows, snapshot.survey), folds).tobytes()
        ),
        settings_hash=fingerprint(model.settings.recipe),
        settings=model.settings.recipe,
        columns=dataset.columns.model_copy(
            update={"optional": [name for name in dataset.columns.names if name not in used]}
        ),
        forest=model.chosen,
        chosen_on=model.chosen_on,
        shrunk=model.shrunk,
    )


def _stamped(candidate: Candidate, manifest: Manifest) -> bytes:
    """Protobuf merges messages that are put end to end, so the judged graph is not rewritten."""
    brief = has_brief_manifest(candidate.model, candidate.dataset)
    entry = onnx.StringStringEntryProto(key="regrow.manifest", value=manifest.for_the_file(brief))
    return candidate.onnx + onnx.ModelProto(metadata_props=[entry]).SerializeToString()

"""Turn a verdict into a change: a new version, or rows held with a report."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pandas as pd

from regrow.errors import InputError
from regrow.export.profiles import PROFILES
from regrow.files import checksum
from regrow.kinds.registry import kind_of
from regrow.report import words
from regrow.rules.blame import labels_at_fault
from regrow.rules.findings import Finding
from regrow.rules.hashing import mixed, target_bits
from regrow.schemas.catalog import Event, Version
from regrow.schemas.dataset import Evidence
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import fingerprint
from regrow.schemas.verdict import Cause, Verdict
from regrow.stages.lags import column_behind
from regrow.store.change import Change, Move
from regrow.store.snapshot import Snapshot
from regrow.store.versions import EVIDENCE, FOREST, ROWS, VersionRows, evidence_file, pack
from regrow.tables.write import csv_bytes
from regrow.tasks.gate import Judged
from regrow.tasks.queue import corrections
from regrow.tasks.report import candidate_page, file_page, score_on_arrival
from regrow.tasks.step import task

_USUAL_ROWS = 256


@task(name="Publishing")
def publish(
    snapshot: Snapshot, accepted: Change, ids: np.ndarray, judged: Judged, overruled: str | None
) -> Change:
    """`accepted` is what becomes of the rows on trial, `ids`. `overruled` is a person's reason to publish."""
    candidate, model, verdict = judged.candidate, judged.candidate.model, judged.verdict
    if verdict.cause == Cause.BAD_EXPORT:
        raise InputError(
            "The ONNX file disagrees with its forest, which cannot be overruled. Try another device.profile."
        )
    after = snapshot.after(accepted)
    manifest = _manifest(after, judged, overruled)
    path, content = snapshot.folder.version_path(manifest.version), _stamped(candidate.onnx, manifest)
    manifest.checksum = checksum(content)
    verdict = words.published(
        verdict, manifest, snapshot.published, model.evidence, _is_retry(snapshot, ids), path
    )
    folds = candidate.dataset.rows["fold"].loc[model.trained].to_numpy()
    usual = model.examples(candidate.dataset.sample(_USUAL_ROWS)).X
    files = {
        "model.onnx": content,
        "manifest.json": manifest.model_dump_json(indent=1).encode(),
        "report.html": candidate_page(after, judged, verdict, manifest.on_arrival),
        FOREST: pack(model.forest.to_arrays()),
        ROWS: pack(VersionRows(after.in_state("accepted"), model.trained, folds, usual)._asdict()),
        EVIDENCE: evidence_file(model.kind.stored(judged.before, model.evidence, verdict.failures)),
    }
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


@task(name="Recording the rejection")
def hold(snapshot: Snapshot, ids: np.ndarray, judged: Judged) -> Change:
    """Hold the part of the rows on trial that is most at fault. The rest stay in the queue, to pass alone."""
    held = _at_fault(snapshot, ids, judged)
    labels, candidate = sorted(snapshot.classes.iloc[held].unique()), judged.candidate
    verdict = judged.verdict.model_copy(update={"retry": _is_retry(snapshot, held)})
    verdict = words.rejected(
        verdict,
        len(held),
        labels,
        candidate.load,
        snapshot.settings,
        snapshot.published,
        snapshot.folder.path,
    )
    notices = Change(notices=candidate.model.notices if len(held) == len(ids) else ())
    page = candidate_page(snapshot, judged, verdict, score_on_arrival(judged))
    return notices + _rejection(
        snapshot,
        Move(held, "held", "rejected", f"rejected: {words.why(verdict)}"),
        verdict,
        {"report.html": page},
    )


def hold_file(snapshot: Snapshot, batch: int, finding: Finding, arrivals: Evidence) -> Change:
    """Hold every waiting row of a file that its examination doubts, and list the suspects for mending."""
    rows, name = snapshot.rows, snapshot.file_name(batch)
    ids = np.flatnonzero((rows["batch"] == batch) & (rows["state"] == "held"))
    suspects = rows.iloc[finding.suspects.index].sort_values("line")
    targets = kind_of(snapshot.settings).targets(suspects, suspects["label"])
    listing = pd.DataFrame(
        {"file": name, "line": suspects["line"], "target": targets, "doubt": finding.suspects}, suspects.index
    )
    score, path = kind_of(snapshot.settings).score(arrivals), _rejection_path(snapshot)
    verdict = Verdict(gates=[finding.gate], cause=finding.cause, retry=_is_retry(snapshot, ids))
    verdict = words.doubted(
        verdict,
        finding.what,
        len(ids),
        snapshot.catalog.batches[batch - 1],
        listing,
        score,
        snapshot.catalog.version,
        path,
    )
    files = {
        "report.html": file_page(snapshot, verdict, arrivals, score, listing),
        "suspects.csv": csv_bytes(listing),
    }
    held = _rejection(snapshot, Move(ids, "held", "doubted", f"{name}: {finding.what}"), verdict, files)
    return held + Change(doubts=[pd.Series("suspect", suspects.index)])


def _rejection_path(snapshot: Snapshot) -> Path:
    return snapshot.folder.rejection_path(
        1 + sum(event.kind == "rejected" for event in snapshot.catalog.history)
    )


def _rejection(snapshot: Snapshot, move: Move, verdict: Verdict, files: dict[str, bytes]) -> Change:
    path, batches = _rejection_path(snapshot), snapshot.batches_of(np.asarray(move.ids))
    event = Event(
        kind="rejected",
        text=verdict.summary,
        rejection=int(path.name),
        batches=batches,
        settings=dict(snapshot.overrides),
    )
    verdict = verdict.model_copy(update={"report": str(path / "report.html")})
    return Change(moves=[move], directories={path: files}, events=[event], verdicts=[verdict])


def _is_retry(snapshot: Snapshot, ids: np.ndarray) -> bool:
    return bool((snapshot.rows["hold"].iloc[ids] == "retry").any())


def _at_fault(snapshot: Snapshot, ids: np.ndarray, judged: Judged) -> np.ndarray:
    """A new label that is to blame; else the blamed labels of the file that was answered worst."""
    model, rows = judged.candidate.model, snapshot.rows.iloc[ids].assign(label=snapshot.classes)
    if judged.before is None or judged.verdict.cause not in (Cause.OVERLAP, Cause.WORSE):
        return ids
    blamed = labels_at_fault(judged.verdict.trades, set(rows["label"].unique()), judged.before.labels)
    if new := blamed - set(judged.before.labels):
        suspects = rows[rows["label"].isin(new)]
    else:
        suspects = rows[rows["label"].isin(blamed)] if blamed else rows
        errors = pd.Series(model.kind.errors(model.evidence.answers), model.evidence.answers.index)
        by_file = errors.reindex(suspects.index).fillna(0).groupby(suspects["batch"]).mean()
        suspects = suspects[suspects["batch"].isin(by_file.nlargest(1).index)]
    # A file's corrections stand or fall together.
    whole = rows.loc[corrections(snapshot, ids).index, "batch"]
    return suspects.index.union(
        rows.index[rows["batch"].isin(set(whole) & set(suspects["batch"]))]
    ).to_numpy()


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


def _manifest(snapshot: Snapshot, judged: Judged, overruled: str | None) -> Manifest:
    dataset, model, profile = judged.candidate.dataset, judged.candidate.model, judged.candidate.profile
    rows, inputs = snapshot.rows.iloc[dataset.rows.index], model.chain.inputs.input_names
    used = set(map(column_behind, inputs)) if dataset.window else set(inputs)
    score, (not_learned, unproven) = model.kind.score(model.evidence), model.kind.weak_classes(model.evidence)
    folds = dataset.rows["fold"].to_numpy().astype(np.uint64)
    return Manifest(
        **model.chain.saved(),
        version=len(snapshot.catalog.versions) + 1,
        parent=snapshot.catalog.version,
        kind=model.settings.kind,
        method=model.method,
        features=inputs,
        labels=model.labels,
        not_learned=not_learned,
        unproven=unproven,
        window=dataset.window,
        novelty_threshold=getattr(model.forest, "novelty_threshold_", None),
        outlier_threshold=getattr(model.forest, "outlier_threshold_", None),
        profile=profile,
        minimum_runtime=PROFILES[profile].minimum_runtime,
        gates=judged.verdict.gates,
        overruled=overruled,
        folds=dataset.folds,
        score=score.values,
        intervals=score.intervals,
        on_arrival=score_on_arrival(judged),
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
    )


def _stamped(model: bytes, manifest: Manifest) -> bytes:
    """Protobuf merges messages that are put end to end, so the judged graph is not rewritten."""
    entry = onnx.StringStringEntryProto(
        key="regrow.manifest", value=manifest.model_dump_json(exclude={"checksum"})
    )
    return model + onnx.ModelProto(metadata_props=[entry]).SerializeToString()

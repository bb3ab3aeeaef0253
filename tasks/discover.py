"""Look through unlabelled files for new faults, and write them out for labelling."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.discovery.describing import episodes, sets_apart
from regrow.discovery.search import Found, search
from regrow.discovery.space import Rows
from regrow.discovery.stream import Stream
from regrow.errors import InputError
from regrow.files import write_atomically
from regrow.prediction import Predictor
from regrow.preprocessing.names import latest
from regrow.report import discovery as words
from regrow.report.words import command_for
from regrow.sampling import thinned_by_class
from regrow.schemas.discovery import PROPOSAL, Discovery, Proposal
from regrow.signals.windows import Index
from regrow.stages.chain import Chain
from regrow.stages.history import History
from regrow.store.snapshot import Snapshot
from regrow.store.versions import FOREST
from regrow.tables.options import ReadOptions
from regrow.tables.write import write_chunks
from regrow.tasks.model import stored_model
from regrow.tasks.step import task
from regrow.tasks.stored_rows import readings, with_past, with_stand_ins

_STORED_ROWS = 6000


class Searched(NamedTuple):
    stream: Stream
    found: Found
    stored: Rows
    classes: np.ndarray  # of the stored rows


@task(name="Looking for new faults")
def look(snapshot: Snapshot, paths: Sequence[Path], options: ReadOptions) -> Searched:
    predictor = Predictor(snapshot.folder, options)
    manifest, snapshot = predictor.manifest, snapshot.as_published()
    if not manifest.labels:
        raise InputError(
            "`discover` proposes new classes, and this model predicts a quantity. Use `predict`."
        )
    chain = stored_model(manifest, snapshot.read(FOREST), 1)[0]
    stages = {name: each for name, each in chain.stages.items() if not isinstance(each, History)}
    stream = Stream(predictor, Chain(chain.inputs, stages), paths)
    ids = snapshot.in_state("accepted")
    classes = predictor.kind.coded(snapshot.classes.iloc[ids], manifest.labels)
    some = np.sort(thinned_by_class(classes, _STORED_ROWS, 10))
    inputs = with_stand_ins(snapshot, readings(snapshot, ids[some], manifest.columns, None), manifest.columns)
    stored = stream.rows(inputs, with_past(snapshot, inputs, manifest.columns, manifest.history))
    return Searched(stream, search(stream, stored, classes[some]), stored, classes[some])


@task(name="Writing the proposals")
def write_proposals(
    snapshot: Snapshot, searched: Searched, names: list[str], out: Path, all_rows: bool = True
) -> tuple[Discovery, str]:
    """The rows, and beside them a page. `names` has one for each group. Also gives what to do next."""
    found, pictures = _described(snapshot, searched, names)
    groups = searched.found.answers["group"].to_numpy()
    write_chunks(_with_proposals(searched.stream, np.array([*names, ""], object)[groups], out, all_rows), out)
    advice = (
        f"In {out.name}, replace each proposal that is a real condition with its label. Then send it:\n"
        f"    {command_for(snapshot.folder.path, 'update', str(out.absolute()))}\n"
        "Rows that you have not labelled are passed over."
    ) * bool(names)
    places = [np.flatnonzero(groups == each) for each in range(len(names))]
    write_atomically(
        page_beside(out), words.render(snapshot.folder.path.name, found, pictures, places, advice)
    )
    return found, advice


def page_beside(out: Path) -> Path:
    return out.with_name(f"{out.name}.html")


def _described(
    snapshot: Snapshot, searched: Searched, names: list[str]
) -> tuple[Discovery, list[words.Picture]]:
    (stream, found, stored, classes), manifest = searched, searched.stream.predictor.manifest
    inputs, answers = manifest.numeric_inputs, found.answers
    sensors, files = [each.name for each in inputs], [path.name for path in stream.paths]
    dated, proposals, pictures = answers["time"].notna().any() and not snapshot.survey.numbered_time, [], []
    for group, name in enumerate(names):
        ours, theirs = found.readings[group], stored.readings[classes == found.nearest[group]]
        signs, (longest, count) = sets_apart(ours, theirs, inputs), episodes(answers, group, files, dated)
        proposals.append(
            Proposal(
                name=name,
                rows=(answers["group"] == group).sum(),
                episodes=longest,
                episode_count=count,
                nearest=manifest.labels[found.nearest[group]],
                signs=[each.words for each in signs],
            )
        )
        tables = [pd.DataFrame(each, columns=sensors) for each in (ours, theirs)]
        shown = _best_pair(tables[1], [each.sensor for each in signs])
        pictures.append(words.Picture(*(each[shown] for each in tables)))
    drift = None
    if len(found.drifted):
        healthy = stored.readings[classes == manifest.labels.index(manifest.answering.healthy or "")]
        drift = [each.words for each in sets_apart(found.drifted, healthy, inputs)]
    counts = {name: answers[name].sum() for name in ("unknown", "blind")}
    return Discovery(
        version=manifest.version, rows=len(answers), proposals=proposals, drift=drift, **counts
    ), pictures


def _best_pair(known: pd.DataFrame, named: list[str]) -> list[str]:
    """A lone sensor is drawn against the one that it usually follows."""
    if len(named) != 1:
        return named[:2]
    varying = known.loc[:, known.nunique() > 1].drop(columns=named, errors="ignore")
    if known[named[0]].nunique() > 1:
        varying = varying[varying.corrwith(known[named[0]]).abs().sort_values(ascending=False).index]
    return [*varying.columns[:1], *named]


def _with_proposals(
    stream: Stream, proposals: np.ndarray, out: Path, all_rows: bool
) -> Iterator[pd.DataFrame]:
    """A recording gets the proposal of most of its windows, and a path that holds from where `out` is."""
    predictor, signal = stream.predictor, stream.predictor.manifest.signal

    def named(name: str) -> str:
        return (
            f"{PROPOSAL} (input)"
            if name == PROPOSAL
            else latest(name, predictor.rename if len(stream.paths) > 1 else {})
        )

    columns = [
        *dict.fromkeys(named(name) for path in stream.paths for name in next(predictor.read(path)).own),
        PROPOSAL,
    ]
    for file, start, windows, chunk in stream.pieces():
        own = pd.Series(proposals[start : start + len(windows.raw)], dtype="str")
        rows = chunk.raw[chunk.own].rename(columns=named)
        rows = rows.loc[:, ~rows.columns.duplicated(keep="last")]
        if signal:
            own = own.groupby(chunk.owners).agg(lambda each: each.mode().iloc[-1])
            if (index := stream.paths[file]).parent != out.parent and signal.column in rows:
                rows[signal.column] = [
                    str(each or "") for each in Index(chunk.raw, index).files(signal.column)
                ]
        rows = pd.concat([rows, own.set_axis(rows.index).rename(PROPOSAL)], axis=1)
        yield rows.reindex(columns=columns)[all_rows | (own != "").to_numpy()]

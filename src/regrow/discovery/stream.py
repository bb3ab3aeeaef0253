"""Unlabelled files, read as one stream. It is read several times over, so that its length is no limit."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from regrow.alarms.confidence import sharpened
from regrow.discovery.space import Rows
from regrow.feeding import Chunk
from regrow.prediction import Predictor
from regrow.schemas.dataset import Readings
from regrow.stages.chain import Chain
from regrow.stages.inputs import narrowed


class Piece(NamedTuple):
    file: int
    start: int  # its first row's place in the stream
    chunk: Chunk  # of recordings, their windows
    as_read: Chunk


class Stream(NamedTuple):
    predictor: Predictor
    chain: Chain  # without history: a window that spans a change is like no stored one, but is no new fault
    paths: Sequence[Path]

    def pieces(self) -> Iterator[Piece]:
        start = 0
        for file, path in enumerate(self.paths):
            for chunk in self.predictor.read(path):
                yield Piece(file, start, chunk.windows or chunk, chunk)
                start += len((chunk.windows or chunk).raw)

    def answers(self) -> pd.DataFrame:
        """For each row: its `file`, `line`, `machine` and `time`; a `digest` of its readings; its `label`
        and `novelty`; whether it is `unknown`, or at least `strange`; and whether failed sensors
        leave it `blind`.
        """
        manifest, parts = self.predictor.manifest, []
        answering, threshold = manifest.answering, manifest.novelty_threshold or 0
        usual = np.full(len(manifest.labels), answering.usual_novelty or threshold / 3)
        if answering.monitor and answering.budget:
            usual[manifest.labels.index(answering.healthy or "")] = (
                threshold * answering.monitor.usual / answering.monitor.limit
            )
        for file, _, chunk, _ in self.pieces():
            outputs, raw = self.predictor.session.run(chunk.sent), chunk.raw
            labels = pd.Index(manifest.labels, dtype=object).get_indexer(outputs["label"])
            blind, novelty = (
                self.predictor.blind(chunk, outputs["label"]),
                outputs["novelty"].astype(np.float64),
            )
            unknown = (novelty > threshold) & ~blind
            found = {
                "file": file,
                "line": raw.index,
                "machine": self.predictor.machines(raw),
                "time": self.predictor.times(raw),
            }
            found["digest"] = pd.util.hash_pandas_object(chunk.inputs, index=False).to_numpy()
            found |= {"label": labels, "novelty": novelty, "unknown": unknown, "blind": blind}
            parts.append(pd.DataFrame(found | {"strange": unknown | ((novelty > usual[labels]) & ~blind)}))
        return pd.concat(parts, ignore_index=True)

    def rows_at(self, places: np.ndarray) -> Rows:
        """`places` ascend."""
        parts = []
        for _, start, chunk, _ in self.pieces():
            own = places[slice(*places.searchsorted([start, start + len(chunk.raw)]))] - start
            parts.append(self.rows(chunk.inputs.iloc[own], chunk.sent.at(own)))
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def rows(self, inputs: pd.DataFrame, sent: Readings) -> Rows:
        manifest, shares = self.predictor.manifest, self.predictor.session.run(sent)["probabilities"]
        votes = sharpened(shares, 1 / manifest.answering.power)
        return Rows(
            narrowed(inputs, manifest).astype(np.float64), self.chain.transform(Readings(inputs)), votes
        )

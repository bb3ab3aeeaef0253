"""The two array files of a version: its forest, and which rows it was made from."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from regrow.store.folder import ModelFolder


class VersionRows(NamedTuple):
    sides: np.ndarray  # by row id, as `ledger.accepted_sides` gives them
    trained: np.ndarray  # row ids, in the order that the forest met them
    replay: np.ndarray  # row ids
    # For each class, the holdout rows that its best version was scored on, and which it got right.
    best_rows: np.ndarray
    best_right: np.ndarray
    usual: np.ndarray  # the features of a few held-out rows, which explanations compare with


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    """An .npz file in a zstd frame, which is many times quicker than numpy's own compression."""
    plain, sink = io.BytesIO(), pa.BufferOutputStream()
    np.savez(plain, allow_pickle=False, **arrays)
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(plain.getbuffer())
    return sink.getvalue().to_pybytes()


def unpack(content: bytes) -> dict[str, np.ndarray]:
    with pa.CompressedInputStream(pa.BufferReader(content), "zstd") as stream:
        return dict(np.load(io.BytesIO(stream.read()), allow_pickle=False))


def version_rows(folder: ModelFolder, version: int | None = None) -> VersionRows:
    return VersionRows(**unpack(folder.read("rows.npz.zst", version)))

"""A version's files of arrays: its forest, the rows that it was made from, and its evidence."""

import io
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from regrow.schemas.manifest import Manifest

FOREST, ROWS, EVIDENCE = "forest.npz.zst", "rows.npz.zst", "evidence.parquet"
FROM_FEATURES = "features.onnx"  # of a model of recordings: model.onnx without its front


def for_rows(manifest: Manifest) -> str:
    """The file that answers typed rows."""
    return FROM_FEATURES if manifest.signal else "model.onnx"


class VersionRows(NamedTuple):
    accepted: np.ndarray  # row ids
    trained: np.ndarray  # row ids, in the order that the forest met them
    folds: np.ndarray  # of the trained rows; empty in format 1
    usual: np.ndarray  # the features of a few rows, which explanations compare with

    @classmethod
    def read(cls, content: bytes) -> Self:
        arrays = unpack(content)
        if "sides" in arrays:  # format 1
            arrays |= {"accepted": np.flatnonzero(arrays["sides"]), "folds": np.empty(0, np.int8)}
        return cls(*(arrays[name] for name in cls._fields))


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


def evidence_file(answers: pd.DataFrame) -> bytes:
    return answers.reset_index(names="row").to_parquet(index=False, compression="zstd")


def read_evidence(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content)).set_index("row").rename_axis(None)

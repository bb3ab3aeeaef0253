"""Open a recording. Each format has its own library, and those that can are read a block at a time."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from regrow.errors import InputError
from regrow.tables.cells import to_numbers
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_chunks

_BLOCK = 2**19  # samples
_FEWEST_SAMPLES = 16  # a variable with fewer is a note, not a signal
_RATE = re.compile(r"(.*\.)?(fs|sr|sampl(e|ing)_?(rate|freq(uency)?))", re.IGNORECASE)
_CLOCK = re.compile(r"(t|time|timestamp|seconds?|sample|index|unnamed.*)(\W.*|_.*)?", re.IGNORECASE)
_SECONDS = re.compile(r"seconds?|.*[\W_](s|sec|seconds?)\W?", re.IGNORECASE)


class Recording(NamedTuple):
    channels: list[str]  # numbered, where the format has no names
    rate: float | None
    blocks: Callable[
        [list[int]], Iterator[np.ndarray]
    ]  # of the channels in these places, as [samples, channels]
    together: bool = True  # false where the channels are separate variables, which need not belong together


def numbered(count: int) -> list[str]:
    return [f"channel {number + 1}" for number in range(count)]


def has_own_format(path: Path) -> bool:
    return path.suffix.lower() in _READERS


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Each library has its own errors for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The recording {path} cannot be read: {error}") from error


def open_recording(path: Path, options: ReadOptions) -> Recording:
    if not path.is_file():
        raise InputError(
            f"The recording {path} does not exist. An index names its files from its own folder."
        )
    with reading(path):
        return _READERS[path.suffix.lower()](path) if has_own_format(path) else _table(path, options)


def _wav(path: Path) -> Recording:
    import soundfile

    about = soundfile.info(path)

    def blocks(places: list[int]) -> Iterator[np.ndarray]:
        return (each[:, places] for each in soundfile.blocks(path, _BLOCK, dtype="float32", always_2d=True))

    return Recording(numbered(about.channels), about.samplerate, blocks)


def _npy(path: Path) -> Recording:
    return _variables(path, {"": np.load(path, mmap_mode="r")})


def _npz(path: Path) -> Recording:
    with np.load(path) as archive:
        return _variables(path, dict(archive))


def _matlab(path: Path) -> Recording:
    def flattened(fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            yield from (
                flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
            )

    if scipy.io.matlab.matfile_version(path)[0] == 2:
        raise InputError(f"{path} is in MATLAB's format 7.3. Save it with the option -v7.")
    return _variables(path, dict(flattened(scipy.io.loadmat(path, simplify_cells=True), "")))


def _variables(path: Path, values: Mapping[str, Any]) -> Recording:
    """A matrix has its channels along its shorter side."""
    arrays = {name: np.asarray(each) for name, each in values.items() if not isinstance(each, list)}
    arrays = {name: each.squeeze() for name, each in arrays.items() if each.dtype.kind in "iuf"}
    rates = {float(each) for name, each in arrays.items() if not each.ndim and _RATE.fullmatch(name)}
    signals = {name: each for name, each in arrays.items() if each.ndim <= 2 and each.size >= _FEWEST_SAMPLES}
    if not signals:
        raise InputError(f"{path} has no vector or matrix of real numbers. Save the samples as one.")
    columns: dict[str, np.ndarray] = {}
    for name, array in signals.items():
        rows = np.atleast_2d(array if array.shape[0] <= array.shape[-1] else array.T)
        names = [f"{name} {number + 1}" for number in range(len(rows))] if len(rows) > 1 else [name]
        columns |= dict(zip(names if name else numbered(len(rows)), rows, strict=True))
    blocks = _blocks_of(path, list(columns.values()))
    return Recording(list(columns), rates.pop() if len(rates) == 1 else None, blocks, len(signals) == 1)


def _blocks_of(path: Path, channels: list[Any]) -> Callable[[list[int]], Iterator[np.ndarray]]:
    def blocks(places: list[int]) -> Iterator[np.ndarray]:
        if len({len(channels[each]) for each in places}) > 1:
            raise InputError(f"The channels of {path} differ in length. Choose some with signal.channels.")
        for first in range(0, len(channels[places[0]]), _BLOCK):
            yield np.column_stack([channels[each][first : first + _BLOCK] for each in places])

    return blocks


def _tdms(path: Path) -> Recording:
    try:
        from nptdms import TdmsFile
    except ImportError:
        raise InputError(f"{path} needs regrow's extra for TDMS, as in pip install '.[tdms]'.") from None

    def signals(file: Any) -> list[Any]:
        channels = (each for group in file.groups() for each in group.channels())
        return [each for each in channels if each.dtype.kind in "iuf" and len(each) >= _FEWEST_SAMPLES]

    def blocks(places: list[int]) -> Iterator[np.ndarray]:
        with TdmsFile.open(path) as file:
            if len({steps[each] for each in places}) > 1:
                raise InputError(f"The channels of {path} differ in rate. Choose some with signal.channels.")
            yield from _blocks_of(path, signals(file))(places)

    found = signals(TdmsFile.read_metadata(path))
    steps, together = (
        [each.properties.get("wf_increment") for each in found],
        len({each.group_name for each in found}) == 1,
    )
    names = [each.name if together else f"{each.group_name}/{each.name}" for each in found]
    return Recording(names, 1 / steps[0] if len(set(steps)) == 1 and steps[0] else None, blocks, together)


def _table(path: Path, options: ReadOptions) -> Recording:
    """A column of times is no channel. It gives the rate only if its name says that it is in seconds."""
    chunks = read_chunks(path, options.model_copy(update={"sheet": None, "header_row": None, "columns": ()}))
    first = next(chunks)
    numbers = {name: to_numbers(cells) for name, cells in first.items()}
    numbers = {name: each for name, each in numbers.items() if np.isfinite(each).mean() > 0.5}
    clocks = [
        name
        for name, each in numbers.items()
        if _CLOCK.fullmatch(name) or (len(each) > 99 and (np.diff(each) > 0).all())
    ]
    rates = [
        (len(first) - 1) / np.ptp(numbers[name])
        for name in clocks
        if _SECONDS.fullmatch(name) and np.ptp(numbers[name]) > 0
    ]
    names = [name for name in numbers if name not in clocks]

    def blocks(places: list[int]) -> Iterator[np.ndarray]:
        tables: Iterator[pd.DataFrame] = chain([first], chunks)
        return (np.column_stack([to_numbers(table[names[each]]) for each in places]) for table in tables)

    return Recording(names, rates[0] if rates else None, blocks)


_READERS = {".wav": _wav, ".flac": _wav, ".npy": _npy, ".npz": _npz, ".mat": _matlab, ".tdms": _tdms}

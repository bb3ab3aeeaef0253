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
from regrow.tables.cells import to_numbers, to_times
from regrow.tables.options import ReadOptions
from regrow.tables.read import read_chunks

_BLOCK = 2**19  # samples
_FEWEST_SAMPLES = 16  # a variable with fewer is a note, not a signal
_RATE = re.compile(r"(.*\.)?(fs|sr|sampl(e|ing)_?(rate|freq(uency)?))", re.IGNORECASE)
_UNITS = {"s": 1, "sec": 1, "second": 1, "seconds": 1, "ms": 1e3, "us": 1e6, "µs": 1e6, "ns": 1e9}
_FEWEST_TICKS, _HEADER_ROWS = 100, 4


class Recording(NamedTuple):
    channels: list[str]  # numbered, where the format has no names
    rates: tuple[float, ...]  # several, where its times have no unit
    blocks: Callable[
        [list[int]], Iterator[np.ndarray]
    ]  # of the channels in these places, as [samples, channels]
    together: bool = True  # false where the channels are separate variables, which need not belong together
    variables: bool = False  # whose names may change from file to file
    scale: str = ""  # "±1" or "whole numbers", where the format shows it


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

    return Recording(numbered(about.channels), (about.samplerate,), blocks, scale="±1")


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
    scale = "whole numbers" * all(each.dtype.kind in "iu" for each in signals.values())
    return Recording(list(columns), tuple(rates), blocks, len(signals) == 1, True, scale)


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
    return Recording(names, (1 / steps[0],) if len(set(steps)) == 1 and steps[0] else (), blocks, together)


def _table(path: Path, options: ReadOptions) -> Recording:
    """A column that only ever rises is a clock, and no channel."""
    chunks = read_chunks(path, options.model_copy(update={"sheet": None, "header_row": None, "columns": ()}))
    try:
        first = next(chunks)
    except InputError as error:
        if "files.columns" in str(error):  # which is for the index
            raise InputError(
                f"The recording {path} has no header. Add a row that names its channels."
            ) from None
        raise
    names, rates = [], []
    any_order = options.model_copy(update={"day_first": bool(options.day_first)})
    for name, cells in first.items():
        is_number = 2 * np.isfinite(values := to_numbers(cells)).sum() >= len(cells)
        steps = np.diff(values if is_number else to_times(cells, any_order))
        steps = steps[np.isfinite(steps)]
        if (steps >= 0).all() and (steps > 0).sum() >= min(_FEWEST_TICKS, len(cells) // 2 + 2):
            rates += [
                _rates(
                    steps, _UNITS.get(re.split(r"[\W_]+", name.lower().strip(" )]"))[-1]) if is_number else 1
                )
            ]
        elif is_number:
            names.append(name)

    has_sample = np.any([np.isfinite(to_numbers(first[name][:_HEADER_ROWS])) for name in names], axis=0)
    first = first[np.argmax(has_sample) :] if has_sample.any() else first  # past any row of units

    def blocks(places: list[int]) -> Iterator[np.ndarray]:
        tables: Iterator[pd.DataFrame] = chain([first], chunks)
        return (np.column_stack([to_numbers(table[names[each]]) for each in places]) for table in tables)

    return Recording(names, next(filter(None, rates), ()), blocks)


def _rates(steps: np.ndarray, per_second: float | None) -> tuple[float, ...]:
    """Times are rounded, so the mean step counts; but not a pause. A count of the samples says nothing."""
    step = steps[steps <= 3 * np.quantile(steps[steps > 0], 0.9)].mean()
    return (per_second / step,) if per_second else () if step == 1 else (1 / step, 1e3 / step, 1e6 / step)


_READERS = {".wav": _wav, ".flac": _wav, ".npy": _npy, ".npz": _npz, ".mat": _matlab, ".tdms": _tdms}

"""A window's features, written once, as ONNX operators. Training runs the very graph that a device runs."""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regrow.schemas.facts import Waveform

if TYPE_CHECKING:
    from regrow.export.graph import Graph

OPSET = 17  # for DFT
SPECTRUM, ENVELOPE = "spectrum", "envelope"
_BANDS, _HIGHEST_ENVELOPE_HZ, _HIGHEST_ORDER_HZ = 32, 600, 4000
_ORDERS, _ENVELOPE_ORDERS = np.arange(0.25, 8.3, 0.5), np.arange(0.3, 13, 0.2)  # edges, in turns of the shaft
_LEAKED = 2  # bins beside zero, into which the taper spreads the mean
_FLOOR = 1e-9  # of the power: well above float32's own noise, so that every runtime agrees


class Feature(NamedTuple):
    name: str
    family: str
    channel: str = ""
    hertz: float = 0  # the middle of its band


def features_of(signal: Waveform) -> list[Feature]:
    """All that can be made, family by family, in the order that the graph makes them."""
    found, step, channels = [], signal.rate / _size(signal), signal.channels
    for channel in channels:
        names = "rms (dB)", "kurtosis (dB)", "crest factor (dB)", "form factor (dB)", "skew"
        found += [Feature(f"{channel} {name}", "statistics", channel) for name in names]
    for family, edges in ((SPECTRUM, _spectrum_edges(signal)), (ENVELOPE, _envelope_edges(signal))):
        found += [
            Feature(
                f"{channel} {family} {_hertz(low)} to {_hertz(high)} Hz (dB)",
                family,
                channel,
                (low + high) / 2,
            )
            for channel in channels
            for low, high in pairwise((edges - 0.5) * step)
        ]
    for family, edges in (("order", _ORDERS), ("envelope order", _ENVELOPE_ORDERS)) if signal.speed else ():
        middles = (edges[1:] + edges[:-1]) / 2
        found += [
            Feature(f"{channel} {family} {each:.3g} (dB)", family, channel)
            for channel in channels
            for each in middles
        ]
    for form in "{} over {} (dB)", "{} in phase with {}", "{} ahead of {}":
        found += [
            Feature(form.format(channels[one], channels[other]), "between channels")
            for one, other in _pairs(signal)
        ]
    return found


def add_features(graph: "Graph", signal: Waveform, names: list[str]) -> str:
    """Declare `samples`, and `speed` if there is one. Gives these features, as float32 [rows, names]."""
    graph.require(OPSET)
    window, features = _Window(graph, signal), features_of(signal)
    makers: dict[str, Callable[[], str]] = {
        "statistics": window.statistics,
        SPECTRUM: lambda: window.bands(window.spectrum, _spectrum_edges(signal)),
        ENVELOPE: lambda: window.bands(window.envelope, _envelope_edges(signal)),
        "order": lambda: window.orders(window.spectrum, window.size // 2 + 1, _ORDERS),
        "envelope order": lambda: window.orders(window.envelope, window.size // 4 + 1, _ENVELOPE_ORDERS),
        "between channels": window.between_channels,
    }
    needed = families(features, names)
    made = [each.name for each in features if each.family in needed]
    joined = graph.op("Concat", *(graph.op("Flatten", makers[each]()) for each in needed), axis=1)
    return (
        joined
        if made == names
        else graph.op("Gather", joined, np.array([made.index(name) for name in names]), axis=1)
    )


def families(features: list[Feature], names: Collection[str]) -> list[str]:
    wanted = set(names)
    return list(dict.fromkeys(each.family for each in features if each.name in wanted))


def _hertz(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _size(signal: Waveform) -> int:
    """A window is padded to a power of two, whose transform is both quicker and more exact."""
    return 1 << (signal.window - 1).bit_length()


def _spectrum_edges(signal: Waveform) -> np.ndarray:
    """In bins. Bands are narrower at low frequencies, where a machine's tones crowd."""
    return np.unique(np.round(1 + _size(signal) // 2 * np.linspace(0, 1, _BANDS + 1) ** 1.6))


def _envelope_edges(signal: Waveform) -> np.ndarray:
    highest = min(max(_HIGHEST_ENVELOPE_HZ * _size(signal) / signal.rate, _BANDS), _size(signal) / 8)
    return np.unique(np.round(np.linspace(_LEAKED, highest, _BANDS + 1)))


def _pairs(signal: Waveform) -> list[tuple[int, int]]:
    """Of many channels, only neighbours."""
    places = range(len(signal.channels))
    return list(combinations(places, 2) if len(places) <= 4 else pairwise(places))


class _Window:
    """Values are float32 [rows, channels, ...], and each is added to the graph only if it is asked for."""

    def __init__(self, graph: "Graph", signal: Waveform) -> None:
        self.graph, self.op, self.signal, self.size = graph, graph.op, signal, _size(signal)
        samples = graph.input("samples", np.float32, ["rows", signal.window, len(signal.channels)])
        self.speed = graph.input("speed", np.float32, ["rows"]) if signal.speed else ""
        by_channel = self.op("Transpose", samples, perm=[0, 2, 1])
        centred = self.op("Sub", by_channel, self._mean(by_channel))
        self.power = self._mean(self.op("Mul", centred, centred))
        self.unit = self.op("Div", centred, self.op("Sqrt", self.power))  # NaN for a silent channel

    def statistics(self) -> str:
        op, squares = self.op, self.op("Mul", self.unit, self.unit)
        size = self._mean(op("Abs", self.unit))
        ratios = self._mean(op("Mul", squares, squares)), op("ReduceMax", squares, axes=[2])
        form = op("Reciprocal", op("Mul", size, size))
        levels = self._decibels(op("Concat", self.power, *ratios, form, axis=2), floor=1e-30)
        return op("Concat", levels, self._mean(op("Mul", squares, self.unit)), axis=2)

    @cached_property
    def transform(self) -> str:
        """[rows, channels, bins, 2], with the real and the imaginary part."""
        tapered = self.op("Mul", self.unit, self.op("HannWindow", np.int64(self.signal.window)))
        if padding := self.size - self.signal.window:
            tapered = self.op("Pad", tapered, np.array([0, 0, 0, 0, 0, padding]))
        return self.op("DFT", self.op("Unsqueeze", tapered, np.array([3])), axis=2, onesided=1)

    @cached_property
    def raw_power(self) -> str:
        return self._squared(self.transform)

    @cached_property
    def spectrum(self) -> str:
        """Each bin's share of the power."""
        return self._shares(self.raw_power)

    @cached_property
    def envelope(self) -> str:
        """The same for the envelope of all but the lowest frequencies, where the shaft's own tones lie.

        Their spectrum is half whitened first, or a few strong tones would beat and drown the knocks. The
        transform of half a spectrum is the analytic signal, backwards, at half the rate.
        """
        op, half = self.op, self.size // 2
        power = op("Add", self._first(self.raw_power, half), np.float32(_FLOOR * self.size**2))
        weights = op("Div", self._from(half // 8, half), op("Sqrt", op("Sqrt", power)))
        upper = op("Mul", self._first(self.transform, half), op("Unsqueeze", weights, np.array([3])))
        envelope = op("Unsqueeze", op("Sqrt", self._squared(op("DFT", upper, axis=2))), np.array([3]))
        power = self._squared(op("DFT", envelope, axis=2, onesided=1))
        return self._shares(op("Mul", power, self._from(_LEAKED, half // 2 + 1)))

    def bands(self, shares: str, edges: np.ndarray) -> str:
        """The runtime works out the matrix as it loads, which keeps it out of the file."""
        op, bins = self.op, self.op("Unsqueeze", self._bins(int(edges[-1])), np.array([1]))
        lows, highs = edges[:-1].astype(np.float32), edges[1:].astype(np.float32)
        inside = self.graph.cast(
            op("And", op("GreaterOrEqual", bins, lows), op("Less", bins, highs)), np.float32
        )
        return self._decibels(op("MatMul", self._first(shares, int(edges[-1])), inside))

    def orders(self, shares: str, bins: int, edges: np.ndarray) -> str:
        """Bands that move with the speed: differences of the running sum, read between its bins."""
        op, cast, per_hertz = self.op, self.graph.cast, self.size / self.signal.rate
        bins = min(bins, int(_HIGHEST_ORDER_HZ * per_hertz) + 2)
        shares = cast(self._first(shares, bins), np.float64)
        below = op("CumSum", shares, np.int64(2), exclusive=1)
        speed = op("Reshape", cast(self.speed, np.float64), np.array([-1, 1, 1]))
        is_known = op("Greater", speed, np.float64(0))
        in_bins = np.tile(edges / 60 * per_hertz, (len(self.signal.channels), 1))
        places = op("Add", op("Mul", op("Where", is_known, speed, np.float64(0)), in_bins), np.float64(0.5))
        places = op("Min", places, np.float64(bins - 1))
        whole = cast(places, np.int64)
        part = op(
            "Mul", op("GatherElements", shares, whole, axis=2), op("Sub", places, cast(whole, np.float64))
        )
        sums = op("Add", op("GatherElements", below, whole, axis=2), part)
        later = op("Slice", sums, *np.array([[1], [len(edges)], [2]]))
        levels = self._decibels(cast(op("Sub", later, self._first(sums, len(edges) - 1)), np.float32))
        return op("Where", is_known, levels, np.float32(np.nan))

    def between_channels(self) -> str:
        """The ratio of their levels, and their summed cross spectrum, in which the strongest tone leads."""
        op, pairs = self.op, np.array(_pairs(self.signal)).T
        ratios = self._decibels(
            op("Div", *(op("Gather", self.power, each, axis=1) for each in pairs)), floor=1e-30
        )
        real, imaginary = self._parts(self.transform)
        scale = op("Sqrt", self._sum(self.raw_power))
        (a, c), (b, d) = (
            [op("Gather", op("Div", part, scale), each, axis=1) for each in pairs]
            for part in (real, imaginary)
        )
        along, ahead = (
            op("Add", op("Mul", a, c), op("Mul", b, d)),
            op("Sub", op("Mul", b, c), op("Mul", a, d)),
        )
        return op("Concat", ratios, self._sum(along), self._sum(ahead), axis=1)

    def _mean(self, values: str) -> str:
        return self.op("ReduceMean", values, axes=[2])

    def _sum(self, values: str) -> str:
        return self.op("ReduceSum", values, np.array([2]))

    def _parts(self, transform: str) -> tuple[str, str]:
        shape = np.array([0, 0, -1])
        real, imaginary = self.graph.op_with_outputs(2, "Split", transform, axis=3)
        return self.op("Reshape", real, shape), self.op("Reshape", imaginary, shape)

    def _squared(self, transform: str) -> str:
        squares = self.op("MatMul", self.op("Mul", transform, transform), np.ones((2, 1), np.float32))
        return self.op("Squeeze", squares, np.array([3]))

    def _shares(self, power: str) -> str:
        return self.op("Div", power, self._sum(power))

    def _first(self, values: str, count: int) -> str:
        return self.op("Slice", values, *np.array([[0], [count], [2]]))

    def _bins(self, count: int) -> str:
        return self.op("Range", *map(np.float32, (0, count, 1)))

    def _from(self, first: int, count: int) -> str:
        """Ones from this bin on."""
        return self.graph.cast(self.op("GreaterOrEqual", self._bins(count), np.float32(first)), np.float32)

    def _decibels(self, power: str, floor: float = _FLOOR) -> str:
        return self.op(
            "Mul", self.op("Log", self.op("Add", power, np.float32(floor))), np.float32(10 / np.log(10))
        )

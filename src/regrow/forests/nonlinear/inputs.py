"""What the linear models read: standardised columns, and a logarithm of each skewed one."""

from typing import NamedTuple, Self

import numpy as np

from regrow.forests.nonlinear.scaling import Scaling, evenly_spaced

_SAMPLE_ROWS, _FEWEST_ROWS = 4096, 50
_SKEWED = 1.0
_SHORT_TAIL = 0.02


class Logarithms(NamedTuple):
    """An age or a frequency often acts through its logarithm, which lines could follow only in many pieces.

    Each is measured from the end of the column's short tail, and is nearly straight within a width of it.
    """

    columns: np.ndarray
    origins: np.ndarray  # these two are in standardised units
    widths: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.arange(0), *np.empty((4, 0)))

    @classmethod
    def of(cls, readings: np.ndarray, scaling: Scaling) -> Self:
        if len(readings) < _FEWEST_ROWS:
            return cls.none()
        sample = np.sort(scaling.standardise(evenly_spaced(readings, _SAMPLE_ROWS)), axis=0)
        apart = sample - sample.mean(axis=0)
        spreads, tail = apart.std(axis=0), int(_SHORT_TAIL * len(sample))
        apart /= np.where(spreads > 0, spreads, 1)
        skews = (apart * apart * apart).mean(axis=0)
        columns = np.flatnonzero((abs(skews) > _SKEWED) & (np.count_nonzero(np.diff(sample, axis=0), 0) > 1))
        origins = np.where(skews > 0, sample[tail], sample[-1 - tail])[columns]
        widths = abs(origins) / 2  # standardising has put the median at zero
        raw = cls(columns, origins, np.where(widths > 0, widths, 0.5), *Scaling.neutral(len(columns))[:2])
        values = raw.apply(sample[:, columns])
        return raw._replace(centres=values.mean(axis=0), scales=values.std(axis=0))

    def among(self, columns: np.ndarray) -> "Logarithms":
        """Those of these ascending columns, numbered by their places among them."""
        kept = np.isin(self.columns, columns)
        return Logarithms(columns.searchsorted(self.columns[kept]), *(part[kept] for part in self[1:]))

    def apply(self, values: np.ndarray) -> np.ndarray:
        distances = (values - self.origins) / self.widths
        return (np.sign(distances) * np.log(1 + abs(distances)) - self.centres) / self.scales


class Inputs(NamedTuple):
    """Makes the inputs from some of the readings' columns: the columns first, then their logarithms."""

    columns: np.ndarray  # ascending
    scaling: Scaling
    logarithms: Logarithms

    @classmethod
    def of(cls, scaling: Scaling, logarithms: Logarithms) -> Self:
        return cls(np.arange(len(scaling.centres)), scaling, logarithms)

    def only(self, columns: np.ndarray) -> "Inputs":
        places = self.columns.searchsorted(columns)
        return Inputs(columns, self.scaling.select(places), self.logarithms.among(places))

    @property
    def sources(self) -> np.ndarray:
        """The column behind each input."""
        return np.r_[self.columns, self.columns[self.logarithms.columns]]

    def places_of(self, columns: np.ndarray) -> np.ndarray:
        """Where the inputs of `only(columns)` stand among these."""
        return np.flatnonzero(np.isin(self.sources, columns))

    def read(self, readings: np.ndarray) -> np.ndarray:
        values = self.scaling.standardise(readings.take(self.columns, axis=1))
        if not len(self.logarithms.columns):
            return values
        return np.hstack([values, self.logarithms.apply(values.take(self.logarithms.columns, axis=1))])

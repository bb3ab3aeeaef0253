"""The monitor: how far a row is from healthy running, in whichever of its operating modes is nearest."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from regrow.alarms.margins import across_folds
from regrow.alarms.modes import cuts
from regrow.delivery.distance import FARTHEST, Mode
from regrow.sampling import thinned
from regrow.schemas.facts import Monitor, NumberInput
from regrow.stages.steps import tamed

if TYPE_CHECKING:
    from regrow.export.graph import Graph

_CLEAR_GAIN = 0.3  # in the log likelihood of an unseen row
_RIDGES = 10.0 ** np.arange(-5, 1)
_TAIL = 10  # degrees of freedom; a likelihood with normal tails would be decided by a few odd rows
_MOST_AXES, _TOO_WIDE_FOR_ALL, _FOLDS = 128, 512, 5


class _Fitted(NamedTuple):
    mode: Mode
    distances: np.ndarray  # of its rows, each from a fit without that row's fold
    likelihood: float  # of those rows, as a sum of logarithms


def fit_monitor(
    X: np.ndarray, folds: np.ndarray, trains: np.ndarray, inputs: list[NumberInput], rate: float
) -> tuple[Monitor, np.ndarray]:
    """From healthy rows in their order, with NaN for gaps. Also gives which would raise a false alarm."""
    learned, their_folds = X[trains], folds[trains]
    fills = np.ma.median(np.ma.masked_invalid(learned), axis=0).filled(0)
    clean = tamed(np.where(np.isfinite(learned), learned, fills))
    least = np.maximum([_resolution(each) for each in inputs], 1e-3 * clean.std(axis=0))
    least = np.maximum(least, 1e-6 * np.abs(fills).clip(1e-6))

    def fitted(modes: np.ndarray) -> list[_Fitted]:
        members = [modes == each for each in np.unique(modes)]
        return [_fit_mode(learned[own], clean[own], their_folds[own], least, own.mean()) for own in members]

    best, misses = fitted(chosen := np.zeros(len(clean), int)), 0
    for modes in cuts(_main_directions(clean, least)):
        tried = fitted(modes)
        if sum(each.likelihood for each in tried) - sum(each.likelihood for each in best) > _CLEAR_GAIN * len(
            clean
        ):
            best, chosen, misses = tried, modes, 0
        elif (misses := misses + 1) == 2:
            break
    distances, packed = np.empty(len(X)), []
    usual = min(np.median(each.distances) for each in best) + 1
    for number, (mode, own, _) in zip(np.unique(chosen), best, strict=True):
        factor = usual / (np.median(own) + 1)  # or a mode with few rows would set the limit for all
        distances[np.flatnonzero(trains)[chosen == number]] = own * factor
        packed.append(mode._replace(gains=mode.gains * factor, rest=mode.rest * factor).packed())
    distances[~trains] = np.min([Mode.unpacked(each).measure(X[~trains])[0] for each in packed], axis=0)
    alarms = across_folds(distances, folds, lambda others, _: _limit(others, rate, X.shape[1]))
    return Monitor(
        modes=packed, limit=_limit(distances, rate, X.shape[1]), usual=np.quantile(distances, 0.9)
    ), alarms


def modes_of(monitor: Monitor) -> list[Mode]:
    return [Mode.unpacked(each) for each in monitor.modes]


def add_distance(graph: "Graph", monitor: Monitor, numbers: str, missing: str) -> str:
    """As `Mode.measure` gives it, from the nearest mode. `numbers` are float64 and `missing` is bool."""
    modes, op = modes_of(monitor), graph.op
    centre, scale, gains, rest, stiffness = (
        graph.constant([getattr(mode, name)[None] for mode in modes])
        for name in ("centre", "scale", "gains", "rest", "stiffness")
    )
    axes = graph.cast(graph.constant([mode.axes for mode in modes], np.float32), np.float64)
    back = op("Mul", op("Transpose", axes, perm=[0, 2, 1]), op("Transpose", gains, perm=[0, 2, 1]))

    def pull(levels: str) -> str:
        along = op("MatMul", op("MatMul", levels, axes), back)
        return op("Add", along, op("Mul", levels, rest)) if modes[0].rest.any() else along

    levels = op("Clip", op("Mul", op("Sub", numbers, centre), scale), *map(np.float64, (-FARTHEST, FARTHEST)))
    levels = op("Where", missing, np.float64(0), levels)
    levels = op("Where", missing, op("Neg", op("Div", pull(levels), stiffness)), levels)
    pulled = pull(levels)
    whole = op("ReduceSum", op("Mul", levels, pulled), np.array([2], np.int64), keepdims=0)
    worst = op("ReduceMax", op("Div", op("Mul", pulled, pulled), stiffness), axes=[2], keepdims=0)
    return op("ReduceMin", op("Add", whole, worst), axes=[0], keepdims=0)


def _resolution(column: NumberInput) -> float:
    """The least spread that a sensor is given. A flag that has never moved should alarm if it does."""
    return 0 if column.precision is None else 10.0**-column.precision / (3 if column.precision else 20)


def _limit(distances: np.ndarray, rate: float, sensors: int) -> float:
    """With too few rows to show the rate, it is at least what normal readings would call for."""
    alarms, freedom = rate * (len(distances) + 1), max(len(distances) - sensors, len(distances) // 2, 2)
    middle, far = scipy.special.fdtri(sensors, freedom, [0.5, 1 - rate])
    least = 1 if alarms >= 1 else np.median(distances) * far / middle
    return float(max(1.002 * np.sort(distances)[-max(int(alarms), 1)] / min(alarms, 1) ** 0.2, least, 1))


def _main_directions(X: np.ndarray, least: np.ndarray) -> np.ndarray:
    Z = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), least)
    return Z @ _axes(Z[thinned(len(Z), 2000)])[1][:, -8:]


def _fit_mode(
    X: np.ndarray, clean: np.ndarray, folds: np.ndarray, least: np.ndarray, share: float
) -> _Fitted:
    """A mode that lies mostly in one fold is cut afresh, or it would be unknown to the rest."""
    if np.unique_counts(folds).counts.max() > len(folds) / 2:
        folds = np.arange(len(X)) * _FOLDS // len(X)
    whole = np.isfinite(X).all(axis=1)
    whole |= whole.mean() < 0.75
    tried, likelihoods = {}, np.zeros(len(_RIDGES))
    for fold in np.unique(folds):
        modes = tried[fold] = _normals(clean[whole & (folds != fold)], least)
        levels = (clean[whole & (folds == fold)] - modes[0].centre) * modes[0].scale
        along, lengths = (levels @ modes[0].axes) ** 2, (levels**2).sum(axis=1)
        for place, mode in enumerate(modes):
            squares = (along @ mode.gains + mode.rest * lengths).clip(0)
            likelihoods[place] += len(levels) * _log_height(mode)
            likelihoods[place] -= (_TAIL + X.shape[1]) / 2 * np.log1p(squares / _TAIL).sum()
    best, distances = int(likelihoods.argmax()), np.empty(len(X))
    for fold, modes in tried.items():
        distances[folds == fold] = modes[best].measure(X[folds == fold])[0]
    # Unseen rows lie further from a fit on fewer rows, by a factor that is known for normal readings.
    share_fitted, crowding = 1 - 1 / len(tried), min(X.shape[1] / whole.sum(), 0.2)
    distances *= (1 - crowding / share_fitted) / (1 - crowding)
    likelihood = (likelihoods[best] / whole.sum() + np.log(share)) * len(X)
    return _Fitted(_normals(clean[whole], least)[best], distances, likelihood)


def _normals(X: np.ndarray, least: np.ndarray) -> list[Mode]:
    """One for each ridge."""
    centre, spread = X.mean(axis=0), np.maximum(X.std(axis=0), least)
    variances, axes = _axes((X - centre) / spread)
    left = X.shape[1] - len(variances)
    modes = []
    for ridge in _RIDGES:
        rest = np.array([left and 1 / (max(X.shape[1] - variances.sum(), 0) / left + ridge)], np.float64)
        modes.append(Mode(centre, 1 / spread, axes, 1 / (variances.clip(0) + ridge) - rest, rest))
    return modes


def _axes(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances, rising, and their axes. A wide table keeps only its main ones."""
    kept = Z.shape[1] if Z.shape[1] <= _MOST_AXES else _MOST_AXES // 2
    if Z.shape[1] > _TOO_WIDE_FOR_ALL:
        from sklearn.utils.extmath import randomized_svd

        lengths, axes = randomized_svd(Z, kept, n_iter=2, random_state=0)[1:]
        missing = kept - len(lengths)  # with few rows; every mode must have as many axes
        return np.pad(lengths[::-1] ** 2 / len(Z), (missing, 0)), np.pad(axes[::-1].T, ((0, 0), (missing, 0)))
    covariance = Z.T @ Z / len(Z)
    np.fill_diagonal(covariance, 1)  # for a sensor that has moved less than it can resolve
    variances, axes = np.linalg.eigh(covariance)
    return variances[-kept:], axes[:, -kept:]


def _log_height(mode: Mode) -> float:
    left = len(mode.scale) - len(mode.gains)
    logs = np.log(mode.gains + mode.rest).sum() + (left and left * np.log(mode.rest[0]))
    return logs / 2 + np.log(mode.scale).sum()

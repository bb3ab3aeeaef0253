"""Group a sample of a stream's strange rows, and keep the groups that known classes cannot account for."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import pairwise_distances_argmin_min, silhouette_score
from sklearn.neighbors import NearestNeighbors

from regrow.sampling import thinned

NO_GROUP = -1
FEWEST_ROWS, MOST_GROUPS = 10, 8
_NEIGHBOURS, _CLUSTERED, _BORDER_ROWS = 10, 1500, 2500
_CROWDED = 3  # times as many of the stream's rows as the stored ones would put there
_FAR = 1.5  # times the distance at which a class's own folds lie from each other
_WANDERS = 1.25  # times as far from its other folds as from its own
_STRANGE_NEIGHBOURS, _STRANGE_MEMBERS, _COHESION = 0.4, 0.6, 0.4
_SLICED = 3.6  # as in `_gap`; the two halves of an even spread are 3.5 apart
_LEAST_SILHOUETTE, _NEARLY_AS_GOOD = 0.15, 0.75


class Sample(NamedTuple):
    """Of the stream."""

    points: np.ndarray
    with_votes: np.ndarray
    strange: np.ndarray  # more than nine in ten known rows
    unknown: np.ndarray
    even: np.ndarray  # drawn in proportion to the stored rows; the others were drawn for being unknown


class Stored(NamedTuple):
    points: np.ndarray
    with_votes: np.ndarray
    classes: np.ndarray
    weights: np.ndarray  # how many of the even sample's rows each stands for


class Groups(NamedTuple):
    """Landmarks, by which any other row finds its group."""

    points: np.ndarray
    groups: np.ndarray
    reach: np.ndarray

    def of(self, points: np.ndarray) -> np.ndarray:
        if not (len(points) and len(self.points)):
            return np.full(len(points), NO_GROUP)
        nearest, distances = pairwise_distances_argmin_min(points, self.points)
        return np.where(distances <= self.reach[nearest], self.groups[nearest], NO_GROUP)


def find_groups(sample: Sample, stored: Stored) -> np.ndarray:
    """Each row's group, or NO_GROUP. Members crowd where stored rows do not, or lie far from them all."""
    even = np.flatnonzero(sample.even)
    nearest, distance = pairwise_distances_argmin_min(sample.points, stored.points)
    near = _neighbours(np.vstack([sample.points[even], stored.points]), sample.points, _NEIGHBOURS + 1)[1]
    near = np.where(sample.even[:, None], near[:, 1:], near[:, :-1])  # not itself

    def around(ours: np.ndarray, theirs: np.ndarray | int) -> np.ndarray:
        return np.append(ours[even], np.broadcast_to(theirs, len(stored.points)))[near]

    own, known = around(sample.even, 0).sum(axis=1), around(np.zeros(len(near)), stored.weights).sum(axis=1)
    strange = (around(sample.strange, 0).sum(axis=1) + sample.strange) / (own + 1)
    crowded = ((own >= _CROWDED * known) & (strange >= _STRANGE_NEIGHBOURS)) | (
        sample.unknown & (own >= known)
    )
    reach, wandering = (each[nearest] for each in _spacing(stored))
    far = sample.unknown & (distance > _FAR * reach)
    groups = np.full(len(near), NO_GROUP)
    if len(candidates := np.flatnonzero((crowded & sample.even) | far)) >= FEWEST_ROWS:
        clusters = _clusters(sample.with_votes[candidates])
        groups[candidates] = _without_scraps(sample.points[candidates], clusters, distance[candidates])
    together = (around(groups, NO_GROUP) == groups[:, None]).mean(axis=1)
    for members in pd.Series(candidates).groupby(groups[candidates]).agg(list):
        counted = np.intersect1d(members, even)
        is_crowd = len(counted) >= FEWEST_ROWS and together[counted].mean() >= _COHESION
        is_apart = far[members].sum() >= FEWEST_ROWS and _spread(sample.points[members], 0.5) < np.median(
            distance[members]
        )
        # The next run of a class that wanders will stray too, so beside one it takes more to be new.
        odd = sample.unknown if wandering[members].mean() > 0.5 else sample.strange
        if not ((is_crowd or is_apart) and odd[members].mean() >= _STRANGE_MEMBERS):
            groups[members] = NO_GROUP
    return groups


def landmarks(sample: Sample, stored: Stored, groups: np.ndarray) -> Groups:
    """Some members of each group, and the rows that border on them."""
    found = np.unique(groups[groups >= 0])
    if not len(found):
        return Groups(sample.with_votes[:0], found, found)
    members = [np.flatnonzero(groups == each) for each in found]
    members = [each[~_is_outlier(sample.with_votes[each])] for each in members]
    members = [each[thinned(len(each), _CLUSTERED // len(found))] for each in members]
    reach = np.repeat(
        [2 * _spread(sample.with_votes[each], 0.95) for each in members], list(map(len, members))
    )
    inside = np.concatenate(members)
    # A row that was drawn only for being unknown says nothing about where a group ends.
    others = np.vstack([sample.with_votes[(groups < 0) & sample.even], stored.with_votes])
    border = others[
        np.argsort(pairwise_distances_argmin_min(others, sample.with_votes[inside])[1])[:_BORDER_ROWS]
    ]
    outside = np.full(len(border), NO_GROUP)
    return Groups(
        np.vstack([sample.with_votes[inside], border]),
        np.append(groups[inside], outside),
        np.append(reach, outside),
    )


def _neighbours(among: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return (
        NearestNeighbors(n_neighbors=min(count, len(among)), algorithm="brute").fit(among).kneighbors(points)
    )


def _spread(points: np.ndarray, quantile: float) -> float:
    """Of the distance from a point to its third nearest."""
    return float(np.quantile(_neighbours(points, points, 4)[0][:, -1], quantile)) + 1e-3


def _is_outlier(points: np.ndarray) -> np.ndarray:
    """A false alarm that was left in a group would draw in every other one like it."""
    distances = _neighbours(points, points, len(points) // 10 + 4)[0][:, -1]
    return distances > 2 * np.quantile(distances, 0.75)


def _spacing(stored: Stored) -> tuple[np.ndarray, np.ndarray]:
    """For each stored row's class: how far its rows can lie from its other folds, and whether it wanders."""
    members = pd.Series(stored.classes).groupby(stored.classes)
    folds, apart = (
        (members.cumcount() * 5 // members.transform("size")).to_numpy(),
        np.empty(len(stored.points)),
    )
    for fold in np.unique(folds):
        apart[folds == fold] = pairwise_distances_argmin_min(
            stored.points[folds == fold], stored.points[folds != fold]
        )[1]
    beside = _neighbours(stored.points, stored.points, 2)[0][:, -1]
    reach, usual = (
        pd.Series(each).groupby(stored.classes).transform("quantile", 0.95).to_numpy()
        for each in (apart, beside)
    )
    return reach + 1e-3, reach > _WANDERS * usual + 1e-3


def _clusters(points: np.ndarray) -> np.ndarray:
    """Of cuts that are nearly as good, the finest: one fault in two groups is less harm than two in one."""
    some = points[thinned(len(points), _CLUSTERED)]
    tree = linkage(some, "ward")
    cuts = [fcluster(tree, count, "maxclust") - 1 for count in range(2, min(MOST_GROUPS + 1, len(some) // 3))]
    scores = np.array([silhouette_score(some, each) if each.any() else 0 for each in cuts])
    if not (scores >= _LEAST_SILHOUETTE).any():
        return np.zeros(len(points), int)
    chosen = cuts[np.flatnonzero(scores >= _NEARLY_AS_GOOD * scores.max())[-1]]
    return _joined(some, chosen)[pairwise_distances_argmin_min(points, some)[0]]


def _joined(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Clusters with no thinning between them are one cloud, which the cut has only sliced."""
    while True:
        pairs = [(one, other) for one in np.unique(clusters) for other in np.unique(clusters) if one < other]
        gaps = [_gap(points[clusters == one], points[clusters == other]) for one, other in pairs]
        if not pairs or min(gaps) > _SLICED:
            return clusters
        one, other = pairs[int(np.argmin(gaps))]
        clusters = np.where(clusters == other, one, clusters)


def _without_scraps(points: np.ndarray, clusters: np.ndarray, from_stored: np.ndarray) -> np.ndarray:
    """A cluster too small to propose joins its neighbour, if that is nearer than the stored rows are."""
    for scrap in np.argsort(np.bincount(clusters), kind="stable"):
        if 0 < (own := clusters == scrap).sum() < FEWEST_ROWS and not own.all():
            nearest, distances = pairwise_distances_argmin_min(points[own], points[~own])
            if np.median(distances) < np.median(from_stored[own]):
                clusters = np.where(own, np.bincount(clusters[~own][nearest]).argmax(), clusters)
    return clusters


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """The distance between two clouds' means, in standard deviations along the line between them."""
    line = other.mean(axis=0) - one.mean(axis=0)
    within = np.concatenate([(each - each.mean(axis=0)) @ line for each in (one, other)])
    return float(line @ line / (within.std() + 1e-12))

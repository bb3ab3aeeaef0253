"""Find the most accurate size of model that fits the device.

A budget buys about a fixed number of leaves. Trials on some of the rows share them among ever fewer trees.
Where the inputs themselves take much of the budget, the trials are repeated with fewer of those.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regrow.forests.counts import how_many
from regrow.sampling import thinned
from regrow.schemas.dataset import Dataset, Evidence
from regrow.schemas.manifest import Shrunk
from regrow.schemas.verdict import Check, Gate
from regrow.stages.chain import Chain
from regrow.tasks.device import device_profiles
from regrow.tasks.export import watching, written
from regrow.tasks.model import Model, had_a_say, training_of
from regrow.tasks.train import grown

_ROWS, _ROWS_A_CLASS = 20_000, 50
_FEWER_TREES = 0.6  # from one trial to the next
_MOST_VOTERS = 40  # more hardly change a trial's answers
# A split that is chosen among more features does more for its bytes.
_WIDER_SPLITS, _WIDEST = 4, 32
_CROWDED = 0.3  # a model of one split that takes this much of a budget leaves too little for trees
_EASED = 0.8  # with half the inputs; if it takes more than this of what it did, they were not the cause
_WORTH_AN_INPUT = 0.1  # less loss; an input that is dropped cannot show the next fault
_STRAY_ALARMS = 2
_FEWEST_INPUTS, _FEWEST_LEAVES = 4, 16
_CAUTIONS = 0.98, 0.9, 0.7, 0.5, 0.5  # one a guess; leaves that are merged share their vote, and so grow
# The share of each budget to aim at. The rest is for a new class's name, and for the noise in a measurement.
_AIMS = {Check.DEVICE_SIZE: 0.98, Check.DEVICE_MEMORY: 0.9, Check.DEVICE_LATENCY: 0.85}


class _Trial(NamedTuple):
    shrunk: Shrunk
    evidence: Evidence


def best_size(dataset: Dataset, model: Model) -> tuple[Shrunk | None, list[Gate]]:
    """None if nothing fits. Also gives the gates of the very smallest model."""
    rare = dataset.rows.groupby("label").cumcount() < _ROWS_A_CLASS
    some, best = dataset.at(np.union1d(thinned(len(rare), _ROWS), np.flatnonzero(rare))), None
    for trials in _with_ever_fewer_inputs(some, model):
        found = trials.best(best.shrunk.trees if best else model.trees)
        if best and not (found and _is_better(model, found, best, _WORTH_AN_INPUT)):
            break
        best = found
    return best.shrunk if best else None, trials.least.gates


def leaves_of(model: Model) -> float:
    return model.forest.trees_.n_leaves / model.forest.n_estimators


def overspends(full: Model, evidence: Evidence) -> bool:
    """Whether it breaks a budget for false alarms by more than the full model does, and a few rows."""
    healthy = (evidence.answers["actual"] == evidence.healthy).sum()
    allowed = _excess_alarms(full, full.evidence.of(evidence.answers.index)) + _STRAY_ALARMS / max(healthy, 1)
    return _excess_alarms(full, evidence) > allowed


def _excess_alarms(full: Model, evidence: Evidence) -> float:
    budget = full.settings.budget
    return max(full.kind.score(evidence).values.get("false_alarms", 0) - budget, 0) if budget else 0


def _is_better(full: Model, trial: _Trial, other: _Trial, by: float = 0) -> bool:
    """Keeping to a budget for false alarms comes before accuracy."""
    rows = trial.evidence.answers.index.intersection(other.evidence.answers.index)
    own, others, usual = (each.evidence.of(rows) for each in (trial, other, full))
    losses = [full.kind.loss(each.answers, usual.answers) for each in (own, others)]
    return (_excess_alarms(full, own), losses[0]) < (_excess_alarms(full, others), (1 - by) * losses[1])


def _with_ever_fewer_inputs(some: Dataset, model: Model) -> Iterator["_Trials"]:
    """With all the inputs, and then with the more important half, for as long as they crowd out the trees."""
    yield (trials := _Trials(some, model, []))
    voices = some.where(had_a_say(some))
    if trials.least.load <= _CROWDED or voices.rows.empty:
        return
    X, y, _ = model.to_learn_from(voices)
    importances = model.unfitted(_MOST_VOTERS).fit(X, y).feature_importances_
    ranked = list(model.chain.by_input(importances).sort_values(ascending=False, kind="stable").index)
    kept = len(ranked)
    while trials.least.load > _CROWDED and (kept := kept // 2) >= _FEWEST_INPUTS:
        load, trials = trials.least.load, _Trials(some, model, sorted(ranked[kept:]))
        if _EASED * load < trials.least.load and load <= 1:
            return
        yield trials


class _Trials:
    """Trials with one set of inputs."""

    def __init__(self, some: Dataset, model: Model, dropped: list[str]) -> None:
        settings = model.settings
        thrifty = {name: each for name, each in model.kind.thrifty().items() if not getattr(settings, name)}
        stump = Shrunk(
            budget=settings.device.budget,
            trees=1,
            leaves=2,
            parameters=thrifty,
            dropped=dropped,
            chosen_on=len(model.trained),
        )
        self.some, self.stump, self.full, self.model = some, stump, model, cut_down(some, model, stump)
        self.learned = self.model.to_learn_from(some.training)
        self.judged = self.model.evidence_rows(some)
        self.model = watching(some, grown(some, self.model, self.learned).judged_on(self.judged, some))
        self.floors = {each: written(some, self.model, each) for each in _profiles(model)}
        self.least = min(self.floors.values(), key=lambda each: each.load)
        self.floors = {name: each for name, each in self.floors.items() if each.load <= 1}

    def best(self, most_trees: int) -> _Trial | None:
        if not self.floors:
            return None
        # Trees whose leaves name one class agree too readily for a margin to hold back false alarms.
        votings = [self.stump.parameters, {}] if self.full.settings.budget else [self.stump.parameters]
        found = None
        for parameters in votings:
            trial = self._best_with(parameters, most_trees)
            found = trial if trial and (not found or _is_better(self.full, trial, found)) else found
        return found

    def _best_with(self, usual: dict[str, Any], most_trees: int) -> _Trial | None:
        wider, total, best, misses = usual | self._wider_splits(), 2.0**14, None, 0
        for trees in _tree_counts(most_trees):
            if not (sized := self._sized(trees, total / trees, wider)):
                continue
            total, trial = leaves_of(sized) * trees, self._tried(sized)
            if self._beats(trial, best):
                best, misses = trial, 0
            elif best:
                misses += 1
            if misses == 2 or leaves_of(sized) < 0.9 * trial.shrunk.leaves:  # the trees are whole already
                break
        if best and wider != usual and (sized := self._sized(best.shrunk.trees, best.shrunk.leaves, usual)):
            trial = self._tried(sized)
            if not (overspends(self.full, trial.evidence) or _is_better(self.full, best, trial)):
                return trial  # a tie goes to the splits that training chose
        return best

    def _beats(self, trial: _Trial, best: _Trial | None) -> bool:
        return not overspends(self.full, trial.evidence) and (not best or _is_better(self.full, trial, best))

    def _wider_splits(self) -> dict[str, Any]:
        if self.model.settings.max_features:
            return {}
        available = self.learned.X.shape[1]
        own = how_many(self.model.forest.max_features, available)
        wider = min(_WIDER_SPLITS * own, _WIDEST, available)
        return {"max_features": wider} if wider > own else {}

    def _grown(self, shrunk: Shrunk, trees: int) -> Model:
        return grown(self.some, replace(self.model, shrunk=shrunk), self.learned, trees)

    def _tried(self, sized: Model) -> _Trial:
        """Each row is answered by as many trees as would be shipped."""
        shrunk = sized.shrunk
        assert shrunk
        model = self._grown(shrunk, self.some.folds * min(shrunk.trees, _MOST_VOTERS))
        return _Trial(shrunk, model.judged_on(self.judged).evidence)

    def _sized(self, trees: int, leaves: float, parameters: dict[str, Any]) -> Model | None:
        """With as many leaves as fit, from a first guess."""
        fitting, most = None, self.model.settings.max_leaf_nodes or 2**30
        for caution in _CAUTIONS:
            wanted = {"trees": trees, "leaves": int(np.clip(leaves, 2, most)), "parameters": parameters}
            model = self._grown(self.stump.model_copy(update=wanted), trees)
            files = [written(self.some, model, each) for each in self.floors]
            room = max(_room(each.gates, self.floors[each.profile].gates) for each in files)
            if room >= 1 and (not fitting or leaves_of(model) > leaves_of(fitting)):
                fitting = model
            if room >= 1 and (room < 1.05 or leaves_of(model) < leaves / 2):
                break
            factor = min((_CAUTIONS[0] if fitting else caution) * room, 8)
            leaves = (leaves_of(model) if room < 1 else leaves) * factor
            if leaves < min(trees, _FEWEST_LEAVES):  # fewer trees will do better
                break
        return fitting


def _profiles(model: Model) -> list[str]:
    """Only those that could hold the most leaves: the quickest against latency, and else the smallest."""
    device = model.settings.device
    allowed = device_profiles(device)
    quickest = [allowed[0]] if device.max_latency_ms or device.profile else []
    return quickest + (
        ["compact"] if "compact" in allowed[1:] and (device.max_size_mb or device.max_memory_mb) else []
    )


def _tree_counts(most: int) -> list[int]:
    return list(dict.fromkeys(max(round(most * _FEWER_TREES**step), 1) for step in range(20)))


def _room(gates: list[Gate], floors: list[Gate]) -> float:
    """By about what factor the leaves may grow. The `floors` are the costs without any."""
    rooms = []
    for gate, floor in zip(gates, floors, strict=True):
        aim, figure = _AIMS[gate.code] * (gate.before or 0), gate.after or 0
        fixed = min(floor.after or 0, 0.99 * aim, 0.99 * figure)
        power = 2 if gate.code == Check.DEVICE_LATENCY else 1  # time grows far more slowly than the leaves do
        rooms.append(((aim - fixed) / (figure - fixed)) ** power)
    return min(rooms)


def cut_down(dataset: Dataset, model: Model, shrunk: Shrunk) -> Model:
    if not shrunk.dropped:
        return replace(model, shrunk=shrunk)
    training, names = dataset.training, set(model.chain.inputs.input_names) - set(shrunk.dropped)
    kept = training.inputs[[name for name in training.inputs if name in names]]
    how = training_of(model.settings, training, model.labels)
    chain = Chain.fit(kept, how).enriched(
        kept, how._replace(relations=tuple(model.chosen.get("relations", ())))
    )
    return replace(model, shrunk=shrunk, chain=chain)

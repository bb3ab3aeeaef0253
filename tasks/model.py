"""A model is a chain of stages and a forest."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from regrow.forests.detail import FINE, USUAL, Detail
from regrow.forests.folds import Folds
from regrow.kinds.base import Examples, Kind
from regrow.kinds.registry import kind_of
from regrow.preprocessing.labels import healthy_label
from regrow.rules.chance import stretches
from regrow.rules.folds import has_one_group, judging_folds
from regrow.schemas.dataset import Dataset, Evidence
from regrow.schemas.facts import Answering
from regrow.schemas.manifest import Manifest, Method, Shrunk
from regrow.schemas.settings import Recipe, Settings
from regrow.stages.base import Training
from regrow.stages.chain import Chain
from regrow.stages.history import cut_short
from regrow.store.versions import pack, unpack

_STAGES = "stages"  # among the forest's arrays
_JUDGES_A_FOLD = 10  # fewer trees than this say little of a forest, unless it is itself as small
_JUDGES_WHEN_SHRUNK = 20  # its trees are cheap, and its cost should be measured by as many as judge the r
_NODES_A_NOVELTY_NUMBER = 6  # in a shrunk model; about a tenth of the file


@dataclass(frozen=True)
class Model:
    settings: Settings
    chain: Chain
    forest: Any  # with any trees that only judge
    labels: list[str]
    method: Method
    trained: np.ndarray  # row ids, in the order that the forest met them
    chosen: dict[str, Any]  # parameters that training chose
    chosen_on: int  # how many rows there were then
    answering: Answering = field(default_factory=Answering)
    evidence: Evidence = field(default_factory=lambda: Evidence(pd.DataFrame()))
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    diagnosis: str = ""
    shrunk: Shrunk | None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.settings)

    @property
    def trees(self) -> int:
        return self.shrunk.trees if self.shrunk else self.settings.n_estimators

    @property
    def shipped(self) -> Any:
        return self.forest.first_trees(self.trees)

    @property
    def novelty_detail(self) -> Detail:
        if not self.shrunk:
            return USUAL if self.settings.device.has_budget else FINE
        return USUAL._replace(nodes_a_number=_NODES_A_NOVELTY_NUMBER * self.forest.n_estimators // self.trees)

    def unfitted(self, trees: int | None = None) -> Any:
        """By default, a forest too small to judge itself has more trees, which are not shipped."""
        settings, judges = self.settings, _JUDGES_WHEN_SHRUNK if self.shrunk else _JUDGES_A_FOLD
        trees = trees or max(self.trees, settings.folds * min(self.trees, judges))
        parameters = _parameters(self.chosen, self.shrunk)
        return new_forest(settings, self.chain, n_jobs=settings.n_jobs, n_estimators=trees, **parameters)

    def evidence_rows(self, dataset: Dataset) -> Examples:
        """Rows with a say in the choice of inputs would flatter it, and judge only a class with no others."""
        labels, judging = dataset.rows["label"], dataset.rows["is_evidence"]
        if self.shrunk and self.shrunk.dropped:
            fair = judging & ~had_a_say(dataset)
            judging = fair | (judging & ~labels.isin(labels[fair].unique()))
        return self.to_judge_by(dataset.where(judging))

    def examples(self, dataset: Dataset) -> Examples:
        return self._examples(dataset, self.chain.transform(dataset.sent))

    def to_learn_from(self, dataset: Dataset) -> Examples:
        """Some windows are cut short, as a device's are after a start or a gap."""
        return self._examples(dataset, self.chain.transform(cut_short(dataset.sent, dataset.rows.index)))

    def to_judge_by(self, dataset: Dataset) -> Examples:
        folds = dataset.rows["fold"].to_numpy()
        return self._examples(dataset, self.chain.transform_out_of_fold(dataset.sent, folds))

    def _examples(self, dataset: Dataset, X: np.ndarray) -> Examples:
        return Examples(X, self.kind.coded(dataset.rows["target"], self.labels), dataset.rows)

    def judged_on(self, examples: Examples, dataset: Dataset | None = None) -> Self:
        """Calibrated, and with its evidence. Given the whole `dataset`, it also gets its monitor."""
        rows, monitor = examples.rows, None
        settings = self.settings.model_copy(update={"n_estimators": self.trees})
        if dataset:
            monitor, alarms = self.kind.monitor(dataset, self.chain.inputs, self.labels, settings)
        answers, answering = self.kind.judge(self.forest, examples, self.labels, settings, bool(monitor))
        answering.monitor = monitor
        if monitor:
            answers["unknown"] |= answers.index.isin(alarms)
        alone = has_one_group(rows) | bool(settings.lags)
        runs = stretches(
            self.kind.errors(answers),
            rows["label"],
            np.where(alone, rows["recording"].to_numpy(np.uint64), rows["group"]),
        )
        is_grouped = (settings.group or settings.signal.column) and not settings.lags
        lone = rows.loc[alone, "label"].unique() if is_grouped else []
        voters = self.forest.n_estimators // settings.folds if (rows["fold"] >= 0).any() else 0
        evidence = Evidence(
            answers.assign(fold=rows["fold"], stretch=runs),
            self.labels,
            voters,
            answering.healthy,
            list(lone),
        )
        return replace(
            self,
            evidence=evidence,
            answering=self.answering.model_copy(
                update={name: getattr(answering, name) for name in answering.model_fields_set}
            ),
        )


def training_of(settings: Settings, dataset: Dataset, labels: list[str]) -> Training:
    """What the stages may know of these rows."""
    kind, healthy = kind_of(settings), healthy_label(labels, settings.normal)
    return Training(
        settings,
        kind.coded(dataset.rows["target"], labels),
        {},
        kind.nearest_values,
        kind.one_hot,
        dataset.span,
        dataset.rows["fold"].to_numpy(),
        None if healthy is None else labels.index(healthy),
        later=tuple(dataset.columns.later),
    )


def folds_of(dataset: Dataset) -> Folds:
    return Folds(dataset.folds, dataset.rows["left_out"].to_numpy())


def had_a_say(dataset: Dataset) -> pd.Series:
    """The rows on which inputs are chosen."""
    return dataset.rows["fold"] >= judging_folds(dataset.folds)


def _parameters(chosen: dict[str, Any], shrunk: Shrunk | None) -> dict[str, Any]:
    return chosen | ({"max_leaf_nodes": shrunk.leaves, **shrunk.parameters} if shrunk else {})


def new_forest(recipe: Recipe, chain: Chain, **parameters: Any) -> Any:
    texts = {each.name for each in chain.inputs.text_inputs}
    coded = [place for place, name in enumerate(chain.sources) if name in texts]
    return kind_of(recipe).new_forest(recipe, categorical_features=coded, **parameters)


def forest_file(model: Model) -> bytes:
    stages = np.frombuffer(model.chain.saved_with_the_forest().encode(), np.uint8)
    return pack(model.forest.to_arrays() | {_STAGES: stages})


def stored_model(manifest: Manifest, content: bytes, n_jobs: int) -> tuple[Chain, Any]:
    """From the version's forest file, with the trees that only judge."""
    arrays = unpack(content)
    chain = Chain.of(manifest, arrays[_STAGES].tobytes().decode() if _STAGES in arrays else "{}")
    parameters = _parameters(manifest.forest, manifest.shrunk)
    forest = new_forest(manifest.settings, chain, n_jobs=n_jobs, **parameters).restore(arrays)
    return chain, forest.set_params(n_estimators=len(forest.trees_.starts) - 1)

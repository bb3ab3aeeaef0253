"""What the pipeline asks of a kind of forest.

A kind imports its forest only when asked for one, so that `predict` never waits for numba.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from regrow.errors import InputError
from regrow.examination.familiarity import Surroundings
from regrow.examination.findings import Finding
from regrow.schemas.dataset import Dataset, Evidence
from regrow.schemas.facts import Answering, Inputs, Monitor
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import ForestSettings, Recipe, Settings
from regrow.schemas.verdict import Gate, Score, Trade
from regrow.stages.chain import Chain
from regrow.wording import listed

if TYPE_CHECKING:
    from regrow.export.graph import Graph

Outputs = dict[str, np.ndarray]  # of an ONNX file, by name


class Examples(NamedTuple):
    """Rows as a forest takes them, beside their entries in the `Dataset`."""

    X: np.ndarray
    y: np.ndarray
    rows: pd.DataFrame


class Review(NamedTuple):
    """What a kind has to say of a forest that has just been trained."""

    chosen: dict[str, Any]  # parameters that the forest chose for itself
    notices: list[str]
    diagnosis: str = ""


class Kind(ABC):
    predicts: ClassVar[str]  # a folder may change between kinds that predict the same
    increments: ClassVar[bool] = False  # whether the forest has `partial_fit`
    forecasts: ClassVar[bool] = False  # whether the target's past can be an input
    tries_relations: ClassVar[bool] = False  # under `relations = "auto"`
    nearest_values: ClassVar[bool] = False  # these two are as in `stages.base.Training`
    one_hot: ClassVar[bool] = False
    evidence_factor: ClassVar[int] = 1  # times `holdout_max_per_class`
    # Those of `ForestSettings` that apply to it.
    settings: ClassVar[frozenset[str]] = frozenset(
        {"n_estimators", "max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features", "random_state"}
    )

    # The forest.

    @abstractmethod
    def estimator(self) -> Any:
        """The unfitted forest, with its defaults."""

    def parameters(self, recipe: Recipe) -> dict[str, Any]:
        """The settings as the forest's parameters."""
        return recipe.model_dump(include=set(ForestSettings.model_fields), exclude_none=True)

    def new_forest(self, recipe: Recipe, **more: Any) -> Any:
        """Parameters that the forest does not have are passed over."""
        forest = self.estimator()
        accepted, given = forest.get_params(), self.parameters(recipe) | more
        return forest.set_params(**{name: value for name, value in given.items() if name in accepted})

    def check(self, recipe: Recipe) -> None:
        """Refuse, before any work is done, what the forest would ignore or the export could not write."""
        chosen = recipe.model_dump(include=set(ForestSettings.model_fields), exclude_defaults=True)
        if strangers := [name for name in chosen if name not in self.settings]:
            raise InputError(
                f"The setting {listed(strangers)} does not apply to the kind {recipe.kind}. Remove it."
            )

    def bounds(self, forest: Any, examples: Examples) -> Review:
        """Parameters that keep the forest small enough to ship."""
        return Review({}, [])

    def lightened(self, forest: Any, training: Examples) -> tuple[Any, Review]:
        """A smaller forest that answers as well, if there is one."""
        return forest, Review({}, [])

    def thrifty(self) -> dict[str, Any]:
        """Parameters that make the most of a small file."""
        return {}

    def review(self, forest: Any, training: Examples, judged: Examples, names: list[str]) -> Review:
        """`names` has the input behind each feature."""
        return Review({}, [])

    def watching(
        self, answering: Answering, forest: Any, chain: Chain, dataset: Dataset, labels: list[str]
    ) -> Answering:
        """With what a device needs to tell that its sensors have failed."""
        return answering

    def to_onnx(
        self, graph: "Graph", forest: Any, chain: Chain, profile: str, labels: list[str], answering: Answering
    ) -> None:
        from regrow.export.convert import add_estimator

        add_estimator(graph, forest, chain.to_onnx(graph).features, profile)

    @abstractmethod
    def agrees(
        self, forest: Any, examples: Examples, labels: list[str], answering: Answering, outputs: Outputs
    ) -> np.ndarray:
        """For each row, whether the ONNX file answered as its forest does."""

    # The target.

    @abstractmethod
    def text_columns(self, recipe: Recipe) -> list[str]:
        """The target, if it is to be read as text even where it holds numbers."""

    @abstractmethod
    def entries(self, cells: pd.Series) -> dict[str, Any]:
        """The ledger's `label` and `value` for the target's cells."""

    @abstractmethod
    def check_targets(self, cells: pd.Series, known: set[str], settings: Settings, file: str) -> None:
        """Refuse a file whose target this kind cannot learn."""

    @abstractmethod
    def check_learnable(self, classes: pd.Series, settings: Settings) -> None:
        """Refuse to train on rows that leave nothing to learn."""

    @abstractmethod
    def targets(self, rows: pd.DataFrame, classes: pd.Series) -> pd.Series:
        """What is to be predicted for these rows of the ledger."""

    @abstractmethod
    def labels(self, targets: pd.Series, known: list[str]) -> list[str]:
        """The forest's classes, if it has any: the known ones in their order, then the new."""

    @abstractmethod
    def coded(self, targets: pd.Series, labels: list[str]) -> np.ndarray:
        """The targets as the forest takes them."""

    @abstractmethod
    def leak(self, cells: pd.Series, y: np.ndarray, labels: list[str]) -> str | None:
        """What a column gives away on its own, if anything."""

    # Evidence and verdicts.

    @abstractmethod
    def judge(
        self, forest: Any, examples: Examples, labels: list[str], settings: Settings, monitored: bool
    ) -> tuple[pd.DataFrame, Answering]:
        """Calibrate the forest on these rows' out-of-fold answers, and give them, as in `Evidence`."""

    def monitor(
        self, dataset: Dataset, inputs: Inputs, labels: list[str], settings: Settings
    ) -> tuple[Monitor | None, pd.Index]:
        """What healthy rows are like, and those of them for which it would have raised an alarm."""
        return None, dataset.rows.index[:0]

    @abstractmethod
    def on_arrival(self, outputs: Outputs, actual: pd.Series, manifest: Manifest) -> pd.DataFrame:
        """The same from a published file, for those of the rows that it could have got right."""

    @abstractmethod
    def errors(self, answers: pd.DataFrame) -> np.ndarray:
        """How far off each answer is, by which stretches are found and files compared."""

    def loss(self, answers: pd.DataFrame, full: pd.DataFrame) -> float:
        """One figure to compare smaller models by. `full` has the full one's answers for the same rows."""
        return float(np.mean(self.errors(answers) ** 2))

    @abstractmethod
    def score(self, evidence: Evidence) -> Score: ...

    @abstractmethod
    def first_gates(self, evidence: Evidence) -> list[Gate]: ...

    @abstractmethod
    def gates(
        self,
        before: Evidence,
        after: Evidence,
        arrivals: Evidence,
        settings: Settings,
        overlaps: Collection[tuple[str, str]],
    ) -> list[Gate]:
        """`arrivals` has the published version's answers for the new rows."""

    def trades(self, before: Evidence | None, after: Evidence, failures: list[Gate]) -> list[Trade]:
        return []

    def stored(self, before: Evidence | None, after: Evidence, overruled: list[Gate]) -> pd.DataFrame:
        """The answers to keep with a version."""
        return after.answers

    def weak_classes(self, evidence: Evidence) -> tuple[list[str], list[str]]:
        """Those not learned, and those unproven."""
        return [], []

    @abstractmethod
    def bands(self, targets: pd.Series, evidence: Evidence) -> np.ndarray:
        """A number for each target, which like targets share."""

    @abstractmethod
    def dispute(
        self, around: Surroundings, evidence: pd.DataFrame, earlier: pd.DataFrame, settings: Settings
    ) -> tuple[Finding | None, pd.Series]:
        """Whether a file's targets are to be doubted, and which of its rows are.

        `earlier` has the `actual` target of the rows that small files have brought lately, and whether each
        was `doubted`.
        """

    # Answers for users.

    @abstractmethod
    def predictions(self, outputs: Outputs, manifest: Manifest, actual: np.ndarray | None) -> dict[str, Any]:
        """The columns that `predict` adds. `actual` is the target as numbers, where a file has it."""

    @abstractmethod
    def differ(self, before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
        """For which rows two versions' `predictions` differ in a way that a user would act on."""

    @abstractmethod
    def actual(self, raw: pd.DataFrame, manifest: Manifest) -> pd.Series:
        """A labelled file's targets, with NaN for none."""

    @abstractmethod
    def evaluation(self, answers: pd.DataFrame, manifest: Manifest) -> dict[str, Any]:
        """What `evaluate` reports, from `predict`'s columns, the `actual` targets and any `seconds`."""

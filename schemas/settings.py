"""The settings in regrow.toml."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from regrow.files import checksum
from regrow.tables.options import ReadOptions
from regrow.urls import is_url, spells_a_secret

_MOST_FOLDS = 20
MOST_HISTORY = 256
# What a table of windows has besides its features: a digest of the recording, and what is wrong with it.
RECORDING, FLAW = WINDOW_COLUMNS = "(recording)", "(flaw)"

Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


def setting(default: Any, description: str) -> Any:
    return Field(default, description=description)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Roles(Section):
    """What the rows mean. These are fixed when a model folder takes its first rows."""

    target: str = Field(description="The column to predict.")
    group: str | None = setting(None, "Rows that share a value here share a fold.")
    time: str | None = setting(None, "Orders the rows, and tells them apart.")
    id: str | None = setting(None, "A column of unique ids, which identify rows across files.")
    horizon: Count = setting(1, "With lags: how many steps ahead to forecast.")

    @property
    def role_columns(self) -> list[str]:
        return [name for name in (self.target, self.group, self.time, self.id) if name]


class DataSettings(Section):
    """How cells become features."""

    ignore: list[str] = setting([], "Columns that are not features.")
    keep: list[str] = setting([], "Columns to use although they look like identifiers, or came later.")
    rename: dict[str, str] = setting({}, 'Columns that have a new name, as in {TT101 = "bearing_temp"}.')
    text: list[str] = setting([], "Columns of numbers that are really category codes.")
    labels: dict[str, str] = setting({}, 'Labels to rename or merge, as in {review = "refuse"}.')
    missing: Literal["quarantine", "fill"] = setting("quarantine", 'Rows with gaps: "quarantine" or "fill".')
    missing_markers: list[Annotated[float | str, Field(union_mode="left_to_right")]] = setting(
        [], 'Numbers or words that stand for a missing reading, as in [-200, "I/O Timeout"].'
    )
    decimals: dict[str, Annotated[int, Field(ge=-12, le=15)]] = setting(
        {}, "Decimal places to round a column to, as in {speed = 1}."
    )
    binning: Literal["quantile", "uniform"] | None = setting(
        None, 'Bin every continuous column: "quantile" or "uniform".'
    )
    bin_count: Annotated[int, Field(ge=2, le=256)] = setting(4, "Bins a column, where columns are binned.")
    bins: dict[str, Annotated[list[float], Field(min_length=1)]] = setting(
        {}, "Your own bin edges, as in {age = [30, 50]}."
    )
    lags: Count | None = setting(None, "Forecast from this many past values of the target.")
    input_lags: Count = setting(2, "With lags: how many past values of each other column to use.")
    history: Annotated[int, Field(ge=1, le=MOST_HISTORY)] = setting(
        1, "Judge each row together with those before it, this many in all."
    )
    relations: bool | Literal["auto"] = setting(
        "auto", 'Learn how the sensors move together: true, false, or "auto" where that helps.'
    )
    eliminate: bool = setting(False, "Drop features by backward elimination at each full training.")


class ForestSettings(Section):
    """Passed to the estimator under the same names. What is unset takes the estimator's default."""

    n_estimators: Count = setting(100, "Trees in the forest.")
    max_depth: Count | None = setting(None, "The deepest a tree may grow.")
    max_leaf_nodes: Annotated[int, Field(ge=2)] | None = setting(
        None, "The most leaves that a tree may have."
    )
    min_samples_leaf: Count | None = setting(None, "The fewest rows in a leaf. Unset, it is chosen.")
    max_features: Count | Share | Literal["sqrt", "log2"] | None = setting(
        None, "Features tried at a split. Unset, it is chosen on out-of-bag error."
    )
    class_weight: Literal["balanced", "none"] = setting(
        "balanced", '"balanced" keeps common classes from drowning rare ones; or "none".'
    )
    random_state: Annotated[int, Field(ge=0, lt=2**32)] = setting(0, "The seed.")
    replay_ratio: Share = setting(0.3, "extra-trees: the share of each class kept for replay.")
    replay_min_per_class: Count = setting(500, "extra-trees: the fewest replay rows of a class.")
    replay_max_per_class: Count = setting(10_000, "extra-trees: the most replay rows of a class.")
    entropy_threshold: Annotated[float, Field(ge=0)] | None = setting(
        None, "extra-trees: the entropy, in bits, past which an increment grows a leaf."
    )
    majority_share: Share | None = setting(None, "extra-trees: stop splitting at this purity.")
    criterion: Literal["entropy", "gain_ratio"] | None = setting(None, 'id3: "entropy" or "gain_ratio".')
    many_way: bool | None = setting(None, "id3: true gives each value of a column its own branch.")
    features_per_tree: Count | Share | None = setting(None, "id3: the columns that each tree may use.")
    max_samples: Count | Share | None = setting(None, "id3 and nonlinear: the rows that each tree draws.")
    voting: Literal["soft", "hard"] | None = setting(
        None, 'extra-trees and id3: "soft" averages shares; "hard" counts winners.'
    )
    threshold_splits: bool | None = setting(None, "id3: false bins continuous columns instead.")
    leaf_model: Literal["ridge", "linear", "mlp", "gaussian-process", "neighbours"] | None = setting(
        None, 'nonlinear: "ridge", "linear" or "mlp".'
    )
    split: Literal["auto", "residual", "variance", "oblique", "soft"] | None = setting(
        None, 'nonlinear: "residual", "variance", "oblique" or "soft". Unset or "auto", it is chosen.'
    )
    softness: Annotated[float, Field(ge=0, le=1)] | None = setting(
        None, "nonlinear: the share of a soft tree's answer that trees start from. Unset, it is chosen."
    )
    alpha: Positive | None = setting(None, "nonlinear: the ridge penalty. Unset, it is chosen.")


class AlarmSettings(Section):
    normal: str | None = setting(
        None, "The healthy label. It makes `false_alarm_rate` a budget for its rows."
    )
    alarm_after: Count = setting(1, "An alarm needs a fault, or unknown, on this many rows running.")


class Recipe(AlarmSettings, ForestSettings, DataSettings, Roles):
    """Everything that shapes a model. A change to any of it calls for a full retrain."""

    kind: str = setting("extra-trees", 'The forest: "extra-trees", "nonlinear" or "id3".')


class GateSettings(Section):
    retention: Share = setting(0.98, "Accuracy on old classes, as a share of the published version's.")
    accuracy_floor: Share | None = setting(None, "The least accuracy on old classes, whatever it was before.")
    recall_drop: Share = setting(0.05, "How far an old class's recall may fall from the published version's.")
    recall_drop_from_best: Share = setting(0.10, "How far it may fall from its best version's.")
    new_class_recall: Share = setting(0.5, "The least recall of a new class.")
    error_rise: Annotated[float, Field(ge=0)] = setting(0.02, "Regression: how far the error may rise.")
    earlier_error_rise: Annotated[float, Field(ge=0)] = setting(
        0.25, "Regression by time: the same, on the rows from before a batch."
    )


class DeviceSettings(Section):
    runtime: Annotated[str, Field(pattern=r"^\d+\.\d+(\.\d+)?$")] = setting(
        "1.16", "The oldest onnxruntime on your devices."
    )
    profile: str | None = setting(None, "The ONNX encoding. Unset, the first that fits the budgets.")
    max_size_mb: Positive | None = setting(None, "Budget for the file.")
    max_memory_mb: Positive | None = setting(None, "Budget for memory after loading.")
    max_latency_ms: Positive | None = setting(None, "Budget for one row on one thread of this machine.")
    ship_to: str | None = setting(None, "A folder or fsspec URL that gets every publish and rollback.")
    name: str | None = setting(None, "The model's name there. Unset, the model folder's name.")

    @property
    def budget(self) -> dict[str, Any]:
        """All that decides how large a model may be."""
        return self.model_dump(exclude={"ship_to", "name"}, exclude_none=True)

    @property
    def has_budget(self) -> bool:
        return bool(self.max_size_mb or self.max_memory_mb or self.max_latency_ms)


class SignalSettings(Section):
    column: str | None = setting(
        None, "The column that names each row's recording. Fixed once there are rows."
    )
    window: Annotated[int, Field(ge=64, le=2**17)] | None = setting(
        None, "Samples in a window. Unset, it is chosen. Fixed once there are rows."
    )
    speed: str | None = setting(None, "The column of shaft speeds, in rpm. Fixed once there are rows.")
    rate: Positive | None = setting(None, "Samples a second, for recordings that do not say.")
    channels: list[str] = setting([], 'The variables, columns or channels to read, as in ["*_DE_time"].')


class SourceSettings(Section):
    url: str | None = setting(
        None, "A database or remote files, read along with the inbox. ${NAME} is a variable."
    )
    query: str | None = setting(None, "For a database: the SELECT that gives the labelled rows.")

    @field_validator("url")
    @classmethod
    def _without_secrets(cls, url: str | None) -> str | None:
        if url and not is_url(url):
            raise ValueError("it must be a URL, such as sqlite:////data/plant.db or s3://bucket/labelled/")
        if url and spells_a_secret(url):
            raise ValueError("put its password or token in an environment variable, and write ${NAME} here")
        return url


class Settings(Recipe):
    holdout_share: Annotated[float, Field(gt=0, le=0.5)] = setting(0.2, "A fold's share of the rows.")
    holdout_max_per_class: Count = setting(3000, "The most rows of a class that are scored.")
    min_class_rows: Annotated[int, Field(ge=3)] = setting(
        10, "A new label waits until it has this many rows."
    )
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] = setting(
        0.01, "The share of known rows that may be unknown; with `normal`, of healthy rows that may alarm."
    )
    coverage: Annotated[float, Field(gt=0, lt=1)] = setting(
        0.9, "Regression: what the intervals should cover."
    )
    approval: bool = setting(False, "A candidate that passes its gates waits for `regrow promote`.")
    keep_versions: Annotated[int, Field(ge=2)] = setting(50, "Older versions are deleted; rows never are.")
    n_jobs: Count | Literal[-1] = setting(-1, "Threads; -1 uses every core.")

    gates: GateSettings = GateSettings()
    device: DeviceSettings = DeviceSettings()
    files: ReadOptions = ReadOptions()
    signal: SignalSettings = SignalSettings()
    source: SourceSettings = SourceSettings()

    @property
    def role_columns(self) -> list[str]:
        return [*super().role_columns, *([self.signal.column, *WINDOW_COLUMNS] if self.signal.column else [])]

    @property
    def folds(self) -> int:
        return min(round(1 / self.holdout_share), _MOST_FOLDS)

    @property
    def budget(self) -> float | None:
        return self.false_alarm_rate if self.normal else None

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.model_dump(include=set(Recipe.model_fields)))

    @property
    def roles(self) -> Roles:
        return Roles(**self.model_dump(include=set(Roles.model_fields)))


def fingerprint(settings: Recipe) -> str:
    """Changes with any setting that could change a verdict. Defaults are left out, so new ones do not."""
    housekeeping: Any = {"n_jobs": True, "keep_versions": True, "source": True, "device": {"ship_to", "name"}}
    chosen = settings.model_dump(exclude_defaults=True, exclude=housekeeping)
    return checksum(
        json.dumps({key: value for key, value in chosen.items() if value != {}}, sort_keys=True).encode()
    )


def differences(before: Recipe, after: Recipe) -> list[str]:
    return [name for name in Recipe.model_fields if getattr(before, name) != getattr(after, name)]

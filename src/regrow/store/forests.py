"""An estimator from settings, or from a stored version."""

from typing import Any

import regrow
from regrow.schemas.facts import Encoding, TextInput
from regrow.schemas.manifest import Manifest
from regrow.schemas.settings import ForestSettings, Recipe
from regrow.store.arrays import unpack
from regrow.store.folder import ModelFolder

_CLASSES = {
    "extra-trees": "IncrementalExtraTreesClassifier",
    "id3": "ID3ForestClassifier",
    "nonlinear": "NonlinearForestRegressor",
}


def new_forest(recipe: Recipe, encoding: Encoding | None, n_jobs: int) -> Any:
    forest = getattr(regrow, _CLASSES[recipe.kind])(n_jobs=n_jobs)
    chosen = recipe.model_dump(include=set(ForestSettings.model_fields), exclude_none=True)
    chosen["class_weight"] = None if recipe.class_weight == "none" else recipe.class_weight
    if recipe.leaf_model:
        chosen["leaf_model"] = _leaf_model(recipe.leaf_model)
    if encoding:
        inputs = encoding.feature_inputs
        chosen["categorical_features"] = [
            place for place, each in enumerate(inputs) if isinstance(each, TextInput)
        ]
    accepted = forest.get_params()
    return forest.set_params(**{name: value for name, value in chosen.items() if name in accepted})


def published_forest(folder: ModelFolder, manifest: Manifest, n_jobs: int) -> Any:
    forest = new_forest(manifest.settings, manifest, n_jobs).set_params(**manifest.forest)
    return forest.restore(unpack(folder.read("forest.npz.zst", manifest.version)))


def _leaf_model(name: str) -> Any:
    if name in ("ridge", "linear"):
        return name
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.neural_network import MLPRegressor

    return {
        "mlp": MLPRegressor(hidden_layer_sizes=(8,), solver="lbfgs", alpha=0.1, max_iter=100),
        "gaussian-process": GaussianProcessRegressor(),
        "neighbours": KNeighborsRegressor(weights="distance"),
    }[name]

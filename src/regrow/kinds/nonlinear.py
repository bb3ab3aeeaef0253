"""The regression forest, with a model in each leaf."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from regrow.kinds.base import Examples, Review
from regrow.kinds.quantities import Regressor
from regrow.schemas.settings import Recipe
from regrow.stages.lags import column_behind
from regrow.wording import listed, shortened


class Nonlinear(Regressor):
    one_hot = True
    settings = Regressor.settings | {"leaf_model", "split", "softness", "alpha"}

    def estimator(self) -> Any:
        from regrow.forests.nonlinear.regressor import NonlinearForestRegressor

        return NonlinearForestRegressor()

    def parameters(self, recipe: Recipe) -> dict[str, Any]:
        return super().parameters(recipe) | {"leaf_model": _leaf_model(recipe.leaf_model or "ridge")}

    def new_forest(self, recipe: Recipe, **more: Any) -> Any:
        """A version that names no `split` among its choices had no soft trees, so its refit has none."""
        if "alpha" in more and not recipe.split:
            more = {"split": "residual"} | more
        return super().new_forest(recipe, **more)

    def check(self, recipe: Recipe) -> None:
        from regrow.export.regression import check_exportable

        super().check(recipe)
        check_exportable(self.new_forest(recipe))

    def review(self, forest: Any, training: Examples, judged: Examples, names: list[str]) -> Review:
        from regrow.forests.nonlinear.scaling import tamed

        chosen = forest.chosen_params_
        notices, columns = (
            [],
            [column_behind(name) or name for name in names],
        )  # a column's lags always repeat
        pairs = forest.collinear_pairs_
        if twins := [
            f"{names[i]!r} and {names[j]!r} ({r:.3f})" for i, j, r in pairs if columns[i] != columns[j]
        ]:
            notices.append(f"Columns that nearly repeat each other: {shortened(twins)}.")
        if len(wild := np.unique(training.y[tamed(training.y) != training.y])):
            notices.append(
                f"The target has values far from all the rest, {listed(wild.tolist(), 4)}, which training "
                "tones down. If they mean no reading, put them in the setting `missing_markers`."
            )
        return Review(chosen, notices, _diagnosis(forest, training, judged))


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


def _diagnosis(forest: Any, training: Examples, judged: Examples) -> str:
    """On one fold's rows, by that fold's trees."""
    from regrow.forests.nonlinear.diagnosis import diagnose_residuals

    fold = next(iter(judged.rows["fold"].mode()), 0)
    unseen = (judged.rows["fold"] == fold).to_numpy()
    seen = ~training.rows.index.isin(judged.rows.index[unseen]) & (
        (training.rows["fold"] != fold) | (fold < 0)
    )
    trees: Any = SimpleNamespace(
        feature_importances_=forest.feature_importances_,
        predict=lambda X: forest.predict_out_of_fold(X, np.full(len(X), fold))[0],
    )
    found = diagnose_residuals(trees, training.X[seen], training.y[seen], judged.X[unseen], judged.y[unseen])
    if not found.enough_rows:
        return "There are too few rows in a fold to look for structure in the residuals."
    if not found.plain_leaves_structure:
        return "A plain forest leaves no clear structure in its residuals here."
    left = (
        "These leaves removed it."
        if found.structure_removed
        else f"With these leaves {found.remaining_structure:.0%} remains."
    )
    return (
        f"Structure in its residuals makes up {found.plain_structure:.0%} of a plain forest's error. {left}"
    )

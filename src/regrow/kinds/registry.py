"""Every kind, under the name that `--kind` takes."""

from typing import Any

from regrow.errors import InputError
from regrow.kinds.base import Kind
from regrow.kinds.classes import Classifier
from regrow.kinds.extra_trees import ExtraTrees
from regrow.kinds.nonlinear import Nonlinear
from regrow.schemas.settings import Recipe
from regrow.wording import listed


class ID3(Classifier):
    nearest_values = True
    settings = Classifier.settings | {
        "criterion",
        "many_way",
        "features_per_tree",
        "max_samples",
        "threshold_splits",
    }

    def estimator(self) -> Any:
        from regrow.forests.id3.classifier import ID3ForestClassifier

        return ID3ForestClassifier()


KINDS: dict[str, Kind] = {"extra-trees": ExtraTrees(), "id3": ID3(), "nonlinear": Nonlinear()}


def kind_of(recipe: Recipe) -> Kind:
    if recipe.kind not in KINDS:
        raise InputError(f"The setting kind = {recipe.kind!r} is not valid. Choose one of {listed(KINDS)}.")
    return KINDS[recipe.kind]

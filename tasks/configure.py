"""Open a model folder for writing, under settings that suit the rows it has."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from regrow.errors import InputError
from regrow.schemas.settings import ForestSettings, Recipe, Roles
from regrow.store.draft import Draft
from regrow.store.forests import new_forest
from regrow.store.lock import locked
from regrow.tasks.export import device_profiles
from regrow.wording import listed


@contextmanager
def editing(model: str, changes: Mapping[str, Any] | None = None, create: bool = False) -> Iterator[Draft]:
    with locked(model) as folder:
        if not create:
            folder.require_rows()
        draft = Draft(folder, changes)
        check_settings(draft)
        yield draft


def check_settings(draft: Draft) -> None:
    settings, survey = draft.settings, draft.catalog.survey
    _check_forest_settings(settings)
    device_profiles(settings.device)
    if settings.lags and not (settings.is_regression and settings.time):
        raise InputError(
            "The setting `lags` makes a forecast. Use it with --kind nonlinear and --time COLUMN."
        )
    if settings.target in (settings.group, settings.time, settings.id):
        raise InputError(
            f"{settings.target!r} cannot be both the target and the group, time or id. Drop one."
        )
    if survey is None:
        return
    fixed = [name for name in Roles.model_fields if getattr(settings, name) != getattr(survey.roles, name)]
    if settings.is_regression != survey.is_regression:
        fixed.append("kind")
    if fixed:
        raise InputError(
            f"{listed(fixed)} cannot change this way in {draft.folder.path}, whose rows were stored for the "
            f"target {survey.roles.target!r}. Change it back, or train into a new --model folder."
        )


def _check_forest_settings(recipe: Recipe) -> None:
    """Refuse, before any work is done, what the forest would ignore or the export could not write."""
    forest = new_forest(recipe, None, 1)
    chosen = recipe.model_dump(include=set(ForestSettings.model_fields), exclude_defaults=True)
    if strangers := [name for name in chosen if name not in forest.get_params()]:
        raise InputError(
            f"The setting {listed(strangers)} does not apply to the kind {recipe.kind}. Remove it."
        )
    if recipe.is_regression:
        from regrow.export.regression import check_exportable  # a classifier's run need not load it

        check_exportable(forest)

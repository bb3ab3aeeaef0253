"""Refuse settings that contradict each other, or the rows that the folder has."""

from regrow.delivery.recordings import SAME_RATE
from regrow.errors import InputError
from regrow.kinds.registry import kind_of
from regrow.preprocessing.names import check_rename
from regrow.schemas.facts import Waveform
from regrow.schemas.settings import Roles, SignalSettings
from regrow.store.snapshot import Snapshot
from regrow.tasks.device import device_profiles
from regrow.wording import listed


def checked(snapshot: Snapshot) -> Snapshot:
    settings, survey, kind = snapshot.settings, snapshot.catalog.survey, kind_of(snapshot.settings)
    kind.check(settings)
    device_profiles(settings.device)
    if settings.lags and not (kind.forecasts and settings.time):
        raise InputError(
            "The setting `lags` makes a forecast. Use it with --kind nonlinear and --time COLUMN."
        )
    if settings.lags and settings.history > 1:
        raise InputError("A forecast already has the past rows that `lags` gives it. Remove `history`.")
    signal = settings.signal
    if signal.column and (settings.lags or settings.history > 1):
        raise InputError("A recording is judged by its own windows. Remove `lags` and `history`.")
    if not signal.column and signal != SignalSettings():
        raise InputError(
            "The settings under `signal` are for recordings. Name their column with --signal COLUMN."
        )
    if settings.target in (settings.group, settings.time, settings.id):
        raise InputError(
            f"{settings.target!r} cannot be both the target and the group, time or id. Drop one."
        )
    if survey:
        # A file with the new name may have come first, and been taken for a new sensor.
        renamed = set(settings.rename.values()) & set(survey.later)
        check_rename(
            settings.rename, [name for name in [*survey.types, *settings.role_columns] if name not in renamed]
        )
        fixed = [
            name for name in Roles.model_fields if getattr(settings, name) != getattr(survey.roles, name)
        ]
        fixed += _changed(signal, survey.signal)
        if fixed := fixed + ["kind"] * (kind.predicts != survey.predicts):
            raise InputError(
                f"{listed(fixed)} cannot change this way in {snapshot.folder.path}, whose rows were stored "
                f"for the target {survey.roles.target!r}. Change it back, or train into a new --model folder."
            )
    return snapshot


def _changed(signal: SignalSettings, was: Waveform | None) -> list[str]:
    """Stored windows cannot be cut again."""
    if was is None:
        return ["signal.column"] * bool(signal.column)
    changes = {
        "column": signal.column != was.column,
        "speed": signal.speed != was.speed,
        "window": signal.window not in (None, was.window),
        "rate": abs((signal.rate or was.rate) / was.rate - 1) > SAME_RATE,
        "channels": was.chosen_by and signal.channels != was.chosen_by,
    }
    return [f"signal.{name}" for name, differs in changes.items() if differs]

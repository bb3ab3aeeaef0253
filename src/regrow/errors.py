"""The error for mistakes that a user can put right."""

from regrow.urls import without_secrets


class InputError(ValueError):
    """Bad input or settings. The message is one line: what is wrong, where, and the fix."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))  # it may quote a setting, and it is logged and stored

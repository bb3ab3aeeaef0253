"""The error for mistakes that a user can put right."""


class InputError(ValueError):
    """Bad input or settings. The message is one line: what is wrong, where, and the fix."""

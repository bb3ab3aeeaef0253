"""The list of classes, as it grows."""

from typing import Any

import numpy as np

from regrow.errors import InputError


def merge_classes(known: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All classes in order, where the known ones now stand, and the index of each label in `y`.

    Labels keep their type: numbers sort before text, and neither is turned into the other.

    >>> classes, moved, indices = merge_classes(np.array([1, 5]), np.array(["worn", "bent", "worn"]))
    >>> classes.tolist(), moved.tolist(), indices.tolist()
    ([1, 5, 'bent', 'worn'], [0, 1], [3, 2, 3])
    """
    given, indices = np.unique(y, return_inverse=True)
    if known.dtype.kind == given.dtype.kind != "O":
        classes = np.union1d(known, given)
    elif set(given.tolist()) <= set(known.tolist()):
        classes = known
    else:
        labels = sorted({*known.tolist(), *given.tolist()}, key=_numbers_first)
        one_type = len({type(label) for label in labels}) == 1
        numbers = not any(isinstance(label, str | bool) for label in labels)
        classes = np.array(labels, dtype=None if (one_type or numbers) and known.dtype != object else object)
    place = {label: index for index, label in enumerate(classes.tolist())}
    moved, found = (np.array([place[each] for each in part.tolist()], np.int32) for part in (known, given))
    return classes, moved, found[indices]


def with_declared(
    known: np.ndarray, y: np.ndarray, declared: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `merge_classes`, with the `declared` classes too, if there are any. They must cover `y`."""
    if declared is None:
        return merge_classes(known, y)
    declared = np.asarray(declared)
    if strangers := sorted(set(y.tolist()) - set(declared.tolist()), key=_numbers_first):
        raise InputError(f"y has labels that classes does not list, such as {strangers[0]!r}: add them.")
    classes, moved, _ = merge_classes(known, declared)
    return classes, moved, merge_classes(classes, y)[2]


def _numbers_first(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label

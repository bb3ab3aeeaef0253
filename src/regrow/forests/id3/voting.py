"""What an ID3 tree's leaves count."""

import numpy as np

from regrow.forests.compiled import kernel
from regrow.forests.id3.splits import draws_of, label_of
from regrow.forests.nodes import Votes


@kernel
def count_leaves(entries: np.ndarray, leaves: np.ndarray, n_classes: int) -> Votes:
    """The rows drawn of each class in each leaf, in place of its votes."""
    room = 0
    for start, end in leaves:
        room += min(end - start, n_classes)
    starts, classes, counts = (
        np.zeros(len(leaves) + 1, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    totals, counted, size = np.zeros(n_classes), (0, 0), 0
    for leaf, (start, end) in enumerate(leaves):
        if counted != (start, end):  # the empty branches of a many-way split share its rows
            counted, totals[:] = (start, end), 0
            for entry in entries[start:end]:
                totals[label_of(entry)] += draws_of(entry)
        for label, total in enumerate(totals):
            if total:
                classes[size], counts[size] = label, total
                size += 1
        starts[leaf + 1] = size
    return Votes(starts, classes[:size].copy(), counts[:size].copy())


def joined(trees: list[Votes]) -> Votes:
    """These trees' leaves, end to end."""
    starts, classes, counts = zip(*trees, strict=True)
    ends = np.cumsum(np.concatenate([[0], *map(np.diff, starts)]), dtype=np.int32)
    return Votes(ends, np.concatenate(classes), np.concatenate(counts))

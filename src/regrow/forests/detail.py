"""The size of the novelty score's description. It stands apart so that choosing one needs no numba."""

from typing import NamedTuple


class Detail(NamedTuple):
    """How closely to describe the training rows. More catches more unknown rows, in a larger, slower file."""

    rows: int  # this and the next are the most for a class
    prototypes: int
    nodes_a_number: int  # the description grows with the forest,
    fewest_numbers: int  # from this size


USUAL, FINE = Detail(256, 32, 2, 0), Detail(512, 128, 2, 40_000)

"""
The layout of ``fm-mcmc``'s rows.

Each user, item and day has a row ``[0, bias, factors, padding]``. A prediction is the sum of the
biases plus the dot product of the factors of every two rows. Given all other rows it is linear in
one row, with the design vector ``x = [0, 1, sum of the others' factors]``. The free first lane
takes the rating's error, so ``[error, x]`` holds all that a regression needs.
"""

from typing import NamedTuple

from lkmnd.kernels import Codes, Floats

ERROR = 0
BIAS = 1
FACTORS = 2
"""The lane of the first factor."""
AHEAD = 24
"""A row is prefetched this many steps of a loop before it is needed."""


class Lookup(NamedTuple):
    """A field's rows, and which of them each rating has."""

    rows: Floats
    codes: Codes

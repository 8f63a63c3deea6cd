"""What training finds and scoring reads."""

from typing import NamedTuple

from lkmnd.kernels import Codes, Floats, Longs

LOW_BITS = (1 << 32) - 1
"""
The lower half of an offer.

An offer is a neighbour as one integer: its similarity's bits, and below them ``LOW_BITS - item``.
So offers have a total order, in which the earlier item wins a tie.
"""


class Neighbours(NamedTuple):
    """Item ``j`` is a stored neighbour of ``items[starts[j] : starts[j + 1]]``."""

    starts: Longs
    items: Codes
    similarities: Floats

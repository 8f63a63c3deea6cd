"""Scoring with stored neighbours."""

from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.models.knn.similarity import LOW_BITS, Neighbours


class Vote(NamedTuple):
    """How neighbours make a score."""

    max_nbrs: int
    explicit: bool
    damping: float
    shrinkage: float


@kernel
def predict(
    neighbours: Neighbours,
    histories: Lists,
    residuals: Floats,
    users: Codes,
    asked: Lists,
    vote: Vote,
    out: Floats,
) -> None:
    """
    Score list ``n`` of ``asked`` for the user with history ``users[n]``, or none if that is -1.

    ``residuals`` are the histories' ratings less the mean and the item's bias. An explicit score
    is the user's bias plus the weighted mean of what it leaves of the ``max_nbrs`` most similar
    items' residuals. An implicit one is ``Σ similarity * (1 + residual)`` over those, or NaN if
    there is none.
    """
    places = np.full(len(neighbours.starts), -1, np.int32)  # the last one is for unknown items
    for n, user in enumerate(users):
        own = slice(0, 0)
        if user >= 0:
            own = slice(histories.starts[user], histories.starts[user + 1])
        own_residuals = residuals[own]
        bias = 0.0
        if vote.explicit and len(own_residuals):
            bias = float(own_residuals.sum()) / (len(own_residuals) + vote.damping)

        # Collect the votes of the user's items for each place in the list.
        rows = slice(asked.starts[n], asked.starts[n + 1])
        items = asked.items[rows]
        for place, item in enumerate(items):
            places[item] = place
        starts, votes = _gather(neighbours, histories.items[own], places, len(items))

        # Score each place from its strongest votes.
        scores = out[rows]
        halves = votes.view(np.float32)  # the upper half of a vote is its similarity
        for place in range(len(items)):
            first = starts[place]
            count = starts[place + 1] - first
            if count > vote.max_nbrs:
                move_largest_first(votes[first : first + count], vote.max_nbrs)
            weights = pull = 0.0
            for at in range(first, first + min(count, vote.max_nbrs)):
                similarity = halves[2 * at + 1]
                row = LOW_BITS - (votes[at] & LOW_BITS)
                weights += similarity
                pull += similarity * (own_residuals[row] - bias)
            if vote.explicit:
                scores[place] = bias + pull / (weights + vote.shrinkage) if count else bias
            else:
                scores[place] = weights + pull if count else np.nan

        # An item that is listed twice was scored in its last place.
        for place, item in enumerate(items):
            scores[place] = scores[places[item]]
        for item in items:
            places[item] = -1


@kernel
def _gather(
    neighbours: Neighbours, rated: Codes, places: Codes, n_places: int
) -> tuple[Longs, Longs]:
    """
    Where each place's votes start, and the votes.

    A vote is a rated neighbour's similarity in its upper bits, and below them its row in ``rated``,
    counted down so that the earlier row wins a tie.
    """
    # Find the votes, in the order of the rated items.
    bits = neighbours.similarities.view(np.int32)
    room = 1
    for item in rated:
        room += min(neighbours.starts[item + 1] - neighbours.starts[item], n_places)
    found = np.empty(room, np.int64)
    targets = np.empty(room, np.int32)
    count = 0
    for row, item in enumerate(rated):
        for at in range(np.uintp(neighbours.starts[item]), np.uintp(neighbours.starts[item + 1])):
            place = places[np.uint32(neighbours.items[at])]
            if place >= 0:
                found[count] = np.int64(bits[at]) << 32 | (LOW_BITS - row)
                targets[count] = place
                count += 1

    # Sort them by place. While they are copied, starts[place + 1] is the place's next free slot.
    starts = np.zeros(n_places + 2, np.int64)
    for place in targets[:count]:
        starts[place + 2] += 1
    starts = np.cumsum(starts)
    votes = np.empty(count, np.int64)
    for n in range(count):
        votes[starts[targets[n] + 1]] = found[n]
        starts[targets[n] + 1] += 1
    return starts, votes

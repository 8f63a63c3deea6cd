"""Scoring with stored neighbours."""

from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, Longs, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.models.knn.similarity import Neighbours

_LOW = (1 << 32) - 1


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
    items' residuals. An implicit one is the sum of their similarities, or NaN if there is none.
    """
    places = np.full(len(neighbours.starts), -1, np.int32)  # the last one is for unknown items
    for n, user in enumerate(users):
        rows = slice(asked.starts[n], asked.starts[n + 1])
        own = (
            slice(histories.starts[user], histories.starts[user + 1]) if user >= 0 else slice(0, 0)
        )
        items, rests = asked.items[rows], residuals[own]
        bias = rests.sum() / (len(rests) + vote.damping) if len(rests) else 0.0
        for place, item in enumerate(items):
            places[item] = place

        ends, votes = _gather(neighbours, histories.items[own], places, len(items))
        scores, similarities = out[rows], votes.view(np.float32)
        for place in range(len(items)):
            first, count = ends[place], ends[place + 1] - ends[place]
            if count > vote.max_nbrs:
                move_largest_first(votes[first : first + count], vote.max_nbrs)
            weights = pull = 0.0
            for at in range(first, first + min(count, vote.max_nbrs)):
                weights += similarities[2 * at + 1]
                pull += similarities[2 * at + 1] * (rests[_LOW - (votes[at] & _LOW)] - bias)
            if vote.explicit:
                scores[place] = bias + pull / (weights + vote.shrinkage) if count else bias
            else:
                scores[place] = weights if count else np.nan
        for place, item in enumerate(items):
            scores[place] = scores[
                places[item]
            ]  # an item listed twice was scored in its last place
        for item in items:
            places[item] = -1


@kernel
def _gather(
    neighbours: Neighbours, rated: Codes, places: Codes, n_places: int
) -> tuple[Longs, Longs]:
    """By place, each rated neighbour's vote: its similarity's bits, then its row in ``rated``."""
    bits, room = neighbours.similarities.view(np.int32), 0
    for item in rated:
        room += min(neighbours.starts[item + 1] - neighbours.starts[item], n_places)
    found, targets, count = np.empty(room + 1, np.int64), np.empty(room + 1, np.int32), 0
    for row, item in enumerate(rated):
        for at in range(np.uintp(neighbours.starts[item]), np.uintp(neighbours.starts[item + 1])):
            place = places[np.uint32(neighbours.items[at])]
            if place >= 0:
                found[count], targets[count] = np.int64(bits[at]) << 32 | (_LOW - row), place
                count += 1

    ends, votes = np.zeros(n_places + 2, np.int64), np.empty(count, np.int64)
    for place in targets[:count]:
        ends[place + 2] += 1
    ends = np.cumsum(ends)
    for n in range(count):
        votes[ends[targets[n] + 1]] = found[n]
        ends[targets[n] + 1] += 1
    return ends, votes

"""Scoring one history at a time: each of its items votes for those that it is a neighbour of."""

from typing import NamedTuple

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, Longs, frozen, inline, kernel
from lkmnd.kernels.selection import move_largest_first
from lkmnd.kernels.simd import peek
from lkmnd.models.knn.neighbours import LOW_BITS, Neighbours


class Vote(NamedTuple):
    """How neighbours make a score."""

    max_nbrs: int
    explicit: bool
    damping: float
    shrinkage: float


class Profiles(NamedTuple):
    """Some users' items. A residual is a rating less its baseline, or else a strength less 1."""

    histories: Lists
    residuals: Floats

    @classmethod
    def of(cls, histories: Lists, residuals: Floats) -> "Profiles":
        """The one form that kernels are compiled for."""
        return cls(Lists.of(*histories), frozen(residuals, np.float32))

    def lengths(self, users: Codes) -> Longs:
        """How many items each of some users has. The user -1 has none."""
        starts = self.histories.starts
        return np.where(users < 0, 0, starts[users + 1] - starts[users])


class Catalogue(NamedTuple):
    """The items that may be recommended. Both arrays go by the model's numbers."""

    columns: Codes
    """Each item's column in a grid of scores, or -1."""
    baselines: Floats


@inline
def history_rows(histories: Lists, user: int) -> slice:
    """The rows of a user's history. The user -1 has none."""
    if user < 0:
        return slice(0, 0)
    return slice(histories.starts[user], histories.starts[user + 1])


@inline
def user_bias(residuals: Floats, vote: Vote) -> float:
    """The damped mean of a history's residuals, or 0 if ratings are not used."""
    if vote.explicit and len(residuals):
        return float(residuals.sum()) / (len(residuals) + vote.damping)
    return 0.0


@inline
def score_of(weights: float, pull: float, bias: float, vote: Vote) -> np.float32:
    """
    A score less its baseline, from two sums over the item's nearest neighbours in the history.

    ``weights`` is ``Σ similarity``, and ``pull`` is ``Σ similarity * (residual - bias)``.
    """
    if not vote.explicit:
        return np.float32(weights + pull if weights > 0 else np.nan)
    return np.float32(bias + pull / (weights + vote.shrinkage) if weights > 0 else bias)


@kernel
def score_lists(
    neighbours: Neighbours, profiles: Profiles, users: Codes, asked: Lists, vote: Vote, out: Floats
) -> None:
    """Set ``out`` to :func:`score_of` each item of list ``n``, for the profile ``users[n]``."""
    places = np.full(len(neighbours.starts), -1, np.int32)  # the last one is for unknown items
    for n, user in enumerate(users):
        rows = slice(asked.starts[n], asked.starts[n + 1])
        items = asked.items[rows]
        scores = out[rows]
        for place, item in enumerate(items):
            places[item] = place
        _score_places(neighbours, profiles, user, places, vote, scores)

        # An item that is listed twice was scored in its last place.
        for place, item in enumerate(items):
            scores[place] = scores[places[item]]
        for item in items:
            places[item] = -1


@kernel
def score_reached(
    neighbours: Neighbours,
    profiles: Profiles,
    users: Codes,
    catalogue: Catalogue,
    vote: Vote,
    places: Codes,
) -> tuple[Longs, Codes, Floats, Floats]:
    """
    Score only the items of the catalogue that have a neighbour in the profile ``users[n]``.

    ``places`` is room: -1 for each item, and left so. Returns where each user's items start, their
    columns, their scores, and each user's bias.
    """
    histories = profiles.histories
    room = 1
    for user in users:
        rated = histories.items[history_rows(histories, user)]
        room += min(_count_votes(neighbours, rated), len(places))
    starts = np.zeros(len(users) + 1, np.int64)
    reached = np.empty(room, np.int32)
    scores = np.empty(room, np.float32)
    biases = np.empty(len(users), np.float32)

    for n, user in enumerate(users):
        own = history_rows(histories, user)
        items = reached[starts[n] :]
        count = _place_reached(neighbours, histories.items[own], places, items)
        own_scores = scores[starts[n] : starts[n] + count]
        _score_places(neighbours, profiles, user, places, vote, own_scores)
        biases[n] = user_bias(profiles.residuals[own], vote)

        # Keep the items of the catalogue, under its numbers.
        kept = 0
        for place in range(count):
            item = np.uint32(items[place])
            places[item] = -1
            items[np.uintp(kept)] = catalogue.columns[item]
            own_scores[np.uintp(kept)] = own_scores[place] + catalogue.baselines[item]
            kept += catalogue.columns[item] >= 0
        starts[n + 1] = starts[n] + kept
    return starts, reached[: starts[-1]], scores[: starts[-1]], biases


@inline
def _count_votes(neighbours: Neighbours, rated: Codes) -> int:
    count = 0
    for item in rated:
        count += neighbours.starts[item + 1] - neighbours.starts[item]
    return count


@inline
def _place_reached(neighbours: Neighbours, rated: Codes, places: Codes, items: Codes) -> int:
    """List in ``items`` those that get a vote, and note their places. Returns how many they are."""
    count = 0
    for own in rated:
        for at in range(np.uintp(neighbours.starts[own]), np.uintp(neighbours.starts[own + 1])):
            item = np.uint32(neighbours.items[at])
            is_new = places[item] < 0
            items[np.uintp(count)] = item
            places[item] += is_new * (count + 1)  # a branch could not be foreseen
            count += is_new
    return count


@kernel
def _score_places(
    neighbours: Neighbours, profiles: Profiles, user: int, places: Codes, vote: Vote, out: Floats
) -> None:
    """Set ``out[places[item]]`` to :func:`score_of` each item whose place is not -1."""
    own = history_rows(profiles.histories, user)
    residuals = profiles.residuals[own]
    bias = user_bias(residuals, vote)
    rated = profiles.histories.items[own]

    room = min(_count_votes(neighbours, rated), len(rated) * len(out))
    targets = np.empty(room, np.int32)
    votes = np.empty(room, np.int64)
    count = _gather(neighbours, rated, places, targets, votes)
    count = _keep_strongest(targets[:count], votes, len(out), vote.max_nbrs)

    sums = np.zeros(2 * len(out))
    halves = votes.view(np.float32)  # the upper half of a vote is its similarity
    for n in range(count):
        similarity = peek(halves, 2 * n + 1)
        residual = peek(residuals, LOW_BITS - (votes[n] & LOW_BITS))
        sums[np.uintp(2 * targets[n])] += similarity
        sums[np.uintp(2 * targets[n] + 1)] += similarity * (residual - bias)
    for place in range(len(out)):
        out[place] = score_of(sums[2 * place], sums[2 * place + 1], bias, vote)


@kernel
def _gather(
    neighbours: Neighbours, rated: Codes, places: Codes, targets: Codes, votes: Longs
) -> int:
    """
    List the votes, and in ``targets`` the place that each is for. Returns how many they are.

    A vote is a rated neighbour's similarity in its upper bits, and below them its row in ``rated``,
    counted down so that the earlier row wins a tie.
    """
    bits = neighbours.similarities.view(np.int32)
    count = 0
    for row, item in enumerate(rated):
        for at in range(np.uintp(neighbours.starts[item]), np.uintp(neighbours.starts[item + 1])):
            place = places[np.uint32(neighbours.items[at])]
            if place >= 0:
                targets[np.uintp(count)] = place
                votes[np.uintp(count)] = np.int64(bits[at]) << 32 | (LOW_BITS - row)
                count += 1
    return count


@kernel
def _keep_strongest(targets: Codes, votes: Longs, n_places: int, keep: int) -> int:
    """Move the ``keep`` strongest votes for each place to the front. Returns how many they are."""
    # Make room for the votes of each place that has too many.
    counts = np.zeros(n_places, np.int64)
    for place in targets:
        counts[np.uint32(place)] += 1
    slots = np.empty(n_places, np.int64)
    room = 0
    for place in range(n_places):
        slots[place] = room
        room += counts[place] * (counts[place] > keep)
    if not room:
        return len(targets)

    # Move those votes there, and close the gaps.
    contested = np.empty(room, np.int64)
    kept = 0
    for n in range(len(targets)):
        target = np.uint32(targets[n])
        if counts[target] > keep:
            contested[np.uintp(slots[target])] = votes[n]
            slots[target] += 1
        else:
            targets[np.uintp(kept)] = target
            votes[np.uintp(kept)] = votes[n]
            kept += 1

    # Bring the strongest back.
    for place in range(n_places):
        if counts[place] > keep:
            rivals = contested[slots[place] - counts[place] : slots[place]]
            move_largest_first(rivals, keep)
            for strong in rivals[:keep]:
                targets[kept] = place
                votes[kept] = strong
                kept += 1
    return kept

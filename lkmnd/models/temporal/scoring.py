"""
The kernels that score queries. They visit only the items that a query's history touches.

Items go by the model's numbers, followed by those of the histories' items that training lacks.
"""

import threading
from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.kernels.simd import load, total
from lkmnd.models.temporal.decay import Doubles, blend_decays
from lkmnd.models.temporal.histories import (
    MAX_EVENTS,
    QueryEvents,
    RecentEvents,
    read_recent,
    room_for_history,
)
from lkmnd.models.temporal.neighbours import Neighbours
from lkmnd.models.temporal.recency import count_steps, recencies_at

_UNTOUCHED = np.float32(-0.0)
"""It adds up as 0 does, but no sum of terms has its bits."""
_UNTOUCHED_BITS = int(_UNTOUCHED.view(np.int32))

_per_thread = threading.local()


class PersonalTerms(NamedTuple):
    """A model's personal terms."""

    repeat_half_life: float
    """The longest of the ladder."""
    repeat_weights: Doubles
    by_step: Floats
    """The decays for each number of steps up to ``max_history``."""
    recency_weights: Floats
    """Padded to ``LANES``."""
    neighbours: Neighbours


class Workspace(NamedTuple):
    """Room to add up one query's terms. Between queries, all ``sums`` are ``_UNTOUCHED``."""

    sums: Floats
    touched: Codes
    recent: RecentEvents
    decays: Doubles
    blends: Doubles
    steps: Codes


def workspace_for(n_items: int) -> Workspace:
    """This thread's workspace. It is kept, since making one takes time for every item."""
    workspace: Workspace | None = getattr(_per_thread, "workspace", None)
    if workspace is None or len(workspace.sums) < n_items:
        capacity = 1 << n_items.bit_length()
        workspace = Workspace(
            sums=np.full(capacity, _UNTOUCHED),
            touched=np.empty(capacity + 1, np.int32),
            recent=room_for_history(),
            decays=np.empty(MAX_EVENTS),
            blends=np.empty(MAX_EVENTS),
            steps=np.empty(MAX_EVENTS, np.int32),
        )
        _per_thread.workspace = workspace
    return workspace


@kernel
def list_own_scores(
    histories: QueryEvents,
    terms: PersonalTerms,
    workspace: Workspace,
    first: int,
    columns: Codes,
    popularity: Floats,
    rows: Longs,
    starts: Longs,
    listed: Codes,
    scores: Floats,
) -> None:
    """
    List the columns that query ``first + n`` touches, from ``starts[n]`` on, with their scores.

    Item ``i`` has the column ``columns[i]``, or none if that is -1. Query ``q`` has the row
    ``rows[q]`` of ``popularity``. Writes ``starts``, ``listed`` and ``scores``.
    """
    sums = workspace.sums
    touched = workspace.touched
    count = np.uintp(0)
    starts[0] = count
    for query in range(len(starts) - 1):
        row = np.uintp(rows[first + query])
        for slot in range(_sum_terms(histories, first + query, terms, workspace)):
            item = np.uint32(touched[slot])
            column = columns[item]
            if column >= 0:
                listed[count] = column
                scores[count] = popularity[row, np.uint32(column)] + sums[item]
                count += np.uintp(1)
            sums[item] = _UNTOUCHED
        starts[query + 1] = count


@kernel
def add_to_pairs(
    histories: QueryEvents,
    terms: PersonalTerms,
    workspace: Workspace,
    first: int,
    starts: Longs,
    items: Codes,
    scores: Floats,
) -> None:
    """
    Add the personal terms of query ``first + n`` to ``scores[starts[n] : starts[n + 1]]``.

    Each score is that of one of the ``items``. An item of -1 has no personal terms.
    """
    sums = workspace.sums
    for query in range(len(starts) - 1):
        n_touched = _sum_terms(histories, first + query, terms, workspace)
        for pair in range(starts[query], starts[query + 1]):
            if items[pair] >= 0:
                scores[pair] += sums[items[pair]]
        for slot in range(n_touched):
            sums[workspace.touched[slot]] = _UNTOUCHED


@inline
def _sum_terms(
    histories: QueryEvents, query: int, terms: PersonalTerms, workspace: Workspace
) -> int:
    """Add up a query's personal terms in the workspace, and count the items that they touch."""
    recent = workspace.recent
    size = read_recent(histories, query, recent, MAX_EVENTS)
    n_touched = 0

    # The user's own decayed counts.
    blends = workspace.blends
    blend_decays(
        recent.ages, size, terms.repeat_half_life, terms.repeat_weights, workspace.decays, blends
    )
    for event in range(size):
        term = np.float32(blends[event] * recent.strengths[event])
        n_touched = _add(workspace, n_touched, recent.items[event], term)

    # The neighbours of the latest events.
    size = min(size, len(terms.by_step))
    count_steps(recent.ages, size, workspace.steps)
    neighbours = terms.neighbours
    for event in range(size):
        item = recent.items[event]
        if item >= len(neighbours.starts) - 1:
            continue
        recencies = recencies_at(recent.ages[event], terms.by_step, workspace.steps[event])
        recency = total(recencies * load(terms.recency_weights, 0))
        weight = np.float32(recency * recent.strengths[event])
        for at in range(np.uintp(neighbours.starts[item]), np.uintp(neighbours.starts[item + 1])):
            term = weight * neighbours.scores[at]
            n_touched = _add(workspace, n_touched, neighbours.items[at], term)
    return n_touched


@inline
def _add(workspace: Workspace, n_touched: int, item: int, term: np.float32) -> int:
    """Add a term to an item's sum, and return the number of touched items."""
    before = workspace.sums[np.uint32(item)]
    workspace.sums[np.uint32(item)] = before + term
    workspace.touched[np.uintp(n_touched)] = item
    return n_touched + int(np.float32(before).view(np.int32) == _UNTOUCHED_BITS)

"""The kernels that score queries: one copy of the popular term, plus what a history touches."""

from typing import NamedTuple

import numpy as np

from lkmnd.kernels import Codes, Floats, Longs, inline, kernel
from lkmnd.models.temporal.decay import Doubles, blended_decay
from lkmnd.models.temporal.histories import (
    MAX_EVENTS,
    QueryEvents,
    RecentEvents,
    read_recent,
)
from lkmnd.models.temporal.neighbours import Neighbours
from lkmnd.models.temporal.recency import N_RECENCIES, count_steps, fill_recencies


class Terms(NamedTuple):
    """A model's personal terms, and how its items and a history's map to the scores' columns."""

    repeat_half_life: float
    """The longest of the ladder."""
    repeat_weights: Doubles
    by_step: Doubles
    """The decays for each number of steps up to ``max_history``."""
    recency_weights: Doubles
    neighbours: Neighbours
    history_numbers: Codes
    """The model's number for each item of the histories, or -1."""
    history_columns: Codes
    """The column of each item of the histories, or -1."""
    model_columns: Codes
    """The column of each of the model's items, or -1."""


@kernel
def add_to_rows(
    histories: QueryEvents, terms: Terms, recent: RecentEvents, first: int, rows: Floats
) -> None:
    """Add the personal terms of the query ``first + n`` to ``rows[n]``."""
    steps = np.empty(len(terms.by_step), np.int32)
    recencies = np.empty(N_RECENCIES, np.float32)
    for row in range(len(rows)):
        _add_terms(histories, first + row, terms, recent, steps, recencies, rows[row])


@kernel
def add_to_pairs(
    histories: QueryEvents,
    terms: Terms,
    recent: RecentEvents,
    first: int,
    starts: Longs,
    columns: Codes,
    n_columns: int,
    scores: Floats,
) -> None:
    """Add the personal terms of query ``first + n`` to ``scores[starts[n] : starts[n + 1]]``."""
    steps = np.empty(len(terms.by_step), np.int32)
    recencies = np.empty(N_RECENCIES, np.float32)
    row = np.zeros(n_columns, np.float32)  # only the columns that were just set are read
    for query in range(len(starts) - 1):
        for pair in range(starts[query], starts[query + 1]):
            row[columns[pair]] = scores[pair]
        _add_terms(histories, first + query, terms, recent, steps, recencies, row)
        for pair in range(starts[query], starts[query + 1]):
            scores[pair] = row[columns[pair]]


@inline
def _add_terms(
    histories: QueryEvents,
    query: int,
    terms: Terms,
    recent: RecentEvents,
    steps: Codes,
    recencies: Floats,
    row: Floats,
) -> None:
    size = read_recent(histories, query, recent, MAX_EVENTS)

    # The user's own decayed counts. Events at one time share their decay.
    decay = 0.0
    for event in range(size):
        if event == 0 or recent.ages[event] != recent.ages[event - 1]:
            decay = blended_decay(recent.ages[event], terms.repeat_half_life, terms.repeat_weights)
        column = terms.history_columns[recent.items[event]]
        if column >= 0:
            row[column] += np.float32(decay * recent.strengths[event])

    # The neighbours of the latest events.
    size = min(size, len(terms.by_step))
    count_steps(recent.ages, size, steps)
    neighbours = terms.neighbours
    for event in range(size):
        item = terms.history_numbers[recent.items[event]]
        if item < 0:
            continue
        fill_recencies(recent.ages[event], terms.by_step, steps[event], recencies)
        recency = 0.0
        for number in range(N_RECENCIES):
            recency += terms.recency_weights[number] * recencies[number]
        weight = np.float32(recency * recent.strengths[event])
        for at in range(np.uintp(neighbours.starts[item]), np.uintp(neighbours.starts[item + 1])):
            column = terms.model_columns[np.uint32(neighbours.items[at])]
            if column >= 0:
                row[np.uint32(column)] += weight * neighbours.scores[at]

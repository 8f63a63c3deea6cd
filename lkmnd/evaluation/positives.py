"""Keeping a ranker to the positive events, in training and in the history of a query."""

import numpy as np

from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.evaluation.protocol import ABOVE_MEAN, EVERY_ROW


def positive_events(window: Window, rule: str) -> Window:
    """The events that meet a rule. ``above-mean`` goes by each user's mean in the window."""
    if rule == EVERY_ROW:
        return window
    if rule != ABOVE_MEAN:
        assert window.meets_condition is not None
        return window.take(np.flatnonzero(window.meets_condition))

    assert window.ratings is not None
    matrix = window.matrix
    means = np.zeros(len(window.users), np.float32)
    means[window.users.numbers(matrix.users.ids)] = matrix.user_means
    positives = window.take(np.flatnonzero(window.ratings > means[window.user_codes]))
    if window.has_plain_matrix and len(positives):
        is_above = matrix.require_ratings() > matrix.user_means[matrix.user_codes]
        return positives.with_matrix(matrix.take(is_above))
    return positives


def positive_histories(queries: Queries, rule: str) -> Queries:
    """The same for queries. ``above-mean`` goes by each one's mean, and needs them isolated."""
    events = queries.events
    if rule == EVERY_ROW or events is None:
        return queries
    if rule != ABOVE_MEAN:
        assert events.meets_condition is not None
        return queries.only(events.meets_condition)

    assert events.ratings is not None
    owners = queries.event_queries
    sums = np.bincount(owners, events.ratings, len(queries))
    means = (sums / np.maximum(queries.ends - queries.starts, 1)).astype(np.float32)
    return queries.only(events.ratings > means[owners])

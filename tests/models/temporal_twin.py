"""Plain NumPy versions of the temporal rankers' arithmetic. Times are in days."""

import numpy as np

LADDER = 4.0 ** np.arange(7, -4, -1)
PAIR_LADDER = np.array([4096.0, 512.0, 64.0, 8.0])


def decayed(ages, half_lives):
    """A row for each age, and a column for each half-life."""
    return 0.5 ** (np.asarray(ages, float)[:, None] / half_lives)


def pairs(events, max_distance):
    """The source, the neighbour and the kind of each pair of rows, which are in time order."""
    for _, own in events.groupby("user_id"):
        rows = list(own.itertuples())
        for n, source in enumerate(rows):
            for m in range(max(n - max_distance, 0), min(n + max_distance + 1, len(rows))):
                if rows[m].item_id == source.item_id:
                    continue
                if rows[m].day == source.day:
                    yield source, rows[m], 1
                else:
                    yield source, rows[m], 0 if m < n else 2 if m - n <= 2 else 3


def pair_tables(events, n_items, *, end, now, max_distance, shrinkage):
    """
    Scores by kind, half-life, item and neighbour; and by half-life the share that is not shrunk.

    Ages are whole days before ``end``, counted from ``now``.
    """
    newest = np.floor(end - now)
    decays = decayed(np.floor(end - events.day) - newest, PAIR_LADDER)
    counts = np.zeros((n_items, 4))
    np.add.at(counts, events.item_id, decays)
    sums = np.zeros((4, 4, n_items, n_items))
    for source, neighbour, kind in pairs(events.reset_index(drop=True), max_distance):
        sums[kind, :, source.item_id, neighbour.item_id] += decays[source.Index]
    return sums / (counts.T + shrinkage)[:, :, None], (counts / (counts + shrinkage)).T


def recencies(ages):
    """A row for each event of a history, newest first, and a column for each recency."""
    ages = np.asarray(ages)
    steps = [np.flatnonzero(ages == age).mean() // 1 for age in ages]
    by_step = decayed(steps, np.array([1.0, 4.0, 32.0]))
    by_day = decayed(ages, 1024 / 16.0 ** np.arange(5))
    return (by_step[:, :, None] * by_day[:, None, :]).reshape(len(ages), 15)


def personal_scores(history, now, n_items, *, repeat_weights, recency_weights, table, max_history):
    """What a history adds to each item's popularity."""
    items = history.item_id.to_numpy()[::-1]
    ages = now - history.day.to_numpy()[::-1]
    scores = np.bincount(items, decayed(ages, LADDER) @ repeat_weights, n_items)
    return scores + recencies(ages[:max_history]) @ recency_weights @ table[items[:max_history]]

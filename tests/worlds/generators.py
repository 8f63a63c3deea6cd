"""
Logs of invented services, each built so that a known amount of history matters.

A generator takes random numbers, the number of days to fill, and a size that scales its users.
"""

import numpy as np
import pandas as pd

START = pd.Timestamp("2015-01-01")
YEAR = 365
SEASON = (20, 62)
"""The days of the year on which seasonal items sell. A log of whole years ends just before."""


def visits(rng, days, n_users, rows_a_year):
    """The user and the day of each row, in time order. Users are unequally active."""
    activity = rng.lognormal(0, 0.5, n_users)
    n_rows = round(n_users * rows_a_year * days / YEAR)
    users = rng.choice(n_users, n_rows, p=activity / activity.sum())
    return users, np.sort(rng.uniform(0, days, n_rows))


def by_popularity(rng, n_items, shape, skew=1.0):
    """Items drawn from a Zipf law."""
    weights = 1 / np.arange(1, n_items + 1) ** skew
    return rng.choice(n_items, shape, p=weights / weights.sum())


def frame(users, items, times):
    timestamps = START + pd.to_timedelta((times * 86_400).astype(int), "s")
    return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": timestamps})


def with_season(rng, items, times):
    """In the season, half of the rows are of its own twenty items."""
    in_season = (times % YEAR >= SEASON[0]) & (times % YEAR < SEASON[1])
    is_seasonal = in_season & (rng.random(len(items)) < 0.5)
    return np.where(is_seasonal, 1_000_000 + by_popularity(rng, 20, len(items)), items)


def favourites(rng, days, size):
    """Tastes are fixed, and most rows repeat one of a user's six favourites."""
    n_users = round(1000 * size)
    users, times = visits(rng, days, n_users, rows_a_year=12)
    liked = by_popularity(rng, 300, (n_users, 6), skew=0.5)
    repeated = liked[users, rng.integers(6, size=len(users))]
    other = by_popularity(rng, 300, len(users))
    return frame(users, np.where(rng.random(len(users)) < 0.8, repeated, other), times)


def season(rng, days, size):
    """Nothing changes, but for a season of six weeks."""
    users, times = visits(rng, days, round(2500 * size), rows_a_year=6)
    return frame(users, with_season(rng, by_popularity(rng, 40, len(users)), times), times)


def retired_items(rng, days, size):
    """Each of 60 shelves gets a new item every 200 days, and there is a season."""
    users, times = visits(rng, days, round(2500 * size), rows_a_year=6)
    shelves = by_popularity(rng, 60, len(users))
    generations = (times / 200 + rng.random(60)[shelves]).astype(int)
    return frame(users, with_season(rng, 60 * generations + shelves, times), times)


def news(rng, days, size):
    """Ten articles of unequal appeal come out each day, and are read for about a day."""
    users, times = visits(rng, days, round(4000 * size), rows_a_year=90)
    appeal = rng.lognormal(0, 1, 10 * (days + 20))
    ages = rng.exponential(1, (len(users), 8)).clip(max=19)
    offered = (10 * (times[:, None] + 20 - ages)).astype(int)
    chosen = np.argmax(np.log(appeal[offered]) + rng.gumbel(size=offered.shape), axis=1)
    return frame(users, offered[np.arange(len(users)), chosen], times)


def steady(rng, days, size):
    """Few items, many users, and one taste that never changes."""
    users, times = visits(rng, days, round(2500 * size), rows_a_year=6)
    return frame(users, by_popularity(rng, 15, len(users), skew=1.3), times)


def changing_tastes(rng, days, size):
    """Each user keeps to one of 20 genres, and draws another every half year."""
    n_users = round(1200 * size)
    users, times = visits(rng, days, n_users, rows_a_year=16)
    half_years = (2 * times / YEAR + rng.random(n_users)[users]).astype(int)
    genres = rng.integers(20, size=(n_users, half_years.max() + 1))[users, half_years]
    return frame(users, 8 * genres + by_popularity(rng, 8, len(users)), times)


def thin_niches(rng, days, size):
    """Each user keeps to one of many niches, so every row says more about user and niche."""
    n_users = round(2500 * size)
    users, times = visits(rng, days, n_users, rows_a_year=3)
    niches = rng.integers(n_users // 20, size=n_users)[users]
    return frame(users, 30 * niches + rng.integers(30, size=len(users)), times)


def companions(rng, days, size):
    """Minutes after any of many items, a user takes its companion. Nobody has a taste."""
    users, times = visits(rng, days, round(1500 * size), rows_a_year=2)
    firsts = 2 * rng.integers(round(3000 * size), size=len(users))
    both = [frame(users, firsts, times), frame(users, firsts + 1, times + 0.002)]
    return pd.concat(both, ignore_index=True)

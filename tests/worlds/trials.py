"""Studying a world with default settings, and then finding out what was true."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import lkmnd
from lkmnd.splitting.lengths import Length
from tests.worlds import generators
from tests.worlds.generators import START, YEAR

TOLERANCE = 0.01


@dataclass(frozen=True)
class World:
    generate: Callable
    right: str
    """The right answer for ``time-knn``, the default model that makes most of history."""
    is_right: Callable
    """Of the status and the days that are confirmed, which are infinite if none are."""
    days: int = 3 * YEAR
    later_days: int = YEAR
    """How long the world goes on after the log ends."""


WORLDS = {
    "favourites": World(generators.favourites, "a year or more", lambda _, days: days >= YEAR),
    "season": World(generators.season, "a year or more", lambda _, days: days >= YEAR),
    "retired items": World(generators.retired_items, "nothing too costly", lambda *_: True),
    "news": World(
        generators.news, "1 to 30 days", lambda _, days: 1 <= days <= 30, days=90, later_days=30
    ),
    "steady": World(generators.steady, "half a year or less", lambda _, days: days < 190),
    "changing tastes": World(
        generators.changing_tastes, "less than all", lambda status, _: status == "saturated"
    ),
    "thin niches": World(
        generators.thin_niches, "not-saturated", lambda status, _: status == "not-saturated"
    ),
}


def logs(world, seed, size):
    """The log that is studied, and the same with the months that follow it."""
    whole = world.generate(np.random.default_rng(seed), world.days + world.later_days, size)
    return whole[whole.timestamp < START + pd.Timedelta(days=world.days)], whole


def trial(world, seed, size=1.0, models=None):
    """For each model: its verdict, and what the confirmed length went on to cost."""
    log, whole = logs(world, seed, size)
    result = lkmnd.history_curve(log, models, jobs=1, progress=False)
    rows = result.verdicts.query("population == 'headline'").set_index("model")
    rows = rows[["status", "sufficient_history"]].assign(true_cost=0.0)
    for model, length in rows.query("status == 'saturated'").sufficient_history.items():
        rows.loc[model, "true_cost"] = true_cost(world, whole, result, model, length)
    return rows.assign(days=[Length.parse(name).size for name in rows.sufficient_history])


def true_cost(world, whole, result, model, length):
    """What a length loses after the log ends, against the best longer one, by the raw scores."""
    settings = result.study["study"]
    lengths = settings["history"].split(",")
    later = lkmnd.history_curve(
        whole,
        model,
        history=lengths[lengths.index(length) :],
        test_period=settings["test_period"],
        test_span=f"{world.later_days}d",
        exclude_seen=settings["exclude_seen"],
        jobs=1,
        progress=False,
    )
    users = later.user_metrics
    costs = []
    for rows in (users, users[users.population == "returning"]):
        scores = rows.groupby("history", observed=True)["NDCG@10"].mean()
        costs.append(1 - scores[length] / scores.drop(length).max())
    return max(costs)

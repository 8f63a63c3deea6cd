"""Generated logs with the shape of real ones and a known truth, for tests and benchmarks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY, SECOND, Events, Log
from lkmnd.errors import InputError, unknown

_START = 10_957 * DAY  # 2000-01-01
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Shape:
    """The proportions of a real data set at its full size."""

    ratings: int
    users: int
    items: int
    days: int
    activity_spread: float
    """Standard deviation of the logarithm of a user's number of ratings."""
    popularity_spread: float
    """The same for items."""
    stay: float
    """The median time between a user's arrival and departure, as a share of the whole span."""
    mean: float
    step: float
    """The distance between two neighbouring rating values, and the lowest one."""
    tick: int
    """The resolution of the times."""


SHAPES = {
    "movielens": Shape(
        ratings=10_000_000,
        users=69_878,
        items=10_677,
        days=5110,
        activity_spread=1.1,
        popularity_spread=1.9,
        stay=0.03,
        mean=3.5,
        step=0.5,
        tick=SECOND,
    ),
    "amazon": Shape(
        ratings=7_500_000,
        users=1_553_447,
        items=401_961,
        days=3650,
        activity_spread=1.5,
        popularity_spread=1.6,
        stay=0.15,
        mean=4.2,
        step=1.0,
        tick=DAY,
    ),
}


@dataclass(frozen=True)
class Generated:
    """
    A generated log and the parameters planted in it. Those of id ``n`` are in row ``n``.

    Example:
        >>> generated = lkmnd.generate_log(50_000)
        >>> noise = generated.log.ratings - generated.expected
    """

    log: Log
    expected: NDArray[np.float32]
    """Each row's rating before noise and rounding, in the log's order."""
    user_biases: NDArray[np.float32]
    item_biases: NDArray[np.float32]
    user_factors: NDArray[np.float32]
    item_factors: NDArray[np.float32]
    user_drifts: NDArray[np.float32]
    """The change of each user's bias from arrival to departure."""


def generate_log(
    n_ratings: int,
    shape: str = "movielens",
    *,
    n_users: int | None = None,
    n_items: int | None = None,
    factors: int = 5,
    noise: float = 0.75,
    drift: float = 0.0,
    stay: float | None = None,
    rounded: bool = True,
    seed: int = 0,
) -> Generated:
    """
    Generate ratings from a biased factor model. No (user, item) pair repeats.

    Users arrive, rate for a while and leave. Items are released over time, and both activity and
    popularity are log-normal.

    Args:
        n_ratings: The number of rows.
        shape: ``"movielens"`` (dense, half stars) or ``"amazon"`` (sparse, mostly high ratings).
        n_users: The number of users; by default in the shape's proportion.
        n_items: The size of the catalogue, of which some may stay unrated.
        factors: The rank of the planted tastes.
        noise: The standard deviation of a rating around its expected value.
        drift: The standard deviation of the change in a user's bias and tastes during their
            stay, and in an item's bias over the whole span.
        stay: The median share of the span for which a user stays; by default the shape's.
        rounded: Whether ratings are rounded and clipped to the shape's scale.
        seed: The same seed gives the same log.

    Returns:
        The log, and the parameters that were planted in it.

    Example:
        >>> generated = lkmnd.generate_log(50_000, shape="amazon", drift=0.5)
        >>> print(generated.log.describe())
    """
    if shape not in SHAPES:
        raise InputError(unknown("shape", shape, SHAPES))
    form = SHAPES[shape]
    rng = np.random.default_rng(seed)
    share = n_ratings / form.ratings
    n_users = n_users or max(round(form.users * share), min(50, n_ratings))
    n_items = n_items or max(round(form.items * min(share**0.5, max(8 * share, 0.1))), 20)
    if not 0 < n_users <= n_ratings <= n_users * n_items // 2:
        raise InputError(f"{n_ratings:,} ratings do not suit {n_users:,} users, {n_items:,} items")

    # Who rates what, and when. Moments are shares of the whole span.
    stays = np.minimum(rng.lognormal(np.log(stay or form.stay), 1.3, n_users), 1.0)
    arrivals = rng.uniform(-stays, 1.0)
    starts = np.maximum(arrivals, 0.0)
    ends = np.minimum(arrivals + stays, 1.0)
    users, items, moments = _choose_pairs(rng, form, n_ratings, n_items, starts, ends)

    def normal(scale: float, *size: int) -> NDArray[np.float32]:
        return rng.normal(0.0, scale, size).astype(np.float32)

    # The planted model, and the rating that it expects in each row.
    spread = (0.2 / max(factors, 1)) ** 0.25
    user_biases = normal(0.4, n_users)
    item_biases = normal(0.4, n_items)
    user_factors = normal(spread, n_users, factors)
    item_factors = normal(spread, n_items, factors)
    user_drifts = normal(drift, n_users)
    item_drifts = normal(drift, n_items)
    taste_drifts = normal(drift * spread, n_users, factors)
    expected = np.empty(n_ratings, np.float32)
    for first in range(0, n_ratings, _BLOCK):
        rows = slice(first, first + _BLOCK)
        user = users[rows]
        item = items[rows]
        moment = moments[rows]
        phase = (moment - starts[user]) / (ends[user] - starts[user]) - 0.5
        tastes = user_factors[user] + taste_drifts[user] * phase[:, None].astype(np.float32)
        user_bias = user_biases[user] + user_drifts[user] * phase
        biases = user_bias + item_biases[item] + item_drifts[item] * (moment - 0.5)
        expected[rows] = form.mean + biases + np.einsum("nk,nk->n", tastes, item_factors[item])

    ratings = expected + normal(noise, n_ratings)
    if rounded:
        ratings = np.clip(np.round(ratings / form.step) * form.step, form.step, 5.0)
    rated, item_codes = Entities(pa.array(np.arange(n_items))).renumber(items)
    log = Events(
        users=Entities(pa.array(np.arange(n_users))),
        items=rated,
        user_codes=users,
        item_codes=item_codes,
        times=_START + (moments * (form.days * DAY // form.tick)).astype(np.int64) * form.tick,
        ratings=ratings,
        source_rows=np.arange(n_ratings, dtype=np.int32),
        source_size=n_ratings,
        name=f"generated ({shape} shape)",
    ).sorted()
    return Generated(
        log=log,
        expected=expected[log.source_rows],
        user_biases=user_biases,
        item_biases=item_biases,
        user_factors=user_factors,
        item_factors=item_factors,
        user_drifts=user_drifts,
    )


def _choose_pairs(
    rng: np.random.Generator,
    form: Shape,
    n_ratings: int,
    n_items: int,
    starts: NDArray[np.float64],
    ends: NDArray[np.float64],
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
    """Distinct (user, item) pairs, at least one for each user, and when in [0, 1) each occurs."""
    n_users = len(starts)
    activity = rng.lognormal(0.0, form.activity_spread, n_users)
    activity = np.minimum(activity, activity.mean() * n_users * n_items / (2 * n_ratings))
    popularity = np.cumsum(rng.lognormal(0.0, form.popularity_spread, n_items))
    labels = rng.permutation(n_items).astype(np.int32)  # ids say nothing about release dates

    # Draw the missing rows, keep those whose pair is new, and repeat. A pair is one number.
    pairs = np.empty(0, np.int64)
    pair_moments = np.empty(0)
    counts = 1 + rng.multinomial(n_ratings - n_users, activity / activity.sum())
    for attempt in range(1000):
        users = np.repeat(np.arange(n_users), counts)
        moments = rng.uniform(starts[users], ends[users])
        released = np.ceil((0.4 + 0.6 * moments) * n_items).astype(np.int64)
        items = np.searchsorted(popularity, rng.random(len(users)) * popularity[released - 1])
        if attempt >= 2:  # whoever still draws repeats has run out of popular items
            items = rng.integers(released if attempt < 8 else n_items, size=len(users))
        drawn, first = np.unique(users * n_items + items, return_index=True)
        slots = np.searchsorted(pairs, drawn)
        new = np.append(pairs, -1)[slots] != drawn
        pairs = np.insert(pairs, slots[new], drawn[new])
        pair_moments = np.insert(pair_moments, slots[new], moments[first[new]])
        if len(pairs) == n_ratings:
            break
        counts = rng.multinomial(n_ratings - len(pairs), activity / activity.sum())
    return (pairs // n_items).astype(np.int32), labels[pairs % n_items], pair_moments

"""The data that the benchmarks run on, in the form that each contender takes."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
from lenskit.data import from_interactions_df
from scipy.sparse import csr_matrix

import lkmnd
from lkmnd.data.datasets import to_dataset
from lkmnd.data.matrix import Matrix

HELD_OUT = 0.05
LARGE = 2_000_000
"""Past this many rows, a slow peer does only a part of its job."""


class Workload:
    """A log, and a random share of it for measuring accuracy."""

    def __init__(self, shape, size, log, held_out=HELD_OUT):
        self.shape = shape
        self.size = size
        self.log = log
        self.held_out = held_out

    @property
    def is_large(self):
        return len(self.log) > LARGE

    @cached_property
    def _tested(self):
        return np.random.default_rng(0).random(len(self.log), np.float32) < self.held_out

    @cached_property
    def train(self):
        return Matrix.from_log(self.log, np.flatnonzero(~self._tested))

    @cached_property
    def dataset(self):
        if len(self.log) > 30_000_000:  # LensKit's own builder would need most of the memory
            return to_dataset(self.train)
        return from_interactions_df(self.log.to_frame(np.flatnonzero(~self._tested)))

    @cached_property
    def sparse(self):
        train = self.train
        return csr_matrix((train.ratings, train.item_codes, train.user_starts), copy=True)

    @cached_property
    def test(self):
        """The held-out rows that peers can score, with their numbers in ``train``."""
        rows = np.flatnonzero(self._tested)
        users = self.train.users.numbers(self.log.users.ids)[self.log.user_codes[rows]]
        items = self.train.items.numbers(self.log.items.ids)[self.log.item_codes[rows]]
        return self.log.to_frame(rows).assign(u=users, i=items).query("u >= 0 and i >= 0")

    def rmse(self, scores, rows=slice(None)):
        clipped = np.clip(scores, self.train.ratings.min(), self.train.ratings.max())
        return {"RMSE": float(np.sqrt(np.mean((clipped - self.test.rating.to_numpy()[rows]) ** 2)))}

    def ndcg(self, scores_for):
        """NDCG@10 of up to 2,000 users, given what scores every item for a user's number."""
        weights = 1 / np.log2(np.maximum(np.arange(1, 11), 2))
        values = []
        for user, rows in self.test[self.test.u.isin(self.test.u.unique()[:2000])].groupby("u"):
            scores = np.array(scores_for(user))
            scores[self.sparse[user].indices] = -np.inf
            best = np.argpartition(-scores, 10)[:10]
            hits = np.isin(best[np.argsort(-scores[best])], rows.i)
            values.append(weights[hits].sum() / weights[: len(rows)].sum())
        return {"NDCG@10": float(np.mean(values))}


@lru_cache(1)
def load(shape, size):
    """A generated log such as ``("movielens", "1M")``, or the user's ``(path, "own")``."""
    if size == "own":
        log = lkmnd.read_log(shape)
        return Workload(log.name, f"{len(log):,}", log)
    count = round(float(size[:-1]) * {"K": 1e3, "M": 1e6}[size[-1]])
    return Workload(shape, size, generate(shape, count))


def generate(shape, count):
    """lkmnd's shapes, and Amazon's with a million items or with a user who has 2% of the rows."""
    if shape == "wide":
        return lkmnd.generate_log(count, "amazon", n_items=1_000_000).log
    if shape == "heavy":
        log = lkmnd.generate_log(count, "amazon").log
        users = log.user_codes.copy()
        users[::50] = 0
        return lkmnd.read_log(replace(log, user_codes=users).to_frame())
    return lkmnd.generate_log(count, shape).log

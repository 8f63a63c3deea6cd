"""
Compare the accuracy of ``fm-mcmc`` with myFM's on generated logs of many shapes.

    python -m benchmarks.fm_shapes [SEED]

Both have 10 factors and 100 sweeps. The exit status is 1 if ``fm-mcmc`` is ever 0.5% worse.
"""

import sys
from itertools import product

import numpy as np

import lkmnd
from benchmarks.peers import MyFM
from benchmarks.workloads import Workload
from lkmnd.data.window import Window

TRAINING_RATINGS = 60_000
ITEMS = (20, 40, 200, 2000, 20_000)
RATINGS_PER_USER = (1, 3, 10, 30, 100)
PLANTED_FACTORS = (0, 5)
TOLERANCE = 0.005


def shapes():
    """Each number of items, of ratings a user and of planted factors that go together."""
    for items, per_user, factors in product(ITEMS, RATINGS_PER_USER, PLANTED_FACTORS):
        if 2.5 * per_user <= items:
            yield items, per_user, factors


def workload(items, per_user, factors, seed):
    """A log whose users have ``per_user`` training ratings on average."""
    held_out = max(0.2, 1 / (per_user + 1))
    generated = lkmnd.generate_log(
        round(TRAINING_RATINGS / (1 - held_out)),
        n_users=TRAINING_RATINGS // per_user,
        n_items=items,
        factors=factors,
        seed=seed,
    )
    return Workload("movielens", "sweep", generated.log, held_out=held_out)


def our_error(work, seed):
    model = lkmnd.BayesianFMScorer()
    model.fit(Window.of_matrix(work.train), np.random.default_rng(seed))
    return work.rmse(model.score_pairs(work.test.user_id, work.test.item_id))["RMSE"]


def peer_error(work):
    config = lkmnd.BayesianFMConfig()
    peer = MyFM(work.train, config.embedding_size).fit(config.epochs)
    return work.rmse(peer.predict(work.test.u, work.test.i))["RMSE"]


def main(seed=0):
    print("items  per user  factors  fm-mcmc    myFM  excess")
    excesses = []
    for items, per_user, factors in shapes():
        work = workload(items, per_user, factors, seed)
        ours = our_error(work, seed)
        theirs = peer_error(work)
        excesses.append(ours / theirs - 1)
        print(f"{items:5} {per_user:9} {factors:8} {ours:8.4f} {theirs:7.4f} {excesses[-1]:+7.2%}")
    print(f"mean {np.mean(excesses):+.2%}, worst {max(excesses):+.2%}")
    return int(max(excesses) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

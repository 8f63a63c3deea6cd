"""Other libraries, on inputs that are built outside the timed call."""

import time
from itertools import count

import numpy as np
from scipy.sparse import csr_matrix, hstack, identity

from lkmnd.kernels.threads import thread_count

EPOCHS = 30


def one_hot(users, items, n_users, n_items):
    columns = np.column_stack([users, n_users + np.asarray(items)]).ravel()
    cells = np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)
    return csr_matrix(cells, (len(users), n_users + n_items))


class MyFM:
    """myFM with grouped priors, and with relation blocks for implicit features."""

    def __init__(self, matrix, factors, *, implicit=False):
        self.matrix, self.factors, self.blocks = matrix, factors, None
        self.shape = n_users, n_items = len(matrix.users), len(matrix.items)
        if implicit:
            has = csr_matrix((np.ones(len(matrix)), matrix.item_codes, matrix.user_starts))
            self.blocks = [
                hstack([identity(len(counts)), side.multiply(counts[:, None] ** -0.5)], "csr")
                for side, counts in ((has, matrix.user_counts), (has.T, matrix.item_counts))
            ]
        self.groups = [n_users, n_items, n_items, n_users] if implicit else self.shape
        self.inputs = self._inputs(matrix.user_codes, matrix.item_codes)

    def _inputs(self, users, items):
        import myfm

        if self.blocks is None:
            return {"X": one_hot(users, items, *self.shape)}
        pairs = zip((users, items), self.blocks, strict=True)
        return {"X": None, "X_rel": [myfm.RelationBlock(np.array(c), block) for c, block in pairs]}

    def fit(self, sweeps=EPOCHS):
        """Train. ``seconds`` is then what all the epochs take, at the pace of the last sweep."""
        import myfm

        ticks = [time.perf_counter()]

        def tick(*_):
            ticks.append(time.perf_counter())
            return False, None

        self.model = myfm.MyFMRegressor(self.factors)
        settings = {"n_iter": sweeps, "n_kept_samples": max(sweeps - 5, 1), "callback": tick}
        self.model.fit(y=self.matrix.ratings, group_shapes=self.groups, **self.inputs, **settings)
        self.seconds = ticks[-1] - ticks[0] + (EPOCHS - sweeps) * (ticks[-1] - ticks[-2])
        return self

    def predict(self, users, items):
        return self.model.predict(**self._inputs(users, items), n_workers=thread_count())


class Cornac:
    """Cornac's biased MF. Without a seed it uses all its threads."""

    def __init__(self, matrix, factors):
        from cornac.data import Dataset

        sizes, self.factors = (len(matrix.users), len(matrix.items)), factors
        codes = (codes.astype(np.int64) for codes in (matrix.user_codes, matrix.item_codes))
        order = np.random.default_rng(0).permutation(len(matrix))  # it takes rows as they come
        rows = tuple(column[order] for column in (*codes, matrix.ratings.astype(float)))
        self.data = Dataset(*sizes, *(dict(zip(range(n), count())) for n in sizes), rows)

    def fit(self):
        from cornac.models import MF

        settings = {"learning_rate": 0.01, "lambda_reg": 0.05, "num_threads": thread_count()}
        self.model = MF(self.factors, max_iter=EPOCHS, **settings).fit(self.data)
        return self

    def predict(self, users, items):
        m = self.model
        products = np.einsum("nk,nk->n", m.u_factors[users], m.i_factors[items])
        return m.global_mean + m.u_biases[users] + m.i_biases[items] + products


def surprise_trainset(matrix):
    import pandas as pd
    from surprise import Dataset, Reader

    frame = pd.DataFrame({"u": matrix.user_codes, "i": matrix.item_codes, "r": matrix.ratings})
    reader = Reader(rating_scale=(matrix.ratings.min(), matrix.ratings.max()))
    return Dataset.load_from_df(frame, reader).build_full_trainset()

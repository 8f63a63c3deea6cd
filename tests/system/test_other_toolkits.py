"""Models of other toolkits run in a study as plain classes."""

import re

import numpy as np
import pandas as pd
import pytest

import lkmnd
from tests.helpers import CONFIGS

pytestmark = pytest.mark.system
SETTINGS = {"history": "all", "test_period": "10d", "folds": 1, "progress": False}


class SASRec:
    """Cornac's sequential model."""

    def fit(self, events, seed):
        from cornac.data import SequentialDataset
        from cornac.models import SASRec

        events = events.sort_values("user_id", kind="stable")
        rows = zip(events.user_id, events.user_id, events.item_id, range(len(events)), strict=True)
        self.data = SequentialDataset.build(list(rows), fmt="USIT", seed=seed)
        settings = {"embedding_dim": 16, "max_len": 5, "num_blocks": 1, "n_sample": 0}
        self.model = SASRec(n_epochs=8, batch_size=64, learning_rate=0.01, seed=seed, **settings)
        self.model.fit(self.data)

    def score(self, queries, items):
        numbers = pd.Series(self.data.iid_map)
        history = queries.history[queries.history.item_id.isin(numbers.index)]
        scores = np.full((len(queries), len(items)), np.nan)
        for query, rows in history.groupby("query"):
            own = self.model.score(0, numbers[rows.item_id].tolist())
            scores[query] = pd.Series(own[numbers.to_numpy()], numbers.index).reindex(items)
        return scores


def generated_log(next_item):
    """Sixty users, who come back every few days. ``next_item`` gives each one's next choice."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(60):
        item = rng.integers(80)
        for day in np.flatnonzero(rng.random(100) < 0.3):
            item = next_item(user, item, rng)
            rows.append((user, item, pd.Timestamp("2021-01-01") + pd.Timedelta(days=day)))
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def accuracies(log, model):
    result = lkmnd.history_curve(log, [model, "popular"], exclude_seen="none", **SETTINGS)
    return result.summary["NDCG@10.mean"].tolist()


def test_cornacs_sasrec_learns_a_planted_order():
    own, popular = accuracies(generated_log(lambda user, item, rng: (item + 1) % 80), SASRec)
    assert own > 0.8 > 0.2 > popular


def test_the_manuals_als_learns_planted_tastes():
    page = (CONFIGS.parent / "docs/extending.md").read_text()
    example = re.search(r"```python\n(.*?)\nprint\(", page, re.S)[1]
    names = {"__name__": "example"}
    exec(example, names)
    log = generated_log(lambda user, item, rng: user % 8 * 10 + rng.integers(10))
    own, popular = accuracies(log, names["ImplicitALS"](factors=8))
    assert own > 0.4 > 0.2 > popular

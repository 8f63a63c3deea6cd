"""Replay through the harness, against a plain loop over the same queries."""

import numpy as np
import pandas as pd
import pytest
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.metrics import NDCG
from lenskit.pipeline import topn_pipeline

import lkmnd
from lkmnd.study.choice import choose_model

FEW_ROWS = 500
MANY_ROWS = 10_000
"""So many of the newest rows are replayed. Each is about one visit."""
IKNN = "iknn-implicit:save_nbrs=200"
SETTINGS = {"history": "all", "serve": "fresh", "relevant": "all", "positives": "all"}


class OwnCounts:
    """A plain class: popularity, with the user's own items first."""

    def fit(self, events, seed):
        self.shares = events.item_id.value_counts(normalize=True)

    def score(self, queries, items):
        history = queries.history
        scores = np.tile(self.shares.reindex(items).to_numpy(np.float32), (len(queries), 1))
        columns = pd.Index(items).get_indexer(history.item_id)
        scores[history["query"][columns >= 0], columns[columns >= 0]] += 1
        return scores


def visits_of(work, n_rows):
    """The targets of each query in the newest rows, by user and time."""
    tested = work.log.to_frame(slice(work.log.position(work.log.times[-n_rows]), None))
    return tested.groupby(["user_id", "timestamp"]).item_id.agg(list).groupby("user_id").head(50)


def replayed(work, model, exclude_seen, n_rows=FEW_ROWS):
    """The seconds that the harness takes to answer and measure the queries, without training."""
    cutoff = pd.Timestamp(work.log.times[-n_rows])
    result = lkmnd.history_curve(
        work.log, model, split=cutoff, exclude_seen=exclude_seen, progress=False, **SETTINGS
    )
    return result.summary.infer_time.item()


def looped(work, fit, n_rows=FEW_ROWS):
    """A function that answers and measures the same queries one by one, as a user might."""
    events = work.log.to_frame()
    first = work.log.position(work.log.times[-n_rows])
    recommend = fit(events[:first])
    tested = events[first:]
    by_user = dict(tuple(events[events.user_id.isin(tested.user_id)].groupby("user_id")))
    visits = visits_of(work, n_rows)
    metric = NDCG(n=10)

    def loop():
        for (user, time), targets in visits.items():
            history = by_user[user][by_user[user].timestamp < time]
            metric.measure_list(recommend(user, history), ItemList(targets))

    return loop


def fit_pipeline(events):
    pipeline = topn_pipeline(choose_model(IKNN).fresh())
    pipeline.train(from_interactions_df(events))
    known = events.item_id.unique()

    def recommend(user, history):
        items = ItemList(history.item_id[history.item_id.isin(known)].to_numpy())
        return pipeline.run("recommender", query=RecQuery(user_id=user, history_items=items), n=100)

    return recommend


def fit_plain_class(events):
    model = OwnCounts()
    model.fit(events, 0)
    items = events.item_id.unique()

    class OneQuery(list):
        pass

    def recommend(user, history):
        query = OneQuery([user])
        query.history = history.assign(query=0)
        return ItemList(items, scores=model.score(query, items)[0]).top_n(100)

    return recommend


@pytest.mark.parametrize(
    ("job", "model", "fit", "exclude_seen"),
    [
        ("replay of iknn-implicit", IKNN, fit_pipeline, "kept"),
        ("replay of a plain class", OwnCounts, fit_plain_class, "none"),
    ],
    ids=["component", "plain"],
)
@pytest.mark.parametrize("who", ["lkmnd", "a loop"])
def test_replay(measure, work, job, model, fit, exclude_seen, who):
    if who == "lkmnd":
        replayed(work, "popular", exclude_seen)  # loads the kernels
        measure.record(seconds=measure(job, who, lambda: replayed(work, model, exclude_seen)))
    else:
        measure(job, who, looped(work, fit))


@pytest.mark.parametrize("model", ["trending", "repeat", "time-knn"])
def test_temporal_replay(measure, work, model):
    n_rows = min(MANY_ROWS, len(work.log) // 50)
    seconds = [replayed(work, model, "kept", n_rows) for _ in range(3)]
    measure(f"replay of {model}", "lkmnd", lambda: replayed(work, model, "kept", n_rows), once=True)
    measure.record(seconds=min(seconds), queries=len(visits_of(work, n_rows)))


def test_temporal_replay_peer(measure, work):
    n_rows = min(MANY_ROWS, len(work.log) // 50)
    loop = looped(work, fit_pipeline, n_rows)
    measure("replay of time-knn", "a loop through LensKit's item KNN", loop)

"""A model sees its window and nothing else, and results depend on the data alone."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lenskit.basic import BiasScorer
from lenskit.data import ItemList, QueryInput, RecQuery, from_interactions_df
from lenskit.pipeline import Component, topn_pipeline

import lkmnd
from lkmnd.data.entities import Entities
from lkmnd.splitting.policies import POLICIES
from lkmnd.splitting.registry import make_folds
from tests.helpers import QUICK, assert_same_results, study

SEEN = []


class Spy(Component[ItemList]):
    config: None
    tasks = ("rating",)

    def is_trained(self):
        return hasattr(self, "calls")

    def train(self, data, options):
        self.calls = []
        SEEN.append((data, self.calls))

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        self.calls.append((RecQuery.create(query), items))
        return ItemList(items, scores=np.full(len(items), 3.0))


@pytest.mark.parametrize("piped", [False, True])
def test_a_spy_sees_no_test_rating_and_nothing_outside_its_window(frame, piped):
    log = lkmnd.read_log(frame)
    titles = pa.array([f"film {number}" for number in log.items.ids.to_pylist()])
    log = replace(log, items=Entities(log.items.ids, {"title": titles}))
    SEEN.clear()
    result = study(log, topn_pipeline(Spy(), predicts_ratings=True) if piped else Spy())

    assert len(SEEN) == len(result.summary) == 6
    for data, calls in SEEN:
        seen = data.interactions().pandas(ids=True)
        first, count = seen.timestamp.min().tz_localize("UTC"), len(seen)
        (cell,) = result.summary.query(
            "train_start == @first and train_ratings == @count", local_dict=locals()
        ).itertuples()
        times = frame.timestamp.dt.tz_localize("UTC")
        window = frame[times.between(cell.train_start, cell.test_start, "left")]
        test = frame[times.between(cell.test_start, cell.test_end, "left")]
        assert sorted(seen.timestamp) == sorted(window.timestamp)
        assert set(data.users.ids()) == set(window.user_id)
        assert set(data.items.ids()) == set(window.item_id)

        assert sorted(query.user_id for query, _ in calls) == sorted(set(test.user_id))
        for query, items in calls:
            asked = items.to_df()
            assert set(asked) - {"item_num"} == {"item_id", "timestamp", "title"}
            assert set(asked.item_id) == set(test.item_id[test.user_id == query.user_id])
            history = set() if query.history_items is None else set(query.history_items.ids())
            assert history == set(window.item_id[window.user_id == query.user_id])


def test_a_pipeline_trained_on_everything_is_trained_afresh(frame):
    fresh, trained = (topn_pipeline(BiasScorer(), predicts_ratings=True) for _ in range(2))
    trained.train(from_interactions_df(frame))
    assert_same_results(study(frame, trained), study(frame, fresh))
    assert not fresh.component("scorer").is_trained()


def test_altering_later_rows_changes_nothing(frame, rng):
    folds = make_folds(lkmnd.read_log(frame), "sliding", 6, 3)[1:]
    later = frame.timestamp >= pd.Timestamp(folds[0].test_end)
    altered = frame[later].assign(
        rating=rng.uniform(-50, 50, later.sum()),
        user_id=rng.integers(-20, 500, later.sum()),
        item_id=rng.integers(-20, 500, later.sum()),
    )
    settings = {"split": lambda *_: folds, "policy": list(POLICIES)}
    assert_same_results(
        study(frame, QUICK, **settings),
        study(pd.concat([frame[~later], altered[9:]]), QUICK, **settings),
    )


def test_the_test_rows_are_the_same_at_every_length(frame):
    result = study(frame, [*QUICK, "iknn-explicit"], policy=["recent", "random"])
    times = frame.timestamp.dt.tz_localize("UTC")
    cells = result.user_metrics.groupby(["model", "policy", "fold", "history"], observed=True)
    assert len(cells) == 4 * 2 * 2 * 3
    for (_, _, fold, _), users in cells:
        cell = result.summary[result.summary.fold == fold].iloc[0]
        expected = frame[
            times.between(cell.test_start, cell.test_end, "left")
        ].user_id.value_counts()
        assert dict(zip(users.user_id, users.n_test, strict=True)) == expected.to_dict()
        returning = users.user_id.isin(frame.user_id[times < cell.test_start])
        assert returning.equals(users.population == "returning")


def test_time_zone_row_order_and_threads_change_nothing(frame, tmp_path, monkeypatch):
    frame["timestamp"] = frame.timestamp.dt.floor("30D")  # many ties
    expected = study(frame, QUICK, jobs=1)
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    zoned = frame.assign(
        timestamp=frame.timestamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    )
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        results = [study(data, QUICK, jobs=3) for data in (tmp_path / "shuffled.csv", zoned)]
    time.tzset()
    for result in results:
        assert_same_results(result, expected)


def test_user_0_and_text_ids_are_measured_like_any_other(frame):
    busiest = frame.user_id[-300:].mode()[0]
    frame["user_id"] = (frame.user_id - busiest) % 80
    models = [*QUICK, "iknn-explicit", topn_pipeline(BiasScorer(), predicts_ratings=True)]
    numbered = study(frame, models)
    named = study(
        frame.assign(
            user_id="u" + frame.user_id.astype(str), item_id="i" + frame.item_id.astype(str)
        ),
        models,
    )
    assert numbered.user_metrics.query("user_id == 0").model.nunique() == len(models)
    pd.testing.assert_frame_equal(numbered.curves, named.curves, check_exact=True)


def test_a_cell_does_not_depend_on_the_rest_of_the_study(frame):
    alone = study(frame, "bmf", history="2", folds=1).summary["RMSE.global"].item()
    among = study(frame, ["fm-mcmc:epochs=5", "bmf"], repeats=2).summary
    repeats = among.query("model == 'bmf' and history == '2' and fold == 0")["RMSE.global"].tolist()
    assert repeats[0] == alone != repeats[1]
    assert study(frame, "bmf", history="2", folds=1, seed=1).summary["RMSE.global"].item() != alone

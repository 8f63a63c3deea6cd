"""Replay against a slow loop, and what a spying model sees of it."""

import numpy as np
import pandas as pd
import pytest
from lenskit import metrics
from lenskit.data import ItemList, ItemListCollection, QueryInput
from lenskit.pipeline import Component, topn_pipeline

import lkmnd
from lkmnd.models.registry import MODELS
from lkmnd.splitting.policies import POLICIES
from tests.evaluation import replay_twin as twin
from tests.helpers import CONFIGS, assert_same_results, described

COLUMNS = "weight=weight,session=session"
FOLLOWED = [name for name in POLICIES if name != "random"]
"""The twin cannot draw the same rows, so that policy is checked by the spy."""
SEEN = []


def replayed(frame, models, **settings):
    defaults = {"history": "6d,all", "test_period": "5d", "folds": 1, "progress": False}
    if isinstance(frame, pd.DataFrame) and "session" in frame:
        defaults["columns"] = COLUMNS
    return lkmnd.history_curve(frame, models, **defaults | settings)


def formula(popularity, history, items):
    """It depends on the training, and on the counts, weights and order of the history. No ties."""
    own = history.groupby("item_id").weight.sum().reindex(items, fill_value=0).to_numpy()
    latest = history.item_id.iloc[-1] if len(history) else -9
    known = popularity.reindex(items, fill_value=0).to_numpy()
    return known + 3.0 * own + 20.0 * (items == latest + 1) + items / 64


class Plain:
    def fit(self, events, seed):
        self.popularity = events.item_id.value_counts()

    def score(self, queries, items):
        history = queries.history
        own = (history[history["query"] == n] for n in range(len(queries)))
        return np.array([formula(self.popularity, rows, items) for rows in own])


class Scorer(Component[ItemList]):
    config: None

    def is_trained(self):
        return hasattr(self, "popularity")

    def train(self, data, options):
        self.popularity = data.item_stats()["count"]

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        history = query.history_items
        rows = pd.DataFrame({"item_id": history.ids(), "weight": history.field("weight")})
        return ItemList(items, scores=formula(self.popularity, rows, items.ids()))


def train_formula(events):
    popularity = events.item_id.value_counts()
    return lambda user, time, history, items: formula(popularity, history, items)


def assert_equals_the_loop(frame, result, train, **protocol):
    for cell in result.summary.drop_duplicates(["policy", "history"]).itertuples():
        expected = twin.replay(frame, cell, train, **protocol)
        if protocol["exclude_seen"] != "none":
            expected = expected[["NDCG@10", "RecipRank"]]
        table = result.user_metrics
        table = table[(table.policy == cell.policy) & (table.history == cell.history)]
        for _, found in table.groupby("model", observed=True):
            assert found.user_id.tolist() == expected.index.tolist()
            np.testing.assert_allclose(found[expected.columns], expected, err_msg=str(cell))


@pytest.mark.twin
@pytest.mark.parametrize(
    ("serve", "candidates", "exclude_seen", "sessions"),
    [
        ("fresh", "all", "none", True),
        ("fresh", "3d", "kept", False),
        ("fresh", "all", "all", True),
        ("frozen", "all", "kept", True),
    ],
)
def test_every_policy_and_kind_of_model_equals_the_loop(serve, candidates, exclude_seen, sessions):
    frame = twin.shop_log() if sessions else twin.shop_log(1).drop(columns="session")
    protocol = {"serve": serve, "candidates": candidates, "exclude_seen": exclude_seen}
    models = [Plain, Scorer(), topn_pipeline(Scorer(), name="piped")]
    columns = COLUMNS if sessions else "weight=weight"
    result = replayed(frame, models, policy=FOLLOWED, columns=columns, **protocol)
    assert len(result.summary) == 3 * len(FOLLOWED) * 2
    assert_equals_the_loop(frame, result, train_formula, **protocol)


@pytest.mark.twin
def test_live_candidates_and_rules_for_rows_equal_the_loop():
    frame = twin.shop_log(n_rows=2500)
    result = replayed(frame, Plain, relevant="event = 'buy'", positives="weight > 1", history="9d")
    assert result.study["study"]["candidates"] == "live"
    cutoff = result.summary.test_start[0].tz_localize(None)
    assert set(twin.candidates_at(frame, cutoff, "live")) < set(frame.item_id[:2000])

    def train(events):
        score = train_formula(events.query("weight > 1"))
        return lambda user, time, history, items: score(
            user, time, history.query("weight > 1"), items
        )

    protocol = {"serve": "fresh", "candidates": "live", "exclude_seen": "none"}
    assert_equals_the_loop(frame, result, train, relevant="event == 'buy'", **protocol)


@pytest.mark.parametrize(
    "name", [n for n, entry in MODELS.items() if entry.path.startswith("lkmnd")]
)
def test_our_models_replay_as_their_pipelines_do_query_by_query(name):
    """The pipeline's route equals the loop above, so the batches do too."""
    frame = twin.shop_log(n_rows=500)
    if MODELS[name].tasks[0] == "rating":
        frame["rating"] = 1.0 + (frame.item_id + frame.user_id * frame.weight) % 5
    log = described(lkmnd.read_log(frame, columns=COLUMNS))
    settings = {"serve": "fresh", "history": "20d", "policy": ["recent", "profile-only"]}
    direct = replayed(log, name, **settings).user_metrics
    piped = replayed(log, CONFIGS / f"pipelines/{name}.toml", **settings).user_metrics
    columns = direct.columns.intersection(["RMSE", "NDCG@10", "RBP"])
    np.testing.assert_allclose(direct[columns], piped[columns], rtol=1e-4)


class PlainSpy:
    def fit(self, events, seed):
        self.events = events
        SEEN.append(("fit", events))

    def score(self, queries, items):
        assert len(set(queries.users)) == len(queries)
        for number, (user, time) in enumerate(zip(queries.users, queries.times, strict=True)):
            history = queries.history[queries.history["query"] == number]
            SEEN.append(("query", self.events, user, pd.Timestamp(time), history))
        return np.zeros((len(queries), len(items)))


class Spy(Component[ItemList]):
    config: None

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        SEEN.append((query, items))
        return ItemList(items, scores=np.zeros(len(items)))


@pytest.mark.parametrize("policy", POLICIES)
def test_a_spy_sees_only_what_is_kept_from_before_its_query(policy):
    frame = twin.shop_log()
    SEEN.clear()
    cell = replayed(frame, PlainSpy, history="6d", policy=policy).summary.iloc[0]
    cutoff = cell.test_start.tz_localize(None)
    past = frame[frame.timestamp < cutoff]
    (_, events), *queries = SEEN
    assert events.timestamp.is_monotonic_increasing and events.timestamp.max() < cutoff
    assert list(events) == ["user_id", "item_id", "timestamp", "event", "session", "weight"]
    assert len(events) == (len(past) if policy == "profile-only" else cell.train_ratings)

    key = ["user_id", "item_id", "timestamp"]
    assert len(queries) == len(twin.visits_of(frame[len(past) :], cutoff, "fresh"))
    for _, _, user, time, history in queries:
        earlier = frame[(frame.user_id == user) & (frame.timestamp < time)]
        if policy == "random":
            older = history[history.timestamp < cutoff]
            assert (
                older[key].to_numpy().tolist()
                == events[events.user_id == user][key].to_numpy().tolist()
            )
            assert len(history.merge(earlier, on=key)) == len(history) < len(earlier)
        else:
            kept = twin.kept_history(policy, earlier, time, 6 * twin.DAY, past, cutoff)
            assert history[key].to_numpy().tolist() == kept[key].to_numpy().tolist()


def test_a_component_gets_the_time_the_history_and_the_latest_session():
    frame = twin.shop_log()
    SEEN.clear()
    replayed(frame, Spy(), history="all", candidates="all")
    times = [query.query_time for query, _ in SEEN]
    assert times == sorted(times)
    for query, items in SEEN:
        before = frame[frame.timestamp < query.query_time.replace(tzinfo=None)]
        own = before[before.user_id == query.user_id]
        assert set(items.ids()) == set(before.item_id)
        assert query.query_items is query.history_items
        latest = own.drop_duplicates("item_id", keep="last")
        assert query.history_items.ids().tolist() == latest.item_id.tolist()
        counts = own.item_id.value_counts()[latest.item_id]
        assert query.history_items.field("count").tolist() == counts.tolist()
        last = own.iloc[-1]
        same = own.session == last.session
        if pd.isna(last.session):
            same = own.session.isna() & (own.timestamp == last.timestamp)
        assert query.session_items.ids().tolist() == own.item_id[same].tolist()


def test_queries_and_candidates_are_the_same_at_every_length_and_bounded():
    SEEN.clear()
    result = replayed(twin.shop_log(n_rows=2500), Spy(), history="3d,9d,all", max_queries=2)
    asked = [(query.user_id, query.query_time, items.ids().tolist()) for query, items in SEEN]
    third = len(asked) // 3
    assert asked[:third] == asked[third : 2 * third] == asked[2 * third :]
    assert set(result.user_metrics.n_queries) == {2}


def test_threads_and_other_cells_change_nothing():
    frame = twin.shop_log()
    models = ["bpr:epochs=3", "time-knn"]
    among = replayed(frame, models, policy=list(POLICIES), jobs=3)
    assert_same_results(among, replayed(frame, models, policy=list(POLICIES), jobs=1))
    alone = replayed(frame, models, policy="profile-only", history="6d").summary
    among = among.summary.query("policy == 'profile-only' and history == '6d'")
    assert alone["NDCG@10.mean"].tolist() == among["NDCG@10.mean"].tolist()


def test_one_training_serves_every_length_of_profile_and_no_test_affects_another():
    class Learner(Plain):
        """Goes on learning from what it is asked."""

        def fit(self, events, seed):
            SEEN.append(len(events))
            super().fit(events, seed)

        def score(self, queries, items):
            self.popularity = self.popularity.add(
                queries.history.item_id.value_counts(), fill_value=0
            )
            return super().score(queries, items)

    SEEN.clear()
    frame = twin.shop_log()
    among = replayed(frame, Learner, policy="profile-only", history="2d,6d,20d,all").summary
    assert len(SEEN) == 1
    alone = replayed(frame, Learner, policy="profile-only", history="20d").summary
    assert alone["RBP.mean"].item() == among.query("history == '20d'")["RBP.mean"].item()


def test_ratings_can_be_served_fresh():
    class OwnMean:
        def fit(self, events, seed):
            pass

        def predict(self, queries, items):
            means = queries.history.groupby("query").rating.mean()
            return means.reindex(range(len(queries))).fillna(3).to_numpy() + items % 2 / 10

    frame = twin.shop_log()[["user_id", "item_id", "timestamp"]]
    frame["rating"] = np.random.default_rng(0).integers(1, 7, len(frame)).astype(float)
    result = replayed(frame, OwnMean, serve="fresh", history="6d")
    tested = frame[frame.timestamp >= result.summary.test_start[0].tz_localize(None)]

    def error(row):
        is_kept = frame.timestamp.between(row.timestamp - 6 * twin.DAY, row.timestamp, "left")
        own = frame.rating[is_kept & (frame.user_id == row.user_id)]
        return abs(min((own.mean() if len(own) else 3) + row.item_id % 2 / 10, 6) - row.rating)

    expected = tested.apply(error, axis=1).groupby(tested.user_id).mean()
    np.testing.assert_allclose(result.user_metrics.MAE, expected, rtol=1e-5)


def test_lenskit_measures_the_saved_lists_alike(tmp_path, no_pictures):
    settings = {"history": "6d", "extra_metrics": "lenskit.metrics:Precision@5"}
    result = replayed(twin.shop_log(), "popular", save_outputs=True, output=tmp_path, **settings)
    collector = metrics.MeasurementCollector()
    for metric in (metrics.NDCG(n=10), metrics.RBP(), metrics.Precision(n=5)):
        collector.add_metric(metric)
    lists = [ItemListCollection.load_parquet(tmp_path / name) for name in result.outputs]
    by_query = collector.measure_run(*lists).list_metrics
    assert len(by_query) == result.user_metrics.n_queries.sum() > len(result.user_metrics)
    by_user = by_query.groupby("user_id").mean()
    np.testing.assert_allclose(result.user_metrics[by_user.columns], by_user, rtol=1e-6)


def test_an_item_file_overrules_silence_and_stays_from_the_models(tmp_path):
    frame = twin.shop_log(n_rows=2500)
    last_day = frame.timestamp.max().normalize()
    assert 2 not in twin.candidates_at(frame, last_day, "live")
    (tmp_path / "items.csv").write_text(
        f"item,available_from,available_until\n2,2020-01-01,\n13,,{last_day:%F}\n14,{last_day:%F},\n"
    )
    SEEN.clear()
    replayed(frame, Spy(), history="all", item_file=tmp_path / "items.csv")
    for query, items in SEEN:
        is_late = query.query_time.replace(tzinfo=None) >= last_day
        assert [item in items.ids() for item in (2, 13, 14)] == [True, not is_late, is_late]
        assert items.field("available_until") is None
    assert SEEN[-1][0].query_time.replace(tzinfo=None) >= last_day


def test_the_places_that_retired_items_take_are_counted():
    class Oldest:
        def fit(self, events, seed):
            pass

        def score(self, queries, items):
            return np.tile(-items, (len(queries), 1))

    frame = twin.shop_log(n_rows=2500)
    cell = replayed(frame, Oldest, history="all", candidates="all").summary.iloc[0]
    cutoff = cell.test_start.tz_localize(None)
    shares = [
        np.isin(
            twin.candidates_at(frame, time, "all")[:10],
            twin.candidates_at(frame, time, "live"),
            invert=True,
        ).mean()
        for time, _ in twin.visits_of(frame[frame.timestamp >= cutoff], cutoff, "fresh")
    ]
    assert cell.retired_share == pytest.approx(np.mean(shares)) and cell.retired_share > 0.2
    assert replayed(frame, Oldest, history="all").summary.retired_share.item() == 0


def test_splits_carry_counts_and_columns():
    frame = twin.shop_log().assign(price=lambda rows: rows.index * 1.0)
    (split,) = lkmnd.split_sliding(frame, 4, 1, columns=COLUMNS, carry="price")
    pairs = split.train.interactions().pandas(ids=True).set_index(["user_id", "item_id"])
    past = frame[: pairs["count"].sum()].groupby(["user_id", "item_id"])
    assert pairs["count"].tolist() == past.size().tolist()
    assert pairs.weight.tolist() == past.weight.sum().tolist()
    assert pairs.price.tolist() == past.price.last().tolist()
    assert pairs.event.tolist() == past.event.last().tolist()
    assert split.train.relationships("event").count() == pairs["count"].sum() > len(pairs)

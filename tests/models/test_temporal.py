"""trending, repeat and time-knn, as components."""

import numpy as np
import pandas as pd
import pytest
from lenskit.data import ItemList, RecQuery, from_interactions_df

import lkmnd
from lkmnd import Queries
from lkmnd.data.datasets import to_dataset
from lkmnd.data.log import DAY
from lkmnd.data.queries import EventQuery
from lkmnd.data.window import Window
from lkmnd.models.scoring.base import ArrayScorer
from tests.models.suite import ModelSuite


class TestTrending(ModelSuite):
    component = lkmnd.TrendingScorer
    expected_ndcg = 0.03


class TestRepeat(TestTrending):
    component = lkmnd.RepeatScorer


class TestTimeKNN(TestTrending):
    component = lkmnd.TimeKNNScorer


KINDS = [lkmnd.TrendingScorer, lkmnd.RepeatScorer, lkmnd.TimeKNNScorer]
START = pd.Timestamp("2015-01-01")


def events(users, items, days, **columns):
    seconds = (np.asarray(days) * 86_400).astype(int)
    times = START + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": times, **columns})


def read(rows):
    return lkmnd.read_log(rows, columns={"weight": "weight"} if "weight" in rows else None)


def trained(kind, rows, **config):
    model = kind(**config)
    model.fit(Window.of_log(read(rows)), np.random.default_rng(0))
    return model


def scores(model, items, **query):
    return model(RecQuery(**query), ItemList(np.array(items))).scores()


def ranked(model, items, **query):
    return [items[n] for n in np.argsort(-scores(model, items, **query), kind="stable")]


def shop(rng, n_rows=4000):
    """Most rows repeat one of a user's three favourites."""
    users = rng.integers(150, size=n_rows)
    favourites = rng.integers(60, size=(150, 3))[users, rng.integers(3, size=n_rows)]
    items = np.where(rng.random(n_rows) < 0.7, favourites, rng.integers(60, size=n_rows))
    days = np.sort(rng.integers(4 * 500, size=n_rows)) / 4
    ratings = rng.integers(1, 6, n_rows)
    return events(users, items, days, rating=ratings, weight=rng.integers(1, 30, n_rows))


def steps(rng):
    """Minutes after an item, each user takes the next of 50."""
    firsts = rng.integers(50, size=1500)
    days = rng.uniform(0, 200, 1500)
    users = np.arange(1500)
    return pd.concat([events(users, firsts, days), events(users, (firsts + 1) % 50, days + 0.002)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positives", ["all", "above-mean", 3.0])
def test_every_route_agrees_on_fresh_histories(rng, kind, positives):
    log = read(shop(rng))
    window = Window.of_log(log, slice(3000))
    model = kind(positives=positives)
    model.fit(window, rng)
    through_lenskit = kind(positives=positives)
    through_lenskit.train(to_dataset(window))

    everything = Window.of_log(log).sequences
    queries = Queries(
        user_ids=log.users.ids[:10],
        query_times=log.times[-1] + np.arange(10) ** 2 * DAY,
        events=everything.events,
        starts=everything.starts[:10],
        ends=everything.starts[1:11],
    )
    grid = model.score_grid(queries, log.items)(0, 10)
    np.testing.assert_array_equal(grid, ArrayScorer.score_grid(model, queries, log.items)(0, 10))
    for number, history in queries.history.groupby("query"):
        listed = ItemList.from_df(history.drop(columns=["query", "user_id"]))
        query = EventQuery(
            user_id=queries.users[number],
            query_time=pd.Timestamp(queries.times[number]).to_pydatetime(),
            event_items=listed,
        )
        found = through_lenskit(query, ItemList(log.items.ids)).scores()
        np.testing.assert_allclose(found, grid[number], rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("positives", ["all", "above-mean"])
def test_a_query_without_history_has_the_training_events(rng, kind, positives):
    rows = read(shop(rng)).to_frame()
    model = trained(kind, rows, positives=positives)
    own = ItemList.from_df(rows[rows.user_id == 7].drop(columns="user_id"))
    items = list(range(60))
    known = scores(model, items, user_id=7)
    np.testing.assert_allclose(known, scores(model, items, history_items=own), rtol=1e-6)

    # An empty history replaces them, and leaves what an unknown user gets.
    nobody = scores(model, items, user_id=-1)
    np.testing.assert_array_equal(scores(model, items, user_id=7, history_items=ItemList()), nobody)
    np.testing.assert_array_equal(
        nobody, scores(trained(KINDS[0], rows, positives=positives), items)
    )
    assert known.max() > 3 * nobody.max()


def test_repeat_recommends_an_item_that_training_never_saw(rng):
    model = trained(lkmnd.RepeatScorer, shop(rng))
    history = ItemList([999, 3, 4], count=[2, 5, 1])
    assert ranked(model, [*range(60), 998, 999], history_items=history)[:3] == [3, 999, 4]
    assert scores(model, [998], history_items=history) == 0


def test_repeat_gives_no_weight_to_repeats_that_never_happen(rng):
    items = rng.permuted(np.tile(np.arange(100), (300, 1)), axis=1)[:, :10].ravel()
    rows = events(np.arange(300).repeat(10), items, rng.uniform(0, 300, 3000))
    model = trained(lkmnd.RepeatScorer, rows)
    later = (START + pd.Timedelta(days=320)).to_pydatetime()
    own = scores(model, range(100), user_id=0, query_time=later)
    np.testing.assert_allclose(own, scores(model, range(100), query_time=later), rtol=0.1)


def test_a_session_is_followed_by_what_followed_its_last_item(rng):
    model = trained(lkmnd.TimeKNNScorer, steps(rng))
    items = list(range(50))
    assert ranked(model, items, session_items=ItemList([20]))[0] == 21
    old = ItemList([5], timestamp=np.array([START], "datetime64[s]"))
    both = {"history_items": old, "session_items": ItemList(["30"])}
    assert ranked(model, items, **both)[0] == 31
    assert ranked(model, items, **both, query_source="history")[0] != 31


def test_the_decay_suits_the_log(rng):
    """The last item had a burst a week ago. Among news that is over, and otherwise it counts."""
    days = rng.uniform(0, 60, 20_000)
    burst = events(np.arange(2000), 5000, rng.uniform(52, 53, 2000))
    news = events(np.arange(20_000), (5 * (days - rng.exponential(0.5, 20_000))).astype(int), days)
    order = ranked(trained(lkmnd.TrendingScorer, pd.concat([news, burst])), [*range(300), 5000])
    assert min(order[:5]) >= 290 and 5000 not in order[:5]

    # Where nothing changes, the estimate is nearly as good as the plain count of all rows.
    truth = rng.dirichlet(np.full(200, 5.0))
    items = rng.choice(200, 20_000, p=truth)
    found = scores(trained(lkmnd.TrendingScorer, events(days.argsort(), items, days)), range(200))
    assert np.abs(found - truth).sum() < 1.1 * np.abs(np.bincount(items) / 20_000 - truth).sum()


def test_a_year_of_history_foresees_the_season(rng):
    days = rng.uniform(0, 365, 20_000)
    items = np.where((days < 42) & (rng.random(20_000) < 0.5), 100, rng.integers(30, size=20_000))
    rows = events(np.arange(20_000), items + rng.integers(2, size=20_000), days)
    candidates = list(range(102))
    in_season = {"query_time": (START + pd.Timedelta(days=368)).to_pydatetime()}
    top = ranked(trained(lkmnd.TrendingScorer, rows), candidates, **in_season)[:2]
    assert sorted(top) == [100, 101]
    without = trained(lkmnd.TrendingScorer, rows, seasonal=False)
    assert max(ranked(without, candidates, **in_season)[:2]) < 100

    # Where every item is retired after two months, last year's stay off the list.
    retiring = events(np.arange(20_000), days // 61 * 20 + rng.zipf(2, 20_000) % 20, days)
    model = trained(lkmnd.TrendingScorer, retiring.astype({"item_id": int}))
    assert min(ranked(model, list(range(120)), **in_season)[:5]) >= 100


def test_scores_stay_distinct_after_any_decay():
    rows = events(1, np.arange(200), np.arange(200) * 30)
    for half_life in (0.001, 1, "auto"):
        model = trained(lkmnd.TrendingScorer, rows, half_life=half_life, seasonal=False)
        found = scores(model, range(200))
        assert found[0] > 0 and (np.diff(found) > 0).all()


def test_a_fixed_half_life_halves(rng):
    model = trained(lkmnd.TrendingScorer, events([1, 2, 3], [1, 2, 3], [0, 7, 21]), half_life=7)
    np.testing.assert_allclose(scores(model, [1, 2, 3]), np.array([1, 2, 8]) / 11, rtol=1e-6)


def test_weights_count_on_a_log_scale_in_any_unit():
    rows = events(range(5), range(5), 0, weight=[1, 2, 4, 6, 2046])
    for unit in (1, 1000):
        model = trained(lkmnd.TrendingScorer, rows.assign(weight=rows.weight * 2 * unit))
        expected = np.log2(1 + rows.weight / 4)
        np.testing.assert_allclose(scores(model, range(5)), expected / expected.sum(), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_odd_logs_give_finite_scores(rng, kind):
    one_moment = events(rng.integers(9, size=99), rng.integers(9, size=99), 0)
    one_user = events(1, rng.integers(9, size=20_000), rng.uniform(0, 50, 20_000))
    decades = events([1, 1, 2, 1, 2, 1], [1, 2, 1, 3, 2, 1], [-9000, -6000, -3000, 0, 1, 2])
    for rows in (one_moment, one_user, decades):
        found = scores(trained(kind, rows), range(10), user_id=1)
        assert np.isfinite(found).all() and found[1] > 0 and found[9] == 0
    nothing_liked = trained(kind, decades.assign(rating=3), positives="above-mean")
    assert scores(nothing_liked, range(10), user_id=1).tolist() == [0] * 10


@pytest.mark.parametrize("kind", KINDS)
def test_data_without_times_is_refused(kind):
    data = from_interactions_df(pd.DataFrame({"user_id": [1, 2], "item_id": [1, 1]}))
    with pytest.raises(lkmnd.InputError, match="no timestamp column"):
        kind().train(data)

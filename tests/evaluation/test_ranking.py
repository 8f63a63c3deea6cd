"""Top-N measurement, against LensKit's metrics, literal sampling and hand-made cases."""

import numpy as np
import pandas as pd
import pytest
from lenskit import metrics
from lenskit.basic import PopScorer, TopNRanker
from lenskit.data import ItemList, ItemListCollection
from lenskit.pipeline import Component, RecPipelineBuilder, topn_pipeline

import lkmnd
from lkmnd.models.registry import MODELS
from lkmnd.study.choice import choose_model
from tests.helpers import CONFIGS, Constant, Silent, assert_same_results, described, study

RANKERS = [name for name, entry in MODELS.items() if entry.tasks[0] == "topn"]
OURS = [name for name, entry in MODELS.items() if entry.path.startswith("lkmnd")]


class ById(Component[ItemList]):
    """Prefers low ids."""

    config: None

    def __call__(self, items: ItemList) -> ItemList:
        return ItemList(items, scores=-items.ids())


def table(*rows, columns=("user", "item", "day")):
    frame = pd.DataFrame(rows, columns=columns)
    return frame.assign(time=pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.pop("day"), "D"))


def ranked(data, model=None, **settings):
    """One fold, which tests from day 10 on."""
    settings = {"history": "all", "split": "2020-01-11", "task": "topn"} | settings
    return study(data, model or ById(), save_outputs=True, **settings)


def lists_of(result):
    found = next(lists for name, lists in result.outputs.items() if "history" in name)
    return {row["user_id"]: [item["item_id"] for item in row["items"]] for row in found.to_pylist()}


def test_metrics_equal_lenskits_on_the_saved_lists(frame, tmp_path, no_pictures):
    more = ["NDCG", "Recall@3", "Hit@1", "RecipRank@5", "RBP@7", "lenskit.metrics:Precision@5"]
    settings = {"folds": 1, "history": "1", "list_length": 30, "extra_metrics": more}
    result = study(frame, "bpr", save_outputs=True, output=tmp_path, **settings)
    collector = metrics.MeasurementCollector()
    cutoffs = {"NDCG": (10, None), "Recall": (10, 3), "Hit": (10, 1), "RecipRank": (None, 5)}
    for name, lengths in (cutoffs | {"RBP": (None, 7), "Precision": (5,)}).items():
        for length in lengths:
            collector.add_metric(getattr(metrics, name)(length))
    summary, users = collector.measure_run(
        *(ItemListCollection.load_parquet(tmp_path / name) for name in result.outputs)
    )
    assert result.summary[list(summary)].iloc[0].to_dict() == pytest.approx(summary)
    np.testing.assert_allclose(
        result.user_metrics.set_index("user_id").loc[users.index, users.columns], users
    )
    assert summary["NDCG@10.mean"] > 0.05


def test_one_plus_random_agrees_with_literal_sampling(rng):
    wanted, rated = [3, 20, 45, 70, 900], [0, 1, 30]
    past = [(1, item, 0) for item in range(3000)] + [(2, item, 1) for item in rated]
    found = ranked(table(*past, *((2, item, 10) for item in [*wanted, 5000]))).user_metrics.iloc[0]
    never = np.setdiff1d(np.arange(3000), wanted + rated)
    samples = np.array([rng.choice(never, 1000, replace=False) for _ in range(4000)])
    ranks = np.array([1 + (samples < item).sum(axis=1) for item in wanted])
    for n in (5, 10, 20):
        assert found[f"OnePlusRandomRecall@{n}"] == pytest.approx(
            (ranks <= n).mean() * 5 / 6, abs=0.004
        )
    assert found["OnePlusRandomMRR"] == pytest.approx((1 / ranks).mean() * 5 / 6, abs=0.003)


def test_a_constant_scorer_gets_chance_level():
    past = [(-1, item, 0) for item in range(50)]
    for item in (0, 49):
        result = ranked(table(*past, *((user, item, 10) for user in range(3000))), Constant())
        assert result.summary["Hit@10.mean"].item() == pytest.approx(10 / 50, abs=0.025)
        assert result.summary["OnePlusRandomRecall@5.mean"].item() == pytest.approx(
            5 / 50, abs=0.02
        )


@pytest.mark.twin
@pytest.mark.parametrize(
    ("mode", "items", "reciprocal_rank", "n_relevant"),
    [("none", [1, 2, 3, 4], 1 / 2, 3), ("kept", [1, 3, 4], 1 / 3, 2), ("all", [3, 4], 1 / 2, 2)],
)
def test_each_exclusion(mode, items, reciprocal_rank, n_relevant):
    data = table((7, 1, 0), (8, 3, 0), (8, 4, 8), (7, 2, 9), (7, 2, 10), (7, 4, 11), (7, 9, 11))
    result = ranked(data, history="3d", exclude_seen=mode)
    assert lists_of(result) == {7: items}
    cell = result.summary.iloc[0]
    assert (cell["RecipRank.mean"], cell.unlisted_share) == (reciprocal_rank, 1 / n_relevant)
    assert cell["Recall@10.mean"] == (n_relevant - 1) / n_relevant  # item 9 is new


def test_relevant_means_above_the_users_own_earlier_mean():
    past = [(7, 1, 0, 5), (7, 2, 0, 4), (8, 3, 0, 1), (8, 4, 0, 2)]
    tests = [
        (7, 3, 10, 4.5),
        (7, 4, 10, 5),
        (8, 1, 10, 2),
        (9, 1, 10, 3),
        (9, 2, 10, 3.5),
        (6, 1, 10, 1),
    ]
    result = ranked(
        table(*past, *tests, columns=("user", "item", "day", "rating")), history="1d,all"
    )
    relevant = result.outputs["outputs/test-topn-fold0.parquet"].to_pylist()
    assert {row["user_id"]: [i["item_id"] for i in row["items"]] for row in relevant} == {
        7: [4],
        8: [1],
        9: [2],
    }


def test_unscored_items_come_last_by_popularity():
    class OnlyThree(ById):
        config: None

        def __call__(self, items: ItemList) -> ItemList:
            return ItemList([3], scores=[-1e30])

    data = table((1, 3, 0), (1, 1, 0), (1, 2, 0), (2, 2, 0), (9, 1, 10))
    assert lists_of(ranked(data, OnlyThree())) == {9: [3, 2, 1]}
    silent = ranked(data, Silent())
    assert (lists_of(silent)[9][0], silent.summary.fallback_share.item()) == (2, 1)


def test_repeated_test_rows_change_nothing(frame):
    cutoff = frame.timestamp[2500]
    again = frame[frame.timestamp >= cutoff][::2]
    once, twice = (
        study(data, "bpr", split=cutoff, history="all")
        for data in (frame, pd.concat([frame, again]))
    )
    assert_same_results(once, twice)


def test_later_rows_and_threads_change_nothing(frame):
    cutoffs = (frame.timestamp[2000], frame.timestamp[2600])
    changed = frame.copy()
    changed.loc[2600:, ["user_id", "item_id"]] -= 40
    one, other = (
        study(
            data, ["bpr", "popular"], split=cutoffs, history="all", exclude_seen="kept", jobs=jobs
        )
        .user_metrics.query("fold == 1")
        .reset_index(drop=True)
        for data, jobs in ((frame, 1), (changed, 3))
    )
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize("name", [*OURS, "bias", "popular"])
def test_the_fast_route_ranks_as_a_pipeline_does(frame, name):
    others = {"bias": lambda: topn_pipeline(choose_model("bias").fresh())}
    others["popular"] = lambda: topn_pipeline(PopScorer(score="count"))
    pipeline = others[name]() if name in others else CONFIGS / f"pipelines/{name}.toml"
    log = described(lkmnd.read_log(frame))
    direct, piped = (
        study(log, m, task="topn", folds=1, history="3").user_metrics for m in (name, pipeline)
    )
    columns = ["NDCG@10", "RBP", "OnePlusRandomMRR", "n_fallback"]
    np.testing.assert_allclose(direct[columns], piped[columns], atol=2e-3)
    assert np.isclose(direct[columns], piped[columns]).all(axis=1).mean() > 0.6
    np.testing.assert_allclose(direct[columns].mean(), piped[columns].mean(), atol=0.01)


def test_a_reranked_list_is_taken_as_it_is():
    class Reverse(TopNRanker):
        def __call__(self, *, items: ItemList, n: int | None = None) -> ItemList:
            return ItemList(items.ids()[::-1].copy(), ordered=True)

    builder = RecPipelineBuilder()
    builder.scorer(ById())
    builder.reranker(Reverse())
    data = table(*((1, item, 0) for item in range(6)), (2, 1, 0), (2, 3, 10))
    result = ranked(data, builder.build(), list_length=3)
    assert lists_of(result) == {2: [3, 2, 0]}
    assert "OnePlusRandomMRR" not in set(result.curves.metric)


@pytest.mark.parametrize("name", [name for name in RANKERS if name not in OURS])
def test_each_of_lenskits_rankers_runs(frame, name, monkeypatch):
    monkeypatch.setenv("LK_TORCH_COMPILE", "0")
    users = study(frame.drop(columns="rating"), name, history="all", folds=1).user_metrics
    returning = users.query("population == 'returning'")
    assert returning["RecipRank"].mean() > 0.05
    assert returning.n_fallback.sum() < returning.n_test.sum()


def test_clicks_need_no_options(cli, frame, tmp_path, no_pictures):
    frame.drop(columns="rating").to_csv(tmp_path / "clicks.csv", index=False)
    cli("curve", tmp_path / "clicks.csv", "-o", tmp_path / "out")
    verdicts = lkmnd.load_results(tmp_path / "out").verdicts
    assert set(zip(verdicts.model, verdicts.metric, strict=True)) == {
        ("trending", "NDCG@10"),
        ("time-knn", "NDCG@10"),
    }


def test_an_imported_metric_can_decide(frame):
    result = study(frame, "popular", metric="lenskit.metrics.Precision@10")
    assert set(result.verdicts.metric) == {"Precision@10"}


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("NDGC@10", "did you mean 'NDCG@10'"),
        ("Hit@500", "--list-length"),
        ("no.such", "cannot load"),
        ("MAE", "--task rating"),
    ],
)
def test_bad_metrics_are_refused(frame, metric, message):
    with pytest.raises(lkmnd.InputError, match=message):
        study(frame, "popular", metric=metric)

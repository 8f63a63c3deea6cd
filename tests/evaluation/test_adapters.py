"""A study measures what LensKit would run, and takes plain classes."""

import sys

import numpy as np
import pandas as pd
import pytest
from lenskit import metrics, recommend
from lenskit.als import ImplicitMFScorer
from lenskit.basic import (
    BiasScorer,
    PopScorer,
    TopNRanker,
    TrainingItemsCandidateSelector,
    UserTrainingHistoryLookup,
)
from lenskit.data import ItemList, QueryInput, RecQuery
from lenskit.knn import ItemKNNScorer
from lenskit.pipeline import Component, PipelineBuilder, RecPipelineBuilder, topn_pipeline
from lenskit.stochastic import StochasticTopNRanker

import lkmnd
from tests.evaluation.test_ranking import ById, lists_of, ranked, table
from tests.helpers import study


class Counts(Component[ItemList]):
    """Popularity without ties, written for LensKit's standard pipeline, which numbers the items."""

    config: None
    tasks = ("topn",)

    def is_trained(self):
        return hasattr(self, "scores")

    def train(self, data, options):
        self.scores = data.item_stats()["count"].to_numpy() + data.items.ids() / 1000

    def __call__(self, items: ItemList) -> ItemList:
        return ItemList(items, scores=self.scores[items.numbers()])


class EvenItems(TrainingItemsCandidateSelector):
    def __call__(self, query: QueryInput) -> ItemList:
        items = super().__call__(query)
        return items[items.ids() % 2 == 0]


def with_selector():
    builder = RecPipelineBuilder()
    builder.scorer(Counts())
    builder.candidate_selector(EvenItems())
    return builder.build()


def with_shortlist():
    builder = PipelineBuilder()
    query = builder.create_input("query", RecQuery, int)
    items = builder.create_input("items", ItemList)
    length = builder.create_input("n", int, None)
    history = builder.add_component("history-lookup", UserTrainingHistoryLookup(), query=query)
    selected = builder.add_component("selector", TrainingItemsCandidateSelector(), query=history)
    candidates = builder.use_first_of("candidates", items, selected)
    counts = builder.add_component("counts", Counts(), items=candidates)
    shortlist = builder.add_component("shortlist", TopNRanker(n=20), items=counts)
    rescored = builder.add_component("rescorer", ById(), items=shortlist)
    builder.add_component("recommender", TopNRanker(), items=rescored, n=length)
    return builder.build()


@pytest.mark.parametrize("make", [with_selector, with_shortlist, Counts])
def test_a_study_gives_what_lenskit_gives(frame, make):
    clicks = frame.drop(columns="rating")
    found = study(clicks, make(), history="2", folds=1).user_metrics

    (split,) = lkmnd.split_sliding(clicks, 6, 1, history=2)
    pipeline = topn_pipeline(Counts()) if make is Counts else make()
    pipeline.train(split.train)
    expected = [
        metrics.NDCG(n=10).measure_list(recommend(pipeline, key.user_id, n=100), test)
        for key, test in split.test
    ]
    np.testing.assert_allclose(found["NDCG@10"], expected)
    assert np.mean(expected) > 0.02


@pytest.mark.parametrize("rng", [None, 5, "user"])
def test_a_stochastic_ranker_does_not_depend_on_the_other_lengths(frame, rng):
    builder = RecPipelineBuilder()
    builder.scorer(PopScorer())
    builder.ranker(StochasticTopNRanker(rng=rng))
    pipeline = builder.build()
    alone = study(frame, pipeline, history="1", folds=1).summary
    among = study(frame, pipeline, history="1,2", folds=1).summary
    assert alone["RBP.mean"].item() == among["RBP.mean"][0]


@pytest.mark.parametrize(
    ("model", "unscored"),
    [
        ("als-implicit:embedding_size=4,epochs=2", 0.5),
        ("iknn-implicit", 0.8),
        (topn_pipeline(ItemKNNScorer(feedback="implicit")), 0.8),
    ],
)
def test_lenskits_models_are_replayed_although_histories_have_new_items(frame, model, unscored):
    settings = {"test_period": "2y", "history": "1y", "folds": 1, "max_queries": 3}
    users = study(frame, model, **settings).user_metrics
    assert users.n_fallback.sum() < unscored * users.n_test.sum()


def test_a_study_and_a_split_show_the_same_tags(frame, tmp_path):
    seen = []

    class Reader(Counts):
        config: None

        def train(self, data, options):
            seen.append(data.entities("item").attribute("tags").arrow().to_pylist())
            super().train(data, options)

    (tmp_path / "tags.csv").write_text(f"item,tag,time\n{frame.item_id[0]},early,1999-06-01\n")
    options = {"tag_file": tmp_path / "tags.csv", "columns": "rating=-"}
    study(frame, Reader(), history="all", folds=1, **options)
    Reader().train(next(lkmnd.split_sliding(frame, 6, 1, **options)).train, None)
    assert seen[0] == seen[1] and ["early"] in seen[0]


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (ImplicitMFScorer(embedding_size=4, epochs=2), "topn"),
        (
            topn_pipeline(ImplicitMFScorer(embedding_size=4, epochs=2), predicts_ratings=True),
            "topn",
        ),
        ("hybrid-knn:feedback=implicit", "topn"),
        ("iknn-explicit:feedback=implicit", "topn"),
        ("lenskit.knn:ItemKNNScorer:max_nbrs=5", "rating"),
    ],
)
def test_a_task_is_looked_up(frame, model, task):
    assert set(lkmnd.plan_study(frame, model, segments=6).task) == {task}


def test_a_task_is_never_guessed(frame):
    with pytest.raises(lkmnd.InputError, match=r"cannot tell.*--task rating.*--task topn"):
        study(frame, ById())
    with pytest.raises(lkmnd.InputError, match="does not predict ratings"):
        study(frame, ImplicitMFScorer(), task="rating")
    assert set(study(frame.drop(columns="rating"), ById()).summary.task) == {"topn"}


MINE = """
import numpy as np

class Mine:
    def __init__(self, power=1):
        self.power = power

    def fit(self, events, seed):
        self.counts = events.item_id.value_counts()

    def score(self, queries, items):
        return np.tile(self.counts.reindex(items).to_numpy() ** self.power, (len(queries), 1))
"""


def test_a_plain_class_is_named_by_its_path_and_resumes(
    cli, ratings_file, monkeypatch, no_pictures
):
    monkeypatch.chdir(ratings_file.parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    ratings_file.with_name("my_models.py").write_text(MINE)
    command = ["curve", ratings_file, "-m", "my_models:Mine:power=2", "-m", "popular", "-o", "out"]
    cli(*command, "--history", "1,all", "--folds", 1)
    summary = lkmnd.load_results("out").summary.set_index(["model", "variant"])
    mine = summary.loc["my_models:Mine", "power=2"]
    assert mine["RBP.mean"].tolist() == pytest.approx(summary.loc["popular"]["RBP.mean"], rel=0.1)
    assert "Reusing 4 of 4" in cli(*command, "--history", "1,all", "--folds", 1).stderr
    assert "cannot load the model no:Such" in cli(*command, "-m", "no:Such", status=2).stderr


class Wrong:
    answer = None

    def fit(self, events, seed):
        pass

    def score(self, queries, items):
        return self.answer


@pytest.mark.parametrize(
    ("answer", "message"), [(None, "array of numbers, not NoneType"), ([1.0], r"the shape \(1,\)")]
)
def test_a_wrong_answer_is_explained_with_its_cell(frame, answer, message):
    model = Wrong()
    model.answer = answer
    with pytest.raises(lkmnd.ModelError, match=f"{message}.*history 2 .*leave 2 out of --history"):
        study(frame, model, history="2")


@pytest.mark.twin
def test_scores_keep_their_double_precision_and_ties_favour_no_item():
    class Close(Wrong):
        def score(self, queries, items):
            return np.tile(self.answer(items), (len(queries), 1))

    model = Close()
    past = [(-1, item, 0) for item in range(50)]
    model.answer = lambda items: 1.7e9 + items
    assert lists_of(ranked(table(*past, (1, 3, 10)), model))[1] == list(range(49, -1, -1))
    model.answer = lambda items: np.zeros(len(items))
    for item in (0, 49):
        result = ranked(table(*past, *((user, item, 10) for user in range(3000))), model)
        assert result.summary["Hit@10.mean"].item() == pytest.approx(10 / 50, abs=0.025)


def test_a_short_list_is_measured_at_its_own_length():
    data = table(*((1, item, 0) for item in range(30)), *((2, item, 10) for item in range(10)))
    result = ranked(data, list_length=5)
    assert set(result.verdicts.metric) == {"NDCG@5"}
    assert result.summary["NDCG@5.mean"].item() == pytest.approx(1)
    assert "NDCG@10.mean" not in result.summary


def test_a_test_without_relevant_items_is_bad_input():
    rows = [(1, 1, 0, 4), (2, 2, 1, 5), (1, 2, 10, 1)]
    with pytest.raises(lkmnd.InputError, match=r"no relevant item.*--relevant"):
        ranked(table(*rows, columns=("user", "item", "day", "rating")), "popular")


def test_lists_hide_nothing_where_repeats_are_common(frame):
    clicks = frame.drop(columns="rating")
    again = clicks.assign(timestamp=clicks.timestamp + pd.Timedelta("300D"))
    for data, expected in ((clicks, "kept"), (pd.concat([clicks, again]), "none")):
        assert study(data, "popular", history="1").study["study"]["exclude_seen"] == expected


def test_positives_reach_every_ranker_unless_it_has_its_own(frame):
    def quality(model, **settings):
        return study(frame, model, history="2", folds=1, **settings).summary["RBP.mean"].item()

    assert quality("popular") == quality("popular", positives="above-mean")
    assert quality("popular") != quality("popular", positives="all")
    assert quality("bpr", positives="all") == quality("bpr:positives=all") != quality("bpr")
    assert quality("bpr:positives=above-mean", positives="all") == quality("bpr")
    assert quality("popular", positives="rating > 0") == quality("popular", positives="all")
    assert quality("bpr", positives="rating > 0") == quality("bpr:positives=all")


def test_an_attribute_may_have_the_name_of_an_item_lists_argument(frame, tmp_path):
    items = frame[["item_id"]].drop_duplicates().assign(item_ids=1, item_nums=2, source="x")
    items.to_csv(tmp_path / "items.csv", index=False)
    described = study(frame, Counts, folds=1, item_file=tmp_path / "items.csv")
    assert described.user_metrics.equals(study(frame, Counts, folds=1).user_metrics)


@pytest.mark.parametrize(
    "config", [{}, {"damping": 5}, {"damping": {"item": 9}}, {"entities": {"item"}}], ids=str
)
@pytest.mark.parametrize("serve", ["frozen", "fresh"])
def test_the_bias_model_is_trained_as_lenskit_trains_it(frame, config, serve):
    class Unaided(BiasScorer):
        """No subclass gets a shortcut."""

    settings = {"test_period": "2y", "history": "all", "folds": 1, "max_queries": 2}
    quick, plain = (
        study(frame, kind(**config), task="rating", serve=serve, **settings).user_metrics
        for kind in (BiasScorer, Unaided)
    )
    np.testing.assert_allclose(quick.RMSE, plain.RMSE, atol=1e-5)

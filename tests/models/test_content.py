from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lenskit import Pipeline, recommend
from lenskit.data import DatasetBuilder, ItemList
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import lkmnd
from lkmnd import Queries
from lkmnd.data.datasets import to_dataset
from tests.helpers import CONFIGS, fitted, matrix_of, study
from tests.models.grids import assert_grid_equals_pairs
from tests.models.suite import ModelSuite


class TestTFIDF(ModelSuite):
    component = lkmnd.TFIDFScorer
    can_score = "some"


@pytest.mark.twin
def test_scores_equal_scikit_learns(movielens):
    matrix = matrix_of(movielens.take(slice(5000)))
    model = fitted(lkmnd.TFIDFScorer, matrix, item_attributes="title")
    vectors = TfidfVectorizer().fit_transform(
        matrix.items.attributes["title"].fill_null("").to_pylist()
    )
    weights = np.zeros((len(matrix.users), len(matrix.items)))
    weights[matrix.user_codes, matrix.item_codes] = (
        1 + (matrix.ratings - matrix.ratings.mean()) / matrix.ratings.std()
    )
    scores = model.score_grid(Queries.of_users(matrix.users.ids, 0), matrix.items)(0, len(weights))
    np.testing.assert_allclose(
        np.nan_to_num(scores), cosine_similarity(weights @ vectors, vectors), atol=1e-5
    )


@pytest.mark.twin
def test_a_catalogue_is_scored_as_its_pairs_are(movielens):
    log = movielens.take(slice(1500))
    model = fitted(lkmnd.TFIDFScorer, matrix_of(log.take(slice(1000))), item_attributes="title")
    assert_grid_equals_pairs(model, log, n_trained=1000)


@pytest.fixture
def films():
    builder = DatasetBuilder()
    builder.add_entities("item", [1, 2, 3, 4, 5])
    genres = [["war"], ["love"], ["love", "war"], ["War"], ["love"]]
    builder.add_list_attribute("item", "genres", [1, 2, 3, 4, 5], genres)
    ratings = pd.DataFrame({"user_id": [7, 7, 8], "item_id": [1, 2, 3], "rating": [5.0, 1.0, 3.0]})
    builder.add_interactions(
        "rating", ratings, missing="insert", entities=["user", "item"], default=True
    )
    return builder.build()


def test_items_without_ratings_are_scored_from_their_text(films):
    model = lkmnd.TFIDFScorer()
    model.train(films)
    war, love, unheard_of = model(7, ItemList([4, 5, 6])).scores()
    assert war > 0.9 and love < 0 and np.isnan(unheard_of)
    assert model(7, ItemList([6], genres=pd.Series([["war"]]).astype("object"))).scores() == [war]


@pytest.mark.parametrize(
    "encoded",
    [
        pa.list_(pa.dictionary(pa.int32(), pa.string())),
        pa.large_list(pa.dictionary(pa.int8(), pa.large_string())),
        pa.dictionary(pa.int32(), pa.string()),
    ],
)
def test_dictionary_encoded_text_is_read_like_any_other(frame, encoded):
    log = lkmnd.read_log(frame)
    texts = [f"genre{item % 7}" for item in log.items.ids.to_pylist()]
    values = [[text] for text in texts] if pa.types.is_nested(encoded) else texts

    def scores(genres):
        with_genres = replace(log, items=replace(log.items, attributes={"genres": genres}))
        model = fitted(lkmnd.TFIDFScorer, matrix_of(with_genres))
        return model.score_pairs(frame.user_id, frame.item_id)

    expected = scores(pa.array(values))
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(scores(pa.array(values).cast(encoded)), expected)


def test_the_hybrid_pipeline_recommends_a_cold_item_by_content(films):
    pipeline = Pipeline.load_config(CONFIGS / "pipelines/bpr-tfidf.toml")
    pipeline.train(films)
    assert recommend(pipeline, 7, 5).ids()[[0, -1]].tolist() == [4, 5]


def test_the_blend_weighs_each_item_by_its_ratings(frame):
    blend = lkmnd.ColdItemBlend(damping=3)
    blend.train(to_dataset(matrix_of(frame[:3].assign(item_id=1, user_id=[1, 2, 3]))))
    blended = blend(
        ItemList([1, 2, 3], scores=[9, 1, np.nan]), ItemList([3, 2, 1], scores=[4, 7, 1])
    )
    np.testing.assert_allclose(blended.scores(), [(1 - 1.5**0.5) / 2, 1.5**0.5, 0], atol=1e-6)


def test_data_without_text_is_refused(frame):
    with pytest.raises(lkmnd.InputError, match="--item-file"):
        study(frame, "tfidf")


def test_only_the_windows_tags_are_seen(frame, tmp_path):
    tags = frame[::5].assign(tag=frame.user_id % 9)
    tags.to_csv(tmp_path / "tags.csv", index=False)
    log = lkmnd.read_log(frame, tag_file=tmp_path / "tags.csv")

    def results(log):
        return study(log, "tfidf", folds=1, history="2")

    cell = results(log).summary.iloc[0]
    times = log.tags.times
    inside = (cell.train_start.value <= times) & (times < cell.test_start.value)
    for kept, same in ((inside, True), (~inside, False)):
        rows = np.flatnonzero(kept)
        fewer = replace(
            log.tags,
            item_ids=log.tags.item_ids.take(rows),
            texts=log.tags.texts.take(rows),
            times=times[rows],
        )
        assert (
            results(replace(log, tags=fewer)).user_metrics.equals(results(log).user_metrics) == same
        )

import numpy as np
import pytest
from lenskit.data import ItemList, RecQuery

import lkmnd
from lkmnd import Queries
from lkmnd.kernels.threads import use_threads
from lkmnd.models.knn import head, rows, similarity
from tests.helpers import fitted, matrix_of
from tests.models.grids import assert_grid_equals_pairs
from tests.models.suite import ModelSuite

KNN = lkmnd.HybridItemKNNScorer
STRUCTURES = ["jaccard", "ochiai", "sorensen", "common-neighbours", "none"]


class TestHybridItemKNN(ModelSuite):
    component = KNN
    expected_rmse = (0.7, 0.95)


def dense_similarities(matrix, rating_term, structural_term, exponent=1):
    ratings = np.full((len(matrix.users), len(matrix.items)), np.nan)
    ratings[matrix.user_codes, matrix.item_codes] = 1 if matrix.ratings is None else matrix.ratings
    axis = {"pearson": 0, "adjusted-cosine": 1}.get(rating_term)
    x = np.nan_to_num(
        ratings if axis is None else ratings - np.nanmean(ratings, axis, keepdims=True)
    )
    has = np.isfinite(ratings) * 1.0
    common = has.T @ has
    a = has.sum(axis=0)
    b = a[:, None]
    squares = (x**2).T @ has
    rated = 1 if rating_term == "none" else x.T @ x / np.sqrt(squares * squares.T + 1e-30)
    divisors = [a + b - common, np.sqrt(a * b), (a + b) / 2, 1, np.maximum(common, 1)]
    found = rated * (common / divisors[STRUCTURES.index(structural_term)]) ** exponent
    return np.maximum(found, 0) * (1 - np.eye(len(a)))


def stored(model):
    starts, items, similarities = model.neighbours
    dense = np.zeros((len(model.items),) * 2)
    dense[items, np.repeat(np.arange(len(dense)), np.diff(starts))] = similarities
    return dense


@pytest.fixture
def untied(rng):
    return matrix_of(lkmnd.generate_log(2500, n_users=300, n_items=120, rounded=False).log)


@pytest.mark.twin
@pytest.mark.parametrize("structural_term", STRUCTURES)
@pytest.mark.parametrize("rating_term", ["pearson", "adjusted-cosine", "cosine", "none"])
def test_similarities_equal_their_dense_twin(untied, rating_term, structural_term):
    terms = {"rating_term": rating_term, "structural_term": structural_term, "exponent": 1.5}
    expected = dense_similarities(untied, **terms)
    np.testing.assert_allclose(stored(fitted(KNN, untied, **terms)), expected, rtol=1e-4, atol=1e-4)
    best = np.sort(stored(fitted(KNN, untied, save_nbrs=7, **terms)))
    assert not best[:, :-7].any()
    np.testing.assert_allclose(best[:, -7:], np.sort(expected)[:, -7:], rtol=1e-4, atol=1e-4)


@pytest.mark.twin
@pytest.mark.parametrize(("rating_term", "keep"), [("none", 5), ("pearson", 5), ("pearson", 1000)])
def test_both_ways_to_find_neighbours_agree_to_the_bit(monkeypatch, rating_term, keep):
    """The log has a head of several tiles, a tail with rare items, and many ties."""
    matrix = matrix_of(lkmnd.generate_log(8000, n_users=400, n_items=900).log)
    monkeypatch.setattr(head, "_LEAST_DENSITY", 0.03)
    monkeypatch.setattr(head, "_FLOATS_PER_RATING", 20)
    monkeypatch.setattr(rows, "_PART_PAIRS", 5000)
    partners = similarity.count_partners(matrix)[np.argsort(-matrix.item_counts, kind="stable")]
    assert 128 <= head.head_size(partners, len(matrix.users), len(matrix)) < len(partners) / 2
    found = []
    for sparse, threads in (0, 1), (0, 3), (np.inf, 1), (np.inf, 3):
        monkeypatch.setattr(similarity, "_SPARSE", sparse)
        with use_threads(threads):
            found.append(fitted(KNN, matrix, rating_term=rating_term, save_nbrs=keep))
    np.testing.assert_array_equal(stored(found[0]), stored(found[2]))
    np.testing.assert_equal(found[0].neighbours, found[1].neighbours)
    np.testing.assert_equal(found[2].neighbours, found[3].neighbours)
    best = np.sort(dense_similarities(matrix, rating_term, "jaccard"))[:, -5:]
    np.testing.assert_allclose(np.sort(stored(found[0]))[:, -5:], best, atol=1e-4)


def test_one_user_who_has_every_item_does_not_make_a_matrix_of_all_pairs():
    partners = np.full(200_000, 200_000)
    assert head.head_size(partners, n_users=1000, n_ratings=1_000_000) == 0
    assert head.head_size(partners[:5000], n_users=1000, n_ratings=1_000_000) == 768
    assert head.head_size(partners[:5000], n_users=500_000, n_ratings=1_000_000) == 0


@pytest.mark.twin
def test_scores_come_from_the_nearest_items_that_the_user_rated(untied):
    model = fitted(KNN, untied, max_nbrs=3)
    similarities = stored(model)
    grid = model.score_grid(Queries.of_users(untied.users.ids, 0), untied.items)(0, 40)
    for user, scores in enumerate(grid):
        own = untied.user_codes == user
        rated = untied.item_codes[own]
        residuals = untied.ratings[own] - model.baselines[rated]
        bias = residuals.sum() / (len(rated) + 5)
        nearest = np.argsort(-similarities[:, rated], kind="stable")[:, :3]
        weights = np.take_along_axis(similarities[:, rated], nearest, 1)
        pull = (weights * (residuals[nearest] - bias)).sum(axis=1) / (weights.sum(axis=1) + 0.05)
        np.testing.assert_allclose(scores, model.baselines[:-1] + bias + pull, atol=1e-5)


@pytest.mark.twin
def test_implicit_scores_add_up_the_nearest_similarities(frame):
    matrix = matrix_of(frame.drop(columns="rating"))
    rated = dense_similarities(matrix, "none", "jaccard")[
        :, matrix.item_codes[matrix.user_codes == 0]
    ]
    scores = fitted(KNN, matrix, max_nbrs=4).score_grid(
        Queries.of_users(matrix.users.ids, 0), matrix.items
    )(0, 1)[0]
    np.testing.assert_allclose(np.nan_to_num(scores), np.sort(rated)[:, -4:].sum(axis=1), rtol=1e-5)


@pytest.mark.twin
@pytest.mark.parametrize("feedback", ["explicit", "implicit"])
@pytest.mark.parametrize("in_lanes", [False, True])
def test_either_way_to_score_a_catalogue_equals_the_pairs(frame, feedback, in_lanes):
    log = lkmnd.read_log(frame)
    model = fitted(KNN, matrix_of(log.take(slice(1000))), feedback=feedback, max_nbrs=3)
    model._reaches_widely = in_lanes
    assert_grid_equals_pairs(model, log, n_trained=1000)
    is_sparse = model.score_sparse(Queries.of_users(log.users.ids, 0), log.items) is not None
    assert is_sparse == (feedback == "implicit" and not in_lanes)


def test_lanes_are_for_histories_that_reach_much_of_the_catalogue(untied):
    sparse = matrix_of(lkmnd.generate_log(3000, "amazon").log)
    assert fitted(KNN, untied)._reaches_widely
    assert not fitted(KNN, sparse)._reaches_widely


def test_a_sum_of_similarities_only_ranks():
    assert KNN().tasks == ("rating", "topn")
    assert KNN(feedback="implicit").tasks == ("topn",)


def test_a_new_rating_counts_at_once_and_the_score_is_explained(frame):
    model = fitted(KNN, matrix_of(frame))
    (item, *others) = frame.item_id.value_counts().index[:12]
    nearest = model.explain(ItemList(others, rating=np.full(11, 3.0)), item).item_id[0]
    for rating in (1.0, 5.0):
        ratings = np.where(np.array(others) == nearest, rating, 3.0)
        query = RecQuery(user_id=0, history_items=ItemList(others, rating=ratings))
        reasons = model.explain(query, item)
        (score, unknown) = model(query, ItemList([item, -1])).scores()
        assert (reasons.item_id[0], reasons.rating[0]) == (nearest, pytest.approx(rating))
        assert np.sign(reasons.contribution[0]) == np.sign(rating - 3)
        item_bias = model.baselines[model.items.number(item)] - model.baselines[-1]
        assert score == pytest.approx(unknown + item_bias + reasons.contribution.sum(), abs=1e-5)


def test_the_hybrid_beats_the_rating_term_with_half_the_neighbours(movielens):
    found = lkmnd.diagnose_knn(movielens.take(slice(30_000)), max_nbrs=(10, 20))
    errors = found.errors.set_index(["similarity", "max_nbrs", "users"]).sort_index()
    assert errors.MAE["Pearson × Jaccard", 10, "all"] < errors.MAE["Pearson", 20, "all"]
    assert errors.n["Pearson", 10][["cold", "established"]].sum() == 6000


def test_hubness_and_concentration_equal_their_definitions(frame):
    found = lkmnd.diagnose_knn(frame, frame, {"hybrid": {}}, max_nbrs=[5], k=5).structure.iloc[0]
    similarities = dense_similarities(matrix_of(frame), "pearson", "jaccard")
    nearest = np.argsort(-similarities, kind="stable")[:, :5]
    values = np.take_along_axis(similarities, nearest, 1)
    counts = np.bincount(nearest[values > 0], minlength=len(values))
    full = values[values[:, 4] > 0]
    assert found.hubness == pytest.approx(
        np.mean(((counts - counts.mean()) / counts.std()) ** 3), abs=0.05
    )
    assert found.concentration == pytest.approx(np.mean(full[:, 4] / full[:, 0]), abs=1e-4)

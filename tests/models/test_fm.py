from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lenskit.data import DatasetBuilder, ItemList, RecQuery
from scipy import stats

import lkmnd
from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix
from lkmnd.kernels.random import random_bits
from lkmnd.models.fm import bundles, gibbs, kernels
from lkmnd.models.fm.normals import standard_normals
from lkmnd.models.fm.scorer import _ITEM_BLOCK
from lkmnd.models.scoring.base import ArrayScorer
from tests.helpers import error_on, fitted, held_out, matrix_of, rmse
from tests.models.suite import ModelSuite, RatingSuite

FM = lkmnd.BayesianFMScorer


class TestBayesianFM(RatingSuite):
    component = FM
    quick = {"epochs": 8}
    config = lkmnd.BayesianFMConfig(epochs=20)


class TestBayesianFMWithFeatures(TestBayesianFM):
    quick = {"epochs": 8, "time_features": True, "implicit_features": True}
    config = lkmnd.BayesianFMConfig(epochs=20, time_features=True, implicit_features=True)
    test_defaults_learn_from_skewed_ratings = None


def twin_prediction(rows):
    """The factorization machine's equation, given each field's rows."""
    biases = sum(own[..., 1] for own in rows)
    return biases + sum((a[..., 2:] * b[..., 2:]).sum(axis=-1) for a, b in combinations(rows, 2))


@pytest.mark.twin
@pytest.mark.parametrize("kind", ["user", "item"])
@pytest.mark.parametrize(
    ("size", "features"), [(0, False), (10, False), (15, False), (10, True), (35, True)]
)
def test_a_fields_draw_equals_libfms_update(frame, rng, monkeypatch, size, features, kind):
    monkeypatch.setattr(bundles, "_MANY_RATINGS", 40)
    matrix = matrix_of(frame)
    model = FM(embedding_size=size, time_features=features, implicit_features=features)
    trainer = model._start(matrix, rng)
    trainer.train_epoch()
    fields = list(trainer.fields.values())
    own = trainer.fields[kind]
    own.draw_prior()
    prior_means = np.atleast_2d(own.mean + (own.offsets if features else 0))
    normals = own.draw_normals(len(own.rows))
    noise = np.float32(1.3)
    reach = 1.8
    jitter = 0.6

    twins = {field: field.rows.astype(float) for field in fields}
    targets = model.scale.standardise(matrix.ratings)
    for lane in range(1, 2 + size):
        errors = targets - twin_prediction([twins[f][f.codes] for f in fields])
        x = sum(twins[f][f.codes, lane] for f in fields if f is not own) if lane > 1 else errors**0
        value, prior = twins[own][:, lane], own.precisions[lane]
        precision = noise * np.bincount(own.codes, x * x) + prior
        evidence = noise * np.bincount(own.codes, x * (errors + x * value[own.codes]))
        mean = (evidence + prior * prior_means[:, lane]) / precision
        value += reach * (mean - value) + jitter * normals[:, lane - 1] / np.sqrt(precision)

    part = own.bundles.part(0, len(own.bundles.starts) - 1)
    assert 0 < own.bundles.n_single < part.last  # both kinds of bundle
    order = pd.unique(own.bundles.members)
    squares = gibbs.draw_rows(
        first=part.first,
        last=part.last,
        bundles=own.bundles,
        targets=own.targets,
        rows=own.rows,
        second=own.others[0],
        third=own.others[1] if features else None,
        prior_mean=own.mean,
        prior_offsets=own.offsets,
        prior_precisions=own.precisions,
        noise_precision=noise,
        normals=normals[order].T.copy(),
        relaxation=gibbs.Relaxation.of(reach),
        scratch=gibbs.Scratch.of(own.width, part.most_slots),
    )
    np.testing.assert_allclose(own.rows, twins[own], atol=2e-3)
    errors = targets - twin_prediction([twins[f][f.codes] for f in fields])
    assert squares == pytest.approx(np.sum(errors**2), rel=1e-3)


@pytest.mark.twin
def test_normals_are_standard_and_independent():
    normals = np.vstack([standard_normals(seed, 2, 250_001) for seed in (1, 2)]).astype(float)
    for row in normals:
        assert stats.kstest(row, "norm").pvalue > 0.001
    assert np.mean(np.abs(normals) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.15)
    neighbours = np.vstack([normals[:, 1:], normals[:, :-1]])
    correlations = np.corrcoef(np.vstack([neighbours, neighbours**2]))
    np.testing.assert_allclose(correlations, np.eye(16), atol=0.012)


@pytest.mark.twin
def test_normals_equal_box_and_mullers_in_double_precision():
    bits = np.array([random_bits(7, position) for position in range(2000)], np.uint64)
    radii = np.sqrt(-2 * np.log(((bits >> 33) + 1) / 2**31))
    angles = bits.astype(np.int32) * np.pi / 2**32
    signs = np.where(bits & 2**32, -1, 1)
    expected = radii * [signs * np.cos(angles), np.sin(angles)]
    np.testing.assert_allclose(standard_normals(7, 2, 2000), expected, atol=5e-6)


@pytest.mark.twin
def test_few_kept_draws_are_centred_on_the_mean_of_all_sweeps(frame, monkeypatch):
    monkeypatch.setattr("lkmnd.models.fm.fields._PART_FLOATS", 500)
    settings = {"embedding_size": 20, "epochs": 20, "burn_in": 0}
    few = fitted(FM, matrix_of(frame), max_draws=4, **settings)
    trainer = FM(max_draws=4, **settings)._start(matrix_of(frame), np.random.default_rng(0))
    sweeps = []
    for _ in range(20):
        trainer.train_epoch()
        sweeps.append(trainer.fields["item"].rows.copy())
    kept = np.array(sweeps[::5])
    expected = kept - kept.mean(axis=0) + np.mean(sweeps, axis=0)
    np.testing.assert_allclose(few.draws["item"].rows[:-2], expected.swapaxes(0, 1), atol=1e-5)


@pytest.mark.twin
def test_feature_weights_equal_their_twin(frame, rng):
    matrix, model = matrix_of(frame), FM(embedding_size=20, implicit_features=True)
    trainer = model._start(matrix, rng)
    trainer.train_epoch()
    field = trainer.fields["user"]
    (group,) = field.groups.values()
    design = np.zeros((len(matrix.users), len(matrix.items)))
    design[matrix.user_codes, matrix.item_codes] = matrix.user_counts[matrix.user_codes] ** -0.5
    np.testing.assert_allclose(field.offsets, design @ group.weights, atol=1e-4)

    normals = rng.standard_normal(group.weights.shape, np.float32)
    weights, centred = group.weights.astype(float), field.rows - field.mean
    for j, x in enumerate(design.T):
        weights[j] = 0
        precision = field.precisions * (x @ x) + group.precisions
        mean = field.precisions * (x @ (centred - design @ weights)) / precision
        weights[j] = mean + normals[j] / np.sqrt(precision)
    arrays = (group.weights, field.residuals, group.precisions, field.precisions, normals)
    kernels.draw_weights(group.starts, group.members, group.values, *arrays)
    np.testing.assert_allclose(group.weights, weights, atol=1e-4)


@pytest.mark.twin
@pytest.mark.parametrize("size", [3, 20])
def test_scores_are_the_mean_and_spread_of_the_draws(frame, size):
    matrix = matrix_of(frame)
    model = fitted(FM, matrix, embedding_size=size, time_features=True, epochs=30, max_draws=7)
    codes = [matrix.user_codes, matrix.item_codes, np.searchsorted(model.days, matrix.times // DAY)]
    draws = twin_prediction([d.rows[c] for d, c in zip(model.draws.values(), codes, strict=True)])
    ids = matrix.users.ids.take(codes[0]), matrix.items.ids.take(codes[1])
    scores, sds = model.score_pairs_with_sd(*ids, matrix.times.view("datetime64[ns]"))
    assert draws.shape[1] == 7
    np.testing.assert_allclose(scores, model.scale.restore(draws.mean(axis=1)), atol=1e-4)
    np.testing.assert_allclose(sds, model.scale.spread * draws.std(axis=1), atol=1e-4)


@pytest.mark.twin
@pytest.mark.parametrize(("size", "timed"), [(0, False), (10, False), (10, True), (35, True)])
def test_a_changed_history_gets_the_posterior_of_a_bayesian_regression(frame, size, timed):
    matrix = matrix_of(frame)
    model = fitted(FM, matrix, embedding_size=size, time_features=timed, epochs=12, max_draws=5)
    user = int(matrix.user_counts.argmax())
    kept = np.arange(*matrix.user_starts[user : user + 2])[1:]
    ratings = 5.5 - matrix.ratings[kept]
    history = ItemList(
        item_ids=matrix.items.ids.take(matrix.item_codes[kept]),
        rating=ratings,
        timestamp=matrix.times[kept].view("datetime64[ns]"),
    )
    query = RecQuery(user_id=matrix.users.ids[user].as_py(), history_items=history)
    scored = model(query, history)

    others = [model.draws["item"].rows[matrix.item_codes[kept]].astype(float)]
    if timed:
        days = np.searchsorted(model.days, matrix.times[kept] // DAY)
        others.append(model.draws["day"].rows[days].astype(float))
    prior, lanes = model.draws["user"], slice(1, 2 + size)
    means, samples = [], []
    for draw, noise in enumerate(model.noise_precisions):
        rest = twin_prediction([rows[:, draw] for rows in others])
        design = sum(rows[:, draw, lanes] for rows in others)
        design[:, 0] = 1
        precision = noise * design.T @ design + np.diag(prior.precisions[draw, lanes])
        pull = noise * design.T @ (model.scale.standardise(ratings) - rest)
        pull += prior.precisions[draw, lanes] * prior.rows[-1, draw, lanes]
        mean = np.linalg.solve(precision, pull)
        deviation = np.linalg.solve(np.linalg.cholesky(precision).T, prior.normals[draw, lanes])
        means.append(rest + design @ mean)
        samples.append(rest + design @ (mean + deviation))
    assert len(kept) > 48  # more than one batch of the kernel
    expected = model.scale.restore(np.mean(means, axis=0))
    np.testing.assert_allclose(scored.scores(), expected, atol=1e-4)
    spread = model.scale.spread * np.std(samples, axis=0)
    np.testing.assert_allclose(scored.field("score_sd"), spread, atol=1e-4)


@pytest.mark.parametrize("per_user", [1.25, 3])
def test_factors_cost_nothing_on_a_sparse_log_with_few_items_and_no_tastes(per_user):
    planted = lkmnd.generate_log(15_000, n_users=int(15_000 / per_user), n_items=20, factors=0)
    train, test = held_out(planted.log)
    biases_alone = error_on(fitted(FM, train, embedding_size=0), test)
    assert error_on(fitted(FM, train), test) < 1.005 * biases_alone


def test_tastes_are_found_when_most_items_have_few_ratings():
    train, test = held_out(lkmnd.generate_log(75_000, n_users=2000, n_items=2000).log)
    biases_alone = error_on(fitted(FM, train, embedding_size=0, epochs=20), test)
    assert error_on(fitted(FM, train), test) < 0.97 * biases_alone


def test_planted_noise_is_recovered_and_the_spread_is_honest():
    planted = lkmnd.generate_log(60_000, n_users=500, n_items=400, noise=0.5, rounded=False)
    model, frame = fitted(FM, matrix_of(planted.log), epochs=200), planted.log.to_frame()
    assert model.scale.spread / np.sqrt(model.noise_precisions.mean()) == pytest.approx(
        0.5, rel=0.02
    )
    scores, sds = model.score_pairs_with_sd(frame.user_id, frame.item_id)
    assert rmse(scores, planted.expected) < 0.2
    assert 0.9 < np.mean(np.abs(scores - planted.expected) < 2 * sds) < 0.99
    unknown = model(-1, ItemList(frame.item_id[:50].to_numpy())).field("score_sd")
    assert unknown.mean() > 2 * sds.mean()


def described(planted):
    """The planted log, with attributes that tell the sign of each user's and item's bias."""
    log = planted.log

    def kinds(entities, biases):
        return np.where(biases[entities.ids.to_numpy()] > 0, "high", "low")

    genres = pa.array([[kind, "film"] for kind in kinds(log.items, planted.item_biases)])
    users = Entities(log.users.ids, {"mood": pa.array(kinds(log.users, planted.user_biases))})
    return replace(log, users=users, items=Entities(log.items.ids, {"genres": genres}))


@pytest.mark.parametrize(
    ("timed", "implicit", "of_users", "of_items"), list(product([0, 1], repeat=4))
)
def test_every_combination_of_features_trains_and_scores(timed, implicit, of_users, of_items):
    train, test = held_out(described(lkmnd.generate_log(10_000, n_users=200, n_items=300)))
    model = fitted(
        FM,
        train,
        epochs=30,
        time_features=timed,
        implicit_features=implicit,
        user_attributes=["mood"] * of_users,
        item_attributes=["genres"] * of_items,
    )
    assert error_on(model, test) < 0.92 * test.ratings.std()


def test_an_item_without_ratings_is_scored_from_its_genres():
    log = described(lkmnd.generate_log(30_000, n_users=300, n_items=400, noise=0.3))
    train, test = (Matrix.from_log(log, np.flatnonzero(log.item_codes % 2 == n)) for n in (0, 1))
    plain, informed = (fitted(FM, train, item_attributes=names) for names in ([], "genres"))
    assert error_on(informed, test) < 0.93 * error_on(plain, test)
    listed = ItemList([-1, -2], genres=pa.array([["high", "film"], ["low", "film"]]))
    assert np.diff(informed(0, listed).scores()) < -0.3


def test_the_grid_of_a_large_catalogue_equals_the_pairs():
    log = described(lkmnd.generate_log(10_000, n_users=100, n_items=1500))
    train = Matrix.from_log(log, np.flatnonzero(log.item_codes % 3 > 0))
    model = fitted(FM, train, item_attributes="genres", epochs=5)
    queries = lkmnd.Queries.of_users(log.users.ids, 0)
    assert len(log.items) > 2 * _ITEM_BLOCK
    np.testing.assert_allclose(
        model.score_grid(queries, log.items)(0, 5),
        ArrayScorer.score_grid(model, queries, log.items)(0, 5),
        atol=1e-5,
    )


def test_a_data_set_describes_users_and_items_that_have_no_ratings():
    log = described(lkmnd.generate_log(30_000, n_users=300, n_items=400, noise=0.3))
    builder = DatasetBuilder()
    builder.add_entities("user", [*log.users.ids.to_pylist(), -1, -2])
    builder.add_entities("item", [*log.items.ids.to_pylist(), -1, -2])
    moods = [*log.users.attributes["mood"].to_pylist(), "high", "low"]
    builder.add_scalar_attribute(
        "user", "mood", pd.Series(moods, [*log.users.ids.to_pylist(), -1, -2])
    )
    genres = pa.array([*log.items.attributes["genres"].to_pylist(), ["high"], ["low"]])
    builder.add_list_attribute("item", "genres", [*log.items.ids.to_pylist(), -1, -2], genres)
    builder.add_interactions("rating", log.to_frame(), entities=["user", "item"], default=True)
    model = FM(user_attributes="mood", item_attributes="genres", epochs=40)
    model.train(builder.build())
    high, low = (model(user, ItemList([-1, -2])).scores() for user in (-1, -2))
    assert min(*(high - low), high[0] - high[1]) > 0.3


def test_a_user_whose_history_is_gone_keeps_their_attributes():
    log = described(lkmnd.generate_log(10_000, n_users=200, n_items=100, noise=0.3))
    model = fitted(FM, matrix_of(log), user_attributes="mood", epochs=30)
    scores = {"high": set(), "low": set()}
    for user, mood in zip(range(20), log.users.attributes["mood"].to_pylist(), strict=False):
        query = RecQuery(user_id=user, history_items=ItemList([], rating=[]))
        scores[mood].add(model(query, ItemList([0])).scores()[0])
    (high,), (low,) = scores.values()
    assert high > low + 0.3


def test_an_unknown_attribute_is_named(frame):
    with pytest.raises(lkmnd.InputError, match="unknown item attribute 'genres'"):
        fitted(FM, matrix_of(frame), item_attributes="genres")


class TestEveryFeature(ModelSuite):
    component = lkmnd.BayesianFMScorer
    quick = {
        "epochs": 8,
        "time_features": True,
        "implicit_features": True,
        "item_attributes": "genres",
    }

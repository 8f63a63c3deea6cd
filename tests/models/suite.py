"""What every lkmnd component must do. A model's tests enrol it by subclassing."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from lenskit.data import ItemList, RecQuery
from lenskit.testing import BasicComponentTests, ScorerTests
from lenskit.training import TrainingOptions
from pydantic import ValidationError

import lkmnd
from lkmnd import Queries
from lkmnd.data.datasets import to_dataset
from lkmnd.data.entities import Entities
from lkmnd.kernels.threads import use_threads
from lkmnd.models.scoring.base import ArrayScorer
from tests.helpers import described, error_on, fitted, held_out, matrix_of, rmse


class ModelSuite(BasicComponentTests, ScorerTests):
    can_score = "all"
    quick = {}
    """Settings that make training short."""

    test_ray_recommend = None  # LensKit's own Ray cluster would listen beyond the loopback

    def fit(self, matrix, **config):
        return fitted(self.component, matrix, **self.quick | config)

    def test_unknown_keys_are_refused(self):
        with pytest.raises(ValidationError, match="epoks"):
            self.component(epoks=3)

    def test_untrained_model_says_so(self):
        with pytest.raises(lkmnd.ModelError, match="not trained"):
            self.component()(1, ItemList([1]))

    def test_any_thread_count_gives_the_same_scores(self):
        train, test = held_out(described(lkmnd.generate_log(250_000).log))
        scores = []
        for threads in (1, 2, 5):
            with use_threads(threads):
                scores.append(self.fit(train).score_batch(test.blinded()))
        np.testing.assert_array_equal(scores[0], scores[1])
        np.testing.assert_array_equal(scores[0], scores[2])

    def test_lenskit_interface_equals_the_array_interface(self, frame):
        train, test = held_out(described(lkmnd.read_log(frame)), 0.5)
        model = self.component(**self.quick)
        model.train(to_dataset(train), TrainingOptions(rng=np.random.default_rng(0)))
        expected = self.fit(train).score_batch(test.blinded())
        saved = pickle.loads(pickle.dumps(model))
        for user, listed in enumerate(test.test_lists().to_pylist()):
            rows = slice(*test.user_starts[user : user + 2])
            times = test.times[rows].view("datetime64[ns]")
            films = test.items.take(test.item_codes[rows])
            items = ItemList(item_ids=films.ids, timestamp=times, **films.attributes)
            scores = saved(listed["user_id"], items).scores()
            np.testing.assert_allclose(scores, expected[rows], rtol=1e-5, atol=1e-6)

    def test_the_grid_equals_the_pairs(self, frame):
        log = described(lkmnd.read_log(frame))
        model = self.fit(matrix_of(log.take(slice(1000))))
        time = int(log.times[990])
        grid = model.score_grid(Queries.of_users(log.users.ids, time), log.items)(20, 50)
        np.testing.assert_allclose(
            grid,
            ArrayScorer.score_grid(model, Queries.of_users(log.users.ids, time), log.items)(20, 50),
            atol=1e-5,
        )

    def test_an_id_is_the_same_as_text_and_as_a_number(self, frame):
        user = int(frame.user_id.mode()[0])
        items = ItemList(frame.item_id.unique()[:20])
        log = described(lkmnd.read_log(frame))
        for ids in log.users.ids, log.users.ids.cast(pa.string()):
            model = self.fit(matrix_of(replace(log, users=Entities(ids))))
            expected = model(user, items).scores()
            np.testing.assert_array_equal(model(str(user), items).scores(), expected)
            paired = model.score_pairs([str(user)] * len(items), items.ids())
            np.testing.assert_allclose(expected, paired, rtol=1e-5, atol=1e-6)
            stranger = model(None, items).scores()
            np.testing.assert_array_equal(model(f"0{user}", items).scores(), stranger)
            np.testing.assert_array_equal(model("9" * 20, items).scores(), stranger)

    def test_one_row_is_enough_to_train(self, frame):
        model = self.fit(matrix_of(described(lkmnd.read_log(frame[:1]))))
        scores = model.score_pairs([frame.user_id[0], -5], [frame.item_id[0], -5])
        assert not np.isinf(scores).any()
        assert self.can_score != "all" or np.isfinite(scores).all()


class RatingSuite(ModelSuite):
    expected_rmse = (0.7, 0.95)

    @pytest.mark.parametrize(("scale", "shift"), [(20, 0), (0.001, 0), (1000, -1e5)])
    def test_any_rating_scale_gives_the_same_model(self, frame, scale, shift):
        pairs = frame.user_id, frame.item_id[::-1]
        plain = self.fit(matrix_of(frame)).score_pairs(*pairs)
        scaled = self.fit(matrix_of(frame.assign(rating=frame.rating * scale + shift)))
        assert rmse((scaled.score_pairs(*pairs) - shift) / scale, plain) < 0.02

    def test_defaults_learn_from_skewed_ratings(self):
        frame = lkmnd.generate_log(40_000, n_users=300, n_items=400, rounded=False).log.to_frame()
        plays = frame.assign(rating=np.exp(0.9 * frame.rating).round())
        train, test = held_out(lkmnd.read_log(plays))
        error = error_on(fitted(self.component, train), test)
        assert error < 0.95 * rmse(train.ratings.mean(), test.ratings)

    def test_unknown_user_is_scored_from_their_history(self):
        frame = lkmnd.generate_log(40_000, n_users=300, n_items=400, noise=0.3).log.to_frame()
        model = fitted(self.component, matrix_of(frame[frame.user_id >= 30]))
        errors = {True: [], False: []}
        for user, rows in frame[frame.user_id < 30].groupby("user_id"):
            seen = rows[::2]
            unseen = rows[1::2]
            history = ItemList(seen.item_id.to_numpy(), rating=seen.rating.to_numpy())
            for told in errors:
                query = RecQuery(user_id=user, history_items=history if told else None)
                scores = model(query, ItemList(unseen.item_id.to_numpy())).scores()
                errors[told] += list(scores - unseen.rating)
        assert rmse(np.array(errors[True]), 0) < 0.7 * rmse(np.array(errors[False]), 0)

    def test_data_without_ratings_is_refused(self, frame):
        with pytest.raises(lkmnd.InputError, match="no rating column"):
            self.fit(matrix_of(frame.drop(columns="rating")))

    def test_a_rare_rating_is_not_mistaken_for_an_outlier(self, frame):
        rare = frame.assign(rating=(frame.user_id == frame.user_id.value_counts().index[12]) * 1.0)
        scores = fitted(self.component, matrix_of(rare)).score_pairs(rare.user_id, rare.item_id)
        assert rare.rating.mean() < 0.03
        assert scores[rare.rating == 1].mean() > 0.8

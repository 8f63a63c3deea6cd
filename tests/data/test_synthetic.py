import numpy as np
import pytest

import lkmnd


@pytest.mark.parametrize("shape", ["movielens", "amazon"])
def test_a_generated_log_is_skewed_sorted_and_free_of_repeats(shape):
    frame = lkmnd.generate_log(100_000, shape).log.to_frame()
    assert len(frame) == 100_000
    assert frame.timestamp.is_monotonic_increasing
    assert not frame.duplicated(["user_id", "item_id"]).any()
    counts = frame.item_id.value_counts()
    assert counts.iloc[: len(counts) // 10].sum() > 0.3 * len(frame)
    stays = frame.groupby("user_id").timestamp.agg(np.ptp)
    assert stays.median() < np.ptp(frame.timestamp) / 5


def test_the_seed_decides_the_log():
    prints = [lkmnd.generate_log(2000, seed=seed).log.fingerprint() for seed in (1, 1, 2)]
    assert prints[0] == prints[1] != prints[2]


def test_ratings_are_the_planted_model_plus_noise():
    planted = lkmnd.generate_log(20_000, noise=0.4, rounded=False)
    frame = planted.log.to_frame()
    u, i = frame.user_id, frame.item_id
    tastes = (planted.user_factors[u] * planted.item_factors[i]).sum(axis=1)
    expected = 3.5 + planted.user_biases[u] + planted.item_biases[i] + tastes
    np.testing.assert_allclose(planted.expected, expected, atol=1e-5)
    assert np.std(frame.rating - expected) == pytest.approx(0.4, rel=0.03)


def test_an_impossible_size_is_refused():
    with pytest.raises(lkmnd.InputError, match="do not suit"):
        lkmnd.generate_log(1000, n_users=10, n_items=10)

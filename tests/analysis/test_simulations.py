"""The whole rule, on curves whose truth is known."""

import numpy as np
import pytest

from tests.analysis.simulation import CURVES, confirmed, too_costly

SIZES = [
    pytest.param(200, 100),
    pytest.param(2000, 100),
    pytest.param(20_000, 300, marks=pytest.mark.system),
]


@pytest.mark.parametrize(("n_users", "trials"), SIZES)
@pytest.mark.parametrize("shape", ["humped", "flat", "flat, all too costly", "rising"])
def test_a_costly_length_rarely_passes(rng, shape, n_users, trials):
    curve = CURVES[shape]
    wrong = [confirmed(rng, curve, n_users, noise=1) & too_costly(curve) for _ in range(trials)]
    assert np.mean([bool(lengths) for lengths in wrong]) <= 0.05


@pytest.mark.parametrize(("n_users", "trials"), SIZES)
def test_a_length_that_is_clearly_best_is_confirmed(rng, n_users, trials):
    passed = [confirmed(rng, CURVES["peaked"], n_users, noise=1) for _ in range(trials)]
    assert np.mean([min(lengths, default=None) == 2 for lengths in passed]) >= 0.9

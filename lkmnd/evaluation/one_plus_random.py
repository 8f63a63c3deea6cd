"""The exact expectation of the one-plus-random protocol, without sampling."""

from math import exp

import numpy as np
from numpy.typing import NDArray

from lkmnd.kernels import Codes, Longs, inline, kernel

SAMPLE = 1000
"""The number of random items beside the one."""
_NEGLIGIBLE = -40
"""The logarithm of a chance that is not worth adding."""


@kernel
def expected_hits(
    rivals: Codes, unrated: Codes, cutoffs: Longs, log_factorials: NDArray[np.float64]
) -> NDArray[np.float64]:
    """
    For each relevant item, its expected hit at each ascending cutoff, and then ``1 / rank``.

    If ``r`` of ``m`` items beat it and ``n`` are sampled, the number sampled that beat it is
    hypergeometric, and ``E[1 / rank] = (C(m + 1, n + 1) - C(m - r, n + 1)) / ((r + 1) * C(m, n))``.
    """
    out = np.zeros((len(cutoffs) + 1, len(rivals)))
    for target in range(len(rivals)):
        r = rivals[target]
        if r < 0:
            continue
        m = unrated[target]
        n = min(SAMPLE, m)
        log_samples = _log_choose(m, n, log_factorials)

        # Add up the chances that so many of the sampled items beat it.
        chance = 0.0
        n_better = max(0, n - (m - r))
        for column, cutoff in enumerate(cutoffs):
            while n_better < min(cutoff, min(r, n) + 1):
                log_better = _log_choose(r, n_better, log_factorials)
                log_worse = _log_choose(m - r, n - n_better, log_factorials)
                log_chance = log_better + log_worse - log_samples
                if log_chance > _NEGLIGIBLE:
                    chance += exp(log_chance)
                n_better += 1
            out[column, target] = min(chance, 1.0)

        # The reciprocal rank has a closed form.
        rest = 0.0
        if m - r > n:
            rest = exp(_log_choose(m - r, n + 1, log_factorials) - log_samples)
        out[-1, target] = min(((m + 1) / (n + 1) - rest) / (r + 1), 1.0)
    return out


@inline
def _log_choose(n: int, k: int, log_factorials: NDArray[np.float64]) -> float:
    return float(log_factorials[n] - log_factorials[k] - log_factorials[n - k])

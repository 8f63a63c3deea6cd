"""The machine's limits, which the kernels are held against."""

import numpy as np

from lkmnd.kernels import kernel
from lkmnd.kernels.simd import load, splat, total
from lkmnd.kernels.threads import run_parts, thread_count

STEPS = 20_000_000


@kernel
def multiply_add(values, steps):
    """Seven independent chains of vector multiply-adds, which just fit AVX2's registers."""
    x = load(values, 0)
    a, b, c, d, e, f, g = splat(0), splat(1), splat(2), splat(3), splat(4), splat(5), splat(6)
    for _ in range(steps):
        a, b, c, d, e, f, g = (
            a * x + x,
            b * x + x,
            c * x + x,
            d * x + x,
            e * x + x,
            f * x + x,
            g * x + x,
        )
    return total(a + b + c + d + e + f + g)


def test_arithmetic(measure):
    values, threads = np.full(16, 0.5, np.float32), thread_count()
    multiply_add(values, 1)
    measure(
        "limit: vector operations",
        "machine",
        lambda: run_parts(lambda _: multiply_add(values, STEPS), threads),
    )
    measure.record(amount=7 * STEPS * threads)


def test_memory(measure):
    parts = np.ones((thread_count(), 100_000_000), np.int32)
    measure("limit: bytes read", "machine", lambda: run_parts(lambda n: parts[n].max(), len(parts)))
    measure.record(amount=parts.nbytes)

"""
Count the verdict's errors on curves whose truth is known, for docs/verdict.md.

    python -m benchmarks.simulations
"""

import numpy as np

from tests.analysis.simulation import CURVES, confirmed, too_costly

TRIALS = 400
SIZES = (200, 2000, 20_000)


def main() -> None:
    rng = np.random.default_rng(1)
    print(f"| Curve | {' | '.join(f'{size:,} users' for size in SIZES)} |")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, curve in CURVES.items():
        costly = too_costly(curve)
        cells = []
        for size in SIZES:
            passed = [confirmed(rng, curve, size, noise=1) for _ in range(TRIALS)]
            wrong = np.mean([bool(lengths & costly) for lengths in passed])
            right = np.mean([bool(lengths) and not lengths & costly for lengths in passed])
            cells.append(f"{wrong:.1%} / {right:.0%}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

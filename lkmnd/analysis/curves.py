"""Accuracy against history."""

from collections.abc import Iterator
from math import nan
from typing import Any

import numpy as np

from lkmnd.analysis.bounds import Comparison, compare, interval
from lkmnd.analysis.panel import POPULATIONS, Panel
from lkmnd.evaluation.metrics import Metric


def against_reference(
    panel: Panel, metric: Metric, population: str, length: str, confidence: float
) -> Comparison | None:
    """A length's loss, in the folds where it trains on less than the reference, if any."""
    entries = panel.members(population) & panel.differing(length)
    if not entries.any():
        return None
    runs = (panel.sample(metric, name, entries) for name in (length, panel.reference))
    return compare(metric, next(runs), next(runs), confidence)


def curve_rows(panel: Panel, confidence: float) -> Iterator[dict[str, Any]]:
    """The rows of ``curves.csv`` for one model and policy."""
    sizes = {
        length: {
            "train_ratings": panel.rows.loc[length].mean(),
            "train_days": panel.days.loc[length].mean(),
            "data_share": panel.data_share(length),
        }
        for length in panel.lengths
    }
    for metric in map(Metric, panel.metrics):
        for population in POPULATIONS:
            entries = panel.members(population)
            n_users = np.count_nonzero(np.bincount(panel.users[entries]))
            for length in panel.lengths if n_users else ():
                value, low, high = interval(
                    metric, panel.sample(metric, length, entries), confidence
                )
                found = against_reference(panel, metric, population, length, confidence)
                same = (0.0,) * 3 if length == panel.reference else (nan,) * 3
                losses = same if found is None else (found.loss, found.low, found.high)
                yield (
                    panel.key
                    | {"history": length, "population": population, "metric": metric.name}
                    | {"value": value, "low": low, "high": high, "n_users": n_users}
                    | dict(zip(("loss", "loss_low", "loss_high"), losses, strict=True))
                    | sizes[length]
                )

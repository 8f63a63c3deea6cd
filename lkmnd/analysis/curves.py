"""Accuracy against history."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import Any

from lkmnd.analysis.costs import Cost, Curve
from lkmnd.analysis.panel import Panel

_LOSS_COLUMNS = ("loss", "loss_low", "loss_high", "cost", "cost_low", "cost_high")


def curve_rows(
    panel: Panel, curves: Mapping[str, Curve], confidence: float
) -> Iterator[dict[str, Any]]:
    """The rows of ``curves.csv`` for one metric of a model and policy."""
    rows = panel.rows.to_numpy().mean(axis=1)
    days = panel.days.to_numpy().mean(axis=1)
    for population, curve in curves.items():
        values, lows, highs = curve.pooled.intervals(confidence)
        for run, length in enumerate(panel.lengths):
            row = panel.key | {
                "history": length,
                "population": population,
                "metric": curve.pooled.metric.name,
                "value": values[run],
                "low": lows[run],
                "high": highs[run],
                "n_users": curve.pooled.n_users,
                "train_ratings": rows[run],
                "train_days": days[run],
                "data_share": rows[run] / rows[-1],
            }
            if length in curve.costs:
                yield row | _losses(panel, curve.costs[length], confidence)
            else:
                nothing = 0.0 if length == panel.reference else nan
                yield row | dict.fromkeys(_LOSS_COLUMNS, nothing) | {"cost_against": ""}


def _losses(panel: Panel, cost: Cost, confidence: float) -> dict[str, Any]:
    comparison = cost.comparison
    reference = comparison.others.argmax()
    lows, highs = comparison.bounds(1 - confidence)
    return {
        "loss": comparison.loss[reference],
        "loss_low": lows[reference],
        "loss_high": highs[reference],
        "cost": cost.value,
        "cost_low": cost.low,
        "cost_high": cost.high,
        "cost_against": panel.lengths[comparison.others[cost.against]],
    }

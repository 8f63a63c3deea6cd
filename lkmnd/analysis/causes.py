"""Why a curve flattens, told from how the policies differ at the same length."""

from collections.abc import Iterator
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.evaluation.metrics import Metric
from lkmnd.results.storage import Results

MODEL = ["model", "variant", "task"]
_COLUMNS = [*MODEL, "population", "history", "loss", "volume", "departed", "recency", "cause"]


def causes(results: Results) -> pd.DataFrame:
    """
    For each model that ran under ``recent`` and ``random``: ``loss = volume + departed + recency``.

    The length is the one where ``recent`` levels off, or else the longest short of the reference.
    ``volume`` is what a random sample of that size loses. ``departed`` is what is won back by
    dropping the users who have left instead of random rows, and needs ``active-users``. The rest is
    ``recency``.
    """
    return pd.DataFrame(_rows(results), columns=_COLUMNS)


def _rows(results: Results) -> Iterator[dict[str, Any]]:
    verdicts = results.verdicts.query("policy == 'recent' and population in ('all', 'returning')")
    for verdict in verdicts.to_dict("records"):
        key = pd.Series({name: verdict[name] for name in [*MODEL, "population", "metric"]})
        rows = results.curves[results.curves[key.index].eq(key).all(axis=1)]
        curves = {policy: curve.set_index("history") for policy, curve in rows.groupby("policy")}
        if "random" not in curves or not curves["recent"]["value"].iloc[-1] > 0:
            continue
        recent = curves["recent"]
        if not len(shorter := recent.index[recent["data_share"] < 1]):
            continue
        levels = verdict["estimated_history"] in shorter
        length = verdict["estimated_history"] if levels else shorter[-1]
        sign = Metric(verdict["metric"]).sign
        for curve in curves.values():
            curve["loss"] = sign * (curve["value"] / recent["value"].iloc[-1] - 1)

        random, departed = curves["random"], nan
        loss, volume = recent["loss"][length], random["loss"][length]
        if "active-users" in curves:
            active = curves["active-users"].loc[length]
            as_many = np.interp(
                np.log(active["train_ratings"]), np.log(random["train_ratings"]), random["loss"]
            )
            # Rows can do harm only by being stale, so a gain over the reference counts as recency.
            departed = max(active["loss"], 0) - max(as_many, 0)
        recency = loss - volume - np.nan_to_num(departed)
        parts = {"loss": loss, "volume": volume, "departed": departed, "recency": recency}
        cause = _cause(volume - loss, departed, recency, verdict["tolerance"]) if levels else "none"
        yield dict(key) | {"history": length, "cause": cause} | parts


def _cause(advantage: float, departed: float, recency: float, tolerance: float) -> str:
    if advantage <= tolerance:
        return "redundancy"
    if isnan(departed):
        return "recency"
    return "departed-users" if departed < recency else "drift"

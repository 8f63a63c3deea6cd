"""Why a curve flattens, told from how the policies differ at the same length."""

from collections.abc import Iterator
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.panel import DECIDING
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.tables import MODEL
from lkmnd.splitting.policies import ActiveUsers, Random, Recent

_COLUMNS = [*MODEL, "population", "history", "loss", "volume", "departed", "recency", "cause"]


def causes(curves: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """
    For each model that ran under ``recent`` and ``random``: ``loss = volume + departed + recency``.

    The length is the one where ``recent`` levels off, or else the longest short of the reference.
    ``volume`` is what a random sample of that size loses. ``departed`` is what is won back by
    dropping the users who have left instead of random rows, and needs ``active-users``. The rest is
    ``recency``.
    """
    return pd.DataFrame(_rows(curves, verdicts), columns=_COLUMNS)


def _rows(curves: pd.DataFrame, verdicts: pd.DataFrame) -> Iterator[dict[str, Any]]:
    verdicts = verdicts[(verdicts["policy"] == Recent.name) & verdicts["population"].isin(DECIDING)]
    for verdict in verdicts.to_dict("records"):
        key = pd.Series({name: verdict[name] for name in [*MODEL, "population", "metric"]})
        rows = curves[curves[key.index].eq(key).all(axis=1)]
        by_policy = {policy: curve.set_index("history") for policy, curve in rows.groupby("policy")}
        if Random.name not in by_policy:
            continue
        recent = by_policy[Recent.name]
        reference = recent["value"].iloc[-1]
        shorter = recent.index[recent["data_share"] < 1]
        if shorter.empty or not reference > 0:
            continue

        levels_off = verdict["estimated_history"] in shorter
        length = verdict["estimated_history"] if levels_off else shorter[-1]
        for curve in by_policy.values():
            curve["loss"] = Metric(verdict["metric"]).sign * (curve["value"] / reference - 1)
        parts = _parts(by_policy, length)
        cause = _cause(parts, verdict["tolerance"]) if levels_off else "none"
        yield dict(key) | {"history": length, "cause": cause} | parts


def _parts(by_policy: dict[str, pd.DataFrame], length: str) -> dict[str, float]:
    random = by_policy[Random.name]
    loss = by_policy[Recent.name]["loss"][length]
    volume = random["loss"][length]
    departed = nan
    if ActiveUsers.name in by_policy:
        active = by_policy[ActiveUsers.name].loc[length]
        as_many_random = np.interp(
            np.log(active["train_ratings"]), np.log(random["train_ratings"]), random["loss"]
        )
        # Rows can do harm only by being stale, so a gain over the reference counts as recency.
        departed = max(active["loss"], 0) - max(as_many_random, 0)
    recency = loss - volume - np.nan_to_num(departed)
    return {"loss": loss, "volume": volume, "departed": departed, "recency": recency}


def _cause(parts: dict[str, float], tolerance: float) -> str:
    if parts["volume"] - parts["loss"] <= tolerance:
        return "redundancy"
    if isnan(parts["departed"]):
        return "recency"
    return "departed-users" if parts["departed"] < parts["recency"] else "drift"

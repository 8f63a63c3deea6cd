"""Which use needs the history: training the model, or the profile that a query brings."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lkmnd.analysis.panel import DECIDING
from lkmnd.analysis.wording import cost_phrase, in_words
from lkmnd.results.tables import MODEL, series_label
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.policies import ProfileOnly, TrainingOnly

_POLICIES = {"training": TrainingOnly.name, "profile": ProfileOnly.name}
_COLUMNS = [
    *MODEL,
    "needs",
    "history",
    "training_cost",
    "training_cost_high",
    "profile_cost",
    "profile_cost_high",
]
_STATEMENTS = {
    "training": "it is training that needs the history",
    "profile": "it is the user's profile that needs the history",
    "both": "both training and the user's profile need the history",
    "neither": "neither training nor the user's profile needs a long history",
    "unknown": "the study cannot tell whether training or the user's profile needs the history",
}


def uses(curves: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """
    For each model that ran under ``training-only`` and ``profile-only``, which use needs history.

    ``history`` is the longest length at which cutting either use is shown to cost more than the
    tolerance, and ``needs`` names the use or uses. If no cut is, ``history`` is the shortest,
    and ``needs`` is ``neither`` if both cuts pass there, and otherwise ``unknown``.
    """
    headlines = verdicts[verdicts["population"] == "headline"]
    rows = []
    for key, own in headlines.groupby(MODEL, sort=False):
        if set(_POLICIES.values()) <= set(own["policy"]):
            points = curves.merge(own[[*MODEL, "policy", "metric"]])
            found = _compare_uses(points[points["population"].isin(DECIDING)], own)
            if found:
                rows.append(dict(zip(MODEL, key, strict=True)) | found)
    return pd.DataFrame(rows, columns=_COLUMNS)


def use_sentences(table: pd.DataFrame) -> Iterator[str]:
    """The rows of :func:`uses` in plain words."""
    for row in table.itertuples():
        yield (
            f"For {series_label(row.model, row.variant)}, {_STATEMENTS[row.needs]}. Cutting only "
            f"the training data to {in_words(row.history)} "
            f"{cost_phrase(row.training_cost, row.training_cost_high)}; cutting only the profile "
            f"{cost_phrase(row.profile_cost, row.profile_cost_high)}."
        )


def _compare_uses(points: pd.DataFrame, headlines: pd.DataFrame) -> dict[str, Any]:
    """Each cost is that of the population that pays more."""
    tolerance = headlines["tolerance"].iloc[0]
    tested = points[points["cost_against"] != ""]
    costs = {}
    for use, policy in _POLICIES.items():
        by_length = tested[tested["policy"] == policy].groupby("history")
        costs[use] = by_length[["cost", "cost_low", "cost_high"]].max().dropna()
    shared = costs["training"].index.intersection(costs["profile"].index)
    if shared.empty:
        return {}

    # From long to short, until a cut hurts or the lengths run out.
    for length in sorted(shared, key=lambda name: -Length.parse(name).size):
        hurt = [use for use in costs if costs[use]["cost_low"][length] > tolerance]
        if hurt:
            break
    if hurt:
        needs = "both" if len(hurt) == len(costs) else hurt[0]
    else:
        sufficient = headlines.set_index("policy")["sufficient_history"][list(_POLICIES.values())]
        needs = "neither" if (sufficient == length).all() else "unknown"

    row = {"needs": needs, "history": length}
    for use, table in costs.items():
        row[f"{use}_cost"] = table["cost"][length]
        row[f"{use}_cost_high"] = table["cost_high"][length]
    return row

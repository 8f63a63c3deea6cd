"""The headline verdicts in plain words."""

from collections.abc import Iterator

import pandas as pd

from lkmnd.analysis.panel import Panel, rows_of
from lkmnd.analysis.verdicts import percent
from lkmnd.results.storage import Results
from lkmnd.results.tables import series_label
from lkmnd.splitting.lengths import Length

MOSTLY = 0.5
"""If the fallback scored more than this share, a verdict is more about it than about the model."""

_CAUSES = {
    "redundancy": "the data is redundant: as many random rows do about as well",
    "drift": "of drift: old rows are stale, even those of users who are still active",
    "departed-users": "the old rows belong mostly to users who have left",
    "recency": "recent rows are worth more; the active-users policy would tell why",
}
_SPANS = {"year": 365.25, "month": 365.25 / 12, "week": 7, "day": 1, "hour": 1 / 24}


def headline(results: Results, panel: Panel) -> str:
    """A few sentences on one model and policy."""
    return " ".join(_sentences(results, panel))


def cause_sentences(causes: pd.DataFrame) -> Iterator[str]:
    """Why each curve flattens, if it does."""
    named = causes[causes["cause"] != "none"]
    for (model, variant, cause), rows in named.groupby(["model", "variant", "cause"], sort=False):
        whom = " and ".join(rows["population"])
        yield (
            f"For {whom} users, {series_label(model, variant)} seems to level off because "
            f"{_CAUSES[cause]}."
        )


def ranking_sentence(rows: pd.DataFrame) -> str:
    """The winner of one task's model ranking."""
    first = rows.iloc[0]
    if pd.isna(first["rank"]):
        return f"No model has a positive {first['metric']}, so they cannot be ranked."
    name = series_label(first["model"], first["variant"])
    if rows["policy"].nunique() > 1:
        name += f" with the {first['policy']} policy"
    return (
        f"{name} needs the least data to come within the tolerance of the best {first['metric']}: "
        f"{Length.parse(first['history']).in_words()}, {first['data_share']:.0%} of the data"
        f"{'' if first['confirmed'] else ' (an estimate)'}."
    )


def fallback_share(panel: Panel, sufficient: str) -> float:
    """The fallback's share of returning users' test rows, at whichever length it is larger."""
    entries = panel.members("returning")
    return max(panel.fallback_share(length, entries) for length in (sufficient, panel.reference))


def rough_span(days: float) -> str:
    """Such as ``7 years``, in the largest unit of which it has at least two."""
    for unit, size in _SPANS.items():
        if days >= 2 * size:
            count = days / size
            return (
                f"{count:.2g} {unit}s" if unit == "year" and count < 5 else f"{count:.0f} {unit}s"
            )
    return f"{days * 24 * 60:.0f} minutes"


def _sentences(results: Results, panel: Panel) -> Iterator[str]:
    verdict = rows_of(results.verdicts, panel, population="headline").iloc[0]
    name = panel.label
    if panel.key["policy"] != "recent" or results.summary["policy"].nunique() > 1:
        name += f" with the {panel.key['policy']} policy"
    reference, sufficient = Length.parse(panel.reference).in_words(), verdict["sufficient_history"]

    if verdict["estimated_history"] == panel.reference:
        yield f"{name} does not level off short of {_amount(panel, panel.reference)}."
    else:
        yield f"{name} levels off at {_amount(panel, verdict['estimated_history'])}."
    if verdict["status"] == "saturated":
        yield (
            f"Confirmed: with {_amount(panel, sufficient)}, {verdict['data_share']:.0%} of the "
            f"data, {verdict['metric']} is within {percent(verdict['tolerance'])} of {reference}."
        )
    else:
        lead = (
            "More history still helps" if verdict["status"] == "not-saturated" else "Not confirmed"
        )
        yield f"{lead}: {verdict['reason']}."

    curve = rows_of(results.curves, panel, population="all", metric=verdict["metric"])
    if len(better := curve[curve["loss_high"] < 0]):
        best = better.loc[better["loss"].idxmin()]
        gain = f"{percent(-best['loss'])} better than with {reference}"
        yield f"Less can be better: with {_amount(panel, best['history'])}, it is {gain}."
    if panel.reference != "all":
        yield f"Nothing longer than {reference} was tried."
    if (share := fallback_share(panel, sufficient)) > MOSTLY:
        yield f"Caution: the fallback, not the model, scored {share:.0%} of returning users' tests."


def _amount(panel: Panel, label: str) -> str:
    """A length, and what it came to at most in any fold."""
    length = Length.parse(label)
    if panel.key["policy"] in ("random", "per-user") and label != "all":
        return f"the volume of {length.in_words()} ({panel.rows.loc[label].max():,} rows)"
    if length.is_duration:
        return length.in_words()
    return f"{length.in_words()} (about {rough_span(panel.days.loc[label].max())})"

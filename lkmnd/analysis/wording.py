"""Numbers and names as sentences give them."""

from math import ceil, floor, isfinite, log10

import pandas as pd

from lkmnd.splitting.lengths import Length

_DAYS = {"year": 365.25, "month": 365.25 / 12, "week": 7, "day": 1, "hour": 1 / 24}


def percent(share: float) -> str:
    """A loss as a percentage, with enough digits to hold it against a tolerance."""
    return f"{round(100 * share, 2) + 0:.3g}%" if abs(share) < 1 else f"{share:.0%}"


def round_up(number: float) -> float:
    """A positive number, rounded up to two digits."""
    decimals = 1 - floor(log10(number))
    return round(ceil(number * 10.0**decimals) / 10.0**decimals, decimals)


def in_words(length: str) -> str:
    """Such as ``90 days`` for ``90d``."""
    return Length.parse(length).in_words()


def people(population: str) -> str:
    """Such as ``returning users``."""
    return f"{population} users"


def cost_phrase(cost: float, high: float) -> str:
    """Such as ``costs 2.7%, at most 3.5%``."""
    if high <= 0:
        return "costs nothing"
    estimate = "seems to cost nothing" if cost <= 0 else f"costs {percent(cost)}"
    if not isfinite(high):
        return f"{estimate}, with no upper bound"
    return f"{estimate}, at most {percent(high)}"


def date_range(start: pd.Timestamp, end: pd.Timestamp) -> str:
    """A period's dates, with the hours if it is shorter than a day."""
    if end - start < pd.Timedelta(days=1):
        return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
    last = end - pd.Timedelta(1, "ns")  # the end is not part of the period
    return f"{start:%Y-%m-%d} to {last:%Y-%m-%d}"


def rough_span(days: float) -> str:
    """Such as ``7 years``, in the largest unit of which it has at least two."""
    for unit, size in _DAYS.items():
        count = days / size
        if count >= 2:
            form = ".2g" if unit == "year" and count < 5 else ".0f"
            return f"{count:{form}} {unit}s"
    return f"{days * 24 * 60:.0f} minutes"

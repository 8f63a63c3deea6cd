"""The tables of a global split."""

import pandas as pd

from lkmnd.report.plain_text import written
from lkmnd.splitting.summary import SplitSummary


def part_table(summary: SplitSummary) -> pd.DataFrame:
    """Where each part starts, and what it holds."""
    parts = summary.parts
    table = parts[["part"]].copy()
    if "quantile" in parts:
        table["quantile"] = written(parts["quantile"], "%Y-%m-%d %H:%M")
    exact = parts["start"][1:].eq(parts["start"][1:].dt.normalize()).all()
    heading = "starts" if summary.unit == "none" else f"to the {summary.unit}"
    table[heading] = written(
        parts["start"].where(parts.index > 0), "%Y-%m-%d" if exact else "%Y-%m-%d %H:%M:%S"
    )
    if "target" in parts:
        table["aim"] = (100 * parts["target"]).map("{:.3g}%".format)
    counts = {name: written(parts[f"n_{name}"], ",") for name in ("ratings", "users", "items")}
    return table.assign(share=written(parts["share"], ".1%"), **counts)


def tested_table(summary: SplitSummary) -> pd.DataFrame:
    """Who can be tested in each part, and how much of it is cold."""
    rows = summary.tested
    columns = {
        "part": rows["part"],
        f"users with {summary.min_train}+ in training": written(rows["n_users"], ","),
        "their ratings": written(rows["n_ratings"], ","),
        "cold users": written(rows["cold_users"], ".1%"),
        "ratings by them": written(rows["cold_user_ratings"], ".1%"),
        "cold items": written(rows["cold_items"], ".1%"),
        "ratings of them": written(rows["cold_item_ratings"], ".1%"),
    }
    return pd.DataFrame(columns)

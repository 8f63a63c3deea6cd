"""Tables for people to read: short headings, and cells that are already text."""

import pandas as pd

from lkmnd.results.storage import Results
from lkmnd.results.tables import SERIES, series_label


def labels(table: pd.DataFrame) -> list[str]:
    """The model of each row, as a user would type it."""
    return list(map(series_label, table["model"], table["variant"]))


def verdict_table(results: Results) -> pd.DataFrame:
    """The verdicts for all users and for returning users, which make up the headline."""
    verdicts = results.verdicts[results.verdicts["population"].isin(["all", "returning"])]
    keys = [*SERIES, "population", "metric"]
    rows = verdicts.merge(results.curves.groupby(keys)["value"].last(), "left", keys)
    table = pd.DataFrame({"model": labels(rows)})
    if set(rows["policy"]) != {"recent"}:
        table["policy"] = rows["policy"]
    table["users"] = rows["population"]
    values = rows["value"].map("{:.4f}".format, na_action="ignore").fillna("")
    if rows["metric"].nunique() == 1:
        table[rows["metric"][0]] = values
    else:
        table["value"] = rows["metric"] + " " + values
    table["levels off"] = rows["estimated_history"]
    table["confirmed"] = rows["sufficient_history"].where(rows["status"] == "saturated", "")
    table["status"] = rows["status"]
    return table

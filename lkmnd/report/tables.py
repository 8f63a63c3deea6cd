"""Tables for people to read: short headings, and cells that are already text."""

from math import inf
from typing import TYPE_CHECKING, Any

import pandas as pd

from lkmnd.analysis.panel import DECIDING
from lkmnd.results.tables import SERIES, TIME_COLUMNS, series_label
from lkmnd.splitting.policies import RECENT

if TYPE_CHECKING:
    from lkmnd.api.result import StudyResult


def labels(table: pd.DataFrame) -> list[str]:
    """The model of each row, as a user would type it."""
    return list(map(series_label, table["model"], table["variant"]))


def written(values: pd.Series, form: str) -> pd.Series:
    """Numbers in a format, with nothing for one that is missing or infinite."""
    known = values.notna() & ~values.isin([inf, -inf])
    return pd.Series(
        [format(value, form) if shown else "" for value, shown in zip(values, known, strict=True)],
        values.index,
    )


def is_numeric(column: pd.Series) -> bool:
    """Whether a column of text is aligned to the right."""
    return bool(
        column.astype(str).str.fullmatch(r"[-+]?[\d,.]*[%x]?( \(.*%\))?|all|not tested").all()
    )


def verdict_table(found: "StudyResult") -> pd.DataFrame:
    """The headline of each model and policy."""
    rows = found.verdicts[found.verdicts["population"] == "headline"]
    return _about(rows).assign(
        metric=rows["metric"],
        status=rows["status"],
        confirmed=rows["sufficient_history"].where(rows["status"] == "saturated", ""),
        estimate=rows["estimated_history"],
    )


def cost_table(found: "StudyResult") -> pd.DataFrame:
    """What each length costs, by the deciding metric. Empty for verdicts of format 1."""
    if "cost" not in found.curves:
        return pd.DataFrame()
    deciding = found.verdicts[[*SERIES, "metric"]].drop_duplicates()
    points = found.curves.merge(deciding)
    rows = points[points["population"] == "all"].reset_index(drop=True)
    columns = {
        "history": rows["history"],
        "data kept": written(rows["data_share"], ".0%"),
        **_values(rows),
    }
    for population, heading in zip(DECIDING, ("cost", "if returning"), strict=True):
        own = points[points["population"] == population]
        own = rows[[*SERIES, "history"]].merge(own[own["cost_against"] != ""], "left")
        costs = written(own["cost"], "z.2%")
        bounds = written(own["cost_high"], "z.2%")
        columns[heading] = costs.where(bounds == "", costs + " (" + bounds + ")")
    columns["cost"] = columns["cost"].mask(rows["cost"].isna(), "not tested")
    return _about(rows).assign(**columns)


def ranking_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of the model ranking."""
    certainty = rows["confirmed"].map({True: "within the tolerance", False: "an estimate"})
    columns = {
        "history": rows["history"],
        "data kept": written(rows["data_share"], ".0%"),
        **_values(rows),
        "gap": written(rows["gap"], "z.2%"),
        "for returning users": written(rows["returning_gap"], "z.2%"),
        "seconds": written(rows["train_time"], ",.2f"),
        "gap is": certainty.where(rows["rank"].notna(), ""),
    }
    return pd.concat(
        [written(rows["rank"], "d").rename("rank"), _about(rows).assign(**columns)], axis=1
    )


def cause_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of the causes."""
    parts = {
        name: written(rows[name], "+z.2%") for name in ("loss", "volume", "departed", "recency")
    }
    named = {"model": labels(rows), "users": rows["population"], "history": rows["history"]}
    return pd.DataFrame(named | parts | {"cause": rows["cause"]})


def burden_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of who pays."""
    columns = {
        "history": rows["history"] + rows["confirmed"].map({True: "", False: " (estimate)"}),
        "against": rows["against"],
        "earlier rows": rows["activity"].replace("all", "any"),
        "users": written(rows["n_users"], ","),
        "loss": written(rows["loss"], "+z.2%"),
        "worse off": written(rows["worse_off"], ".0%"),
    }
    if rows["worse_off_by_seed"].notna().any():
        columns["by a new seed"] = written(rows["worse_off_by_seed"], ".0%")
    return _about(rows).assign(**columns)


def cell_table(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of a plan."""
    dates = {name: written(cells[name], "%Y-%m-%d") for name in TIME_COLUMNS}
    keys = {name: cells[name] for name in ("task", "fold", "history", "repeat")}
    rows = written(cells["train_ratings"], ",")
    stored = cells["stored"].map({True: "yes", False: "no"})
    return _about(cells).assign(**keys, **dates, train_ratings=rows, stored=stored)


def settings_table(settings: dict[str, Any]) -> pd.DataFrame:
    """Names and values."""
    values = [", ".join(map(str, v)) if isinstance(v, list) else str(v) for v in settings.values()]
    return pd.DataFrame({"setting": list(settings), "value": values})


def _about(rows: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"model": labels(rows)}, rows.index)
    return table if set(rows["policy"]) == {RECENT.name} else table.assign(policy=rows["policy"])


def _values(rows: pd.DataFrame) -> dict[str, pd.Series]:
    values = written(rows["value"], ".4f")
    if rows["metric"].nunique() == 1:
        return {rows["metric"].iloc[0]: values}
    return {"metric": rows["metric"], "value": values}

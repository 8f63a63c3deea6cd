"""The tables of a results folder, and how they are kept as CSV."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

SERIES = ["model", "variant", "task", "policy"]
"""What one curve and its verdict are for."""
CELL_KEYS = ["model", "variant", "task", "split", "part", "policy", "fold", "history", "repeat"]
USER_COLUMNS = ["user_id", "population", "n_test", "n_fallback", "n_history"]
SUMMARY_COLUMNS = [
    *CELL_KEYS,
    *"train_start test_start test_end train_ratings test_ratings fallback_share".split(),
    *"train_time train_cpu train_mem infer_time infer_cpu".split(),
]
CURVE_COLUMNS = [
    *SERIES,
    *"history population metric value low high loss loss_low loss_high".split(),
    *"n_users train_ratings train_days data_share".split(),
]
VERDICT_COLUMNS = [
    *SERIES,
    *"population metric tolerance confidence status reason".split(),
    *"sufficient_history estimated_history best_history".split(),
    *"effective_users data_share train_ratings train_days".split(),
]
TIME_COLUMNS = ["train_start", "test_start", "test_end"]

_TEXT_COLUMNS = [
    *SERIES,
    *"split part history population metric status reason".split(),
    *"sufficient_history estimated_history best_history".split(),
]
_FORMULA_START = r"[=+\-@\t\r']"


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """All that a study measured. Curves and verdicts are computed from this alone."""

    study: dict[str, Any]
    """The content of ``study.json``."""
    summary: pd.DataFrame
    """A row for each cell."""
    user_metrics: pd.DataFrame
    """A row for each cell and test user."""
    outputs: dict[str, pa.Table | Path] = field(default_factory=dict)
    """Test lists, predictions and recommendations, by their file's name."""
    errors: str = ""
    """The tracebacks of the models that failed."""


def series_label(model: str, variant: str) -> str:
    """A model's name as a user would type it."""
    return model if variant == "default" else f"{model}:{variant}"


def write_csv(table: pd.DataFrame, file: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.copy()
    for name in table.columns.intersection(_TEXT_COLUMNS):
        table[name] = (
            table[name].astype("str").str.replace(f"^({_FORMULA_START})", r"'\1", regex=True)
        )
    if times := list(table.columns.intersection(TIME_COLUMNS)):
        whole = all(table[name].eq(table[name].dt.floor("s")).all() for name in times)
        for name in times:
            precision = "seconds" if whole else "nanoseconds"
            table[name] = [time.isoformat(timespec=precision) for time in table[name]]
    table.to_csv(file, index=False, lineterminator="\n")


def read_csv(file: Path) -> pd.DataFrame:
    """The table that :func:`write_csv` wrote."""
    numbers = pd.read_csv(file, nrows=0).columns.difference(_TEXT_COLUMNS)
    table = pd.read_csv(
        file,
        dtype=dict.fromkeys(_TEXT_COLUMNS, "str"),
        keep_default_na=False,
        na_values=dict.fromkeys(numbers, ""),
    )
    for name in table.columns.intersection(_TEXT_COLUMNS):
        table[name] = table[name].str.removeprefix("'")
    for name in table.columns.intersection(TIME_COLUMNS):
        table[name] = pd.to_datetime(table[name], utc=True).dt.as_unit("ns")
    return table

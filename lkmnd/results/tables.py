"""The tables of a results folder, and how they are kept as CSV."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from lkmnd.results.criteria import Criteria

MODEL = ["model", "variant", "task"]
SERIES = [*MODEL, "policy"]
"""What one curve and its verdict are for."""
CELL_KEYS = [*MODEL, "split", "part", "policy", "fold", "history", "repeat"]
USER_COLUMNS = ["user_id", "population", "n_test", "n_fallback", "n_history"]
NOT_METRICS = [*CELL_KEYS, *USER_COLUMNS, "n_queries", "baseline_error"]
"""Every other column of the user metrics is a metric."""
TIME_COLUMNS = ["train_start", "test_start", "test_end"]
SUMMARY_COLUMNS = [
    *CELL_KEYS,
    *TIME_COLUMNS,
    "train_ratings",
    "test_ratings",
    "fallback_share",
    "train_time",
    "train_cpu",
    "train_mem",
    "infer_time",
    "infer_cpu",
]
FORMAT_1_CURVE_COLUMNS = [
    *SERIES,
    "history",
    "population",
    "metric",
    "value",
    "low",
    "high",
    "loss",
    "loss_low",
    "loss_high",
    "n_users",
    "train_ratings",
    "train_days",
    "data_share",
]
CURVE_COLUMNS = [*FORMAT_1_CURVE_COLUMNS, "cost", "cost_low", "cost_high", "cost_against"]
FORMAT_1_VERDICT_COLUMNS = [
    *SERIES,
    "population",
    "metric",
    "tolerance",
    "confidence",
    "status",
    "reason",
    "sufficient_history",
    "estimated_history",
    "best_history",
    "effective_users",
    "data_share",
    "train_ratings",
    "train_days",
]
VERDICT_COLUMNS = [
    *FORMAT_1_VERDICT_COLUMNS,
    "cost_history",
    "cost_population",
    "cost_against",
    "cost",
    "cost_high",
    "worst_fold_start",
    "worst_fold_end",
    "worst_fold_loss",
    "remedy",
    "confirmed_tolerance",
    "untested_history",
]

_ALL_TIME_COLUMNS = [*TIME_COLUMNS, "worst_fold_start", "worst_fold_end"]
_TEXT_COLUMNS = [
    *SERIES,
    "split",
    "part",
    "history",
    "population",
    "metric",
    "status",
    "reason",
    "sufficient_history",
    "estimated_history",
    "best_history",
    "cost_history",
    "cost_population",
    "cost_against",
    "remedy",
    "untested_history",
    "study",
    "other_study",
    "other_model",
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

    @property
    def criteria(self) -> Criteria:
        """What the study is judged by."""
        return Criteria.check({name: self.study["study"][name] for name in Criteria.model_fields})

    @property
    def is_of_format_1(self) -> bool:
        """Whether lkmnd 0.1.0 took the measurements, even if they were judged again since."""
        return 1 in (self.study.get("format"), self.study.get("measured_in_format"))


def series_label(model: str, variant: str) -> str:
    """A model's name as a user would type it."""
    return model if variant == "default" else f"{model}:{variant}"


def block_starts(table: pd.DataFrame, keys: list[str]) -> NDArray[np.intp]:
    """The rows at which some keys change. A cell's rows lie together, so this beats grouping."""
    is_start = np.zeros(len(table), np.bool_)
    is_start[:1] = True
    for name in keys:
        column = table[name]
        is_coded = isinstance(column.dtype, pd.CategoricalDtype)
        values = (column.cat.codes if is_coded else column).to_numpy()
        is_start[1:] |= values[1:] != values[:-1]
    return np.flatnonzero(is_start)


def write_csv(table: pd.DataFrame, file: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.copy()
    for name in table.columns.intersection(_TEXT_COLUMNS):
        texts = table[name].astype("str")
        table[name] = texts.str.replace(f"^({_FORMULA_START})", r"'\1", regex=True)
    times = table.columns.intersection(_ALL_TIME_COLUMNS)
    has_fractions = any((table[name] > table[name].dt.floor("s")).any() for name in times)
    precision = "nanoseconds" if has_fractions else "seconds"
    for name in times:
        table[name] = [
            "" if pd.isna(time) else time.isoformat(timespec=precision) for time in table[name]
        ]
    table.to_csv(file, index=False, lineterminator="\n")


def read_csv(file: Path) -> pd.DataFrame:
    """The table that :func:`write_csv` wrote."""
    texts = dict.fromkeys([*_TEXT_COLUMNS, *_ALL_TIME_COLUMNS], pa.string())
    read = csv.read_csv(
        file,
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(column_types=texts, null_values=[""]),
    )
    empty = [column.name for column in read.schema if pa.types.is_null(column.type)]
    table = read.to_pandas().astype(dict.fromkeys(empty, float))
    for name in table.columns.intersection(_TEXT_COLUMNS):
        table[name] = table[name].str.removeprefix("'")
    return with_utc_times(table)


def with_utc_times(table: pd.DataFrame) -> pd.DataFrame:
    """Give a table's columns of times one type, even if they are empty."""
    for name in table.columns.intersection(_ALL_TIME_COLUMNS):
        table[name] = pd.to_datetime(table[name], utc=True).dt.as_unit("ns")
    return table

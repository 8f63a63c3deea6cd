"""Writing a study's tables to their folder, and reading them back."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from lkmnd.errors import InputError
from lkmnd.results import tables
from lkmnd.results.folder import Folder
from lkmnd.results.tables import Measurements, read_csv, write_csv

_SUMMARY = "run-summary.csv"
_USER_METRICS = "run-user-metrics.parquet"
_CURVES = "curves.csv"
_VERDICTS = "verdicts.csv"
_ERRORS = "errors.log"
_RUN_AGAIN = "run the study again with the same -o, which reuses its finished cells"


def write_tables(
    found: Measurements, curves: pd.DataFrame, verdicts: pd.DataFrame, target: Path
) -> None:
    """Write the measurements, the curves and the verdicts into an empty folder."""
    write_csv(found.summary, target / _SUMMARY)
    write_csv(curves, target / _CURVES)
    write_csv(verdicts, target / _VERDICTS)
    found.user_metrics.to_parquet(target / _USER_METRICS, index=False, compression="zstd")
    if found.errors:
        (target / _ERRORS).write_text(found.errors, "utf-8")
    for name, output in found.outputs.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(output, Path):
            shutil.copyfile(output, target / name)
        else:
            parquet.write_table(output, target / name, compression="zstd")


def read_measurements(path: str | os.PathLike[str]) -> Measurements:
    """What a study measured, from its results folder."""
    folder = Folder(path)
    study = folder.read_manifest()
    files = study.pop("files")
    user_columns = [*tables.CELL_KEYS, *tables.USER_COLUMNS]
    user_metrics = _read(folder, _USER_METRICS, pd.read_parquet, user_columns, _RUN_AGAIN)
    summary = _read(folder, _SUMMARY, _read_whole_csv, tables.SUMMARY_COLUMNS, _RUN_AGAIN)
    cells = user_metrics.iloc[tables.block_starts(user_metrics, tables.CELL_KEYS)]
    if len(summary) != len(cells.drop_duplicates(tables.CELL_KEYS)):
        raise _damaged(folder, _SUMMARY, f"its cells are not those of {_USER_METRICS}", _RUN_AGAIN)

    outputs = [name for name in files if name.startswith("outputs/")]
    errors = folder.file(_ERRORS)
    return Measurements(
        study=study,
        summary=summary,
        user_metrics=user_metrics,
        outputs={name: folder.file(name) for name in outputs if folder.file(name).is_file()},
        errors=errors.read_text("utf-8") if errors.is_file() else "",
    )


def read_conclusions(
    path: str | os.PathLike[str], found: Measurements
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves and the verdicts that were stored with some measurements."""
    folder = Folder(path)
    advice = f"`lkmnd report {folder.path}` writes it again"
    if found.study["format"] == 1:
        curve_columns = tables.FORMAT_1_CURVE_COLUMNS
        verdict_columns = tables.FORMAT_1_VERDICT_COLUMNS
    else:
        curve_columns = tables.CURVE_COLUMNS
        verdict_columns = tables.VERDICT_COLUMNS
    curves = _read(folder, _CURVES, _read_whole_csv, curve_columns, advice)
    verdicts = _read(folder, _VERDICTS, _read_whole_csv, verdict_columns, advice)

    # A file may also be cut between two lines.
    series = found.summary.groupby(tables.SERIES, sort=False)
    if (verdicts["population"] == "headline").sum() != series.ngroups:
        raise _damaged(folder, _VERDICTS, "rows are missing", advice)
    if len(curves) != _count_curve_rows(found):
        raise _damaged(folder, _CURVES, "rows are missing", advice)
    return curves, verdicts


def _count_curve_rows(found: Measurements) -> int:
    """A row for each length, of each metric and population that has a value."""
    table = found.user_metrics
    metrics = table.columns.difference(tables.NOT_METRICS)
    has_value = table.groupby([*tables.SERIES, "population"], observed=True)[metrics].count() > 0
    total = 0
    for key, cells in found.summary.groupby(tables.SERIES):
        own = has_value.xs(key, level=tables.SERIES)
        for_all = own.any()
        # Format 1 counted a missing value as 0, so each population had every metric.
        for_each = len(own) * for_all if found.study["format"] == 1 else own.sum()
        total += int((for_all + for_each).sum()) * cells["history"].nunique()
    return total


def _read(
    folder: Folder,
    name: str,
    reader: Callable[[Path], pd.DataFrame],
    columns: list[str],
    advice: str,
) -> pd.DataFrame:
    file = folder.file(name)
    try:
        table = reader(file)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise _damaged(folder, name, cause, advice) from None
    for column in columns:
        if column not in table:
            raise _damaged(folder, name, f"it has lost its column {column}", advice)
    return table


def _read_whole_csv(file: Path) -> pd.DataFrame:
    if not file.read_bytes().endswith(b"\n"):
        raise ValueError("it is cut short")
    return read_csv(file)


def _damaged(folder: Folder, name: str, cause: str, advice: str) -> InputError:
    return InputError(f"cannot read {folder.path / name} ({cause}); {advice}")

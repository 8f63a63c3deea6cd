"""Writing a study's results to their folder, and reading them back."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from lkmnd.errors import InputError
from lkmnd.results.folder import Folder
from lkmnd.results.tables import (
    CELL_KEYS,
    CURVE_COLUMNS,
    SUMMARY_COLUMNS,
    USER_COLUMNS,
    VERDICT_COLUMNS,
    Measurements,
    read_csv,
    write_csv,
)

_USER_METRICS, _ERRORS = "run-user-metrics.parquet", "errors.log"
_CSV_FILES = {
    "summary": ("run-summary.csv", SUMMARY_COLUMNS),
    "curves": ("curves.csv", CURVE_COLUMNS),
    "verdicts": ("verdicts.csv", VERDICT_COLUMNS),
}


@dataclass(frozen=True, kw_only=True)
class Results(Measurements):
    """Measurements, and what was concluded from them."""

    curves: pd.DataFrame
    """A row for each model, policy, history, population and metric."""
    verdicts: pd.DataFrame
    """A row for each model, policy and population. ``headline`` is the combined one."""


def write_tables(results: Results, target: Path) -> None:
    """Write every table into an empty folder."""
    for name, (file, _) in _CSV_FILES.items():
        write_csv(getattr(results, name), target / file)
    results.user_metrics.to_parquet(target / _USER_METRICS, index=False, compression="zstd")
    if results.errors:
        (target / _ERRORS).write_text(results.errors, "utf-8")
    for name, output in results.outputs.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(output, Path):
            shutil.copyfile(output, target / name)
        else:
            parquet.write_table(output, target / name, compression="zstd")


def read_results(path: str | os.PathLike[str]) -> Results:
    """The results in a folder, as they were stored."""
    folder = Folder(path)
    study = folder.read_manifest()
    files = study.pop("files")

    def read(name: str, reader: Any, columns: list[str]) -> pd.DataFrame:
        try:
            table = reader(folder.file(name))
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(f"cannot read {folder.path / name}: {error}") from None
        if missing := [column for column in columns if column not in table]:
            raise InputError(f"{folder.path / name} has lost its column {missing[0]}")
        return table

    errors = folder.file(_ERRORS)
    return Results(
        study=study,
        user_metrics=read(_USER_METRICS, pd.read_parquet, [*CELL_KEYS, *USER_COLUMNS]),
        outputs={
            name: folder.file(name)
            for name in files
            if name.startswith("outputs/") and ".." not in Path(name).parts
            if folder.file(name).is_file()
        },
        errors=errors.read_text("utf-8") if errors.is_file() else "",
        **{name: read(file, read_csv, columns) for name, (file, columns) in _CSV_FILES.items()},
    )


def read_measurements(path: str | os.PathLike[str]) -> Measurements:
    """What a study measured, from its results folder."""
    return read_results(path)

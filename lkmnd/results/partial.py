"""What an interrupted study has measured so far. While it runs, its plan lies beside its cells."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from lkmnd.errors import InputError
from lkmnd.results.assembly import summary_table, user_table
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.results.folder import CELL_FILE, PLAN_FILE, Folder
from lkmnd.results.tables import MODEL, Measurements, series_label, with_utc_times

_RUN_AGAIN = "run the study again to finish it"


@contextmanager
def keeping_plan(folder: Folder, study: dict[str, Any], cells: pd.DataFrame) -> Iterator[None]:
    """
    Keep a study's plan in its folder until it ends. Hold the lock.

    Args:
        folder: The results folder.
        study: The content of ``study.json``.
        cells: What is known of each cell without training, with its ``key``.
    """
    file = folder.file(PLAN_FILE)
    rows = json.loads(cells.to_json(orient="records", date_format="iso", date_unit="ns"))
    file.unlink(missing_ok=True)
    file.write_text(json.dumps({"study": study, "cells": rows}), "utf-8")
    try:
        yield
    except BaseException:
        if not (folder.path / "cells").exists():  # there is nothing to report
            file.unlink()
        raise
    file.unlink()


def has_plan(folder: Folder) -> bool:
    """Whether a study began in a folder and did not end."""
    return folder.file(PLAN_FILE).is_file()


def awaits_report(folder: Folder) -> bool:
    """Whether an interrupted study is all that a folder has. Whole results are never replaced."""
    if not has_plan(folder):
        return False
    return not folder.file(folder.manifest).exists() or "partial" in folder.read_manifest()


def measurements_so_far(folder: Folder) -> Measurements:
    """For each task, the most models and folds that have every cell, marked as ``partial``."""
    study, planned = _read_plan(folder)
    store = CellStore(folder.path / "cells")
    results: dict[str, CellResult] = {}
    for key in planned["key"].unique():
        result = store.get(key, with_outputs=False)
        if result is not None:
            results[key] = result

    is_stored = planned["key"].isin(list(results))
    is_whole = is_stored.groupby([planned[name] for name in [*MODEL, "fold"]]).transform("all")
    if not is_whole.any():
        raise InputError(f"no model finished a test period in {folder.path}; {_RUN_AGAIN}")
    tasks = planned[is_whole].groupby("task")
    cells = pd.concat(_largest_block(own) for _, own in tasks).sort_index()

    shown = set(map(series_label, cells["model"], cells["variant"]))
    labels = dict.fromkeys(map(series_label, planned["model"], planned["variant"]))
    study["partial"] = {
        "cells": len(cells),
        "planned_cells": len(planned),
        "missing_models": [label for label in labels if label not in shown],
    }
    found = [results[key] for key in cells["key"]]
    summary = summary_table(cells.drop(columns="key"), found)
    return Measurements(study=study, summary=summary, user_metrics=user_table(summary, found))


def _largest_block(cells: pd.DataFrame) -> pd.DataFrame:
    """Models are compared on the same folds: those that leave the most cells."""
    by_model = [own for _, own in cells.groupby(MODEL, sort=False)]
    blocks = []
    for folds in dict.fromkeys(frozenset(own["fold"]) for own in by_model):
        having = [own for own in by_model if folds <= set(own["fold"])]
        blocks.append(pd.concat(own[own["fold"].isin(folds)] for own in having))
    return max(blocks, key=len)


def _read_plan(folder: Folder) -> tuple[dict[str, Any], pd.DataFrame]:
    file = folder.file(PLAN_FILE)
    try:
        content = json.loads(file.read_bytes())
        cells = with_utc_times(pd.DataFrame(content["cells"]))
        if all(CELL_FILE.fullmatch(f"{key}.cell") for key in cells["key"]):
            return content["study"], cells
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{file} is damaged; {_RUN_AGAIN}")

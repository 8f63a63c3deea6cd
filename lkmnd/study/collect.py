"""From finished jobs to the tables of a study."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lkmnd.errors import ModelError
from lkmnd.results.cells import CellResult
from lkmnd.results.tables import CELL_KEYS, SUMMARY_COLUMNS, TIME_COLUMNS, Measurements
from lkmnd.study.identity import versions
from lkmnd.study.outcomes import Failure
from lkmnd.study.plan import Cell, Plan
from lkmnd.study.worker import Worker


def collect(
    plan: Plan, worker: Worker, finished: dict[str, CellResult], failures: dict[int, Failure]
) -> Measurements:
    """The measurements of the models that finished every cell."""
    by_identity = {plan.entrants[number].identity: why for number, why in failures.items()}
    failed = {e.label: by_identity[e.identity] for e in plan.entrants if e.identity in by_identity}
    cells = [cell for cell in plan.cells if plan.entrants[cell.job.model].label not in failed]
    problems = "\n".join(f"{label} failed: {failure.message}" for label, failure in failed.items())
    if not cells:
        raise ModelError(problems)
    results = [finished[cell.job.key] for cell in cells]

    summary = cell_table(plan, cells).join(pd.DataFrame([result.summary for result in results]))
    summary = summary[[*SUMMARY_COLUMNS, *summary.columns.drop(SUMMARY_COLUMNS)]]
    tracebacks = "".join(f"\n{label}:\n{failure.traceback}" for label, failure in failed.items())
    return Measurements(
        study=_description(plan, failed),
        summary=summary,
        user_metrics=_user_metrics(summary, results),
        outputs=_outputs(plan, worker, cells, results) if plan.study.save_outputs else {},
        errors=f"{problems}\n{tracebacks}" if failed else "",
    )


def cell_table(plan: Plan, cells: list[Cell]) -> pd.DataFrame:
    """What is known of some cells without training."""
    table = pd.DataFrame([_row(plan, cell) for cell in cells])
    return table.assign(
        **{name: pd.to_datetime(table[name], unit="ns", utc=True) for name in TIME_COLUMNS}
    )


def _row(plan: Plan, cell: Cell) -> dict[str, Any]:
    entrant, fold = plan.entrants[cell.job.model], plan.folds[cell.fold]
    return {
        "model": entrant.model.name,
        "variant": entrant.model.variant,
        "task": entrant.task,
        "split": plan.study.split_name,
        "part": fold.part,
        "policy": cell.policy,
        "fold": cell.fold,
        "history": str(cell.history),
        "repeat": cell.job.repeat,
        "train_start": cell.start,
        "test_start": fold.test_start,
        "test_end": fold.test_end,
        "train_ratings": cell.job.rows.size,
    }


def _user_metrics(summary: pd.DataFrame, results: list[CellResult]) -> pd.DataFrame:
    sizes = [len(result.users) for result in results]
    keys: dict[str, Any] = {}
    for name in CELL_KEYS:
        if name in ("fold", "repeat"):
            keys[name] = np.repeat(summary[name].to_numpy(np.int16), sizes)
        else:
            keys[name] = pd.Categorical(summary[name], summary[name].unique()).repeat(sizes)
    users = pa.concat_tables([result.users for result in results], promote_options="default")
    return pd.concat([pd.DataFrame(keys), users.to_pandas()], axis=1)


def _outputs(
    plan: Plan, worker: Worker, cells: list[Cell], results: list[CellResult]
) -> dict[str, pa.Table | Path]:
    outputs = {}
    for cell, result in zip(cells, results, strict=True):
        task, job = plan.entrants[cell.job.model].task, cell.job
        name = f"{cell.policy}-fold{cell.fold}-history{cell.history}-repeat{job.repeat}"
        outputs[f"{_output_folder(plan, job.model)}/{name}.parquet"] = result.outputs
        if (truth := f"outputs/test-{task}-fold{cell.fold}.parquet") not in outputs:
            outputs[truth] = worker.exam(plan.folds[cell.fold], task).test.test_lists()
    return outputs


def _output_folder(plan: Plan, number: int) -> str:
    safe = re.sub(r"[^A-Za-z0-9]+", "-", plan.entrants[number].label)[:60].strip("-")
    return f"outputs/{number}-{safe}"


def _description(plan: Plan, failed: dict[str, Failure]) -> dict[str, Any]:
    """The content of ``study.json``."""
    log, models = plan.log, []
    for number, entrant in enumerate(plan.entrants):
        model = entrant.model
        about = {"model": model.name, "variant": model.variant, "task": entrant.task}
        if entrant.label in failed:
            about["error"] = failed[entrant.label].summary
        elif plan.study.save_outputs:
            about["outputs"] = _output_folder(plan, number)
        models.append(about | {"configuration": model.configuration()})
    data = {
        "name": log.name,
        "fingerprint": plan.fingerprint,
        "description": log.describe(),
        "rows": len(log),
        "users": len(log.users),
        "items": len(log.items),
    }
    return {
        "study": plan.study.resolved() | {"models": models},
        "data": data,
        "design": plan.design.description,
        "notes": plan.notes,
        "versions": versions(),
    }

"""From finished jobs to the tables of a study."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from lkmnd.errors import ModelError
from lkmnd.results.assembly import summary_table, user_table
from lkmnd.results.cells import CellResult
from lkmnd.results.tables import TIME_COLUMNS, Measurements
from lkmnd.study.identity import versions
from lkmnd.study.outcomes import Failure
from lkmnd.study.plan import Cell, Plan
from lkmnd.study.worker import Worker


def collect(
    plan: Plan, worker: Worker, finished: dict[str, CellResult], failures: dict[int, Failure]
) -> Measurements:
    """The measurements of the models that finished every cell."""
    failed = _failures_by_label(plan, failures)
    problems = "\n".join(f"{label} failed: {failure.message}" for label, failure in failed.items())
    cells = [cell for cell in plan.cells if plan.models[cell.model].label not in failed]
    if not cells:
        raise ModelError(problems)

    results = [finished[cell.key] for cell in cells]
    summary = summary_table(cell_table(plan, cells), results)
    tracebacks = "".join(f"\n{label}:\n{failure.traceback}" for label, failure in failed.items())
    return Measurements(
        study=describe_study(plan, failed),
        summary=summary,
        user_metrics=user_table(summary, results),
        outputs=_outputs(plan, worker, cells, results) if plan.study.save_outputs else {},
        errors=f"{problems}\n{tracebacks}" if failed else "",
    )


def cell_table(plan: Plan, cells: list[Cell]) -> pd.DataFrame:
    """What is known of some cells without training."""
    table = pd.DataFrame([_row(plan, cell) for cell in cells])
    for name in TIME_COLUMNS:
        table[name] = pd.to_datetime(table[name], unit="ns", utc=True)
    return table


def _failures_by_label(plan: Plan, failures: dict[int, Failure]) -> dict[str, Failure]:
    """A model that is listed under two names runs once, and fails under both."""
    by_identity = {plan.models[number].identity: failure for number, failure in failures.items()}
    return {
        model.label: by_identity[model.identity]
        for model in plan.models
        if model.identity in by_identity
    }


def _row(plan: Plan, cell: Cell) -> dict[str, Any]:
    model = plan.models[cell.model]
    fold = cell.kept.fold
    return {
        "model": model.model.name,
        "variant": model.model.variant,
        "task": model.task.name,
        "split": plan.study.split_name,
        "part": fold.part,
        "policy": cell.policy,
        "fold": cell.fold,
        "history": str(cell.history),
        "repeat": cell.repeat,
        "train_start": max(cell.kept.window.start, int(plan.log.times[0])),
        "test_start": fold.test_start,
        "test_end": fold.test_end,
        "train_ratings": cell.kept.size,
    }


def _outputs(
    plan: Plan, worker: Worker, cells: list[Cell], results: list[CellResult]
) -> dict[str, pa.Table | Path]:
    outputs = {}
    for cell, result in zip(cells, results, strict=True):
        name = f"{cell.policy}-fold{cell.fold}-history{cell.history}-repeat{cell.repeat}"
        outputs[f"{_output_folder(plan, cell.model)}/{name}.parquet"] = result.outputs
        task = plan.models[cell.model].task
        truth = f"outputs/test-{task.name}-fold{cell.fold}.parquet"
        if truth not in outputs:
            outputs[truth] = worker.evaluator(task, plan.folds[cell.fold]).test_lists()
    return outputs


def _output_folder(plan: Plan, number: int) -> str:
    safe = re.sub(r"[^A-Za-z0-9]+", "-", plan.models[number].label)[:60].strip("-")
    return f"outputs/{number}-{safe}"


def describe_study(plan: Plan, failed: dict[str, Failure]) -> dict[str, Any]:
    """The content of ``study.json``."""
    log = plan.log
    models = [_model_description(plan, number, failed) for number in range(len(plan.models))]
    return {
        "study": plan.study.resolved() | _chosen_settings(plan) | {"models": models},
        "data": {
            "name": log.name,
            "fingerprint": plan.fingerprint,
            "description": log.describe(),
            "rows": len(log),
            "users": len(log.users),
            "items": len(log.items),
        },
        "design": " ".join(plan.descriptions),
        "notes": plan.notes,
        "versions": versions(),
    }


def _chosen_settings(plan: Plan) -> dict[str, Any]:
    """The protocol's settings as they were chosen: those for lists, if any model makes lists."""
    protocol = max(plan.protocols.values(), key=lambda protocol: protocol.list_length)
    names = ["serve"]
    if protocol.list_length:
        names += ["candidates", "relevant", "exclude_seen"]
    return {name: getattr(protocol, name) for name in names}


def _model_description(plan: Plan, number: int, failed: dict[str, Failure]) -> dict[str, Any]:
    found = plan.models[number]
    about: dict[str, Any] = {
        "model": found.model.name,
        "variant": found.model.variant,
        "task": found.task.name,
        "serve": plan.protocols[found.task.name].serve,
        "rows_given": found.positives,
    }
    if number in plan.tuning:
        about["tuning"] = plan.tuning[number]
    if found.label in failed:
        about["error"] = failed[found.label].summary
    elif plan.study.save_outputs:
        about["outputs"] = _output_folder(plan, number)
    return about | {"configuration": found.model.configuration()}

"""From measurements to results."""

from dataclasses import fields
from typing import Any

import pandas as pd

from lkmnd.analysis.curves import curve_rows
from lkmnd.analysis.panel import panels
from lkmnd.analysis.verdicts import verdict_rows
from lkmnd.errors import InputError, unknown
from lkmnd.results.criteria import Criteria
from lkmnd.results.storage import Results
from lkmnd.results.tables import CURVE_COLUMNS, VERDICT_COLUMNS, Measurements


def conclude(found: Measurements, criteria: Criteria) -> Results:
    """Draw the curves and the verdicts, and record what they were judged by."""
    curves: list[dict[str, Any]] = []
    verdicts: list[dict[str, Any]] = []
    metrics = set()
    for panel in panels(found):
        metrics.update(panel.metrics)
        curves += curve_rows(panel, criteria.confidence)
        verdicts += verdict_rows(panel, criteria)
    if criteria.metric is not None and criteria.metric not in metrics:
        raise InputError(unknown("metric", criteria.metric, metrics))

    parts = {field.name: getattr(found, field.name) for field in fields(Measurements)}
    judged_by = {name: getattr(criteria, name) for name in Criteria.model_fields}
    parts["study"] = found.study | {"study": found.study["study"] | judged_by}
    return Results(
        **parts,
        curves=pd.DataFrame(curves, columns=CURVE_COLUMNS),
        verdicts=pd.DataFrame(verdicts, columns=VERDICT_COLUMNS),
    )

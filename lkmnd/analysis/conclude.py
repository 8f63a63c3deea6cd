"""From measurements to curves and verdicts."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lkmnd.analysis.costs import measure_curves
from lkmnd.analysis.curves import curve_rows
from lkmnd.analysis.panel import Panel
from lkmnd.analysis.verdicts import deciding_metric, verdict_rows
from lkmnd.errors import InputError, unknown
from lkmnd.evaluation.metrics import Metric
from lkmnd.results.criteria import Criteria
from lkmnd.results.tables import CURVE_COLUMNS, VERDICT_COLUMNS, with_utc_times


def judge_panels(panels: Sequence[Panel], criteria: Criteria) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tables of curves and of verdicts."""
    measured = {name for panel in panels for name in panel.metrics}
    if criteria.metric is not None and criteria.metric not in measured:
        raise InputError(unknown("metric", criteria.metric, measured))

    curves: list[dict[str, Any]] = []
    verdicts: list[dict[str, Any]] = []
    for panel in panels:
        deciding = deciding_metric(panel, criteria)
        for metric in map(Metric, panel.metrics):
            found = measure_curves(panel, metric, criteria)
            curves += curve_rows(panel, found, criteria.confidence)
            if metric == deciding:
                verdicts += verdict_rows(panel, found, criteria)
    return (
        pd.DataFrame(curves, columns=CURVE_COLUMNS),
        with_utc_times(pd.DataFrame(verdicts, columns=VERDICT_COLUMNS)),
    )


def headline_verdict(panel: Panel, criteria: Criteria) -> dict[str, Any]:
    """The headline of one model and policy, without the curves of the other metrics."""
    curves = measure_curves(panel, deciding_metric(panel, criteria), criteria)
    return list(verdict_rows(panel, curves, criteria))[-1]

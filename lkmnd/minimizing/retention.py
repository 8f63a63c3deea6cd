"""The rows that a confirmed verdict keeps of the whole log."""

from math import ceil
from typing import Any

from lkmnd.analysis.panel import Panel
from lkmnd.data.log import Log, format_date
from lkmnd.splitting.folds import end_of
from lkmnd.splitting.lengths import BEGINNING, Length
from lkmnd.splitting.policies import Past, Retention


def retention_rule(log: Log, panel: Panel, length: str, settings: dict[str, Any]) -> Retention:
    """The policy's rows, for a window as long and as large as the study's ever was."""
    policy, seed, end = panel.key["policy"], settings["seed"], end_of(log.times)
    studied, start, quota = log, end, 0
    for cell in panel.cells.query("history == @length and repeat == 0").itertuples():
        first, last = cell.train_start.value, cell.test_start.value
        window = studied.window(first, last)
        count = ceil((window.stop - window.start) * len(log) / len(studied))
        start = min(
            start, max(end - (last - first), BEGINNING), int(log.times[max(len(log) - count, 0)])
        )
        if policy == "per-user":
            quota = max(quota, Past(studied, last, seed).quota(window.start))
    if (duration := Length.parse(length)).is_duration:
        start = min(start, duration.before(end))

    past, first, since = Past(log, end, seed), log.position(start), f"from {format_date(start)} on"
    if policy == "per-user":
        quota = max(quota, past.quota(first))
        return Retention(f"each user's latest {quota:,} rows", latest=quota)
    if policy == "random":
        return Retention("a random sample", share=1 - first / len(log), seed=seed)
    if policy == "active-users":
        return Retention(f"the users who have a row {since}", active_since=start)
    return Retention(f"the rows {since}", since=start)

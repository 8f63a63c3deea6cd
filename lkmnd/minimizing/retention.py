"""The rule by which a confirmed verdict keeps rows of the whole log."""

from typing import Any

from lkmnd.analysis.panel import Panel
from lkmnd.data.log import Log
from lkmnd.splitting.folds import end_of
from lkmnd.splitting.lengths import BEGINNING, Length
from lkmnd.splitting.past import Past
from lkmnd.splitting.policies import POLICIES, Retention, StudiedWindow


def retention_rule(log: Log, panel: Panel, length: str, settings: dict[str, Any]) -> Retention:
    """
    The policy's rule, for a window as long and as large as the study's ever was.

    ``log`` has the rows that were studied, and ``settings`` are the study's.
    """
    seed = settings["seed"]
    end = end_of(log.times)
    duration = Length.parse(length)
    start = duration.before(end) if duration.is_duration else end

    cells = panel.cells
    studied: list[StudiedWindow] = []
    for cell in cells[(cells["history"] == length) & (cells["repeat"] == 0)].itertuples():
        window_start = cell.train_start.value
        cutoff = cell.test_start.value
        rows = log.window(window_start, cutoff)
        as_long = max(end - (cutoff - window_start), BEGINNING)
        as_large = int(log.times[-max(rows.stop - rows.start, 1)])
        start = min(start, as_long, as_large)
        studied.append((Past(log, cutoff, seed), rows.start))
    return POLICIES[panel.key["policy"]].retention(Past(log, end, seed), start, studied)

"""Applying a verdict, or a plain retention period, to a log."""

import os
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.analysis.findings import Findings
from lkmnd.analysis.panel import Panel, rows_of
from lkmnd.analysis.sentences import MOSTLY, fallback_share
from lkmnd.data.copying import check_target, copy_rows
from lkmnd.data.log import Log, Rows, format_date
from lkmnd.data.reading import Data, read_events
from lkmnd.data.reading.options import FILE_OPTIONS, ReadOptions
from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import ONE_PLUS_RANDOM
from lkmnd.results.storage import read_results
from lkmnd.splitting.cutoffs import parse_moment
from lkmnd.splitting.folds import end_of
from lkmnd.splitting.lengths import BEGINNING, Length
from lkmnd.splitting.policies import Past


@dataclass(frozen=True)
class Minimized:
    """What is kept of a log."""

    rows: NDArray[np.int32]
    """The positions of the kept rows in the source, in ascending order."""
    rule: str
    rows_left_out: int
    users_kept: int
    users_left_out: int
    source: str
    """What was read."""

    def __str__(self) -> str:
        share = len(self.rows) / (len(self.rows) + self.rows_left_out)
        return (
            f"Kept {self.rule}: {len(self.rows):,} rows ({share:.1%}) of {self.users_kept:,} "
            f"users. Left out {self.rows_left_out:,} rows, and {self.users_left_out:,} users "
            "entirely."
        )


def minimize_log(
    data: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    results: Findings | str | os.PathLike[str] | None = None,
    model: str | None = None,
    policy: str | None = None,
    keep: str | None = None,
    as_of: Any = None,
    **options: Any,
) -> Minimized:
    """
    Choose the rows that a study found necessary, or those of a retention period.

    Args:
        data: The study's data. It is never altered.
        output: A new file for the kept rows, with all their columns.
        results: A study's results or their folder.
        model: Whose verdict to apply, if the study had several models.
        policy: The same for policies.
        keep: Instead of ``results``, a duration such as ``"2y"``.
        as_of: The date from which ``keep`` counts back; by default, now.
        options: The options of :func:`~lkmnd.read_log`; by default the study's.

    Raises:
        InputError: If the verdict does not justify deleting anything from this data.
    """
    if (results is None) == (keep is None):
        raise InputError("give either --results DIR or --keep DURATION")
    if (keep is None and as_of is not None) or (results is None and (model or policy)):
        raise InputError("--as-of goes with --keep, and --model and --policy go with --results")
    if output is not None:
        check_target(data, Path(output))

    if results is None:
        start = Length.duration(str(keep)).before(
            parse_moment(as_of or pd.Timestamp.now("UTC")).value
        )
        log = read_events(data, reading := ReadOptions.check(options)).sorted()
        rows, rule = _since(log, start)
    else:
        found = (
            results if isinstance(results, Findings) else Findings(**vars(read_results(results)))
        )
        panel = _choose(found, model, policy)
        length, settings = _sufficient(found, panel), found.study["study"]
        stored = {key: settings[key] for key in ReadOptions.model_fields if key not in FILE_OPTIONS}
        log = read_events(data, reading := ReadOptions.check(stored | options)).sorted()
        if log.fingerprint() != found.study["data"]["fingerprint"]:
            raise InputError(
                f"this is not the study's data, which was {found.study['data']['description']}. "
                f"This is {log.describe()}. Run the study on it, or use --keep"
            )
        rows, rule = _necessary(log, panel, length, settings)

    kept = np.zeros(log.source_size, np.bool_)
    kept[log.source_rows[rows]] = True
    if output is not None:
        copy_rows(data, kept, Path(output), reading)
    users, positions = (
        int(np.count_nonzero(np.bincount(log.user_codes[rows]))),
        np.flatnonzero(kept),
    )
    left_out = len(log) - len(positions)
    return Minimized(
        positions.astype(np.int32), rule, left_out, users, len(log.users) - users, log.describe()
    )


def _since(log: Log, start: int) -> tuple[Rows, str]:
    if (first := log.position(start)) == len(log):
        raise InputError(
            f"nothing would be kept: the period starts on {format_date(start)}, and the data ends "
            f"on {format_date(log.times[-1])}; count from another day with --as-of"
        )
    return slice(first, len(log)), f"the rows from {format_date(start)} on"


def _choose(found: Findings, model: str | None, policy: str | None) -> Panel:
    panels = found.panels
    for option, wanted in (("model", model), ("policy", policy)):
        names = [panel.label if option == "model" else panel.key["policy"] for panel in panels]
        choices = list(dict.fromkeys(names))
        if wanted is None and len(choices) == 1:
            continue
        if wanted not in choices:
            problem = "has several" if wanted is None else f"has no verdict for {wanted!r}"
            raise InputError(
                f"the study {problem}; choose with --{option} from {', '.join(choices)}"
            )
        panels = [panel for panel, name in zip(panels, names, strict=True) if name == wanted]
    return panels[0]


def _sufficient(found: Findings, panel: Panel) -> str:
    """The length that may be kept, if the verdict can bear the weight."""
    verdict = rows_of(found.verdicts, panel, population="headline").iloc[0]
    length, why = verdict["sufficient_history"], ""
    if verdict["status"] != "saturated":
        why = f"its headline is {verdict['status']}: {verdict['reason']}"
    elif panel.reference != "all":
        why = (
            f"it was compared with {Length.parse(panel.reference).in_words()} only; add all to "
            "--history"
        )
    elif panel.key["task"] == "topn" and found.study["study"]["exclude_seen"] == "all":
        why = (
            "--exclude-seen all filters on history that would be deleted; run it with kept or none"
        )
    elif verdict["metric"].startswith(ONE_PLUS_RANDOM):
        why = (
            f"{verdict['metric']} filters on history that would be deleted; judge by another "
            "--metric"
        )
    elif (share := fallback_share(panel, length)) > MOSTLY:
        why = f"the fallback, not the model, scored {share:.0%} of returning users' tests"
    if why:
        raise InputError(f"the verdict for {panel.label} does not justify deleting data: {why}")
    return str(length)


def _necessary(log: Log, panel: Panel, length: str, settings: dict[str, Any]) -> tuple[Rows, str]:
    """The policy's rows, for a window as long and as large as the study's ever was."""
    policy, seed, end = panel.key["policy"], settings["seed"], end_of(log.times)
    studied, start, quota = log.sample_users(settings["user_sample"], seed), end, 0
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
        return past.latest(quota), f"each user's latest {quota:,} rows"
    rules = {
        "recent": f"the rows {since}",
        "random": "a random sample",
        "active-users": f"the users who have a row {since}",
    }
    return past.keep(policy, first), rules[policy]

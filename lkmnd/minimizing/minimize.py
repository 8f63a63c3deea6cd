"""Applying a verdict, or a plain retention period, to a log."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.data.log import Log, Rows, format_date
from lkmnd.data.reading import Data, read_events
from lkmnd.data.reading.options import FILE_OPTIONS, ReadOptions
from lkmnd.errors import InputError
from lkmnd.minimizing.copying import check_target, copy_rows
from lkmnd.minimizing.evidence import choose_panel, sufficient_history
from lkmnd.minimizing.retention import necessary_rows
from lkmnd.results.storage import read_measurements
from lkmnd.results.tables import Measurements
from lkmnd.splitting.cutoffs import parse_moment
from lkmnd.splitting.lengths import Length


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
    results: Measurements | str | os.PathLike[str] | None = None,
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
        found = results if isinstance(results, Measurements) else read_measurements(results)
        panel = choose_panel(found, model, policy)
        length, settings = sufficient_history(found, panel), found.study["study"]
        stored = {key: settings[key] for key in ReadOptions.model_fields if key not in FILE_OPTIONS}
        log = read_events(data, reading := ReadOptions.check(stored | options)).sorted()
        if log.fingerprint() != found.study["data"]["fingerprint"]:
            raise InputError(
                f"this is not the study's data, which was {found.study['data']['description']}. "
                f"This is {log.describe()}. Run the study on it, or use --keep"
            )
        rows, rule = necessary_rows(log, panel, length, settings)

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

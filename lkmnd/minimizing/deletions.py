"""What each length of a study would delete, counted by the code that ``minimize`` runs."""

from typing import Any

import pandas as pd

from lkmnd.data.log import Events, Log, format_time
from lkmnd.data.reading import Data, read_events
from lkmnd.data.reading.options import FILE_OPTIONS, ReadOptions
from lkmnd.minimizing.outline import Outline
from lkmnd.minimizing.rules import studied_rule
from lkmnd.minimizing.selection import Selection, count_each, count_of_log, scan_of, select_of_log
from lkmnd.splitting.folds import end_of
from lkmnd.splitting.policies import POLICIES
from lkmnd.splitting.retention import Retention

KEYS = ["task", "policy", "history"]
COUNTS = ["rows_deleted", "rows", "people_deleted", "people"]


def survey(data: Data, settings: dict[str, Any], log: Log, cells: pd.DataFrame) -> dict[str, Any]:
    """
    All that a decision needs to know of the data, as JSON data, so that it needs the data no more.

    Args:
        data: The source.
        settings: The study's.
        log: The rows that are studied.
        cells: The study's cells.
    """
    rules = {
        key: studied_rule(log, own, settings["seed"])
        for key, own in cells.groupby(KEYS, sort=False)
        if POLICIES[key[1]].justifies_deleting and key[2] != "all"
    }
    end = end_of(log.times)
    retentions = list(dict.fromkeys(rule.at(end) for rule in rules.values()))

    counts = _count(data, settings, log, retentions)
    by_retention = dict(zip(retentions, counts, strict=True))
    lengths = []
    for key, rule in rules.items():
        found = by_retention[rule.at(end)]
        about = dict(zip(KEYS, key, strict=True))
        lengths.append(
            about
            | {"rule": rule.in_words(), "keeps": rule.model_dump(exclude_none=True)}
            | {"rows_deleted": found.n_rows - found.n_rows_kept, "rows": found.n_rows}
            | {"people_deleted": found.n_users - found.n_users_kept, "people": found.n_users}
        )
    return {
        "date": pd.Timestamp.now("UTC").date().isoformat(),
        "as_of": format_time(end),
        "outline": Outline.of(log).model_dump(),
        "lengths": lengths,
    }


def _count(
    data: Data, settings: dict[str, Any], log: Log, retentions: list[Retention]
) -> list[Selection]:
    """What each rule keeps of all the data, of which ``log`` has the studied rows."""
    if len(log) == log.source_size:
        return [count_of_log(log, retention) for retention in retentions]

    reading = stored_options(settings)
    of_all_users = log
    if settings["user_sample"] < 1 and any(retention.latest for retention in retentions):
        of_all_users = read_events(data, reading).sorted()
    if isinstance(data, Events):
        whole = data.sorted()
        return [select_of_log(whole, retention, of_all_users) for retention in retentions]
    studied = [of_all_users if retention.latest else log for retention in retentions]
    return count_each(scan_of(data, reading, drop_invalid=True), retentions, studied)


def deletion_table(study: dict[str, Any]) -> pd.DataFrame:
    """The counts that a study's ``study.json`` holds. One of format 1 has none."""
    lengths = study.get("deletions", {}).get("lengths", [])
    return pd.DataFrame(lengths, columns=[*KEYS, "rule", *COUNTS])


def stored_options(settings: dict[str, Any]) -> ReadOptions:
    """How a study read its log. What only its models needed is left out."""
    wanted = ReadOptions.model_fields.keys() - {*FILE_OPTIONS, "carry"}
    stored = {key: settings[key] for key in sorted(wanted) if key in settings}
    # Format 1 had no such setting, and took every word for an id.
    return ReadOptions.check({"null_ids": "keep"} | stored)

"""What counts as a hit in a list, and what a list leaves out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lkmnd.errors import InputError
from lkmnd.evaluation.evaluator import StudyContext
from lkmnd.evaluation.index import LogIndex
from lkmnd.evaluation.protocol import ABOVE_MEAN, Protocol, default_rule
from lkmnd.evaluation.visits import Visits, find_visits
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.lengths import Length

COMMON_REPEATS = 0.05
"""Repeats are common if they make up this share of the relevant test items."""


def relevant_visits(index: LogIndex, fold: Fold, protocol: Protocol) -> Visits:
    """Every visit that has a relevant item. What a list may hide is never relevant."""
    log = index.log
    visits = find_visits(log, fold, protocol, log.marks.get(protocol.relevant))
    if protocol.relevant == ABOVE_MEAN:
        assert log.ratings is not None
        means = index.user_means(log.position(fold.test_start))
        visits = visits.only(log.ratings[visits.rows] > means[log.user_codes[visits.rows]])
    if protocol.exclude_seen != "none":
        visits = visits.only(~index.had_before(visits.rows, visits.times[visits.target_queries]))
    return visits


def ranking_protocol(protocol: Protocol, context: StudyContext) -> Protocol:
    """The protocol of a top-N study, with what the settings leave open chosen from the log."""
    settings = context.settings
    has_ratings = context.index.log.ratings is not None
    for option, rule in (("relevant", settings.relevant), ("positives", settings.positives)):
        if rule == ABOVE_MEAN and not has_ratings:
            raise InputError(f"--{option} {ABOVE_MEAN} needs ratings, but the data has none")
    protocol = replace(
        protocol,
        candidates=settings.candidates or ("live" if context.is_replayed else "all"),
        relevant=settings.relevant or default_rule(has_ratings=has_ratings),
        exclude_seen="none",
        list_length=settings.list_length,
    )
    repeat_share = _repeat_share(context.index, context.folds, protocol)
    if settings.exclude_seen != "auto":
        protocol = replace(protocol, exclude_seen=settings.exclude_seen)
    elif repeat_share < COMMON_REPEATS:
        protocol = replace(protocol, exclude_seen="kept")
    return replace(protocol, description=_in_words(protocol, repeat_share))


def _repeat_share(index: LogIndex, folds: Sequence[Fold], protocol: Protocol) -> float:
    """The share of the relevant items that their user had before."""
    n_repeats = 0
    n_targets = 0
    for fold in folds:
        visits = relevant_visits(index, fold, protocol)
        is_repeat = index.had_before(visits.rows, visits.times[visits.target_queries])
        n_repeats += int(np.count_nonzero(is_repeat))
        n_targets += len(is_repeat)
    return n_repeats / max(n_targets, 1)


def _in_words(protocol: Protocol, repeat_share: float) -> str:
    if protocol.is_fresh:
        asked = "A list is asked for at each visit, with the user's history up to it"
    else:
        asked = "Each user gets one list, at the cutoff"

    if protocol.candidates == "all":
        offered = "all items so far"
    elif protocol.candidates == "live":
        offered = "the items that are not retired"
    else:
        period = Length.duration(protocol.candidates).in_words()
        offered = f"the items with a row within {period}"

    if protocol.exclude_seen == "none":
        seen = "Items that the user had before may be listed"
        seen += f", and are {repeat_share:.0%} of the relevant ones"
    else:
        seen = "Items that the user had before are left out, and are no hits"
        if repeat_share >= COMMON_REPEATS:
            seen += f", which sets aside {repeat_share:.0%} of the relevant items"
    return f"{asked}, from {offered}. {seen}."

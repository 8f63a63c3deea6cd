"""Folds as LensKit's ``TTSplit`` objects, for use outside a study."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lenskit.data import Dataset, ItemListCollection
from lenskit.splitting import TTSplit

from lkmnd.data.datasets import to_dataset
from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.data.reading import Data, read_log
from lkmnd.errors import InputError
from lkmnd.splitting.cutoffs import given_cutoffs
from lkmnd.splitting.folds import Fold, check_folds
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.registry import make_folds
from lkmnd.splitting.summary import find_cutoffs


def split_sliding(
    data: Data,
    segments: int = 11,
    folds: int = 4,
    history: int | str = "all",
    *,
    test_period: str | None = None,
    **options: Any,
) -> Iterator[TTSplit]:
    """
    The sliding folds of a study, newest first. A training set knows only its own users and items.

    Args:
        data: Anything that :func:`~lkmnd.read_log` takes.
        segments: The number of segments, which hold equal numbers of ratings.
        folds: How many of the newest segments are tested on.
        history: How much to train on: a number of segments, a duration, or ``"all"``.
        test_period: A duration such as ``"30d"``, to make every segment that long instead.
        options: The options of :func:`~lkmnd.read_log`.
    """
    log, length = read_log(data, **options), Length.parse(history)
    chosen = make_folds(log, "sliding", segments, folds, test_period)
    return (to_split(log, fold, length, f"fold-{n}") for n, fold in enumerate(chosen))


def split_global(data: Data, cutoffs: Any = None, **options: Any) -> tuple[TTSplit | None, TTSplit]:
    """
    The tuning split and the test split, which trains on the tuning part too.

    With one cutoff the first is ``None``. Both test only users with ``min_train`` training ratings.

    Args:
        data: Anything that :func:`~lkmnd.read_log` takes.
        cutoffs: What :func:`~lkmnd.find_cutoffs` returns, a ``temporal.toml``, or one or two dates.
            By default those of 70/15/15.
        options: The options of :func:`~lkmnd.read_log`.
    """
    log = read_log(data, **options)
    chosen = find_cutoffs(log) if cutoffs is None else given_cutoffs(cutoffs)
    folds = check_folds(chosen.folds(log.times, 1), log)
    splits = {fold.part: to_split(log, fold, Length.parse("all"), fold.part) for fold in folds}
    return splits.get("tune"), splits["test"]


def to_split(log: Log, fold: Fold, length: Length, name: str) -> TTSplit:
    """One fold at one length of history."""
    test = Matrix.from_log(log, fold.test_rows(log)).test_lists()
    return TTSplit(training_set(log, fold, length, name), ItemListCollection.from_arrow(test), name)


def training_set(log: Log, fold: Fold, length: Length, name: str) -> Dataset:
    """The window before a fold, and nothing else."""
    window = log.window(start := length.start(fold), fold.test_start)
    if window.start == window.stop:
        raise InputError(f"{name} has no rows in the {length.in_words()} before its test period")
    rows = Matrix.from_log(log, window)
    if log.tags is not None:
        rows = replace(rows, items=log.tags.describe(rows.items, start, fold.test_start))
    return to_dataset(rows, f"{log.name}-{name}")

"""Folds as LensKit's ``TTSplit`` objects, for use outside a study."""

from collections.abc import Iterator
from typing import Any

from lenskit.data import Dataset, ItemListCollection
from lenskit.splitting import TTSplit

from lkmnd.data.datasets import to_dataset
from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.data.reading import Data, read_log
from lkmnd.data.window import training_window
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

    Returns:
        A split for each fold. Its data set has each pair once, with the latest event's columns,
        the ``count`` of events and their summed ``weight``.

    Example:
        >>> for split in lkmnd.split_sliding("ratings.csv", folds=2, history=3):
        ...     print(split.name, split.train.interaction_count, split.test_size)
    """
    log = read_log(data, **options)
    length = Length.parse(history)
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

    Returns:
        The two splits, whose data sets are like those of :func:`split_sliding`.

    Example:
        >>> tune, test = lkmnd.split_global("ratings.csv", ["2015-01-01", "2016-01-01"])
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
    start = length.start(fold)
    window = training_window(log, log.window(start, fold.test_start), start, fold.test_start)
    if not len(window):
        raise InputError(f"{name} has no rows in the {length.in_words()} before its test period")
    return to_dataset(window, f"{log.name}-{name}")

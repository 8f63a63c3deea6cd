"""Folds as LensKit's ``TTSplit`` objects, for use outside a study."""

from collections.abc import Iterator
from typing import Any

from lenskit.data import ItemListCollection
from lenskit.splitting import TTSplit

from lkmnd.data.datasets import to_dataset
from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.data.reading import Data, read_log
from lkmnd.errors import InputError
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.registry import make_folds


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


def to_split(log: Log, fold: Fold, length: Length, name: str) -> TTSplit:
    """One fold at one length of history."""
    window = log.window(length.start(fold), fold.test_start)
    if window.start == window.stop:
        raise InputError(f"{name} has no rows in the {length.in_words()} before its test period")
    train = to_dataset(Matrix.from_log(log, window), f"{log.name}-{name}")
    test = Matrix.from_log(log, fold.test_rows(log)).test_lists()
    return TTSplit(train, ItemListCollection.from_arrow(test), name)

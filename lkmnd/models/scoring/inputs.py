"""From what callers pass (ids, item lists, queries, times) to the arrays that kernels take."""

import re
from contextlib import suppress
from datetime import UTC
from typing import Any

import numpy as np
import pyarrow as pa
from lenskit.data import ID, ItemList, RecQuery, Vocabulary
from numpy.typing import ArrayLike

from lkmnd.data.entities import Entities
from lkmnd.data.log import SECOND
from lkmnd.data.matrix import Pairs
from lkmnd.data.reading.problems import Problems
from lkmnd.data.reading.times import LAST_SECOND, epoch_unit, parse_times
from lkmnd.data.reading.values import is_text
from lkmnd.errors import InputError, ModelError
from lkmnd.kernels import Codes, Floats, Longs, frozen

UNKNOWN = -1
"""The number of an id that training did not see. As an index, it finds a table's last row."""
NO_TIME = np.iinfo(np.int64).min
"""Stands for a missing time, as in NumPy's NaT."""
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def numbers_in(vocabulary: Vocabulary, ids: pa.Array) -> Codes:
    """The number of each id, or ``UNKNOWN``."""
    known = vocabulary.id_array()
    if not len(ids):
        return frozen([], np.int32)

    # The vocabulary's own index takes only its own type. Any other search visits all its ids.
    are_whole = pa.types.is_integer(ids.type) and pa.types.is_integer(known.type)
    if ids.type != known.type and (are_whole or (is_text(ids) and is_text(known))):
        with suppress(pa.ArrowInvalid):
            ids = ids.cast(known.type)
    if ids.type == known.type:
        return frozen(vocabulary.numbers(ids, missing="negative"), np.int32)
    return frozen(Entities(known).numbers(ids), np.int32)


def number_in(vocabulary: Vocabulary, given: ID | None) -> int:
    """:func:`numbers_in` for one id, whose cost does not grow with the vocabulary."""
    if given is None:
        return UNKNOWN
    number = vocabulary.number(given, missing=None)
    if number is None:
        # The id 7 and the id "7" are the same, but "007" is another.
        text = given.decode(errors="replace") if isinstance(given, bytes) else str(given)
        has_numbers = pa.types.is_integer(vocabulary.id_array().type)
        if not has_numbers:
            number = vocabulary.number(text, missing=None)
        elif _WHOLE_NUMBER.fullmatch(text):
            number = vocabulary.number(int(text), missing=None)
    return UNKNOWN if number is None else number


def item_numbers(vocabulary: Vocabulary, items: ItemList) -> Codes:
    """The number of each item of a list, or ``UNKNOWN``."""
    if items.vocabulary == vocabulary:
        return frozen(items.numbers(missing="negative"), np.int32)
    return numbers_in(vocabulary, items.ids(format="arrow"))


def listed_times(items: ItemList, query: RecQuery | None = None) -> Longs:
    """Each item's ``timestamp``, else the query's time, else ``NO_TIME``."""
    default = NO_TIME
    if query is not None and query.query_time is not None:
        now = query.query_time
        seconds = (now if now.tzinfo else now.replace(tzinfo=UTC)).timestamp()
        default = int(np.clip(seconds // 1, -LAST_SECOND, LAST_SECOND)) * SECOND
    given = items.field("timestamp")
    if given is None:
        return np.full(len(items), default, np.int64)
    times = _nanoseconds(given)
    return times if default == NO_TIME else np.where(times == NO_TIME, default, times)


def scores_of(asked: ItemList, answer: Any) -> Floats:
    """The score of each item asked for, whatever the answer leaves out or reorders."""
    if not isinstance(answer, ItemList):
        raise ModelError(f"the model returned {type(answer).__name__}, not an ItemList")
    scores = answer.scores()
    if scores is None or not len(answer):
        return np.full(len(asked), np.nan, np.float32)
    wanted = asked.ids(format="arrow")
    given = answer.ids(format="arrow")
    if wanted.equals(given):
        return np.asarray(scores, np.float32)
    places = Entities(given).numbers(wanted)
    return np.append(scores, np.nan).astype(np.float32)[places]


def make_pairs(user_ids: ArrayLike, item_ids: ArrayLike, times: ArrayLike | None) -> Pairs:
    """Pairs from parallel columns."""
    users = _column(user_ids).combine_chunks()
    items = _column(item_ids).combine_chunks()
    moments = None if times is None else _nanoseconds(times)
    lengths = [len(column) for column in (users, items, moments) if column is not None]
    if len(set(lengths)) > 1:
        raise InputError(f"the columns differ in length: {lengths}")
    if users.null_count or items.null_count:
        raise InputError("a user or item id is missing")
    users = users.dictionary_encode()
    items = items.dictionary_encode()
    return Pairs(
        users=Entities(users.dictionary),
        items=Entities(items.dictionary),
        user_codes=users.indices.to_numpy(),
        item_codes=items.indices.to_numpy(),
        times=moments,
    )


def _column(values: Any) -> pa.ChunkedArray:
    """A list, or an array of NumPy, pandas or Arrow, as an Arrow column."""
    return pa.table({"values": values})["values"]


def _nanoseconds(times: Any) -> Longs:
    """Times to the second. Unlike a log's, they may be missing or absurdly far away."""
    if not (isinstance(times, np.ndarray) and times.dtype.kind in "Mif"):
        column = _column(times)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            return parse_times(column, None, Problems("times", len(column), "fill them in"))
        times = column.to_numpy()
    if times.dtype.kind == "M":
        missing = np.isnat(times)
        seconds = times.astype("datetime64[s]").view(np.int64)
    else:
        numbers = times.astype(np.float64)
        missing = ~np.isfinite(numbers)
        seconds = np.where(missing, 0, numbers) // (SECOND // epoch_unit(numbers[~missing]))
    whole = np.minimum(np.maximum(seconds, -LAST_SECOND), LAST_SECOND).astype(np.int64)
    return np.where(missing, NO_TIME, whole * SECOND)

"""Telling the log of a study's service from another's, without keeping any user id."""

from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.log import Log, format_date, format_time
from lkmnd.data.sampling import id_hashes, mixed
from lkmnd.errors import RefusalError
from lkmnd.splitting.cutoffs import parse_moment
from lkmnd.support.settings import Settings

_LANDMARKS = 200
_NEWEST_ROWS = 5000
_MARK_BITS = 40
_ENOUGH_TO_JUDGE = 10


class Outline(Settings):
    """
    What a log looked like.

    Its landmarks are hashes of the item, time and rating of some of its newest rows. The same log
    still has those rows after it has grown, or lost a few users, or been minimized for a while.
    """

    has_ratings: bool
    numbered_users: bool
    numbered_items: bool
    newest_from: str
    newest_until: str
    landmarks: list[int]
    """The least of the hashes of the rows between those two times."""

    @classmethod
    def of(cls, log: Log) -> Self:
        """The outline of a log, without its last time: a day may have been exported half done."""
        end = log.position(int(log.times[-1])) or len(log)
        start = int(log.times[max(end - _NEWEST_ROWS, 0)])
        marks = _marks(log, slice(log.position(start), end))
        return cls(
            has_ratings=_has_ratings(log),
            numbered_users=pa.types.is_integer(log.users.ids.type),
            numbered_items=pa.types.is_integer(log.items.ids.type),
            newest_from=format_time(start),
            newest_until=format_time(log.times[end - 1]),
            landmarks=marks[:_LANDMARKS].tolist(),
        )

    def recognise(self, log: Log, *, is_thinned: bool = False) -> list[str]:
        """
        Refuse a log that is plainly another service's. Returns a warning if that is unknown.

        A log ``is_thinned`` if its rule may have deleted the landmarks and kept older rows.
        """
        start = parse_moment(self.newest_from).value
        end = parse_moment(self.newest_until).value
        dates = f"{format_date(start)} to {format_date(end)}"
        marks = _marks(log, log.window(start, end + 1))
        marks = marks[marks <= max(self.landmarks, default=0)]
        n_known = np.count_nonzero(np.isin(marks, self.landmarks))
        if 2 * n_known >= len(marks) >= min(_ENOUGH_TO_JUDGE, len(self.landmarks)):
            return []

        other = Outline.of(log)
        if len(marks) >= _ENOUGH_TO_JUDGE:
            difference = f"its rows of {dates} are not those that were studied"
        elif log.times[-1] < end:
            difference = f"it ends on {format_date(log.times[-1])}, before the studied log did"
        elif other.has_ratings != self.has_ratings:
            difference = "only one of the two has ratings"
        elif other.numbered_users != self.numbered_users:
            difference = "its user ids are of another kind"
        elif other.numbered_items != self.numbered_items:
            difference = "its item ids are of another kind"
        elif not n_known and (len(marks) or (log.times[0] < start and not is_thinned)):
            difference = f"it covers {dates}, but has none of the studied rows of that time"
        else:
            return [
                f"this log has too few rows of {dates} to show that it is the studied service's"
            ]
        raise RefusalError(
            f"this is not the log of the service that was studied: {difference}. Run a study on it"
        )


def _has_ratings(log: Log) -> bool:
    return log.ratings is not None and bool(log.ratings.min() < log.ratings.max())


def _marks(log: Log, rows: slice) -> NDArray[np.int64]:
    """The distinct hashes of some rows, in ascending order."""
    hashes = id_hashes(log.items.ids.take(log.item_codes[rows]))
    hashes = mixed(hashes ^ log.times[rows].view(np.uint64))
    if _has_ratings(log):
        assert log.ratings is not None
        hashes = mixed(hashes ^ log.ratings[rows].view(np.uint32))
    return np.unique(hashes >> np.uint64(64 - _MARK_BITS)).astype(np.int64)

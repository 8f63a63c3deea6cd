"""
Policies: which rows are kept, given a window.

A policy says all of it in one class: what a model is trained on, what a query's history holds, and
what ``minimize`` keeps. To add one, subclass :class:`Policy` and list it in ``POLICIES``.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from lkmnd.data.log import Rows
from lkmnd.errors import InputError
from lkmnd.splitting.histories import HistoryRanges, RollingWindow
from lkmnd.splitting.past import Past
from lkmnd.splitting.retention import Retention

type StudiedWindow = tuple[Past, int]
"""The rows before a cutoff, and the first row of the window."""


class Policy(ABC):
    """
    A rule for what is kept.

    A longer window must keep all that a shorter one does. So two choices of one policy are the
    same if they are equally large.
    """

    name: str
    is_period = True
    """Whether a length stands for a span of time, and not only for a number of rows."""
    justifies_deleting = False
    """Whether it has a :meth:`retention`."""
    cuts_training = True
    cuts_profile = True
    """Whether it applies to the history that a query brings."""

    @property
    def applied(self) -> "Policy":
        """The policy whose rows it keeps. Policies that keep the same rows share trainings."""
        return self

    @abstractmethod
    def keep(self, past: Past, first: int) -> Rows:
        """The rows, in ascending order, that are kept if the window starts at row ``first``."""

    def count(self, past: Past, first: int) -> int:
        """How many rows :meth:`keep` returns."""
        return len(past.log.times[self.keep(past, first)])

    def cut(self, histories: HistoryRanges, past: Past, window: RollingWindow) -> HistoryRanges:
        """What is left of each query's history: by default the kept rows, and all since."""
        is_kept = np.zeros(len(past.log), np.bool_)
        is_kept[self.keep(past, window.first)] = True
        is_kept[past.size :] = True
        return histories.only(is_kept[histories.rows])

    def retention(self, past: Past, start: int, studied: Sequence[StudiedWindow]) -> Retention:
        """The rule for a whole log whose window begins at ``start``, given the study's windows."""
        raise InputError(f"the {self.name} policy does not justify deleting data")


class Recent(Policy):
    """The window."""

    name = "recent"
    justifies_deleting = True

    def keep(self, past: Past, first: int) -> Rows:
        return slice(first, past.size)

    def cut(self, histories: HistoryRanges, past: Past, window: RollingWindow) -> HistoryRanges:
        window_starts = window.starts_at(histories.query_times)
        return histories.starting_at(histories.offsets_at(window_starts))

    def retention(self, past: Past, start: int, studied: Sequence[StudiedWindow]) -> Retention:
        return Retention.of_rows(start)


class Random(Policy):
    """As many rows as the window holds, from all earlier ones."""

    name = "random"
    is_period = False
    justifies_deleting = True

    def keep(self, past: Past, first: int) -> Rows:
        return past.random_rows(self.count(past, first))

    def count(self, past: Past, first: int) -> int:
        return past.size - first

    def cut(self, histories: HistoryRanges, past: Past, window: RollingWindow) -> HistoryRanges:
        """Rows since the cutoff are kept at the same rate."""
        share = self.count(past, window.first) / past.size
        is_kept = np.zeros(max(int(histories.rows.max()) + 1, past.size), np.bool_)
        is_kept[self.keep(past, window.first)] = True
        is_kept[past.size :] = past.later_lots(len(is_kept) - past.size) < share
        return histories.only(is_kept[histories.rows])

    def retention(self, past: Past, start: int, studied: Sequence[StudiedWindow]) -> Retention:
        share = self.count(past, past.log.position(start)) / past.size
        return Retention.of_sample(share, past.seed)


class PerUser(Policy):
    """Each user's latest rows, as many as fit the number of rows in the window."""

    name = "per-user"
    is_period = False
    justifies_deleting = True

    def keep(self, past: Past, first: int) -> Rows:
        return past.latest_rows(past.quota(first))

    def cut(self, histories: HistoryRanges, past: Past, window: RollingWindow) -> HistoryRanges:
        return histories.starting_at(histories.ends - past.quota(window.first))

    def retention(self, past: Past, start: int, studied: Sequence[StudiedWindow]) -> Retention:
        windows = [(past, past.log.position(start)), *studied]
        quota = max(rows.quota(first) for rows, first in windows)
        return Retention.of_latest(quota, start)


class ActiveUsers(Policy):
    """The whole past of the users who have a row in the window."""

    name = "active-users"
    justifies_deleting = True

    def keep(self, past: Past, first: int) -> Rows:
        return past.rows_of_active_users(first)

    def cut(self, histories: HistoryRanges, past: Past, window: RollingWindow) -> HistoryRanges:
        """From the cutoff on, whoever is silent for a whole window loses all that came before."""
        times = past.log.times[histories.rows]

        # The rows that end such a silence. One that follows another user's row changes nothing.
        later = np.flatnonzero(histories.rows >= past.size)
        ends_silence = np.zeros(len(times), np.bool_)
        ends_silence[later] = times[later - 1] < window.starts_at(times[later])
        latest_return = np.maximum.accumulate(np.where(ends_silence, np.arange(len(times)), 0))

        # A query itself may end one.
        last = histories.ends - 1
        is_silent = times[last] < window.starts_at(histories.query_times)
        return histories.starting_at(np.where(is_silent, histories.ends, latest_return[last]))

    def retention(self, past: Past, start: int, studied: Sequence[StudiedWindow]) -> Retention:
        return Retention.of_users(start)


RECENT = Recent()


class _OneUse(Policy):
    """The window for one use of history. The other use has everything, so nothing is deleted."""

    @property
    def applied(self) -> Policy:
        return RECENT

    def keep(self, past: Past, first: int) -> Rows:
        return RECENT.keep(past, first)


class TrainingOnly(_OneUse):
    """A model is trained on the window, and a query brings its user's whole past."""

    name = "training-only"
    cuts_profile = False


class ProfileOnly(_OneUse):
    """A model is trained on everything, and a query brings its user's rows in the window."""

    name = "profile-only"
    cuts_training = False


POLICIES: dict[str, Policy] = {
    policy.name: policy
    for policy in (RECENT, Random(), PerUser(), ActiveUsers(), TrainingOnly(), ProfileOnly())
}

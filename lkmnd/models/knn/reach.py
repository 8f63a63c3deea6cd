"""Scoring a large catalogue by visiting only the items that a history reaches."""

import threading
from collections.abc import Callable

import numpy as np

from lkmnd.data.matrix import Lists
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.grouping import concatenate_ranges
from lkmnd.models.knn.kernels import Catalogue, Profiles, Vote, score_reached
from lkmnd.models.knn.neighbours import Neighbours
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.scoring.inputs import UNKNOWN
from lkmnd.models.scoring.profiles import HistoryReader
from lkmnd.models.scoring.sparse import OwnScores, write_own_scores


class ReachScorer:
    """
    Scores a catalogue for ranges of a batch of queries. Threads may share it.

    A history reaches the items that one of its own is a neighbour of. Any other item scores its
    baseline plus the user's bias, or NaN if ratings are not used.

    Args:
        neighbours: The model's.
        baselines: The model's.
        vote: The model's.
        numbers: The model's number for each item of the catalogue.
        reader: Of the queries' histories.
        trained: The profiles that training made.
        fold_in: What makes profiles of other histories.
    """

    def __init__(
        self,
        *,
        neighbours: Neighbours,
        baselines: Floats,
        vote: Vote,
        numbers: Codes,
        reader: HistoryReader,
        trained: Profiles,
        fold_in: Callable[[Histories], Profiles],
    ) -> None:
        columns = np.full(len(baselines), -1, np.int32)
        columns[numbers] = np.arange(len(numbers))
        self._catalogue = Catalogue(columns=columns, baselines=frozen(baselines, np.float32))
        self._shared = baselines[numbers] + np.float32(0 if vote.explicit else np.nan)
        self._neighbours = neighbours
        self._vote = vote
        self._reader = reader
        self._trained = trained
        self._fold_in = fold_in
        self._scratch = threading.local()

    def own(self, first: int, last: int) -> OwnScores:
        """The scores of the items that each query reaches."""
        return self._score(first, last)[0]

    def dense(self, first: int, last: int) -> Floats:
        """The scores of all items, a row for each query."""
        own, biases = self._score(first, last)
        scores = np.add.outer(biases, self._shared)
        write_own_scores(own, scores)
        return scores

    def _score(self, first: int, last: int) -> tuple[OwnScores, Floats]:
        if not hasattr(self._scratch, "places"):
            self._scratch.places = np.full(len(self._catalogue.columns), -1, np.int32)
        profiles, users = self._profiles(first, last)
        starts, columns, scores, biases = score_reached(
            neighbours=self._neighbours,
            profiles=profiles,
            users=frozen(users, np.int32),
            catalogue=self._catalogue,
            vote=self._vote,
            places=self._scratch.places,
        )
        return OwnScores.of(starts, columns, scores), biases

    def _profiles(self, first: int, last: int) -> tuple[Profiles, Codes]:
        """Profiles that have one for each query of a range, and its number among them."""
        users = self._reader.users[first:last].copy()
        offsets = []
        parts = []
        for changed, histories in self._reader.changed(first, last):
            users[changed] = UNKNOWN
            offsets.append(changed)
            parts.append(self._fold_in(histories))
        if not parts:
            return self._trained, users

        unchanged = np.flatnonzero(users != UNKNOWN)
        offsets.append(unchanged)
        parts.append(_take(self._trained, users[unchanged]))
        owners = np.concatenate(offsets)
        users[owners] = np.arange(len(owners))
        return _concatenate(parts), users


def _take(profiles: Profiles, users: Codes) -> Profiles:
    starts, items = profiles.histories
    rows = concatenate_ranges(starts[users], starts[users + 1])
    histories = Lists(np.append(0, np.cumsum(profiles.lengths(users))), items[rows])
    return Profiles.of(histories, profiles.residuals[rows])


def _concatenate(parts: list[Profiles]) -> Profiles:
    lengths = np.concatenate([np.diff(part.histories.starts) for part in parts])
    items = np.concatenate([part.histories.items for part in parts])
    residuals = np.concatenate([part.residuals for part in parts])
    return Profiles.of(Lists(np.append(0, np.cumsum(lengths)), items), residuals)

"""Measuring top-N recommendation."""

from typing import Literal

import numpy as np
import pyarrow as pa

from lkmnd.data.log import Log, format_date
from lkmnd.data.matrix import Lists, Matrix
from lkmnd.errors import InputError
from lkmnd.evaluation.exam import Exam, Measurement
from lkmnd.evaluation.ranking_metrics import RankingMetrics
from lkmnd.evaluation.ranks import Sheet, Standing, rank_users
from lkmnd.evaluation.routes import Ranker, Request, Route
from lkmnd.kernels import frozen
from lkmnd.kernels.threads import run_parts, single_blas, use_threads
from lkmnd.splitting.folds import Fold

type Exclusion = Literal["kept", "all", "none"]

_BLOCK_SCORES = 1 << 19
"""About how many scores a thread holds at once."""


class RankingExam(Exam):
    """Each user with a relevant test item gets a ranking of all items rated before the cutoff."""

    def __init__(self, log: Log, fold: Fold, exclusion: Exclusion, metrics: RankingMetrics) -> None:
        super().__init__(log, fold)
        self.exclusion, self.metrics = exclusion, metrics
        past, tested = Matrix.from_log(log, self.past), Matrix.from_log(log, fold.test_rows(log))
        self.catalogue, self.test = past.items, _relevant(tested, past, fold)
        self._relevant, self._seen, in_test = (self._lists(m) for m in (self.test, past, tested))
        self._rated = self._seen.joined(in_test)

    def measure(self, route: Route, *, keep_outputs: bool) -> Measurement:
        test, window, metrics = self.test, route.window, self.metrics
        hidden = self._lists(window.matrix) if self.exclusion == "kept" else self._seen
        if self.exclusion == "none":
            hidden = Lists.of(np.zeros(len(test.users) + 1), [])
        counts = np.append(window.matrix.item_counts, 0)[window.numbers("item", self.catalogue)]
        popularity = frozen(np.unique(counts, return_inverse=True)[1], np.int32)
        length, time = min(metrics.length, len(counts)), self.fold.test_start

        items = window.described(self.catalogue)
        ranker = route.ranker(Request(test.blinded().users, items, time, length, hidden))
        sheet = Sheet(self._relevant, hidden, self._rated, popularity, length, time)
        listing = keep_outputs or bool(metrics.imported)
        standing = self._rank(ranker, sheet, length if listing else 0)

        values = metrics.from_ranks(standing, test.user_starts)
        if ranker.whole:
            values |= metrics.sampled(standing, test.user_starts)
        lists = self._recommendations(standing) if listing else None
        if metrics.imported:
            values |= metrics.from_lists(lists, test.test_lists())
        return self._measurement(
            values,
            np.round(standing.filled * test.user_counts),
            lists if keep_outputs else None,
            unlisted_share=float(np.mean(self._relevant.items < 0)),
        )

    def _lists(self, matrix: Matrix) -> Lists:
        return matrix.lists_for(self.test.users, self.catalogue)

    def _rank(self, ranker: Ranker, sheet: Sheet, listed: int) -> Standing:
        n_users, n_rows = len(self.test.users), len(self.test)
        standing = Standing(
            np.empty(n_rows, np.int32),
            np.empty(n_rows, np.int32),
            np.empty(n_users, np.int32),
            np.empty(n_users, np.float32),
            np.full((n_users, listed), -1, np.int32),
            np.empty((n_users, listed), np.float32),
        )
        step = max(_BLOCK_SCORES // len(self.catalogue), 8)

        def part(number: int) -> None:
            first = number * step
            with use_threads(1):
                scores = ranker.block(first, min(first + step, n_users))
            rank_users(first, frozen(scores, np.float32), sheet, standing)

        with single_blas(), use_threads(None if ranker.threaded else 1):
            run_parts(part, -(-n_users // step))
        return standing

    def _recommendations(self, standing: Standing) -> pa.Table:
        listed = standing.lists >= 0
        fields = {
            "item_id": self.catalogue.ids.take(standing.lists[listed]),
            "rank": (1 + np.nonzero(listed)[1]).astype(np.int32),
            "score": standing.scores[listed],
        }
        return self.test.user_table(np.append(0, np.cumsum(listed.sum(axis=1))), fields)


def _relevant(tested: Matrix, past: Matrix, fold: Fold) -> Matrix:
    """The test rows that are rated above their user's earlier mean, or else everyone's."""
    if tested.ratings is None:
        return tested
    overall = np.float32(past.require_ratings().mean(dtype=np.float64))
    means = np.append(past.user_means, overall)[past.users.numbers(tested.users.ids)]
    if not (kept := tested.ratings > means[tested.user_codes]).any():
        raise InputError(
            f"no rating from {format_date(fold.test_start)} on is above its user's mean"
        )
    return tested.take(kept)

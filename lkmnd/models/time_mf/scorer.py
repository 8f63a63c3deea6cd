"""The ``time-mf`` component."""

import numpy as np
from lenskit.data import ItemList, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.bmf.kernels import ITEM_BIAS, USER_BIAS
from lkmnd.models.bmf.scorer import BiasedSGDScorer
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.factors import predict, product_grid
from lkmnd.models.scoring.inputs import NO_TIME, listed_times, numbers_in
from lkmnd.models.time_mf.config import TimeAwareMFConfig
from lkmnd.models.time_mf.kernels import Clock, Timeline, item_terms, user_terms
from lkmnd.models.time_mf.trainer import TimeAwareMFTrainer


class TimeAwareMFScorer(BiasedSGDScorer):
    """
    Biased matrix factorization with Koren's temporal terms, trained by SGD.

    A standardised rating on day ``t`` is predicted as ::

        b_u + a_u * dev + b_ut + (c_u + c_ut) * (b_i + b_i,bin(t)) + q_i . (p_u + d_u * dev)

    where ``dev`` is in proportion to ``sign(d) * |d| ** beta``, ``d`` days from the user's mean
    rating day. Each term has a penalty as in ``bmf``.

    Nothing is extrapolated. After a user's last rating the drift stays where it was and fades; an
    item keeps the bias of its latest bin with ratings, which fades too; an unseen day is an average
    one. Far in the future, the model is thus static. The time is each item's ``timestamp``, else
    the query's ``query_time``, else the end of training. Unknown ids are treated as in ``bmf``.
    """

    config: TimeAwareMFConfig

    drift_rows: Floats
    """``[a_u, 0, d_u, padding]`` for each user, and last for an unknown one."""
    first_day: int
    """The day since 1970 on which the first bin starts. Other days count from it."""
    last_day: int
    """The day since 1970 on which training ends."""
    mean_days: Floats
    drift_unit: float
    user_days: Timeline
    """``[b_ut, c_ut]`` for each day on which a user rated."""
    item_bins: Timeline

    @property
    def uses_time(self) -> bool:
        return True

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> TimeAwareMFTrainer:
        return TimeAwareMFTrainer(self, matrix, rng)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        self._require_training()
        users = Entities(queries.user_ids)
        time = int(queries.query_times[0])
        own, other = numbers_in(self.users, users.ids), numbers_in(self.items, items.ids)
        user_rows = self._rows_at(self.user_rows, own, time)
        item_rows = self.item_rows[other]
        item_rows[:, ITEM_BIAS] += self._item_terms(other, np.full(len(other), time))
        return product_grid(user_rows, item_rows, self._restore)

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        times = np.full(len(users), NO_TIME) if pairs.times is None else pairs.times

        def part(first: int, last: int) -> Floats:
            rows = slice(first, last)
            return self._predict_at(self.user_rows, users[rows], items[rows], times[rows])

        return np.concatenate(run_ranges(part, even_cuts(len(users), 20_000)))

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        table, times = self._user_table(query, user), listed_times(listed, query)
        users = frozen(np.full(len(items), user, np.int32), np.int32)
        if not len(items) or listed.field("timestamp") is not None:
            return ItemList(listed, scores=self._predict_at(table, users, items, times))
        row, scores = self._rows_at(table, users[:1], times[0]), np.empty(len(items), np.float32)
        predict(row, self.item_rows, frozen(np.zeros_like(users), np.int32), items, scores)
        scores += row[0, ITEM_BIAS] * self._item_terms(items, times)
        return ItemList(listed, scores=self._restore(scores))

    def _rows_at(self, table: Floats, users: Codes, time: int) -> Floats:
        """Some users' rows as they are at one time."""
        deviations, day_biases, day_scales = self._user_terms(users, np.full(len(users), time))
        rows = table[users] + deviations[:, None] * self.drift_rows[users]
        rows[:, USER_BIAS] += day_biases
        rows[:, ITEM_BIAS] += day_scales
        return rows

    def _predict_at(self, table: Floats, users: Codes, items: Codes, times: Longs) -> Floats:
        deviations, day_biases, day_scales = self._user_terms(users, times)
        bin_biases = self._item_terms(items, times)
        static, drift = np.empty((2, len(users)), np.float32)
        predict(table, self.item_rows, users, items, static)
        predict(self.drift_rows, self.item_rows, users, items, drift)
        scales = table[users, ITEM_BIAS] + day_scales
        scaled = scales * bin_biases + day_scales * self.item_rows[items, ITEM_BIAS]
        return self.scale.restore(static + deviations * drift + day_biases + scaled)

    def _user_terms(self, users: Codes, times: Longs) -> Floats:
        """Each user's deviation, day bias and day scale at the given times."""
        terms = np.empty((len(users), 3), np.float32)
        user_terms(
            _fixed(self.user_days), self.mean_days, self._clock, users, self._days(times), terms
        )
        return terms.T

    def _item_terms(self, items: Codes, times: Longs) -> Floats:
        terms = np.empty(len(items), np.float32)
        item_terms(_fixed(self.item_bins), self._clock, items, self._days(times), terms)
        return terms

    @property
    def _clock(self) -> Clock:
        return Clock(self.config.bin_days, self.config.beta, self.drift_unit, self.config.fade_days)

    def _days(self, times: Longs) -> Longs:
        return np.where(times == NO_TIME, self.last_day, times // DAY) - self.first_day


def _fixed(timeline: Timeline) -> Timeline:
    """The one form that the kernels are compiled for, also during training and after loading."""
    return Timeline(*(frozen(array, array.dtype) for array in timeline))

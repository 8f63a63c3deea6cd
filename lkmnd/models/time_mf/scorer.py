"""The ``time-mf`` component."""

import numpy as np
from lenskit.data import ItemList, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.grouping import count_keys, number_pairs
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.bmf.kernels import FACTORS, ITEM_BIAS, USER_BIAS
from lkmnd.models.bmf.scorer import BiasedSGDScorer
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.factors import pair_products, products_with
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.scoring.inputs import NO_TIME, listed_times, numbers_in
from lkmnd.models.time_mf.config import TimeAwareMFConfig
from lkmnd.models.time_mf.fold_in import Dampings, Observations, UserTerms, fit_users
from lkmnd.models.time_mf.timelines import (
    Clock,
    Timeline,
    day_deviations,
    day_weights,
    item_terms,
    user_terms,
    weighted_means,
)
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

    A query whose history is not its user's training ratings gets all of a user's terms fitted to
    that history alone, or the static ones if it has no times.

    Args:
        config: A :class:`~lkmnd.TimeAwareMFConfig`; or give its settings as keywords.

    Example:
        Predict a rating on a certain day::

            model = lkmnd.TimeAwareMFScorer(factor_drift=True)
            model.train(split.train)
            model(RecQuery(user_id=7, query_time=datetime(2024, 5, 1)), ItemList([10])).scores()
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
    """``[b_i,bin]`` for each bin in which an item was rated."""
    settled_shares: Floats | None = None
    """How much of each item's bias scales learn from. Without it, a fold-in is static."""

    @property
    def uses_time(self) -> bool:
        return True

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> TimeAwareMFTrainer:
        return TimeAwareMFTrainer(self, matrix, rng)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        reader = self._history_reader(queries)
        numbers = numbers_in(self.items, items.ids)
        days = self._days(queries.query_times)

        # The items' rows are those of one day. A query on another day is corrected afterwards.
        base_day = days[0] if len(days) else 0
        base_biases = self._bin_biases(numbers, np.full(len(numbers), base_day))
        item_rows = self.item_rows[numbers]
        item_rows[:, ITEM_BIAS] += base_biases
        score_all = products_with(item_rows, self._restore)

        def block(first: int, last: int) -> Floats:
            own_days = days[first:last]
            rows = self._rows_on(self._trained_profiles(), reader.users[first:last], own_days)
            for offsets, histories in reader.changed(first, last):
                everyone = np.arange(len(histories), dtype=np.int32)
                rows[offsets] = self._rows_on(self._fold_in(histories), everyone, own_days[offsets])
            scores = score_all(rows)
            for day in np.unique(own_days[own_days != base_day]):
                changes = self._bin_biases(numbers, np.full(len(numbers), day)) - base_biases
                on_day = np.flatnonzero(own_days == day)
                scales = rows[on_day, ITEM_BIAS] * np.float32(self.scale.spread)
                scores[on_day] += scales[:, None] * changes
            return scores

        return block

    def _trained_profiles(self) -> UserTerms:
        return UserTerms(
            rows=self.user_rows,
            drift_rows=self.drift_rows,
            mean_days=self.mean_days,
            days=self.user_days,
        )

    def _fold_in(self, histories: Histories) -> UserTerms:
        if histories.times is None or self.settled_shares is None or not len(histories.items):
            return self._static_terms(super()._fold_in(histories))
        assert histories.ratings is not None

        # Number each history's days, as training does.
        days = self._days(histories.times)
        earliest = int(days.min())
        owners = np.repeat(np.arange(len(histories), dtype=np.int32), np.diff(histories.starts))
        offsets = (days - earliest).astype(np.int32)
        starts, periods, day_rows = number_pairs(owners, len(histories), offsets)
        periods = frozen(periods + earliest, np.int32)
        counts = count_keys(day_rows, len(periods))
        rows = self._unknown_users(len(histories))
        users = UserTerms(
            rows=rows,
            drift_rows=np.zeros_like(rows),
            mean_days=weighted_means(starts, periods, counts),
            days=Timeline(starts, periods, rows=np.zeros((len(periods), 2), np.float32)),
        )

        items = histories.items
        item_biases = self.item_rows[items, ITEM_BIAS] + self._bin_biases(items, days)
        deviations = day_deviations(starts, periods, users.mean_days, self.config.beta)
        ages = self.last_day - self.first_day - periods
        seen = Observations(
            histories=histories.lists,
            residuals=self.scale.standardise(histories.ratings) - item_biases,
            item_biases=item_biases * self.settled_shares[items],
            day_rows=day_rows,
            deviations=deviations / np.float32(self.drift_unit),
            weights=day_weights(ages, self.config.half_life_days),
        )
        fit_users(seen, frozen(self.item_rows, np.float32), Dampings.of(self.config), users)
        rows[:, :FACTORS] += users.days.centre(counts)
        return users

    def _static_terms(self, rows: Floats) -> UserTerms:
        """Users with these rows, and no drift or days."""
        no_days = Timeline(
            starts=np.zeros(len(rows) + 1, np.int64),
            periods=np.zeros(0, np.int32),
            rows=np.zeros((0, 2), np.float32),
        )
        mean_days = np.zeros(len(rows), np.float32)
        return UserTerms(rows, drift_rows=np.zeros_like(rows), mean_days=mean_days, days=no_days)

    def _score_profiles(
        self, profiles: UserTerms, users: Codes, items: Codes, pairs: Pairs
    ) -> Floats:
        times = np.full(len(users), NO_TIME) if pairs.times is None else pairs.times

        def part(first: int, last: int) -> Floats:
            rows = slice(first, last)
            return self._predict_on(profiles, users[rows], items[rows], self._days(times[rows]))

        return np.concatenate(run_ranges(part, even_cuts(len(users), 20_000)))

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        profiles, row = self._query_profile(query, user)
        users = frozen(np.full(len(items), row, np.int32), np.int32)
        times = listed_times(listed, query)
        if not len(items) or listed.field("timestamp") is not None:
            scores = self._predict_on(profiles, users, items, self._days(times))
            return ItemList(listed, scores=scores)

        # All items are scored on one day, so one row serves them.
        days = np.full(len(items), self._days(times[:1])[0])
        rows = self._rows_on(profiles, users[:1], days[:1])
        products = pair_products(rows, self.item_rows, frozen(users * 0, np.int32), items)
        products += rows[0, ITEM_BIAS] * self._bin_biases(items, days)
        return ItemList(listed, scores=self._restore(products))

    def _rows_on(self, profiles: UserTerms, users: Codes, days: Longs) -> Floats:
        """The row of each ``users[n]`` as it is on ``days[n]``."""
        deviations, day_biases, day_scales = self._user_terms(profiles, users, days)
        rows = profiles.rows[users] + deviations[:, None] * profiles.drift_rows[users]
        rows[:, USER_BIAS] += day_biases
        rows[:, ITEM_BIAS] += day_scales
        return rows

    def _predict_on(self, profiles: UserTerms, users: Codes, items: Codes, days: Longs) -> Floats:
        """The rating of each ``items[n]`` by ``users[n]`` on ``days[n]``."""
        deviations, day_biases, day_scales = self._user_terms(profiles, users, days)
        static = pair_products(profiles.rows, self.item_rows, users, items)
        drift = pair_products(profiles.drift_rows, self.item_rows, users, items)
        scales = profiles.rows[users, ITEM_BIAS] + day_scales
        of_bin = scales * self._bin_biases(items, days)
        scaled = of_bin + day_scales * self.item_rows[items, ITEM_BIAS]
        return self.scale.restore(static + deviations * drift + day_biases + scaled)

    def _user_terms(
        self, profiles: UserTerms, users: Codes, days: Longs
    ) -> tuple[Floats, Floats, Floats]:
        timeline = profiles.days.frozen()
        return user_terms(timeline, profiles.mean_days, self._clock, frozen(users, np.int32), days)

    def _bin_biases(self, items: Codes, days: Longs) -> Floats:
        return item_terms(self.item_bins.frozen(), self._clock, items, days)

    @property
    def _clock(self) -> Clock:
        return Clock(
            bin_days=self.config.bin_days,
            beta=self.config.beta,
            drift_unit=self.drift_unit,
            fade_days=self.config.fade_days,
        )

    def _days(self, times: Longs) -> Longs:
        """Times as days from ``first_day``. A missing one is the end of training."""
        return np.where(times == NO_TIME, self.last_day, times // DAY) - self.first_day

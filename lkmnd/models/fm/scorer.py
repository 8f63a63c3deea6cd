"""The ``fm-mcmc`` component."""

from math import ceil

import numpy as np
import pyarrow as pa
from lenskit.data import ItemList, RecQuery
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from lkmnd.data.entities import Entities
from lkmnd.data.log import DAY
from lkmnd.data.matrix import Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.kernels import Codes, Floats, Longs, frozen
from lkmnd.kernels.simd import aligned_zeros, padded
from lkmnd.kernels.threads import run_parts
from lkmnd.models.fm.config import BayesianFMConfig
from lkmnd.models.fm.gram import Workspace
from lkmnd.models.fm.layout import BIAS, FACTORS, Lookup
from lkmnd.models.fm.posterior import RATED_ITEMS, FieldDraws
from lkmnd.models.fm.prediction import condition_on_ratings
from lkmnd.models.fm.sources import RowSource, entity_sources, expected_rows, predict_from
from lkmnd.models.fm.trainer import BayesianFMTrainer
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.scoring.inputs import UNKNOWN, listed_times, make_pairs, numbers_in
from lkmnd.models.scoring.profiles import HistoryScorer
from lkmnd.models.training.attributes import listed_entities
from lkmnd.models.training.epochs import EpochScorer
from lkmnd.models.training.scale import Scale

_ITEM_BLOCK = 500
"""The draws of so many items are rearranged at a time, which stay in the cache meanwhile."""
_NO_ITEMS = Entities(pa.array([], pa.string()))
"""Stands for a list's items, whose ids and attributes matter only if some are unknown."""


class BayesianFMScorer(EpochScorer, HistoryScorer):
    """
    A Bayesian factorization machine, trained by Gibbs sampling.

    The user, the item and, optionally, the day each have a bias and factors. A standardised rating
    is normal around the sum of the biases and of the dot products of every two factor vectors. The
    noise precision and each group's prior means and precisions are sampled too. Implicit features
    and attributes shift the prior mean of the user or item that has them.

    The score is the mean prediction of the kept draws, and the field ``score_sd`` their standard
    deviation. An unknown id gets the average row of its kind, shifted by its attributes. A query
    whose history is not its user's training rows gets, in each draw, the posterior given that
    history alone.

    Args:
        config: A :class:`~lkmnd.BayesianFMConfig`, or its fields as keyword arguments.

    Example:
        ::

            model = lkmnd.BayesianFMScorer(embedding_size=20, implicit_features=True)
            model.train(dataset)
            scored = model(1, ItemList([10, 11]))
            print(scored.scores(), scored.field("score_sd"))
    """

    config: BayesianFMConfig

    scale: Scale
    draws: dict[str, FieldDraws]
    """By field: ``"user"``, ``"item"`` and, with time features, ``"day"``."""
    n_draws: int
    noise_precisions: Floats
    """One over the variance of the standardised noise, in each draw."""
    days: Longs
    """With time features, the days since 1970 that have a row."""

    @property
    def uses_time(self) -> bool:
        return self.config.time_features

    @property
    def needs_ratings(self) -> bool:
        return not self.config.implicit_features

    def score_pairs_with_sd(
        self, user_ids: ArrayLike, item_ids: ArrayLike, times: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """
        Score pairs as :meth:`score_pairs` does, and say how sure each score is.

        Args:
            user_ids: The user of each pair.
            item_ids: The item of each pair.
            times: The time of each pair, which matters with ``time_features``.

        Returns:
            The scores, and their posterior standard deviations, without the noise of a rating.

        Example:
            ::

                scores, sds = model.score_pairs_with_sd([1, 2], [10, 11])
        """
        pairs = make_pairs(user_ids, item_ids, times)
        users, items = self._pair_numbers(pairs)
        return self._predict(None, users, items, pairs, with_sd=True)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        reader = self._history_reader(queries)
        columns = self._item_columns(items)

        def query_matrix(histories: Histories | None, users: Codes, numbers: Longs) -> Floats:
            asked = queries.take(numbers)
            everyone = np.arange(len(asked))
            sources = self._user_sources(histories, users, Entities(asked.user_ids), everyone)
            return self._query_matrix(expected_rows(sources), asked.query_times)

        def block(first: int, last: int) -> Floats:
            matrix = np.empty((last - first, len(columns)), np.float32)
            is_unchanged = np.ones(last - first, np.bool_)
            for offsets, histories in reader.changed(first, last):
                positions = np.arange(len(histories), dtype=np.int32)
                matrix[offsets] = query_matrix(histories, positions, first + offsets)
                is_unchanged[offsets] = False
            unchanged = first + np.flatnonzero(is_unchanged)
            matrix[is_unchanged] = query_matrix(None, reader.users[unchanged], unchanged)
            return self.scale.restore(matrix @ columns)[:, : len(items)]

        return block

    def _item_columns(self, items: Entities) -> Floats:
        """
        A column for each item: a 1, its mean bias, and its factors in every draw.

        Zeros fill the last vector, since BLAS rounds a ragged edge in its own way, which would
        break ties between equal items.
        """
        numbers = numbers_in(self.items, items.ids)
        sources = entity_sources(self.draws["item"], numbers, items, np.arange(len(items)))
        columns = aligned_zeros(2 + self.n_draws * self.config.embedding_size, padded(len(items)))

        def fill(block: int) -> None:
            part = slice(block * _ITEM_BLOCK, min((block + 1) * _ITEM_BLOCK, len(items)))
            rows = expected_rows(sources, part)[:, : self.n_draws]
            columns[0, part] = 1
            columns[1, part] = rows[..., BIAS].mean(axis=1)
            columns[2:, part] = self._side_by_side(rows).T

        run_parts(fill, ceil(len(items) / _ITEM_BLOCK))
        return columns

    def _query_matrix(self, user_rows: Floats, times: Longs) -> Floats:
        """For each query, the row whose products with :meth:`_item_columns` are its scores."""
        rows = user_rows[:, : self.n_draws]
        constants = rows[..., BIAS].sum(axis=1)
        if self.config.time_features:
            days = self.draws["day"].rows[self._day_numbers(times), : self.n_draws]
            constants += days[..., BIAS].sum(axis=1)
            constants += np.einsum("qdk,qdk->q", rows[..., FACTORS:], days[..., FACTORS:])
            rows = rows + days
        share = np.float32(1 / self.n_draws)
        factors = share * self._side_by_side(rows)
        return np.column_stack([share * constants, np.ones_like(constants), factors])

    def _side_by_side(self, rows: Floats) -> Floats:
        """The factors of all draws in one row."""
        size = self.config.embedding_size
        return rows[..., FACTORS : FACTORS + size].reshape(len(rows), self.n_draws * size)

    def _numbers_per_id(self) -> int:
        draws = min(self.config.max_draws, self.config.epochs)
        return (draws + 2) * padded(FACTORS + self.config.embedding_size)

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BayesianFMTrainer:
        return BayesianFMTrainer(self, matrix, rng)

    def _trained_profiles(self) -> None:
        return None

    def _fold_in(self, histories: Histories) -> Histories:
        # A user's prior depends on their attributes, so the work waits until their id is at hand.
        return histories

    def _score_profiles(
        self, profiles: Histories | None, users: Codes, items: Codes, pairs: Pairs
    ) -> Floats:
        scores, _ = self._predict(profiles, users, items, pairs, with_sd=False)
        return scores

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        history, number = self._query_profile(query, user)
        described = _NO_ITEMS
        if self.config.item_attributes and np.any(items == UNKNOWN):
            described = listed_entities(listed, self.config.item_attributes)
        pairs = Pairs(
            users=Entities(pa.array([query.user_id])),
            items=described,
            user_codes=np.zeros(len(items), np.int32),
            item_codes=np.arange(len(items), dtype=np.int32),
            times=listed_times(listed, query) if self.config.time_features else None,
        )
        users = np.full(len(items), number, np.int32)
        scores, sds = self._predict(history, users, items, pairs, with_sd=True)
        return ItemList(listed, scores=scores, score_sd=sds)

    def _predict(
        self,
        histories: Histories | None,
        users: Codes,
        items: Codes,
        pairs: Pairs,
        *,
        with_sd: bool,
    ) -> tuple[Floats, Floats]:
        """Scores and their spread. ``users`` number the histories, or else the trained users."""
        fields = [
            self._user_sources(histories, users, pairs.users, pairs.user_codes),
            entity_sources(self.draws["item"], items, pairs.items, pairs.item_codes),
        ]
        if self.config.time_features:
            days = self._day_numbers(pairs.times, len(pairs))
            fields.append([RowSource(self.draws["day"].rows, days)])
        means, sds = predict_from(fields, self.n_draws, with_sd=with_sd)
        return self.scale.restore(means), sds * np.float32(self.scale.spread)

    def _user_sources(
        self,
        histories: Histories | None,
        numbers: Codes,
        users: Entities,
        positions: NDArray[np.integer],
    ) -> list[RowSource]:
        """Where the user ``positions[n]`` of each pair has their row."""
        if histories is None:
            return entity_sources(self.draws["user"], numbers, users, positions)
        return [RowSource.of_uncertain(self._posterior_rows(users, histories), positions)]

    def _day_numbers(self, times: Longs | None, count: int = 0) -> Codes:
        """The row of each time's day, or ``UNKNOWN``; without times, ``count`` of those."""
        if times is None:
            return np.full(count, UNKNOWN, np.int32)
        days = times // DAY
        slots = np.minimum(np.searchsorted(self.days, days), len(self.days) - 1)
        return np.where(self.days[slots] == days, slots, UNKNOWN).astype(np.int32)

    def _posterior_rows(self, users: Entities, histories: Histories) -> Floats:
        """A sample and the expected row of each user, given their attributes and their history."""
        draws = self.draws["user"]
        rows = draws.prior_rows(users)
        if self.config.implicit_features:
            ones = np.ones(len(histories.items), np.float32)
            shape = (len(histories), len(self.items))
            has_items = csr_array((ones, histories.items, histories.starts), shape)
            rows += draws.effect(RATED_ITEMS, has_items)[:, None]
        if histories.ratings is None:
            return rows

        days = None
        if self.config.time_features:
            days = self._flat("day", self._day_numbers(histories.times, len(histories.items)))
        condition_on_ratings(
            starts=frozen(histories.starts, np.int64),
            targets=frozen(self.scale.standardise(histories.ratings), np.float32),
            items=self._flat("item", histories.items),
            days=days,
            prior_precisions=draws.precisions,
            noise_precisions=self.noise_precisions[: self.n_draws],
            normals=draws.normals,
            n_lanes=FACTORS + self.config.embedding_size,
            profiles=rows,
            workspace=Workspace.for_width(rows.shape[-1]),
        )
        return rows

    def _flat(self, kind: str, numbers: Codes) -> Lookup:
        """A field's rows with each draw as a row of its own, and where each number's begin."""
        n_rows, n_slots, width = self.draws[kind].rows.shape
        firsts = numbers.astype(np.int64) % n_rows * n_slots
        return Lookup(self.draws[kind].rows.reshape(-1, width), frozen(firsts, np.int32))

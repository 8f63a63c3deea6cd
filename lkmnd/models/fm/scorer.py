"""The ``fm-mcmc`` component."""

from itertools import product
from typing import NamedTuple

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
from lkmnd.kernels.simd import padded
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.fm.config import BayesianFMConfig
from lkmnd.models.fm.kernels import BIAS, FACTORS, Partner, predict
from lkmnd.models.fm.posterior import RATED_ITEMS, FieldDraws
from lkmnd.models.fm.trainer import BayesianFMTrainer
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.factors import product_grid
from lkmnd.models.scoring.inputs import (
    UNKNOWN,
    History,
    listed_times,
    make_pairs,
    numbers_in,
    read_history,
)
from lkmnd.models.training.attributes import listed_entities
from lkmnd.models.training.epochs import EpochScorer
from lkmnd.models.training.scale import Scale


class _Source(NamedTuple):
    """A table of draws that some pairs take one field's row from."""

    table: Floats
    codes: Codes
    """Each pair's row. A negative code is an expected row, and its sample is the row before."""
    serves: NDArray[np.bool_] | bool = True


class BayesianFMScorer(EpochScorer):
    """
    A Bayesian factorization machine, trained by Gibbs sampling.

    The user, the item and, optionally, the day each have a bias and factors. A standardised rating
    is normal around the sum of the biases and of the dot products of every two factor vectors. The
    noise precision and each group's prior means and precisions are sampled too. Implicit features
    and attributes shift the prior mean of the user or item that has them.

    The score is the mean prediction of the kept draws, and the field ``score_sd`` their standard
    deviation. An unknown id gets the average row of its kind, shifted by its attributes. An unknown
    user whose query has ratings gets, in each draw, the posterior given those ratings.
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

    def score_pairs_with_sd(
        self, user_ids: ArrayLike, item_ids: ArrayLike, times: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """:meth:`score_pairs`, and the posterior standard deviation of each score."""
        pairs = make_pairs(user_ids, item_ids, times)
        return self._predict(self._pair_sources(*self._pair_numbers(pairs), pairs), with_sd=True)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        self._require_training()
        users = Entities(queries.user_ids)
        time = int(queries.query_times[0])
        own, other = self._rows("user", users), self._rows("item", items)
        user_terms, item_terms = own[..., BIAS].mean(axis=1), other[..., BIAS].mean(axis=1)
        own, other = own[..., FACTORS:], other[..., FACTORS:]
        if self.config.time_features:
            table, (code,), _ = self._day_source(np.array([time]))
            day = table[code, : self.n_draws]
            user_terms += (
                day[:, BIAS].mean() + np.einsum("udk,dk->u", own, day[:, FACTORS:]) / self.n_draws
            )
            own = own + day[:, FACTORS:]
        left = [
            user_terms,
            np.ones_like(user_terms),
            own.reshape(len(own), -1) / np.float32(self.n_draws),
        ]
        right = [np.ones_like(item_terms), item_terms, other.reshape(len(other), -1)]
        return product_grid(np.column_stack(left), np.column_stack(right), self.scale.restore)

    def _rows(self, kind: str, entities: Entities) -> Floats:
        """The expected row of each entity in each draw."""
        numbers = numbers_in(self.users if kind == "user" else self.items, entities.ids)
        known, *guesses = self._sources(kind, numbers, entities, np.arange(len(numbers)))
        rows = known.table[numbers]
        for table, codes, unknown in guesses:
            rows[unknown] = table[codes[unknown]]
        return rows[:, : self.n_draws]

    def _numbers_per_id(self) -> int:
        draws = min(self.config.max_draws, self.config.epochs)
        return (draws + 2) * padded(FACTORS + self.config.embedding_size)

    def _trainer(self, matrix: Matrix, rng: np.random.Generator) -> BayesianFMTrainer:
        return BayesianFMTrainer(self, matrix, rng)

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        return self._predict(self._pair_sources(users, items, pairs), with_sd=False)[0]

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        table = self.draws["user"].rows
        if user == UNKNOWN:
            table = self._unknown_user(query)
        fields = [[_Source(table, np.full(len(items), user, np.int32))]]

        fields.append([_Source(self.draws["item"].rows, items)])
        if self.config.item_attributes and np.any(items == UNKNOWN):
            entities = listed_entities(listed, self.config.item_attributes)
            fields[1] = self._sources("item", items, entities, np.arange(len(items)))
        if self.config.time_features:
            fields.append([self._day_source(listed_times(listed, query))])
        scores, sds = self._predict(fields, with_sd=True)
        return ItemList(listed, scores=scores, score_sd=sds)

    def _pair_sources(self, users: Codes, items: Codes, pairs: Pairs) -> list[list[_Source]]:
        fields = [
            self._sources("user", users, pairs.users, pairs.user_codes),
            self._sources("item", items, pairs.items, pairs.item_codes),
        ]
        if self.config.time_features:
            unknown = _Source(self.draws["day"].rows, np.full(len(users), UNKNOWN, np.int32))
            fields.append([unknown if pairs.times is None else self._day_source(pairs.times)])
        return fields

    def _sources(
        self, kind: str, numbers: Codes, entities: Entities, positions: NDArray[np.integer]
    ) -> list[_Source]:
        """The trained rows and, if attributes tell unknown ids apart, a table of guesses."""
        draws, unknown = self.draws[kind], numbers == UNKNOWN
        if not draws.features or not unknown.any():
            return [_Source(draws.rows, numbers)]
        distinct, which = np.unique(positions[unknown], return_inverse=True)
        guesses, codes = draws.guess(entities.take(distinct)), numbers.copy()
        codes[unknown] = 2 * which + 1 - len(guesses)
        return [_Source(draws.rows, numbers, ~unknown), _Source(guesses, codes, unknown)]

    def _day_source(self, times: Longs) -> _Source:
        days = times // DAY
        slots = np.minimum(np.searchsorted(self.days, days), len(self.days) - 1)
        codes = np.where(self.days[slots] == days, slots, UNKNOWN).astype(np.int32)
        return _Source(self.draws["day"].rows, codes)

    def _predict(self, fields: list[list[_Source]], *, with_sd: bool) -> tuple[Floats, Floats]:
        means, sds = np.empty((2, len(fields[0][0].codes)), np.float32)
        for sources in product(*fields):
            served = sources[0].serves & sources[1].serves
            rows = slice(None) if served is True else np.flatnonzero(served)
            tables, codes = [s.table for s in sources], np.array([s.codes[rows] for s in sources])
            means[rows], spreads = self._moments(tables, codes)
            if with_sd and len(unsure := np.flatnonzero((codes < 0).any(axis=0))):
                codes = codes[:, unsure]
                spreads[unsure] = self._moments(tables, codes - (codes < 0))[1]
            sds[rows] = spreads
        return self.scale.restore(means), sds * np.float32(self.scale.spread)

    def _moments(self, tables: list[Floats], codes: Codes) -> Floats:
        moments = np.empty((2, codes.shape[1]), np.float32)

        def part(first: int, last: int) -> None:
            fields = [
                Partner(table, frozen(rows[first:last], np.int32))
                for table, rows in zip(tables, codes, strict=True)
            ]
            users, items, days = fields[0], fields[1], (*fields, None)[2]
            predict(
                users, items, days, self.n_draws, moments[0, first:last], moments[1, first:last]
            )

        run_ranges(part, even_cuts(codes.shape[1], 50_000 / self.n_draws))
        return moments

    def _unknown_user(self, query: RecQuery) -> Floats:
        """A sample and the expected row, given the user's attributes and history."""
        draws = self.draws["user"]
        if draws.features and query.user_id is not None:
            rows = draws.guess(Entities(pa.array([query.user_id])))
        else:
            rows = draws.rows[-2:].copy()
        if (history := read_history(self.items, query)) is None:
            return rows
        if self.config.implicit_features:
            ones = np.ones(len(history.items), np.float32)
            has = csr_array((ones, history.items, [0, len(ones)]), (1, len(self.items)))
            rows += draws.effect(RATED_ITEMS, has)
        if history.ratings is not None:
            self._fold_in(rows, history, self.scale.standardise(history.ratings))
        return rows

    def _fold_in(self, rows: Floats, history: History, targets: Floats) -> None:
        """Turn a user's prior ``rows`` into the posterior, by Bayesian regression in each draw."""
        draws, lanes = self.draws["user"], slice(BIAS, FACTORS + self.config.embedding_size)

        def gathered(table: Floats, codes: Codes) -> NDArray[np.float64]:
            return table[codes, :, lanes].astype(np.float64).swapaxes(0, 1)  # draws, ratings, lanes

        design = gathered(self.draws["item"].rows, history.items)
        rests = targets - design[..., 0]
        if self.config.time_features:
            times = history.times()
            days = gathered(*self._day_source(times)[:2])
            rests -= days[..., 0] + (design * days)[..., 1:].sum(axis=2)
            design += days
        design[..., 0] = 1

        weighted = self.noise_precisions[:, None, None] * design.mT
        prior = draws.precisions[:, lanes, None]
        precision = weighted @ design + prior * np.eye(prior.shape[1])
        pull = weighted @ rests[..., None] + prior * rows[1, :, lanes, None]
        expected = np.linalg.solve(precision, pull)
        deviation = np.linalg.solve(np.linalg.cholesky(precision).mT, draws.normals[:, lanes, None])
        rows[:, :, lanes] = (expected + deviation)[..., 0], expected[..., 0]

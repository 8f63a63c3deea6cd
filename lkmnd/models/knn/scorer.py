"""The ``hybrid-knn`` component."""

from functools import cached_property

import numpy as np
import pandas as pd
from lenskit.data import ID, ItemList, QueryInput, RecQuery

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Lists, Matrix, Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import count_keys, group_rows
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.knn.config import HybridItemKNNConfig
from lkmnd.models.knn.kernels import Profiles, Vote, score_lists
from lkmnd.models.knn.lanes import Nearest, score_catalogue
from lkmnd.models.knn.neighbours import Neighbours
from lkmnd.models.knn.pairs import STRUCTURES, Formula
from lkmnd.models.knn.reach import ReachScorer
from lkmnd.models.knn.similarity import find_neighbours
from lkmnd.models.registry import RANKS_ONLY, RATES_AND_RANKS, TaskName
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.scoring.inputs import UNKNOWN, number_in, numbers_in
from lkmnd.models.scoring.profiles import HistoryScorer
from lkmnd.models.scoring.sparse import SparseScores
from lkmnd.models.training.biases import damped_biases
from lkmnd.models.training.repeats import Weighting
from lkmnd.models.training.scale import mean_and_spread

_LANES_GAIN = 128
"""About how many neighbours :func:`score_catalogue` visits for a query in the time of one vote."""


class HybridItemKNNScorer(HistoryScorer):
    """
    Item KNN whose similarity is ``rating term * structural term ** exponent``.

    The neighbours of an item are the ``max_nbrs`` most similar among those the user rated. With
    ``b`` a damped bias model, the score is ``b_ui + Σ s_ij (r_uj - b_uj) / (Σ s_ij + shrinkage)``,
    which is the bias model alone for unknown ids. Without ratings it is ``Σ s_ij w_uj``, where
    ``w`` is 1 but for repeats and weights, or NaN if there is no neighbour.

    A history in the query replaces the user's training ratings, so new ratings count at once.

    Args:
        config: A :class:`~lkmnd.HybridItemKNNConfig`; or give its settings as keywords.

    Example:
        Predict a rating, and list the neighbours behind it::

            model = lkmnd.HybridItemKNNScorer(max_nbrs=30)
            model.train(split.train)
            model(7, ItemList([10])).scores()
            model.explain(7, 10)
    """

    config: HybridItemKNNConfig

    explicit: bool
    """Whether training used ratings."""
    neighbours: Neighbours
    baselines: Floats
    """The mean rating plus each item's bias, and last the mean alone. Zeros without ratings."""
    histories: Lists
    """Each user's training items."""
    residuals: Floats
    """Their ratings less their baselines; without ratings, their strengths less 1."""

    @property
    def tasks(self) -> tuple[TaskName, ...]:
        """What the model can be measured on. A sum of similarities is no rating."""
        return RANKS_ONLY if self.config.feedback == "implicit" else RATES_AND_RANKS

    @property
    def needs_ratings(self) -> bool:
        return self.explicit if self.is_trained() else self.config.feedback == "explicit"

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        self._forget()
        config = self.config
        matrix = window.matrix
        if config.feedback == "auto":
            self.explicit = matrix.ratings is not None
        else:
            self.explicit = config.feedback == "explicit"

        self.baselines = np.zeros(len(matrix.items) + 1, np.float32)
        if self.explicit:
            ratings = matrix.require_ratings()
            mean, spread = mean_and_spread(ratings)
            biases = damped_biases(matrix, ratings, mean, config.damping, rounds=3)
            self.baselines += mean + biases.items
            values = _centred(matrix, config.rating_term, spread)
        else:
            self.weighting = Weighting.of(matrix, config.repeats)
            values = np.zeros(len(matrix), np.float32)

        formula = Formula(
            rated=self.explicit and config.rating_term != "none",
            structure=STRUCTURES[config.structural_term],
            exponent=np.float32(config.exponent),
        )
        self.neighbours = find_neighbours(matrix, values, formula, keep=config.save_nbrs)
        self.histories, self.residuals = self._fold_in(Histories.of_matrix(matrix))
        self._adopt(matrix)

    def explain(self, query: QueryInput, item: ID) -> pd.DataFrame:
        """
        The neighbours behind a score.

        Args:
            query: A user's id, a history, or a ``RecQuery``.
            item: The id of the item that is scored.

        Returns:
            A row for each neighbour, most similar first: ``item_id``, ``similarity``, the user's
            ``rating`` if ratings are used, and the ``contribution`` that it adds to the bias
            model's score, or to 0.
        """
        profiles, user = self._query_profile(*self._read_query(query))
        own = slice(0) if user == UNKNOWN else slice(*profiles.histories.starts[user : user + 2])
        rated = profiles.histories.items[own]
        residuals = profiles.residuals[own]

        similarities = self._similarities(number_in(self.items, item), rated)
        best = np.argsort(-similarities, kind="stable")[: self.config.max_nbrs]
        best = best[similarities[best] > 0]
        similarities = similarities[best]
        table = pd.DataFrame({"item_id": self.items.ids(rated[best]), "similarity": similarities})
        if not self.explicit:
            return table.assign(contribution=similarities * (1 + residuals[best]))
        user_bias = residuals.sum() / max(len(rated) + self.config.damping, 1)
        weights = similarities / (similarities.sum() + self.config.shrinkage)
        return table.assign(
            rating=residuals[best] + self.baselines[rated[best]],
            contribution=weights * (residuals[best] - user_bias),
        )

    def score_sparse(self, queries: Queries, items: Entities) -> SparseScores | None:
        self._require_training()
        if self.explicit or self._reaches_widely:
            return None
        no_scores = np.full((1, len(items)), np.nan, np.float32)
        rows = np.zeros(len(queries), np.int64)
        return SparseScores(shared=no_scores, rows=rows, own=self._reach(queries, items).own)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        self._require_training()
        if not self._reaches_widely:
            return self._reach(queries, items).dense
        numbers = numbers_in(self.items, items.ids)
        baselines = self.baselines[numbers]
        nearest = self._nearest

        def score_all(profiles: Profiles, users: Codes) -> Floats:
            scores = score_catalogue(nearest, profiles, users, numbers, self._vote)
            scores += baselines
            return scores

        return self._profile_grid(queries, items, score_all)

    @cached_property
    def _reaches_widely(self) -> bool:
        """Whether visiting all neighbours in lanes costs less than the mean history's votes."""
        n_items = len(self.items)
        votes = count_keys(self.histories.items, n_items) @ np.diff(self.neighbours.starts)
        visits = n_items * min(self.config.save_nbrs, n_items)
        return bool(_LANES_GAIN * (votes / len(self.users)) > visits)

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest.of(self.neighbours)

    @property
    def _vote(self) -> Vote:
        return Vote(
            max_nbrs=self.config.max_nbrs,
            explicit=self.explicit,
            damping=self.config.damping,
            shrinkage=self.config.shrinkage,
        )

    def _reach(self, queries: Queries, items: Entities) -> ReachScorer:
        return ReachScorer(
            neighbours=self.neighbours,
            baselines=self.baselines,
            vote=self._vote,
            numbers=numbers_in(self.items, items.ids),
            reader=self._history_reader(queries),
            trained=self._trained_profiles(),
            fold_in=self._fold_in,
        )

    def _trained_profiles(self) -> Profiles:
        return Profiles.of(self.histories, self.residuals)

    def _fold_in(self, histories: Histories) -> Profiles:
        if self.explicit and histories.ratings is not None:
            baselines = self.baselines.take(histories.items)
            return Profiles.of(histories.lists, histories.ratings - baselines)
        strengths = self.weighting.strengths(histories)
        if strengths is None:
            return Profiles.of(histories.lists, np.zeros(len(histories.items), np.float32))
        return Profiles.of(histories.lists, strengths - np.float32(1))

    def _score_profiles(
        self, profiles: Profiles, users: Codes, items: Codes, pairs: Pairs
    ) -> Floats:
        starts, by_user = group_rows(pairs.user_codes, len(pairs.users))
        firsts = starts[np.flatnonzero(np.diff(starts))]
        asked = Lists.of(np.append(firsts, len(pairs)), items[by_user])
        scores = np.empty(len(pairs), np.float32)
        scores[by_user] = self._predict(profiles, users[by_user[firsts]], asked)
        return scores

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        profiles, row = self._query_profile(query, user)
        asked = Lists.of([0, len(items)], items)
        return ItemList(listed, scores=self._predict(profiles, np.array([row], np.int32), asked))

    def _predict(self, profiles: Profiles, users: Codes, asked: Lists) -> Floats:
        """Score list ``n`` of ``asked`` from the profile ``users[n]``."""
        scores = np.empty(len(asked.items), np.float32)

        def part(first: int, last: int) -> None:
            score_lists(
                neighbours=self.neighbours,
                profiles=profiles,
                users=frozen(users[first:last], np.int32),
                asked=Lists.of(asked.starts[first : last + 1], asked.items),
                vote=self._vote,
                out=scores,
            )

        run_ranges(part, weighted_cuts(np.cumsum(np.append(0, 1 + profiles.lengths(users))), 2000))
        return scores + self.baselines[asked.items]

    def _similarities(self, item: int, others: Codes) -> np.ndarray:
        """How similar each of the others is to an item; 0 if it is not a stored neighbour."""
        starts, items, stored = self.neighbours
        similarities = np.zeros(len(others))
        for row, other in enumerate(others):
            span = slice(starts[other], starts[other + 1])
            similarities[row] = stored[span][items[span] == item].sum()
        return similarities


def _centred(matrix: Matrix, term: str, spread: float) -> Floats:
    """The values whose cosine is the rating term, in units of ``spread``."""
    ratings = matrix.require_ratings()
    values = np.empty(len(ratings), np.float32)
    if term == "pearson":
        _subtract_means(ratings, matrix.item_codes, matrix.item_counts, values)
    elif term == "adjusted-cosine":
        _subtract_means(ratings, matrix.user_codes, matrix.user_counts, values)
    else:
        values[:] = ratings
    values /= np.float32(spread)
    return values


@kernel
def _subtract_means(ratings: Floats, codes: Codes, counts: Longs, out: Floats) -> None:
    """Set ``out`` to each rating less the mean of those with its code."""
    sums = np.zeros(len(counts))
    for row in range(len(ratings)):
        sums[np.uint32(codes[row])] += ratings[row]
    means = np.empty(len(counts), np.float32)
    for code in range(len(counts)):
        means[code] = sums[code] / counts[code]
    for row in range(len(ratings)):
        out[row] = ratings[row] - means[np.uint32(codes[row])]

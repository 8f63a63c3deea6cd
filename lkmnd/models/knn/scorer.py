"""The ``hybrid-knn`` component."""

import numpy as np
import pandas as pd
from lenskit.data import ID, ItemList, QueryInput, RecQuery

from lkmnd.data.matrix import Lists, Matrix, Pairs
from lkmnd.data.window import Window
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.knn.config import HybridItemKNNConfig
from lkmnd.models.knn.kernels import Vote, predict
from lkmnd.models.knn.pairs import STRUCTURES, Formula
from lkmnd.models.knn.similarity import Neighbours, find_neighbours
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.models.scoring.inputs import UNKNOWN, item_numbers, read_history
from lkmnd.models.training.biases import damped_biases
from lkmnd.models.training.scale import mean_and_spread


class HybridItemKNNScorer(ArrayScorer):
    """
    Item KNN whose similarity is ``rating term * structural term ** exponent``.

    The neighbours of an item are the ``max_nbrs`` most similar among those the user rated. With
    ``b`` a damped bias model, the score is ``b_ui + Σ s_ij (r_uj - b_uj) / (Σ s_ij + shrinkage)``,
    which is the bias model alone for unknown ids. Without ratings it is ``Σ s_ij``, or NaN if there
    is no neighbour.

    A history in the query replaces the user's training ratings, so new ratings count at once.
    """

    config: HybridItemKNNConfig

    explicit: bool
    neighbours: Neighbours
    baselines: Floats
    """The mean rating plus each item's bias, and last the mean alone. Zeros without ratings."""
    histories: Lists
    """Each user's training items."""
    residuals: Floats
    """Their ratings less their baselines."""

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        matrix = window.matrix
        self._forget()
        config = self.config
        self.explicit = config.feedback == "explicit" or (
            config.feedback == "auto" and matrix.ratings is not None
        )
        self.baselines = np.zeros(len(matrix.items) + 1, np.float32)
        self.residuals = values = np.zeros(len(matrix), np.float32)
        if self.explicit:
            ratings = matrix.require_ratings()
            mean, spread = mean_and_spread(ratings)
            self.baselines += (
                mean + damped_biases(matrix, ratings, mean, config.damping, rounds=3).items
            )
            self.residuals = ratings - self.baselines[matrix.item_codes]
            values = _centred(matrix, config.rating_term) / np.float32(spread)
        rated = self.explicit and config.rating_term != "none"
        formula = Formula(
            rated,
            tuple(map(np.float32, STRUCTURES[config.structural_term])),
            np.float32(config.exponent),
        )
        self.neighbours = find_neighbours(matrix, values, formula, config.save_nbrs)
        self.histories = Lists(matrix.user_starts, matrix.item_codes)
        self._adopt(matrix)

    def explain(self, query: QueryInput, item: ID) -> pd.DataFrame:
        """
        The neighbours behind a score, most similar first.

        The columns are ``item_id``, ``similarity``, the user's ``rating`` if ratings are used, and
        the ``contribution`` that each adds to the bias model's score, or to 0.
        """
        query, user = self._read_query(query)
        rated, residuals = self._history(query, user)
        (target,) = item_numbers(self.items, ItemList([item]))
        starts, items, stored = self.neighbours
        similarities = np.zeros(len(rated))
        for row, other in enumerate(rated):
            span = slice(starts[other], starts[other + 1])
            similarities[row] = stored[span][items[span] == target].sum()
        best = np.argsort(-similarities, kind="stable")[: self.config.max_nbrs]
        best = best[similarities[best] > 0]
        table = pd.DataFrame(
            {"item_id": self.items.ids(rated[best]), "similarity": similarities[best]}
        )
        if not self.explicit:
            return table.assign(contribution=table["similarity"])
        rests = residuals[best] - residuals.sum() / max(len(rated) + self.config.damping, 1)
        weights = table["similarity"] / (table["similarity"].sum() + self.config.shrinkage)
        return table.assign(
            rating=residuals[best] + self.baselines[rated[best]], contribution=weights * rests
        )

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        starts, order = group_rows(pairs.user_codes, len(pairs.users))
        present = np.flatnonzero(np.diff(starts))
        asked = Lists(np.append(starts[present], len(order)), items[order])
        scores = np.empty(len(order), np.float32)
        scores[order] = self._predict(
            self.histories, self.residuals, users[order[starts[present]]], asked
        )
        return scores

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        rated, residuals = self._history(query, user)
        history, asked = (Lists(np.array([0, len(codes)]), codes) for codes in (rated, items))
        return ItemList(
            listed, scores=self._predict(history, residuals, np.zeros(1, np.int32), asked)
        )

    def _history(self, query: RecQuery, user: int) -> tuple[Codes, Floats]:
        """The user's items and their residuals, from the query or else from training."""
        if (history := read_history(self.items, query)) is not None:
            if not self.explicit:
                return history.items, np.zeros(len(history.items), np.float32)
            if history.ratings is not None:
                return history.items, history.ratings - self.baselines[history.items]
        rows = slice(0) if user == UNKNOWN else slice(*self.histories.starts[user : user + 2])
        return self.histories.items[rows], self.residuals[rows]

    def _predict(self, histories: Lists, residuals: Floats, users: Codes, asked: Lists) -> Floats:
        config, scores = self.config, np.empty(len(asked.items), np.float32)
        vote = Vote(config.max_nbrs, self.explicit, config.damping, config.shrinkage)
        known = (self.neighbours, Lists.of(*histories), frozen(residuals, np.float32))

        def part(first: int, last: int) -> None:
            lists = Lists.of(asked.starts[first : last + 1], asked.items)
            predict(*known, frozen(users[first:last], np.int32), lists, vote, scores)

        sizes = np.where(users == UNKNOWN, 0, histories.starts[users + 1] - histories.starts[users])
        costs = np.cumsum(np.append(0, 1 + sizes))
        run_ranges(part, weighted_cuts(costs, 2000))
        return scores + self.baselines[asked.items]


def _centred(matrix: Matrix, term: str) -> Floats:
    """The values whose cosine is the rating term."""
    ratings = matrix.require_ratings()
    if term not in ("pearson", "adjusted-cosine"):
        return ratings
    by_item = term == "pearson"
    codes, counts = (
        (matrix.item_codes, matrix.item_counts)
        if by_item
        else (matrix.user_codes, matrix.user_counts)
    )
    return ratings - (np.bincount(codes, ratings) / counts).astype(np.float32)[codes]

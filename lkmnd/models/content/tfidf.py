"""The ``tfidf`` component."""

import warnings

import numpy as np
import pyarrow as pa
from lenskit.data import ItemList, RecQuery
from lenskit.diagnostics import DataWarning
from pydantic import BaseModel, Field
from scipy.sparse import csr_array, vstack

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.threads import run_ranges, weighted_cuts
from lkmnd.models.content.kernels import (
    SparseRows,
    cosine_grid,
    cosines,
    sparse_rows,
    sparse_rows_of,
)
from lkmnd.models.content.terms import is_textual, terms_of
from lkmnd.models.registry import RANKS_ONLY
from lkmnd.models.scoring.base import Block
from lkmnd.models.scoring.histories import Histories
from lkmnd.models.scoring.inputs import UNKNOWN, numbers_in
from lkmnd.models.scoring.profiles import HistoryScorer
from lkmnd.models.training.attributes import Names, attribute, count_features, listed_entities
from lkmnd.models.training.repeats import Repeats, Weighting
from lkmnd.models.training.scale import Scale

_NO_TEXT = "the items have no text, so tfidf can score none of them"


class TFIDFConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """
    Settings of :class:`~lkmnd.TFIDFScorer`.

    Example:
        Build a scorer from them::

            lkmnd.TFIDFScorer(lkmnd.TFIDFConfig(item_attributes=["genres", "tags"]))
    """

    item_attributes: Names = []
    """The attributes to read, such as ``genres``, ``tags`` or ``title``. By default all text."""
    rating_weight: float = Field(1.0, ge=0)
    """What a rating one standard deviation above the mean adds to its item's weight of 1."""
    repeats: Repeats = "auto"
    """How repeats and weights count. By default each repeat does, and weights are damped."""


class TFIDFScorer(HistoryScorer):
    """
    Ranks items by the cosine between their TF-IDF vector and the user's profile.

    A term weighs ``count * (1 + ln((1 + items) / (1 + items with it)))``, and an item's vector has
    length 1. The profile is learned by Rocchio's method: it is the sum of the user's items, each
    times ``1 + rating_weight * standardised rating``, so a disliked item counts against its terms.

    An item needs no rating: its attributes come from the data set or from the list's fields. A
    history in the query replaces the user's training ratings. The score is NaN if the item has no
    known term or the user no profile.

    Args:
        config: A :class:`~lkmnd.TFIDFConfig`; or give its settings as keywords.

    Example:
        Score an item that training never saw, from its title::

            model = lkmnd.TFIDFScorer(item_attributes=["title"])
            model.train(split.train)
            model(7, ItemList([9001], title=np.array(["The Long War"]))).scores()
    """

    config: TFIDFConfig
    weighs_ratings = True
    tasks = RANKS_ONLY

    names: list[str]
    """The attributes that are read."""
    terms: pa.Array
    idf: Floats
    vectors: SparseRows
    """A row for each of ``items``, and then for each of ``unrated_ids``."""
    unrated_ids: pa.Array
    scale: Scale | None
    histories: SparseRows
    """Each user's items and their weights."""

    def check_data(self, users: Entities, items: Entities) -> None:
        if not self._names(items):
            raise InputError(f"{_NO_TEXT}; give a table with --item-file")

    def _names(self, items: Entities) -> list[str]:
        textual = [name for name, values in items.attributes.items() if is_textual(values)]
        return self.config.item_attributes or textual

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        self._forget()
        matrix = window.matrix
        items = matrix.items
        self.names = self._names(items)
        if not self.names:
            warnings.warn(_NO_TEXT, DataWarning, stacklevel=2)
        for name in self.names:
            attribute(items, name, "item")  # refuses one that is missing or does not suit

        # The terms, and their weights, come from the items that have training rows.
        owners, occurrences = terms_of(items, self.names)
        self.terms = occurrences.unique().sort()
        counts = count_features(owners, occurrences, self.terms, n_entities=len(items))
        items_with_term = np.bincount(counts.indices, minlength=len(self.terms))
        self.idf = (1 + np.log((1 + len(items)) / (1 + items_with_term))).astype(np.float32)

        unrated = matrix.unrated.get("item") or Entities(items.ids[:0])
        self.vectors = sparse_rows_of(
            vstack([self._weighted(counts), self._vectors(unrated)], "csr")
        )
        self.unrated_ids = unrated.ids
        self.scale = None if matrix.ratings is None else Scale.of(matrix.ratings)
        self.weighting = Weighting.of(matrix, self.config.repeats)
        self.histories = self._fold_in(Histories.of_matrix(matrix))
        self._adopt(matrix)

    def score_grid(self, queries: Queries, items: Entities) -> Block:
        self._require_training()
        vectors, codes = self._candidates(items, numbers_in(self.items, items.ids))
        catalogue = self._matrix(vectors)[codes]
        by_term = sparse_rows_of(catalogue.tocsc())
        blank = np.where(np.diff(catalogue.indptr), np.float32(0), np.float32(np.nan))

        def score_all(histories: SparseRows, users: Codes) -> Floats:
            return cosine_grid(
                histories=sparse_rows(*histories),
                vectors=sparse_rows(*vectors),
                users=frozen(users, np.int32),
                by_term=by_term,
                blank=blank,
            )

        return self._profile_grid(queries, items, score_all)

    def _trained_profiles(self) -> SparseRows:
        return self.histories

    def _fold_in(self, histories: Histories) -> SparseRows:
        """Each history's items, with their weights in the profile."""
        if histories.ratings is not None and self.scale is not None:
            weights = self.scale.standardise(histories.ratings)
            weights *= np.float32(self.config.rating_weight)
            weights += 1
        else:
            weights = np.ones(len(histories.items), np.float32)
        strengths = self.weighting.strengths(histories)
        if strengths is not None:
            weights *= strengths
        return sparse_rows(histories.starts, histories.items, weights)

    def _score_profiles(
        self, profiles: SparseRows, users: Codes, items: Codes, pairs: Pairs
    ) -> Floats:
        vectors, codes = self._candidates(pairs.items, numbers_in(self.items, pairs.items.ids))
        starts, by_user = group_rows(pairs.user_codes, len(pairs.users))
        scores = np.empty(len(pairs), np.float32)

        def part(first: int, last: int) -> None:
            rows = by_user[first:last]
            asked = codes[pairs.item_codes[rows]]
            scores[rows] = self._cosines(profiles, users[rows], vectors, asked)

        # A user costs a step for each of their pairs, and for each item of their history.
        firsts = starts[np.flatnonzero(np.diff(starts))]
        askers = users[by_user[firsts]]
        history_starts = profiles[0]
        lengths = (history_starts[askers + 1] - history_starts[askers]) * (askers != UNKNOWN)
        edges = np.append(firsts, len(pairs))
        costs = edges + np.append(0, np.cumsum(lengths))
        run_ranges(part, edges[weighted_cuts(costs, 200_000)].tolist())
        return scores

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        histories, row = self._query_profile(query, user)
        vectors = self.vectors
        if np.any(items == UNKNOWN):
            vectors, items = self._candidates(listed_entities(listed, self.names), items)
        scores = self._cosines(histories, np.full(len(items), row), vectors, items)
        return ItemList(listed, scores=scores)

    def _candidates(self, items: Entities, numbers: Codes) -> tuple[SparseRows, Codes]:
        """
        A table of vectors that has a row for each of the items, and the number of that row.

        An unknown item is described by the attributes that it brings, or else by those that the
        training data had for it.
        """
        unknown = np.flatnonzero(numbers == UNKNOWN)
        if not len(unknown):
            return self.vectors, numbers
        stored = self._matrix(self.vectors)
        brought = self._vectors(items.take(unknown))
        unrated = Entities(self.unrated_ids).numbers(items.ids.take(unknown))
        uses_stored = (np.diff(brought.indptr) == 0) & (unrated != UNKNOWN)
        codes = numbers.copy()
        codes[unknown] = np.where(
            uses_stored, len(self.items) + unrated, stored.shape[0] + np.arange(len(unknown))
        )
        return sparse_rows_of(vstack([stored, brought], "csr")), codes

    def _matrix(self, vectors: SparseRows) -> csr_array:
        starts, terms, values = vectors
        return csr_array((values, terms, starts), (len(starts) - 1, len(self.terms)))

    def _cosines(
        self, histories: SparseRows, users: Codes, vectors: SparseRows, items: Codes
    ) -> Floats:
        return cosines(
            histories=sparse_rows(*histories),
            vectors=sparse_rows(*vectors),
            users=frozen(users, np.int32),
            items=frozen(items, np.int32),
            n_terms=len(self.terms),
        )

    def _vectors(self, items: Entities) -> csr_array:
        """The TF-IDF vector of each item, over the terms that training found."""
        owners, occurrences = terms_of(items, self.names)
        counts = count_features(owners, occurrences, self.terms, n_entities=len(items))
        return self._weighted(counts)

    def _weighted(self, counts: csr_array) -> csr_array:
        """Turn counts of terms into vectors of length 1, in place."""
        counts.data *= self.idf[counts.indices]
        lengths = np.sqrt(counts.power(2).sum(axis=1))
        counts.data /= np.repeat(lengths, np.diff(counts.indptr))
        return counts

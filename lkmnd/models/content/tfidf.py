"""The ``tfidf`` component."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lenskit.data import ItemList, RecQuery
from lenskit.diagnostics import DataWarning
from pydantic import BaseModel, Field
from scipy.sparse import csr_array, vstack

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import Pairs
from lkmnd.data.window import Window
from lkmnd.errors import InputError
from lkmnd.kernels import Codes, Floats, Longs, frozen, kernel
from lkmnd.kernels.grouping import group_rows
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.content.terms import is_textual, terms_of
from lkmnd.models.registry import RANKING
from lkmnd.models.scoring.base import ArrayScorer
from lkmnd.models.scoring.inputs import UNKNOWN, numbers_in, read_history
from lkmnd.models.training.attributes import Names, attribute, listed_entities
from lkmnd.models.training.scale import Scale

_NO_TEXT = "the items have no text, so tfidf can score none of them"

type Rows = tuple[Longs, Codes, Floats]
"""A sparse matrix: where each row starts, and the columns and values."""


class TFIDFConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    """Settings of :class:`~lkmnd.TFIDFScorer`."""

    item_attributes: Names = []
    """The attributes to read, such as ``genres``, ``tags`` or ``title``. By default all text."""
    rating_weight: float = Field(1.0, ge=0)
    """What a rating one standard deviation above the mean adds to its item's weight of 1."""


class TFIDFScorer(ArrayScorer):
    """
    Ranks items by the cosine between their TF-IDF vector and the user's profile.

    A term weighs ``count * (1 + ln((1 + items) / (1 + items with it)))``, and an item's vector has
    length 1. The profile is learned by Rocchio's method: it is the sum of the user's items, each
    times ``1 + rating_weight * standardised rating``, so a disliked item counts against its terms.

    An item needs no rating: its attributes come from the data set or from the list's fields. A
    history in the query replaces the user's training ratings. The score is NaN if the item has no
    known term or the user no profile.
    """

    config: TFIDFConfig
    tasks = RANKING

    names: list[str]
    """The attributes that are read."""
    terms: pa.Array
    idf: Floats
    vectors: Rows
    """A row for each of ``items``, and then for each of ``unrated_ids``."""
    unrated_ids: pa.Array
    scale: Scale | None
    histories: Rows
    """Each user's items and their weights."""

    def check_data(self, users: Entities, items: Entities) -> None:
        if not self._names(items):
            raise InputError(f"{_NO_TEXT}; give a table with --item-file")

    def _names(self, items: Entities) -> list[str]:
        textual = [name for name, values in items.attributes.items() if is_textual(values)]
        return self.config.item_attributes or textual

    def fit(self, window: Window, rng: np.random.Generator) -> None:
        matrix = window.matrix
        self._forget()
        items = matrix.items
        if not (names := self._names(items)):
            warnings.warn(_NO_TEXT, DataWarning, stacklevel=2)
        self.names = names
        for name in self.names:
            attribute(items, name, "item")
        rows, found = terms_of(items, self.names)
        self.terms = found.unique().sort()
        counts = self._counts(rows, found, len(items))
        having = np.bincount(counts.indices, minlength=len(self.terms))
        self.idf = (1 + np.log((1 + len(items)) / (1 + having))).astype(np.float32)

        unrated = matrix.unrated.get("item") or Entities(items.ids[:0])
        self.vectors = _rows(vstack([self._weighted(counts), self._vectors(unrated)], "csr"))
        self.unrated_ids = unrated.ids
        self.scale = None if matrix.ratings is None else Scale.of(matrix.ratings)
        self.histories = (
            matrix.user_starts,
            matrix.item_codes,
            self._weights(matrix.ratings, len(matrix)),
        )
        self._adopt(matrix)

    def _score_batch(self, users: Codes, items: Codes, pairs: Pairs) -> Floats:
        vectors, codes = self._candidates(pairs.items, numbers_in(self.items, pairs.items.ids))
        order = group_rows(pairs.user_codes, len(pairs.users))[1]
        users, codes, scores = (
            users[order],
            codes[pairs.item_codes[order]],
            np.empty(len(order), np.float32),
        )

        def part(first: int, last: int) -> None:
            scores[order[first:last]] = self._cosines(
                self.histories, users[first:last], vectors, codes[first:last]
            )

        run_ranges(part, even_cuts(len(order), 50_000))
        return scores

    def _score_query(self, query: RecQuery, user: int, items: Codes, listed: ItemList) -> ItemList:
        histories = self.histories
        if (history := read_history(self.items, query)) is not None:
            count, user = len(history.items), 0
            histories = np.array([0, count]), history.items, self._weights(history.ratings, count)
        vectors, codes = self.vectors, items
        if np.any(items == UNKNOWN):
            vectors, codes = self._candidates(listed_entities(listed, self.names), items)
        return ItemList(
            listed, scores=self._cosines(histories, np.full(len(items), user), vectors, codes)
        )

    def _candidates(self, items: Entities, numbers: Codes) -> tuple[Rows, Codes]:
        """A table of vectors that has a row for each of the items, and the number of that row."""
        unknown, codes = np.flatnonzero(numbers == UNKNOWN), numbers.copy()
        if not len(unknown):
            return self.vectors, codes
        given = self._vectors(items.take(unknown))
        described = Entities(self.unrated_ids).numbers(items.ids.take(unknown))
        starts, terms, values = self.vectors
        stored = (np.diff(given.indptr) == 0) & (described != UNKNOWN)
        codes[unknown] = np.where(
            stored, len(self.items) + described, len(starts) - 1 + np.arange(len(unknown))
        )
        own = csr_array((values, terms, starts), (len(starts) - 1, len(self.terms)))
        return _rows(vstack([own, given], "csr")), codes

    def _cosines(self, histories: Rows, users: Codes, vectors: Rows, items: Codes) -> Floats:
        tables = (_fixed(*histories), _fixed(*vectors))
        return cosines(*tables, frozen(users, np.int32), frozen(items, np.int32), len(self.terms))

    def _weights(self, ratings: Floats | None, count: int) -> Floats:
        if ratings is None or self.scale is None:
            return np.ones(count, np.float32)
        return 1 + np.float32(self.config.rating_weight) * self.scale.standardise(ratings)

    def _vectors(self, items: Entities) -> csr_array:
        return self._weighted(self._counts(*terms_of(items, self.names), len(items)))

    def _counts(self, rows: np.ndarray, found: pa.Array, n_items: int) -> csr_array:
        columns = pc.index_in(found, self.terms).fill_null(UNKNOWN).to_numpy()
        known = columns != UNKNOWN
        cells = np.ones(known.sum(), np.float32), (rows[known], columns[known])
        return csr_array(cells, (n_items, len(self.terms)))

    def _weighted(self, counts: csr_array) -> csr_array:
        counts.data *= self.idf[counts.indices]
        counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
        return counts


def _rows(matrix: csr_array) -> Rows:
    return _fixed(matrix.indptr, matrix.indices, matrix.data)


def _fixed(starts: Longs, columns: Codes, values: Floats) -> Rows:
    return frozen(starts, np.int64), frozen(columns, np.int32), frozen(values, np.float32)


@kernel
def cosines(histories: Rows, vectors: Rows, users: Codes, items: Codes, n_terms: int) -> Floats:
    """The cosine of each pair. A profile is built anew whenever the user changes; -1 has none."""
    (firsts, rated, weights), (starts, terms, values) = histories, vectors
    scores, profile = np.full(len(users), np.nan, np.float32), np.zeros(n_terms)
    listed, touched, count = np.zeros(n_terms, np.bool_), np.empty(n_terms + 1, np.int32), 0
    user, square = -1, 0.0
    for n in range(len(users)):
        if users[n] != user:
            for term in touched[:count]:
                profile[term], listed[term] = 0, False
            user, count, square = users[n], 0, 0.0
            for row in range(firsts[user], firsts[user + 1] if user >= 0 else 0):
                for at in range(starts[rated[row]], starts[rated[row] + 1]):
                    profile[terms[at]] += weights[row] * values[at]
                    touched[count] = terms[at]
                    count += not listed[terms[at]]
                    listed[terms[at]] = True
            for term in touched[:count]:
                square += profile[term] ** 2
        if square > 0 and starts[items[n]] < starts[items[n] + 1]:
            product = 0.0
            for at in range(starts[items[n]], starts[items[n] + 1]):
                product += profile[terms[at]] * values[at]
            scores[n] = product / np.sqrt(square)
    return scores

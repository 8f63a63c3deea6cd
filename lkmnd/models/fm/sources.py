"""Predicting pairs whose rows come from several tables: trained rows, and ones made to order."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.kernels import Codes, Floats, frozen
from lkmnd.kernels.threads import even_cuts, run_ranges
from lkmnd.models.fm.layout import Lookup
from lkmnd.models.fm.posterior import FieldDraws
from lkmnd.models.fm.prediction import EXPECTED, predict
from lkmnd.models.scoring.inputs import UNKNOWN

_PART_COST = 50_000
"""The pairs times the draws that are worth a thread."""


class RowSource(NamedTuple):
    """A table of draws from which some pairs take one field's row."""

    table: Floats
    codes: Codes
    """Each pair's row. A negative code is an expected row, and its sample is the row before."""
    serves: NDArray[np.bool_] | bool = True
    """Which pairs do."""

    @classmethod
    def of_uncertain(cls, rows: Floats, positions: NDArray[np.integer]) -> "RowSource":
        """The source for rows of the shape (entities, 2, draws, width)."""
        table = rows.reshape(-1, *rows.shape[2:])
        return cls(table, (2 * positions + EXPECTED - len(table)).astype(np.int32))


def entity_sources(
    draws: FieldDraws, numbers: Codes, entities: Entities, positions: NDArray[np.integer]
) -> list[RowSource]:
    """
    The trained rows and, if attributes tell unknown ids apart, rows made for those.

    Pair ``n`` has the entity ``positions[n]``, whose number in the model is ``numbers[n]``.
    """
    is_unknown = numbers == UNKNOWN
    if not draws.features or not is_unknown.any():
        return [RowSource(draws.rows, numbers)]
    distinct, which = np.unique(positions[is_unknown], return_inverse=True)
    places = np.zeros(len(numbers), np.int32)
    places[is_unknown] = which
    guessed = RowSource.of_uncertain(draws.prior_rows(entities.take(distinct)), places)
    return [RowSource(draws.rows, numbers, serves=~is_unknown), guessed._replace(serves=is_unknown)]


def expected_rows(sources: list[RowSource], pairs: slice = slice(None)) -> Floats:
    """The row of each of some pairs in each draw, from whichever source serves it."""
    first, *others = sources
    rows = first.table[first.codes[pairs]]
    for source in others:
        is_served = np.asarray(source.serves)[pairs]
        rows[is_served] = source.table[source.codes[pairs][is_served]]
    return rows


def predict_from(
    fields: list[list[RowSource]], n_draws: int, *, with_sd: bool
) -> tuple[Floats, Floats]:
    """
    The mean and standard deviation of each pair's standard score.

    ``fields`` has the sources of the users, of the items and, with time features, of the days.
    Without ``with_sd``, the standard deviations leave out what is uncertain within a draw.
    """
    means, sds = np.empty((2, len(fields[0][0].codes)), np.float32)
    for sources in product(*fields):
        is_served = sources[0].serves & sources[1].serves
        served = slice(None) if is_served is True else np.flatnonzero(is_served)
        tables = [source.table for source in sources]
        codes = np.array([source.codes[served] for source in sources])
        means[served], spreads = _moments(tables, codes, n_draws)
        if with_sd and (codes < 0).any():
            uncertain = np.flatnonzero((codes < 0).any(axis=0))
            sample_codes = (codes - (codes < 0))[:, uncertain]
            _, spreads[uncertain] = _moments(tables, sample_codes, n_draws)
        sds[served] = spreads
    return means, sds


def _moments(tables: list[Floats], codes: Codes, n_draws: int) -> tuple[Floats, Floats]:
    """The mean and standard deviation over the draws, given a table and codes for each field."""
    means, sds = np.empty((2, codes.shape[1]), np.float32)

    def predict_range(first: int, last: int) -> None:
        fields = [
            Lookup(table, frozen(rows[first:last], np.int32))
            for table, rows in zip(tables, codes, strict=True)
        ]
        predict(
            users=fields[0],
            items=fields[1],
            days=fields[2] if len(fields) > 2 else None,
            n_draws=n_draws,
            means=means[first:last],
            sds=sds[first:last],
        )

    run_ranges(predict_range, even_cuts(len(means), _PART_COST / n_draws))
    return means, sds

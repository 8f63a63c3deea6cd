"""The per-user results of one model and policy, lined up across lengths of history."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.results.tables import CELL_KEYS, SERIES, USER_COLUMNS, Measurements, series_label
from lkmnd.splitting.lengths import Length

POPULATIONS = ("all", "returning", "new")

type Mask = NDArray[np.bool_]

_NOT_METRICS = [*CELL_KEYS, *USER_COLUMNS]


@dataclass(frozen=True)
class Sample:
    """One run's per-user totals. An entry is one user in one fold."""

    totals: Values
    """By repeat and entry."""
    weights: Values
    users: NDArray[np.intp]
    folds: NDArray[Any]

    def per_user(self, values: Values) -> Values:
        """Add up each user's entries."""
        return np.bincount(self.users, values)[self._present]

    @cached_property
    def _present(self) -> Mask:
        return np.bincount(self.users) > 0


class Panel:
    """Every length has the same entries in the same order, so lengths can be compared in pairs."""

    def __init__(self, key: dict[str, str], cells: pd.DataFrame, users: pd.DataFrame) -> None:
        self.key, self.cells, self._table = key, cells, users
        self.lengths: list[str] = sorted(set(cells["history"]), key=lambda n: Length.parse(n).size)
        """Shortest first. The last is the reference."""
        runs = pd.Index(self.lengths).get_indexer(users["history"].array)
        n_repeats = cells["repeat"].nunique()
        codes, ids = pd.factorize(users["user_id"])
        entries = users["fold"].to_numpy(np.int64) * len(ids) + codes
        ranks = (runs * n_repeats + users["repeat"].to_numpy()) * (entries.max() + 1) + entries
        order = np.argsort(ranks, kind="stable")
        if len(order) % (len(self.lengths) * n_repeats) == 0:
            order = order.reshape(len(self.lengths), n_repeats, -1)
        if order.ndim == 1 or np.any(entries[order] != entries[order[0, 0]]):
            raise InputError(f"the user metrics of {key['model']} are incomplete")
        self._order, first = order, order[0, 0]
        self.users, self.folds = codes[first], users["fold"].to_numpy()[first]
        self.n_test = users["n_test"].to_numpy()[first]
        self.n_history = users["n_history"].to_numpy()[first]
        self._returning = (users["population"] == "returning").to_numpy()[first]
        self._totals: dict[str, Values] = {}

        kept = cells[cells["repeat"] == 0]
        days = (kept["test_start"] - kept["train_start"]) / pd.Timedelta(days=1)
        by_cell = kept.assign(train_days=days).set_index(["history", "fold"])
        self.rows: pd.DataFrame = by_cell["train_ratings"].unstack().loc[self.lengths]
        """The number of rows kept, by length and fold."""
        self.days: pd.DataFrame = by_cell["train_days"].unstack().loc[self.lengths]

    @property
    def label(self) -> str:
        return series_label(self.key["model"], self.key["variant"])

    @property
    def reference(self) -> str:
        return self.lengths[-1]

    @cached_property
    def metrics(self) -> list[str]:
        """The metrics that were measured for this model."""
        names = self._table.columns.drop(_NOT_METRICS)
        return [name for name in names if self._table[name].notna().any()]

    def members(self, population: str) -> Mask:
        """The entries of a population."""
        if population == "all":
            return np.ones(len(self.users), np.bool_)
        return np.asarray(self._returning == (population == "returning"))

    def differing(self, length: str) -> Mask:
        """The entries of the folds in which a length trains on less than the reference."""
        less = self.rows.loc[length] < self.rows.loc[self.reference]
        return np.isin(self.folds, less.index[less])

    def data_share(self, length: str) -> float:
        """The rows that a length keeps, as a share of the reference's."""
        return float(self.rows.loc[length].sum() / self.rows.loc[self.reference].sum())

    def sample(self, metric: Metric, length: str, entries: Mask) -> Sample:
        """Some entries at one length."""
        if metric.name not in self._totals:
            values = np.nan_to_num(self._table[metric.name].to_numpy(np.float64)[self._order])
            self._totals = {metric.name: metric.totals(values, self.n_test)}
        totals = self._totals[metric.name][self.lengths.index(length)][:, entries]
        weights = metric.weights(self.n_test[entries])
        return Sample(totals, weights, self.users[entries], self.folds[entries])

    def fallback_share(self, length: str, entries: Mask) -> float:
        """The share of some entries' test rows that the fallback scored."""
        rows = self._order[self.lengths.index(length)][:, entries]
        filled = self._table["n_fallback"].to_numpy()[rows].sum() / len(rows)
        return float(filled / max(self.n_test[entries].sum(), 1))


def rows_of(table: pd.DataFrame, panel: Panel, **others: Any) -> pd.DataFrame:
    """The rows of the curves or the verdicts that belong to a panel."""
    wanted = pd.Series({name: panel.key[name] for name in SERIES} | others)
    return table[table[wanted.index].eq(wanted).all(axis=1)]


def panels(found: Measurements) -> Iterator[Panel]:
    """A panel for each model and policy, in the study's order."""
    rows = found.user_metrics.groupby(SERIES, observed=True, sort=False).indices
    for key, cells in found.summary.groupby(SERIES, sort=False):
        if key not in rows:
            raise InputError(f"the user metrics of {key[0]} are missing")
        yield Panel(dict(zip(SERIES, key, strict=True)), cells, found.user_metrics.iloc[rows[key]])

"""The per-user results of one model and policy, lined up across lengths of history."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lkmnd.analysis.sample import Mask, Numbers, Sample
from lkmnd.analysis.wording import rough_span
from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.evaluation.tasks import TASKS
from lkmnd.results.tables import NOT_METRICS, SERIES, Measurements, block_starts, series_label
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.policies import POLICIES, ActiveUsers

POPULATIONS = ("all", "returning", "new")
DECIDING = ("all", "returning")
"""The populations for which a length must pass."""

_DAY = pd.Timedelta(days=1)


class Panel:
    """
    Every length has the same entries in the same order, so lengths can be compared in pairs.

    An entry is one user in one fold.
    """

    def __init__(
        self,
        key: dict[str, str],
        cells: pd.DataFrame,
        users: pd.DataFrame,
        *,
        is_partial: bool = False,
    ) -> None:
        self.key = key
        self.is_partial = is_partial
        """Whether the study was interrupted."""
        self.policy = POLICIES[key["policy"]]
        self.task = TASKS[key["task"]]
        self.cells = cells
        """The rows of the summary."""
        self.lengths: list[str] = sorted(set(cells["history"]), key=lambda n: Length.parse(n).size)
        """Shortest first. The last is the reference."""
        self._table = users

        user_codes = pd.factorize(users["user_id"])[0]
        self._order = self._line_up(user_codes)
        first_run = self._order[0, 0]
        self.users = user_codes[first_run]
        self.folds = np.searchsorted(np.unique(cells["fold"]), users["fold"].to_numpy()[first_run])
        """Each entry's row of ``periods``. A fold that had nothing to test has none."""
        self.n_test = users["n_test"].to_numpy()[first_run]
        self.n_history = users["n_history"].to_numpy()[first_run]
        self._returning = (users["population"].iloc[first_run] == "returning").to_numpy()

        kept = cells[cells["repeat"] == 0]
        days = (kept["test_start"] - kept["train_start"]) / _DAY
        by_cell = kept.assign(train_days=days).set_index(["history", "fold"])
        self.rows: pd.DataFrame = by_cell["train_ratings"].unstack().loc[self.lengths]
        """The number of rows kept, by length and fold."""
        self.days: pd.DataFrame = by_cell["train_days"].unstack().loc[self.lengths]
        """The days that the window spans, by length and fold."""
        self.periods: pd.DataFrame = kept.groupby("fold")[["test_start", "test_end"]].first()
        """Each fold's test period."""

    @property
    def label(self) -> str:
        """The model's name, as a user would type it."""
        return series_label(self.key["model"], self.key["variant"])

    @property
    def reference(self) -> str:
        """The longest length."""
        return self.lengths[-1]

    @cached_property
    def metrics(self) -> list[str]:
        """The metrics that were measured for this model."""
        names = self._table.columns.difference(NOT_METRICS, sort=False)
        return [name for name in names if self.has(name)]

    @cached_property
    def untested(self) -> list[str]:
        """The lengths that keep as much as the reference in every fold."""
        return [name for name in self.lengths[:-1] if not self.differing(name)[-1].any()]

    @property
    def user_ids(self) -> pd.Series:
        """Each entry's user id."""
        return self._table["user_id"].iloc[self._order[0, 0]].reset_index(drop=True)

    def amount(self, length: str) -> str:
        """What a length keeps, in words. Only what is a period of rows reads as one."""
        parsed = Length.parse(length)
        period = parsed.in_words()
        if length == "all":
            return period
        if not self.policy.is_period:
            return f"the volume of {period}"
        if not parsed.is_duration:
            period += f" (about {rough_span(self.days.loc[length].max())})"
        if isinstance(self.policy, ActiveUsers):
            return f"the whole past of the users who were active within {period}"
        return period

    def has(self, column: str) -> bool:
        """Whether a column of the user metrics has any value for this model."""
        return column in self._table and bool(self._table[column].notna().any())

    def members(self, population: str) -> Mask:
        """The entries of a population."""
        if population == "all":
            return np.ones(len(self.users), np.bool_)
        return np.asarray(self._returning == (population == "returning"))

    def differing(self, length: str) -> Mask:
        """By length and fold, whether that length keeps more than this one."""
        return np.asarray(self._sizes > self._sizes[self.lengths.index(length)])

    def data_share(self, length: str) -> float:
        """The rows that a length trains on, as a share of the reference's."""
        return float(self.rows.loc[length].sum() / self.rows.loc[self.reference].sum())

    def values(self, column: str, length: str | None = None) -> Values:
        """A column by length, repeat and entry; or by repeat and entry, for one length."""
        order = self._order if length is None else self._order[self.lengths.index(length)]
        return np.asarray(self._table[column].to_numpy()[order], np.float64)

    def sample(self, metric: Metric, values: Values | None = None) -> Sample:
        """A metric with a run for each length, or else other runs' values on the same entries."""
        starts = self.periods["test_start"]
        return Sample.of_values(
            metric,
            self.values(metric.name) if values is None else values,
            n_test=self.n_test,
            users=self.users,
            folds=self.folds,
            fold_times=((starts - starts.min()) / _DAY).to_numpy(),
        )

    def fallback_share(self, length: str, entries: Mask) -> float:
        """The share of some entries' test rows that the fallback scored."""
        filled = self.values("n_fallback", length).mean(axis=0)[entries].sum()
        return float(filled / max(self.n_test[entries].sum(), 1))

    @cached_property
    def _sizes(self) -> Values:
        """What tells two lengths apart: their rows or, if all train on the same, their days."""
        sizes = self.rows if self.policy.cuts_training else self.days
        return np.asarray(sizes.to_numpy(np.float64))

    def _line_up(self, user_codes: Numbers) -> Numbers:
        """The table's rows by length, repeat and entry."""
        table = self._table
        n_repeats = self.cells["repeat"].nunique()
        lengths = pd.Index(self.lengths).get_indexer(table["history"].array)
        runs = lengths * n_repeats + table["repeat"].to_numpy()
        entries = table["fold"].to_numpy(np.int64) * (user_codes.max() + 1) + user_codes
        order = np.argsort(runs * (entries.max() + 1) + entries, kind="stable")

        n_runs = len(self.lengths) * n_repeats
        n_folds = self.cells["fold"].nunique()
        if len(order) % n_runs == 0 and len(self.cells) == n_runs * n_folds:
            order = order.reshape(len(self.lengths), n_repeats, -1)
            if np.all(entries[order] == entries[order[0, 0]]):
                return order
        raise _incomplete(self.key["model"])


def rows_of(table: pd.DataFrame, panel: Panel, **others: Any) -> pd.DataFrame:
    """The rows of the curves or the verdicts that belong to a panel."""
    wanted = pd.Series({name: panel.key[name] for name in SERIES} | others)
    return table[table[wanted.index].eq(wanted).all(axis=1)]


def panels(found: Measurements) -> Iterator[Panel]:
    """A panel for each model and policy, in the study's order."""
    table = found.user_metrics
    starts = block_starts(table, SERIES)
    ends = np.append(starts[1:], len(table))
    blocks = table[SERIES].iloc[starts].groupby(SERIES, observed=True).indices
    for key, cells in found.summary.groupby(SERIES, sort=False):
        if key not in blocks:
            raise _incomplete(key[0])
        own = blocks[key]
        if len(own) == 1:
            users = table.iloc[starts[own[0]] : ends[own[0]]]  # which copies nothing
        else:
            users = table[np.repeat(np.isin(np.arange(len(starts)), own), ends - starts)]
        names = dict(zip(SERIES, key, strict=True))
        yield Panel(names, cells, users, is_partial="partial" in found.study)


def _incomplete(model: str) -> InputError:
    return InputError(f"the measurements of {model} are incomplete; run the study again")

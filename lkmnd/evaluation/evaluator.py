"""What the evaluators of all tasks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.data.entities import Entities
from lkmnd.data.matrix import list_table
from lkmnd.data.queries import Queries
from lkmnd.data.window import Window, without_availability
from lkmnd.evaluation.adapters.base import ModelAdapter
from lkmnd.evaluation.index import LogIndex
from lkmnd.evaluation.metrics import Metric, Values
from lkmnd.evaluation.protocol import Protocol, ProtocolSettings
from lkmnd.evaluation.visits import Visits, find_visits
from lkmnd.kernels import Codes, Longs
from lkmnd.kernels.grouping import count_keys
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.histories import HistoryRanges


@dataclass(frozen=True, kw_only=True)
class StudyContext:
    """What the open settings of a task's protocol are chosen from."""

    settings: ProtocolSettings
    index: LogIndex
    folds: Sequence[Fold]
    is_replayed: bool
    """Whether the defaults are those of a replay: fresh queries, and live candidates."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a test lets each query know of its user."""

    cut: Callable[[HistoryRanges], HistoryRanges]
    """From everything before each query to what is kept of it."""
    is_training_data: bool
    """Whether that is, for every query, just its user's training rows."""
    tags_from: int
    """Items have the tags that were given from this time up to the cutoff."""


@dataclass(frozen=True)
class Measurement:
    """How one trained model did."""

    users: pa.Table
    """A row for each tested user: who they are, their counts, and the metrics."""
    summary: dict[str, float]
    outputs: pa.Table | None
    """Its predictions or recommendations."""


class Evaluator(ABC):
    """A fold's test. It depends on the fold alone, so every model and length takes the same one."""

    no_targets = "has no rows to test on"
    """What is wrong with a fold that has no query."""

    def __init__(self, index: LogIndex, fold: Fold, visits: Visits, protocol: Protocol) -> None:
        self.index = index
        self.log = index.log
        self.fold = fold
        self.visits = visits
        self.protocol = protocol
        self.past = slice(0, self.log.position(fold.test_start))

    @classmethod
    def complete(cls, protocol: Protocol, context: StudyContext) -> Protocol:
        """The protocol with this task's own settings filled in, and put into words."""
        return protocol

    @classmethod
    def metric_labels(cls, protocol: Protocol) -> dict[str, str]:
        """The label of each metric that the protocol asks for, once they are checked."""
        return {name: name for name in protocol.metrics}

    @classmethod
    def stand_in_metric(cls, protocol: Protocol) -> str | None:
        """The metric that decides by default, if the protocol cannot measure the task's own."""
        return None

    @classmethod
    def choose_visits(cls, index: LogIndex, fold: Fold, protocol: Protocol) -> Visits:
        """A fold's queries and their targets."""
        return find_visits(index.log, fold, protocol).at_most(protocol, fold)

    def prepare(self) -> None:
        """Derive what all tests of the fold share, so that no test's time has it."""
        _ = self._n_history, self._query_user_ids

    @abstractmethod
    def measure(self, model: ModelAdapter, profile: Profile, *, keep_outputs: bool) -> Measurement:
        """Test a trained model."""

    def test_lists(self) -> pa.Table:
        """Each query's targets, laid out as ``ItemListCollection`` saves them."""
        log = self.log
        rows = self.visits.rows
        fields: dict[str, Any] = {} if log.ratings is None else {"rating": log.ratings[rows]}
        return self._target_lists(**fields, timestamp=log.times[rows].view("datetime64[ns]"))

    @cached_property
    def _histories(self) -> HistoryRanges:
        """Everything before each query. Its ``rows`` run on to the end of the test period."""
        rows = self.index.rows_of(self._tested_users, self.log.position(self.fold.test_end))
        return HistoryRanges.whole(self.log, rows, self.visits.users, self.visits.times)

    @cached_property
    def _tested_users(self) -> Codes:
        return self.visits.users[self.visits.user_starts[:-1]]

    @cached_property
    def _query_user_ids(self) -> pa.Array:
        return self.log.users.ids.take(self.visits.users)

    @cached_property
    def _n_history(self) -> Longs:
        """Each tested user's number of rows before the cutoff."""
        return count_keys(self.log.user_codes[self.past], len(self.log.users))[self._tested_users]

    def _queries(self, model: ModelAdapter, profile: Profile) -> Queries:
        """The queries. They bring no history to a model that has it all from its training."""
        if profile.is_training_data and model.remembers_histories:
            return Queries.of_users(self._query_user_ids, self.visits.times)
        histories = profile.cut(self._histories)
        events = Window.of_log(self.log, histories.rows, condition=model.positives_condition)
        return Queries(
            user_ids=self._query_user_ids,
            query_times=self.visits.times,
            events=replace(events, items=without_availability(events.items), in_time_order=False),
            starts=histories.starts,
            ends=histories.ends,
        )

    def _described(self, items: Entities, profile: Profile) -> Entities:
        """Some items, with the tags that were given in the window."""
        if self.log.tags is None:
            return items
        return self.log.tags.describe(items, profile.tags_from, self.fold.test_start)

    def _query_lists(self, starts: Longs, fields: dict[str, Any]) -> pa.Table:
        """A list for each query. Served fresh, a user has several, which ``query_id`` numbers."""
        keys = {"user_id": self._query_user_ids}
        if self.protocol.is_fresh:
            keys["query_id"] = np.arange(len(self.visits))
        return list_table(keys, starts, fields)

    def _target_lists(self, **fields: Any) -> pa.Table:
        item_ids = self.log.items.ids.take(self.log.item_codes[self.visits.rows])
        return self._query_lists(self.visits.starts, {"item_id": item_ids, **fields})

    def _mean_over_queries(self, values: Values) -> Values:
        """Each user's mean of a value for each query, without those for which it is NaN."""
        firsts = self.visits.user_starts[:-1]
        is_given = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            sums = np.add.reduceat(np.where(is_given, values, 0), firsts)
            return np.asarray(sums / np.add.reduceat(is_given, firsts, dtype=np.int64))

    def _sum_over_targets(self, values: NDArray[Any]) -> Values:
        """Each user's sum of a value for each target."""
        firsts = self.visits.starts[self.visits.user_starts[:-1]]
        return np.asarray(np.add.reduceat(values, firsts, dtype=np.float64))

    def _mean_over_targets(self, values: NDArray[Any]) -> Values:
        """Each user's mean of a value for each target."""
        return self._sum_over_targets(values) / self._n_test

    @cached_property
    def _n_test(self) -> Longs:
        """Each tested user's number of targets."""
        return np.diff(self.visits.starts[self.visits.user_starts])

    def _measurement(
        self,
        metrics: dict[str, Values],
        *,
        n_fallback: Values,
        outputs: pa.Table | None,
        summary: dict[str, float] | None = None,
        user_columns: dict[str, Values] | None = None,
    ) -> Measurement:
        """A measurement from each user's values."""
        n_fallback = np.round(n_fallback)
        is_returning = (self._n_history > 0).astype(np.int8)
        users = {
            "user_id": self.log.users.ids.take(self._tested_users),
            "population": pa.DictionaryArray.from_arrays(is_returning, ["new", "returning"]),
            "n_test": self._n_test.astype(np.int32),
            "n_fallback": n_fallback.astype(np.int32),
            "n_history": self._n_history.astype(np.int32),
            "n_queries": np.diff(self.visits.user_starts).astype(np.int32),
        }
        n_targets = len(self.visits.rows)
        totals = {"test_ratings": n_targets, "fallback_share": float(n_fallback.sum() / n_targets)}
        totals = (summary or {}) | totals
        for name, values in metrics.items():
            totals |= Metric(name).summary(values, self._n_test)
        return Measurement(pa.table(users | (user_columns or {}) | metrics), totals, outputs)

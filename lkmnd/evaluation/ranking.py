"""Measuring top-N recommendation."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lkmnd.evaluation.adapters.base import ModelAdapter, Ranker, RankingRequest, SparseRanker
from lkmnd.evaluation.candidates import Candidates, find_candidates
from lkmnd.evaluation.evaluator import Evaluator, Measurement, Profile, StudyContext
from lkmnd.evaluation.index import LogIndex
from lkmnd.evaluation.metrics import Values
from lkmnd.evaluation.protocol import Protocol
from lkmnd.evaluation.ranking_metrics import RankingMetrics
from lkmnd.evaluation.ranks import ItemRanges, RankingInputs, Ranks, rank_queries
from lkmnd.evaluation.relevance import ranking_protocol, relevant_visits
from lkmnd.evaluation.sparse_ranks import rank_sparsely
from lkmnd.evaluation.tasks import TOP_N
from lkmnd.evaluation.visits import Visits
from lkmnd.kernels import Codes, frozen
from lkmnd.kernels.grouping import count_keys
from lkmnd.kernels.threads import run_parts, single_blas, use_threads
from lkmnd.splitting.folds import Fold


class RankingEvaluator(Evaluator):
    """Each query with a relevant item gets a ranking of all its candidates."""

    no_targets = "has no relevant item; say what counts as a hit with --relevant, such as all"

    @classmethod
    def complete(cls, protocol: Protocol, context: StudyContext) -> Protocol:
        protocol = ranking_protocol(protocol, context)
        return replace(protocol, standard_metrics=RankingMetrics(protocol).standard)

    @classmethod
    def stand_in_metric(cls, protocol: Protocol) -> str | None:
        main = RankingMetrics(protocol).main
        return None if main == TOP_N.default_metric else main

    @classmethod
    def metric_labels(cls, protocol: Protocol) -> dict[str, str]:
        return RankingMetrics(protocol).labels

    @classmethod
    def choose_visits(cls, index: LogIndex, fold: Fold, protocol: Protocol) -> Visits:
        return relevant_visits(index, fold, protocol).at_most(protocol, fold)

    def prepare(self) -> None:
        super().prepare()
        _ = self._candidates, self._is_repeat, self._rated

    def measure(self, model: ModelAdapter, profile: Profile, *, keep_outputs: bool) -> Measurement:
        metrics = self._metrics
        hidden = self._hidden(profile)
        length = min(self.protocol.list_length, len(self._candidates.items))
        request = RankingRequest(
            queries=self._queries(model, profile),
            items=self._described(self._candidates.items, profile),
            length=length,
            allowed=lambda query: self._allowed(query, hidden),
        )
        ranker = model.ranker(request)
        wants_lists = keep_outputs or bool(metrics.imported)
        inputs = self._inputs(model, hidden, length, scores_all=ranker.scores_all)
        n_listed = length if wants_lists else 0
        ranks = Ranks.empty(len(self.visits), len(self.visits.rows), n_listed)
        if isinstance(ranker, SparseRanker):
            rank_sparsely(ranker, self._candidates, inputs, ranks)
        else:
            _rank(ranker, inputs, ranks)

        by_query = metrics.from_ranks(ranks, self.visits, self._is_repeat)
        values = {name: self._mean_over_queries(found) for name, found in by_query.items()}
        if ranker.scores_all:
            by_target = metrics.one_plus_random(ranks, self.visits)
            values |= {name: self._mean_over_targets(found) for name, found in by_target.items()}
        lists = self._recommendations(ranks) if wants_lists else None
        if metrics.imported:
            by_query = metrics.from_lists(lists, self.test_lists())
            values |= {name: self._mean_over_queries(found) for name, found in by_query.items()}

        return self._measurement(
            values,
            n_fallback=self._sum_over_targets(ranks.filled[self.visits.target_queries]),
            outputs=lists if keep_outputs else None,
            summary={
                "unlisted_share": float(np.mean(ranks.rivals < 0)),
                "retired_share": float(ranks.retired.mean(dtype=np.float64)),
            },
        )

    @cached_property
    def _metrics(self) -> RankingMetrics:
        return RankingMetrics(self.protocol)

    @cached_property
    def _candidates(self) -> Candidates:
        return find_candidates(self.index, self.visits.times, self.protocol.candidates)

    @cached_property
    def _is_repeat(self) -> NDArray[np.bool_]:
        """Whether each target's user had its item before the query."""
        visits = self.visits
        return self.index.had_before(visits.rows, visits.times[visits.target_queries])

    @cached_property
    def _rated(self) -> ItemRanges:
        """The items that each query's user had before the end of the test period."""
        histories = self._histories
        ends = histories.offsets_at(self.fold.test_end)
        return ItemRanges.of(self._catalogue_numbers(histories.rows), histories.starts, ends)

    def _catalogue_numbers(self, rows: NDArray[np.integer]) -> Codes:
        return self._candidates.numbers[self.log.item_codes[rows]]

    def _hidden(self, profile: Profile) -> ItemRanges:
        """The items that each query's list leaves out."""
        histories = self._histories
        if self.protocol.exclude_seen == "none":
            return self._rated._replace(ends=self._rated.starts)
        if self.protocol.exclude_seen == "kept":
            histories = profile.cut(histories)
        items = self._catalogue_numbers(histories.rows)
        return ItemRanges.of(items, histories.starts, histories.ends)

    def _allowed(self, query: int, hidden: ItemRanges) -> NDArray[np.bool_]:
        """Which items of the catalogue one query's list may have."""
        is_allowed = self._candidates.of_query(query)
        seen = hidden.items[hidden.starts[query] : hidden.ends[query]]
        is_allowed[seen[seen >= 0]] = False
        return is_allowed

    def _inputs(
        self, model: ModelAdapter, hidden: ItemRanges, length: int, *, scores_all: bool
    ) -> RankingInputs:
        visits = self.visits
        candidates = self._candidates
        counts = count_keys(model.window.item_codes, len(self.log.items))
        _, popularity = np.unique(counts[candidates.numbers >= 0], return_inverse=True)
        targets = self._catalogue_numbers(visits.rows)
        return RankingInputs(
            targets=ItemRanges.of(targets, visits.starts[:-1], visits.starts[1:]),
            hidden=hidden,
            rated=self._rated,
            moments=candidates.moments,
            absent=candidates.absent,
            retired=candidates.retired,
            popularity=frozen(popularity, np.int32),
            length=length,
            seed=self.fold.test_start,
            drops_rejected=not scores_all,
        )

    def _recommendations(self, ranks: Ranks) -> pa.Table:
        is_listed = ranks.lists >= 0
        _, places = np.nonzero(is_listed)
        fields = {
            "item_id": self._candidates.items.ids.take(ranks.lists[is_listed]),
            "rank": (1 + places).astype(np.int32),
            "score": ranks.scores[is_listed],
        }
        return self._query_lists(np.append(0, np.cumsum(is_listed.sum(axis=1))), fields)


def _rank(ranker: Ranker, inputs: RankingInputs, ranks: Ranks) -> None:
    """Score and rank batch by batch, so that no more than a batch of scores is ever held."""

    def rank_batch(number: int) -> None:
        queries = ranker.batches[number]
        scores: Values = ranker.score(queries)
        precision = np.float64 if scores.dtype == np.float64 else np.float32
        rank_queries(frozen(queries, np.int64), frozen(scores, precision), inputs, ranks)

    def rank_batch_on_one_thread(number: int) -> None:
        with use_threads(1):
            rank_batch(number)

    if ranker.is_threaded:
        with single_blas():
            run_parts(rank_batch_on_one_thread, len(ranker.batches))
    else:
        for number in range(len(ranker.batches)):
            rank_batch(number)

"""The metrics of a top-N study: LensKit's usual ones from ranks, and any other from lists."""

import re
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa
from lenskit.data import ItemListCollection
from lenskit.metrics import MeasurementCollector
from numpy.typing import NDArray
from scipy.special import gammaln

from lkmnd.errors import InputError, unknown
from lkmnd.evaluation.metrics import ONE_PLUS_RANDOM, Values
from lkmnd.evaluation.one_plus_random import expected_hits
from lkmnd.evaluation.protocol import Protocol
from lkmnd.evaluation.ranks import Ranks
from lkmnd.evaluation.tasks import RATING
from lkmnd.evaluation.visits import Visits
from lkmnd.kernels import Codes, Longs, frozen
from lkmnd.kernels.threads import even_cuts, run_ranges

STANDARD_CUTOFF = 10

_SAMPLED_RECALL = f"{ONE_PLUS_RANDOM}Recall"
_SAMPLED_MRR = f"{ONE_PLUS_RANDOM}MRR"
_CUTOFF = r"(@[1-9]\d*)?"
_FROM_RANKS = re.compile(rf"(NDCG|Recall|Hit|RecipRank|RBP){_CUTOFF}")
_SAMPLED = re.compile(rf"{_SAMPLED_RECALL}@[1-9]\d{{0,3}}|{_SAMPLED_MRR}")
_PATIENCE = 0.85


class RankingMetrics:
    """The standard metrics and some more, each given by its label or by an import path."""

    def __init__(self, protocol: Protocol) -> None:
        self._length = protocol.list_length
        cutoff = min(STANDARD_CUTOFF, self._length)
        self._from_ranks = [f"NDCG@{cutoff}", f"Recall@{cutoff}", f"Hit@{cutoff}"]
        self._from_ranks += ["RecipRank", "RBP"]
        self._sampled_cutoffs = {5, 10, 20}
        self.main = self._from_ranks[0]
        self._by_repeat: dict[str, bool] = {}
        """The metrics that count only the targets that are repeats, or only the others."""
        if protocol.exclude_seen == "none":
            self._by_repeat = {f"Repeat{self.main}": True, f"New{self.main}": False}
        self.imported: dict[str, Any] = {}
        self.standard = self._names
        self.labels = {name: self._add(name) for name in protocol.metrics}
        """The label of each name that was given."""

    def from_ranks(
        self, ranks: Ranks, visits: Visits, is_repeat: NDArray[np.bool_]
    ) -> dict[str, Values]:
        """Each query's values."""
        queries = visits.target_queries
        is_hit = ranks.ranks > 0
        hits = (queries[is_hit], ranks.ranks[is_hit])
        values = {name: _list_metric(name, *hits, visits.sizes) for name in self._from_ranks}
        for name, wants_repeats in self._by_repeat.items():
            counts = is_repeat == wants_repeats
            n_relevant = np.bincount(queries[counts], minlength=len(visits))
            hits = (queries[is_hit & counts], ranks.ranks[is_hit & counts])
            values[name] = np.where(
                n_relevant > 0, _list_metric(self.main, *hits, n_relevant), np.nan
            )
        return values

    def one_plus_random(self, ranks: Ranks, visits: Visits) -> dict[str, Values]:
        """Each target's expected values."""
        cutoffs = frozen(sorted(self._sampled_cutoffs), np.int64)
        unrated = ranks.unrated[visits.target_queries]
        log_factorials = gammaln(np.arange(1, unrated.max() + 3))

        def part(first: int, last: int) -> Values:
            targets = slice(first, last)
            return expected_hits(ranks.rivals[targets], unrated[targets], cutoffs, log_factorials)

        values = np.concatenate(run_ranges(part, even_cuts(len(unrated), 20_000)), axis=1)
        return dict(zip(self._sampled_names, values, strict=True))

    def from_lists(self, lists: pa.Table, test: pa.Table) -> dict[str, Values]:
        """Each query's values of the imported metrics, as LensKit measures them."""
        collector = MeasurementCollector()
        for label, metric in self.imported.items():
            collector.add_metric(metric, label)
        outputs = ItemListCollection.from_arrow(lists)
        table = collector.measure_run(outputs, ItemListCollection.from_arrow(test)).list_metrics
        for label in self.imported:
            if label not in table:
                raise InputError(f"the metric {label} gives no single value for each list")
        return {label: table[label].to_numpy(np.float64) for label in self.imported}

    @property
    def _names(self) -> tuple[str, ...]:
        return (*self._from_ranks, *self._by_repeat, *self._sampled_names)

    @property
    def _sampled_names(self) -> list[str]:
        recalls = [f"{_SAMPLED_RECALL}@{cutoff}" for cutoff in sorted(self._sampled_cutoffs)]
        return [*recalls, _SAMPLED_MRR]

    def _add(self, name: str) -> str:
        """Measure one more metric, and give its label."""
        known = [*RATING.error_metrics, *self._names]
        if name in known:
            return name
        cutoff = _cutoff(name)
        if _SAMPLED.fullmatch(name) and cutoff is not None:
            self._sampled_cutoffs.add(cutoff)
            return name
        is_path = "." in name or ":" in name
        if not (is_path or _FROM_RANKS.fullmatch(name)):
            raise InputError(unknown("metric", name, known))
        if cutoff is not None and cutoff > self._length:
            raise InputError(
                f"{name} looks beyond the lists; raise --list-length from {self._length}"
            )
        if not is_path:
            self._from_ranks.append(name)
            return name
        label, metric = _import_metric(name)
        if label in known or label in self.imported:
            raise InputError(f"{name} has the label {label}, as another metric does")
        self.imported[label] = metric
        return label


def _cutoff(name: str) -> int | None:
    _, _, digits = name.partition("@")
    return int(digits) if digits.isdecimal() else None


def _import_metric(name: str) -> tuple[str, Any]:
    """The label and the metric of ``module:name`` or ``module:name@n``."""
    path, has_cutoff, cutoff = name.partition("@")
    collector = MeasurementCollector()
    try:
        metric = resolve_name(path)
        if has_cutoff:
            metric = metric(n=int(cutoff))
        collector.add_metric(metric)
    except Exception as error:
        raise InputError(f"cannot load the metric {name}: {error}") from error
    return collector.metric_names[0], metric


def _list_metric(name: str, queries: Codes, ranks: Codes, n_relevant: Longs) -> Values:
    """A metric with LensKit's definition, given the query and the rank of each hit."""
    kind, _, _ = name.partition("@")
    cutoff = _cutoff(name)
    n_possible = n_relevant
    if cutoff is not None:
        queries = queries[ranks <= cutoff]
        ranks = ranks[ranks <= cutoff]
        n_possible = np.minimum(n_relevant, cutoff)

    def total(gains: Values | None) -> Values:
        return np.bincount(queries, gains, len(n_relevant)).astype(np.float64)

    if kind == "NDCG":
        ideal = np.cumsum(_discount(np.arange(1, n_possible.max() + 2)))
        return total(_discount(ranks)) / ideal[n_possible - 1]
    if kind == "RBP":
        return total((1 - _PATIENCE) * _PATIENCE ** (ranks - 1.0))
    if kind == "RecipRank":
        best = np.zeros(len(n_relevant))
        np.maximum.at(best, queries, 1 / ranks)
        return best
    n_hits = total(None)
    return n_hits / n_possible if kind == "Recall" else np.minimum(n_hits, 1)


def _discount(ranks: NDArray[np.integer]) -> Values:
    return np.asarray(1 / np.log2(np.maximum(ranks, 2)))

"""The metrics of a top-N study: LensKit's usual ones from ranks, and any other from lists."""

import re
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import gammaln

from lkmnd.errors import InputError, unknown
from lkmnd.evaluation.metrics import ONE_PLUS_RANDOM, RATING_METRICS, Values
from lkmnd.evaluation.ranks import Standing, one_plus_random
from lkmnd.kernels import Longs, frozen
from lkmnd.kernels.threads import even_cuts, run_ranges

_SAMPLED_RECALL, _SAMPLED_MRR = f"{ONE_PLUS_RANDOM}Recall", f"{ONE_PLUS_RANDOM}MRR"
_STANDARD = [
    *"NDCG@10 Recall@10 Hit@10 RecipRank RBP".split(),
    *(f"{_SAMPLED_RECALL}@{n}" for n in (5, 10, 20)),
    _SAMPLED_MRR,
]
_OWN = re.compile(
    rf"(NDCG|Recall|Hit|RecipRank|RBP)(@[1-9]\d*)?|{_SAMPLED_RECALL}@[1-9]\d{{0,3}}|{_SAMPLED_MRR}"
)
_PATIENCE = 0.85


class RankingMetrics:
    """The standard metrics and some more, each given by its label or by an import path."""

    def __init__(self, more: Iterable[str], list_length: int) -> None:
        self.own, self.length = list(_STANDARD), list_length
        self.imported: dict[str, Any] = {}
        self.labels: dict[str, str] = {}
        """The label of each name that was given."""
        for name in more:
            self.labels[name] = self._add(name)

    def _add(self, name: str) -> str:
        if name in (*RATING_METRICS, *self.own):
            return name
        if not (_OWN.fullmatch(name) or re.search("[.:]", name)):
            raise InputError(unknown("metric", name, [*RATING_METRICS, *self.own]))
        if not name.startswith(ONE_PLUS_RANDOM) and (_cutoff(name) or 0) > self.length:
            raise InputError(
                f"{name} looks beyond the lists; raise --list-length from {self.length}"
            )
        if _OWN.fullmatch(name):
            self.own.append(name)
            return name
        label, metric = _imported(name)
        if label in (*RATING_METRICS, *self.own, *self.imported):
            raise InputError(f"{name} has the label {label}, as another metric does")
        self.imported[label] = metric
        return label

    def from_ranks(self, standing: Standing, starts: Longs) -> dict[str, Values]:
        """Each user's values. User ``u`` has the relevant items from ``starts[u]`` on."""
        n_relevant, listed = np.diff(starts), np.flatnonzero(standing.ranks)
        users, ranks = np.searchsorted(starts, listed, "right") - 1, standing.ranks[listed]
        return {
            name: _list_metric(name, users, ranks, n_relevant)
            for name in self.own
            if not name.startswith(ONE_PLUS_RANDOM)
        }

    def sampled(self, standing: Standing, starts: Longs) -> dict[str, Values]:
        """Each user's expected one-plus-random values, as means over their relevant items."""
        cutoffs = sorted(
            _cutoff(name) or 0 for name in self.own if name.startswith(_SAMPLED_RECALL)
        )
        unrated = np.repeat(standing.unrated, np.diff(starts))
        tables = frozen(cutoffs, np.int64), gammaln(np.arange(1, standing.unrated.max() + 3))

        def part(first: int, last: int) -> Values:
            return one_plus_random(standing.rivals[first:last], unrated[first:last], *tables)

        rows = np.concatenate(run_ranges(part, even_cuts(len(unrated), 20_000)), axis=1)
        names = [*(f"{_SAMPLED_RECALL}@{n}" for n in cutoffs), _SAMPLED_MRR]
        return dict(
            zip(names, np.add.reduceat(rows, starts[:-1], axis=1) / np.diff(starts), strict=True)
        )

    def from_lists(self, lists: pa.Table, test: pa.Table) -> dict[str, Values]:
        """Each user's values of the imported metrics, as LensKit measures them."""
        from lenskit.data import ItemListCollection
        from lenskit.metrics import MeasurementCollector

        collector = MeasurementCollector()
        for label, metric in self.imported.items():
            collector.add_metric(metric, label)
        table = collector.measure_run(
            *map(ItemListCollection.from_arrow, (lists, test))
        ).list_metrics
        if missing := [label for label in self.imported if label not in table]:
            raise InputError(f"the metric {missing[0]} gives no single value for each list")
        return {label: table[label].to_numpy(np.float64) for label in self.imported}


def _cutoff(name: str) -> int | None:
    digits = name.partition("@")[2]
    return int(digits) if digits.isdecimal() else None


def _imported(name: str) -> tuple[str, Any]:
    """The label and the metric of ``module:name`` or ``module:name@n``."""
    from lenskit.metrics import MeasurementCollector

    path, at, cutoff = name.partition("@")
    try:
        metric = resolve_name(path)
        collector = MeasurementCollector()
        collector.add_metric(metric := metric(n=int(cutoff)) if at else metric)
    except Exception as error:
        raise InputError(f"cannot load the metric {name}: {error}") from error
    return collector.metric_names[0], metric


def _list_metric(name: str, users: Longs, ranks: Any, n_relevant: Longs) -> Values:
    """A metric with LensKit's definition, given the user and the rank of each hit."""
    kind, reach = name.partition("@")[0], n_relevant
    if (cutoff := _cutoff(name)) is not None:
        users, ranks, reach = (
            users[ranks <= cutoff],
            ranks[ranks <= cutoff],
            np.minimum(reach, cutoff),
        )

    def total(gains: Any) -> Values:
        return np.bincount(users, gains, len(reach)).astype(np.float64)

    if kind == "NDCG":
        ideal = np.cumsum(_discount(np.arange(1, reach.max() + 1)))
        return total(_discount(ranks)) / ideal[reach - 1]
    if kind == "RBP":
        return total((1 - _PATIENCE) * _PATIENCE ** (ranks - 1.0))
    if kind == "RecipRank":
        best = np.zeros(len(reach))
        np.maximum.at(best, users, 1 / ranks)
        return best
    return total(None) / reach if kind == "Recall" else np.minimum(total(None), 1)


def _discount(ranks: Any) -> Values:
    return np.asarray(1 / np.log2(np.maximum(ranks, 2)))

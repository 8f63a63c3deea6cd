"""A study laid out as cells, and checked, before anything is trained."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product

from lkmnd.data.log import Log, format_date
from lkmnd.data.reading import read_events
from lkmnd.errors import InputError
from lkmnd.evaluation.metrics import RATING_METRICS
from lkmnd.evaluation.ranking_metrics import RankingMetrics
from lkmnd.results.cells import cell_key
from lkmnd.splitting.design import choose_design
from lkmnd.splitting.folds import Fold
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.policies import Past
from lkmnd.study.entrants import Entrant, enter_models
from lkmnd.study.identity import attribute_identity, code_identity, digest, metric_identity
from lkmnd.study.spec import Study

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Selection:
    """Which rows are trained on."""

    fold: Fold
    policy: str
    first: int
    """The first row of the window."""
    size: int
    """The number of rows kept."""


@dataclass(frozen=True)
class Job:
    """One training. Cells that would train one model on the same rows share a job."""

    key: str
    model: int
    rows: Selection
    repeat: int

    @property
    def cost(self) -> int:
        return self.rows.size

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.key,)

    def describe(self) -> str:
        return f"the {self.rows.size:,} rows before {format_date(self.rows.fold.test_start)}"


@dataclass(frozen=True)
class Cell:
    """One row of the results."""

    policy: str
    fold: int
    history: Length
    start: int
    """When its window starts."""
    job: Job


class Plan:
    """Everything about a study that is known without training."""

    def __init__(self, study: Study) -> None:
        self.study = study
        log = read_events(
            study.data, study, user_sample=study.user_sample, seed=study.seed
        ).sorted()
        self.fingerprint = log.fingerprint()
        self.log = log = without_constant_ratings(log)
        self.notes: list[str] = []
        self.entrants = enter_models(study, log)
        self.design = choose_design(log, study)
        self.folds = self.design.folds
        self.study = study = study.model_copy(update=self.design.settings)
        self.metrics = self._choose_metrics()
        count = len(self.entrants) * len(study.policy) * len(self.folds) * len(self.design.lengths)
        if (count := count * study.repeats) > MAX_CELLS:
            raise InputError(f"this study has {count:,} cells; the limit is {MAX_CELLS:,}")

        data = self.fingerprint, attribute_identity(log), study.user_sample
        self._context = digest(data, code_identity(), study.seed)
        self._protocols = {
            "rating": [],
            "topn": [study.exclude_seen, metric_identity(self.metrics)],
        }
        self.cells = list(self._cells())
        """By model, policy, fold, history and repeat."""

    def jobs(self) -> list[Job]:
        """Each job once. Those that share a fold, and then a window, are neighbours."""
        distinct = {cell.job.key: cell.job for cell in self.cells}.values()
        return sorted(
            distinct, key=lambda j: (-j.rows.fold.test_start, j.repeat, j.rows.policy, -j.rows.size)
        )

    def _choose_metrics(self) -> RankingMetrics:
        """Check the metrics, and give the deciding one its label."""
        study, tasks = self.study, {entrant.task for entrant in self.entrants}
        names = dict.fromkeys(filter(None, [study.metric, *study.extra_metrics]))
        metrics = RankingMetrics(names, study.list_length)
        for name in names:
            if (task := "rating" if name in RATING_METRICS else "topn") not in tasks:
                raise InputError(f"no model is measured on {name}, which needs --task {task}")
        if study.metric:
            self.study = study.model_copy(update={"metric": metrics.labels[study.metric]})
        return metrics

    def _cells(self) -> Iterator[Cell]:
        log, study = self.log, self.study
        chosen = self._selections()
        for number, entrant in enumerate(self.entrants):
            for (policy, fold, length), repeat in product(chosen, range(study.repeats)):
                rows = chosen[policy, fold, length]
                job = Job(self._key(entrant, rows, repeat), number, rows, repeat)
                start = max(length.start(rows.fold), int(log.times[0]))
                yield Cell(policy, fold, length, start, job)

    def _selections(self) -> dict[tuple[str, int, Length], Selection]:
        """The rows of each policy, fold and length, without lengths that leave some fold none."""
        study, found = self.study, {}
        for number, fold in enumerate(self.folds):
            past = Past(self.log, fold.test_start, study.seed)
            firsts = [self.log.position(length.start(fold)) for length in self.design.lengths]
            if any(shorter < longer for shorter, longer in pairwise(firsts)):
                raise InputError(f"history {study.history} has two lengths too close to be ordered")
            for policy, (length, first) in product(
                study.policy, zip(self.design.lengths, firsts, strict=True)
            ):
                size = past.count(policy, first)
                everything = Selection(fold, "recent", 0, size)
                found[policy, number, length] = (
                    everything if size == past.size else Selection(fold, policy, first, size)
                )

        chosen: dict[tuple[str, int, Length], Selection] = {}
        for policy in study.policy:
            empty = {
                length for (p, _, length), rows in found.items() if p == policy and not rows.size
            }
            if empty:
                listed = ", ".join(str(length) for length in self.design.lengths if length in empty)
                problem = f"history {listed} leaves the {policy} policy no rows in some fold"
                if len(empty) == len(self.design.lengths):
                    raise InputError(problem)
                self.notes.append(f"{problem}, and is left out")
            chosen |= {
                key: rows for key, rows in found.items() if key[0] == policy and key[2] not in empty
            }
        return chosen

    def _key(self, entrant: Entrant, rows: Selection, repeat: int) -> str:
        fold = (rows.fold.test_start, rows.fold.test_end, rows.fold.min_train)
        parts = (
            entrant.identity,
            self._protocols[entrant.task],
            fold,
            rows.policy,
            rows.size,
            repeat,
        )
        tags_from = None if self.log.tags is None else rows.first
        return cell_key(self.fingerprint, digest(self._context, tags_from, *parts))


def without_constant_ratings(log: Log) -> Log:
    """Ratings that are all the same only mark interactions; predicting them would prove nothing."""
    if log.ratings is None or log.ratings.min() < log.ratings.max():
        return log
    note = f"every rating is {log.ratings[0]:g}, so the rows count as plain interactions"
    return replace(log, ratings=None, notes=(*log.notes, note))

"""A study's protocol for each of its tasks, and the metric that decides."""

from collections.abc import Mapping

from lkmnd.errors import InputError
from lkmnd.evaluation.evaluator import StudyContext
from lkmnd.evaluation.index import LogIndex
from lkmnd.evaluation.protocol import Protocol
from lkmnd.evaluation.tasks import TASKS, TOP_N, Task
from lkmnd.splitting.design import Design
from lkmnd.study.spec import Study


def choose_protocol(task: Task, study: Study, index: LogIndex, design: Design) -> Protocol:
    """The protocol that the settings name, with what they leave open chosen from the log."""
    is_replayed = task.is_replayed and design.by_calendar
    protocol = Protocol(
        serve=study.serve or ("fresh" if is_replayed else "frozen"),
        max_queries=study.max_queries,
        seed=study.seed,
        metrics=tuple(name for name in _named_metrics(study) if _measures(task, name)),
    )
    context = StudyContext(settings=study, index=index, folds=design.folds, is_replayed=is_replayed)
    return task.evaluator.complete(protocol, context)


def deciding_metric(study: Study, protocols: Mapping[str, Protocol]) -> str | None:
    """Check the study's metrics, and give the label of the one that decides, if it names one."""
    labels: dict[str, str] = {}
    stand_in = None
    for name, protocol in protocols.items():
        evaluator = TASKS[name].evaluator
        labels |= evaluator.metric_labels(protocol)
        if study.metric not in protocol.metrics:
            stand_in = stand_in or evaluator.stand_in_metric(protocol)
    for name in _named_metrics(study):
        if name not in labels:
            task = next(task for task in TASKS.values() if _measures(task, name))
            if task == TOP_N:  # a misspelt name is no top-N metric either
                task.evaluator.metric_labels(Protocol.for_metric(name, study.list_length))
            raise InputError(f"no model is measured on {name}, which needs --task {task.name}")
    if study.metric is None:
        return stand_in
    if stand_in is not None:
        raise InputError(
            f"lists of {study.list_length} are too short for {TOP_N.default_metric}; raise "
            f"--list-length, or let --metric {stand_in} decide"
        )
    return labels[study.metric]


def _named_metrics(study: Study) -> list[str]:
    return [name for name in dict.fromkeys([study.metric, *study.extra_metrics]) if name]


def _measures(task: Task, metric: str) -> bool:
    """A task with errors has just those. Any other takes whatever is no task's error."""
    if task.error_metrics:
        return metric in task.error_metrics
    return not any(metric in other.error_metrics for other in TASKS.values())

"""Deciding which models are better run side by side, in processes that share the cores."""

import psutil

from lkmnd.study.executors.base import JobLike, RunContext
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.support.limits import available_memory

WORTH_PROCESSES = 10.0
"""Processes are slow to start, so they must promise to save a model this many seconds."""
_OWN_MODEL_FACTOR = 3
"""
lkmnd's models must be promised this many times as much.

Their first job overstates the rest, since it also indexes the log, and their kernels already share
the cores. For them, processes mostly add a copy each of LensKit and of the log.
"""
BUSY_SHARE = 0.65
"""There is room for other jobs if less than this share of the cores is in use."""
_MEMORY_MARGIN = 1.5


def start_watching_cores() -> None:
    """Call as a job starts. psutil gives the load of the cores since it was last asked."""
    psutil.cpu_percent(percpu=True)


def judge_first_job(
    context: RunContext, job: JobLike, outcome: Outcome, jobs: list[JobLike]
) -> None:
    """Decide for a job's model, unless that is done. ``jobs`` includes this one."""
    if job.model in context.side_by_side or isinstance(outcome, Failure):
        return
    tests = [result.summary for result in outcome.values()]
    training = tests[0]
    testing_time = sum(test["infer_time"] for test in tests)
    wall = training["train_time"] + testing_time
    cpu = training["train_cpu"] + sum(test["infer_cpu"] for test in tests)

    # A model that gets little time because other programs have the cores leaves none idle.
    idle_cores = sum(1 - load / 100 for load in psutil.cpu_percent(percpu=True))
    busy_cores = max(cpu / max(wall, 1e-9), context.cores - idle_cores)
    busy_share = min(busy_cores / context.cores, 1)

    # Training takes time in proportion to the rows, and testing as long at every length.
    costs = [other.cost for other in jobs if other.model == job.model]
    time_left = training["train_time"] * (sum(costs) / max(job.cost, 1) - 1)
    time_left += testing_time * (len(costs) - 1)
    saving = time_left * (1 - busy_share)
    least_saving = WORTH_PROCESSES * (_OWN_MODEL_FACTOR if context.worker.is_ours(job.model) else 1)

    context.peak_memory = max(context.peak_memory, training["train_mem"])
    context.side_by_side[job.model] = (
        saving >= least_saving
        and busy_share < BUSY_SHARE
        and processes_that_fit(context) > 1
        and context.worker.can_send(job.model)
    )


def processes_that_fit(context: RunContext) -> int:
    """At most one for each core, if each needs half as much memory again as was seen."""
    needed = _MEMORY_MARGIN * max(context.peak_memory, 1)
    return min(context.cores, int(available_memory() / needed))

"""Deciding which models are better run side by side, in processes that share the cores."""

import psutil

from lkmnd.study.executors.base import JobLike, RunContext
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.support.limits import available_memory

WORTH_PROCESSES = 20.0
"""Processes are slow to start, so a model needs this many seconds of work left to get them."""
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
    busy_time = max(cpu, (context.cores - idle_cores) * wall)

    # Training takes time in proportion to the rows, and testing as long at every length.
    costs = [other.cost for other in jobs if other.model == job.model]
    time_left = training["train_time"] * (sum(costs) / max(job.cost, 1) - 1)
    time_left += testing_time * (len(costs) - 1)
    context.peak_memory = max(context.peak_memory, training["train_mem"])
    context.side_by_side[job.model] = (
        time_left > WORTH_PROCESSES
        and busy_time < BUSY_SHARE * context.cores * wall
        and processes_that_fit(context) > 1
        and context.worker.can_send(job.model)
    )


def processes_that_fit(context: RunContext) -> int:
    """At most one for each core, if each needs half as much memory again as was seen."""
    needed = _MEMORY_MARGIN * max(context.peak_memory, 1)
    return min(context.cores, int(available_memory() / needed))

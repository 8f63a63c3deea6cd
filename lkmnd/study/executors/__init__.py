"""The ways of running a study's jobs."""

from lkmnd.study.executors.base import Executor
from lkmnd.study.executors.cluster import RayCluster
from lkmnd.study.executors.local import ThisProcess
from lkmnd.study.executors.processes import ProcessPool, Quarantine, SingleProcess

EXECUTORS: list[type[Executor]] = [RayCluster, ThisProcess, Quarantine, ProcessPool, SingleProcess]
"""Each is offered the jobs that those before it left. The last one leaves none."""

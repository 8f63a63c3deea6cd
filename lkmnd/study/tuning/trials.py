"""Running trials as cells. A trial that fails is a result, and stops no other."""

from dataclasses import dataclass

import pyarrow as pa

from lkmnd.results.cells import CellResult, CellStore
from lkmnd.study.jobs import Job
from lkmnd.study.outcomes import Failure, Outcome
from lkmnd.study.worker import Worker

_ERROR = "trial_error"
_NO_COSTS = dict.fromkeys(["train_time", "train_cpu", "train_mem", "infer_time", "infer_cpu"], 0.0)


def error_of(result: CellResult) -> str | None:
    """Why a trial's cell failed, if it did."""
    return result.users[_ERROR][0].as_py() if _ERROR in result.users.column_names else None


@dataclass(eq=False, kw_only=True)
class TrialWorker(Worker):
    """Reports settings that fail, as by diverging, in place of their users' metrics."""

    def run(self, job: Job) -> Outcome:
        outcome = super().run(job)
        if not isinstance(outcome, Failure):
            return outcome
        failed = CellResult(pa.table({_ERROR: [outcome.summary]}), _NO_COSTS, outputs=None)
        return dict.fromkeys(job.keys, failed)


class TrialStore(CellStore):
    """Keeps no failure, whose cause may have gone by the next run."""

    def put(self, key: str, result: CellResult) -> CellResult:
        return super().put(key, result) if error_of(result) is None else result

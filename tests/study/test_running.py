"""The scheduling loop, its executors, and models that end their process."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import current_thread

import cloudpickle
import pyarrow as pa
import pytest
from lenskit.data import ItemList, QueryInput

import lkmnd
from lkmnd.results.cells import CellResult, CellStore
from lkmnd.study.executors import EXECUTORS
from lkmnd.study.executors.base import Executor, RunContext
from lkmnd.study.executors.side_by_side import judge_first_job
from lkmnd.study.outcomes import Failure
from lkmnd.study.plan import Plan
from lkmnd.study.progress import Progress
from lkmnd.study.run import run_jobs
from lkmnd.study.spec import Study
from lkmnd.study.worker import Worker
from tests.helpers import CONFIGS, COSTS, Broken, Constant, assert_same_results, study

OUR_MODEL = 9


@dataclass(frozen=True)
class ToyJob:
    model: int
    keys: tuple[str, ...]
    cost: int = 1

    def describe(self):
        return self.keys[0]


@dataclass
class ToyWorker:
    """Model 0 works, and any other fails."""

    ran: list[ToyJob] = field(default_factory=list)
    save_outputs: bool = False

    def run(self, job):
        self.ran.append(job)
        if job.model:
            return Failure.from_error(KeyError("user 7"))
        result = CellResult(pa.table({"user_id": [1]}), dict.fromkeys(COSTS, 0.0), None)
        return dict.fromkeys(job.keys, result)

    def warm_up(self, models):
        pass

    def can_send(self, model):
        return False

    def is_ours(self, model):
        return model == OUR_MODEL

    def label(self, model):
        return f"toy-{model}"


def run_toys(jobs, folder=None, shown=False):
    worker = ToyWorker()
    results, failures = run_jobs(worker, jobs, CellStore(folder), Progress(shown=shown), cores=1)
    return worker.ran, results, failures


def test_a_job_is_skipped_only_when_all_of_its_cells_are_stored(tmp_path):
    jobs = [ToyJob(0, ("a", "b")), ToyJob(0, ("c", "d"))]
    run_toys(jobs, tmp_path)
    (tmp_path / "d.cell").unlink()
    ran, results, failures = run_toys(jobs, tmp_path)
    assert ran == jobs[1:]
    assert sorted(results) == ["a", "b", "c", "d"] and not failures


def test_a_failed_model_is_not_run_again_and_stops_no_other():
    jobs = [ToyJob(1, ("a",)), ToyJob(1, ("b",)), ToyJob(0, ("c",))]
    ran, results, failures = run_toys(jobs)
    assert ran == [jobs[0], jobs[2]]
    assert list(results) == ["c"]
    assert failures[1].summary == "KeyError"


@pytest.mark.parametrize(
    ("model", "n_jobs", "cpu_seconds", "loads", "gets_processes"),
    [
        (0, 5, 10, [100, 0], True),
        (0, 2, 10, [100, 0], False),
        (0, 99, 19, [95, 95], False),
        (0, 99, 10, [100, 100], False),  # other programs had the second core
        (0, 99, 19, [95, 95, 0, 0], False),  # the idle cores are not the study's
        (OUR_MODEL, 5, 10, [100, 0], False),
        (OUR_MODEL, 99, 10, [100, 0], True),
    ],
)
def test_processes_start_only_if_idle_cores_would_save_time(
    monkeypatch, model, n_jobs, cpu_seconds, loads, gets_processes
):
    monkeypatch.setattr("psutil.cpu_percent", lambda percpu: loads)
    monkeypatch.setattr(ToyWorker, "can_send", lambda *_: True)
    context = RunContext(ToyWorker(), CellStore(None), cores=2, limit=None, ray=None)
    jobs = [ToyJob(model, ("a",))] * n_jobs
    costs = dict.fromkeys(COSTS, 0.0) | {"train_time": 10, "train_cpu": cpu_seconds}
    judge_first_job(context, jobs[0], {"a": CellResult(None, costs, None)}, jobs)
    assert context.side_by_side == {model: gets_processes}


def test_progress_names_the_running_model(monkeypatch, capsys):
    monkeypatch.setattr("lkmnd.study.progress._SECONDS_BETWEEN_LINES", -1)
    run_toys([ToyJob(0, ("a",)), ToyJob(1, ("b",))], shown=True)
    assert "1 of 2 trainings, running toy-1" in capsys.readouterr().err


def test_a_suspect_that_cannot_leave_this_process_fails_once(tmp_path):
    jobs = [ToyJob(0, ("a",))]
    CellStore(tmp_path).mark_running("toy-0")
    ran, _, failures = run_toys(jobs, tmp_path)
    assert not ran and "the last run died" in failures[0].message
    assert run_toys(jobs, tmp_path)[0] == jobs


def test_a_new_way_of_running_is_one_class_and_its_registration(frame, monkeypatch):
    threads = set()

    class BackgroundThread(Executor):
        def __init__(self, context, jobs):
            super().__init__(context, jobs)
            self.pool = self.cleanup.enter_context(ThreadPoolExecutor(1, "background"))

        def submit(self, job):
            return self.pool.submit(self.run, job)

        def run(self, job):
            threads.add(current_thread().name)
            return self.worker.run(job)

    usual = study(frame)
    monkeypatch.setattr("lkmnd.study.run.EXECUTORS", [BackgroundThread, *EXECUTORS])
    assert_same_results(study(frame), usual)
    assert threads == {"background_0"}


class Exits(Constant):
    config: None

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        sys.exit(0)


class Segfaults(Constant):
    config: None

    def __call__(self, query: QueryInput, items: ItemList) -> ItemList:
        os.kill(os.getpid(), signal.SIGSEGV)


def test_a_model_that_exits_fails_alone(frame):
    with pytest.raises(
        lkmnd.IncompleteStudyError, match=r"Exits failed: .*(sys.exit|SystemExit)"
    ) as error:
        study(frame, [Exits(), "bias"], task="rating")
    assert set(error.value.result.verdicts.model) == {"bias"}


def with_a_segfault(data, output):
    return study(data, [Segfaults(), "bias"], task="rating", output=output)


@pytest.mark.system
def test_a_model_that_segfaults_fails_alone_on_every_later_run(ratings_file, tmp_path, no_pictures):
    code = f"import sys, {__name__} as test; test.with_a_segfault(*sys.argv[1:])"
    command = [sys.executable, "-c", code, ratings_file, tmp_path / "out"]
    assert subprocess.run(command, cwd=CONFIGS.parent).returncode == -signal.SIGSEGV
    for _ in range(2):
        with pytest.raises(lkmnd.IncompleteStudyError, match="Segfaults failed: its process died"):
            with_a_segfault(ratings_file, tmp_path / "out")
    assert set(lkmnd.load_results(tmp_path / "out").verdicts.model) == {"bias"}


def test_errors_can_be_pickled(frame):
    with pytest.raises(lkmnd.IncompleteStudyError) as incomplete:
        study(frame, ["bias", Broken()], task="rating")
    copy = pickle.loads(pickle.dumps(incomplete.value))
    assert str(copy) == str(incomplete.value)
    assert_same_results(copy.result, incomplete.value.result)

    for kind in (lkmnd.LkmndError, lkmnd.InputError, lkmnd.ModelError):
        copy = pickle.loads(pickle.dumps(kind("why")))
        assert type(copy) is kind and str(copy) == "why"


@pytest.mark.parametrize("model", ["als-biased:epochs=2", "bias", "popular", "trending"])
def test_a_worker_that_was_sent_elsewhere_gives_the_same_results(frame, model):
    settings = {"segments": 6, "folds": 1, "history": "2", "policy": ["recent", "per-user"]}
    plan = Plan(Study.combine(None, {"data": frame, "models": model} | settings))
    worker = Worker.of(plan)
    for job in plan.jobs():
        sent_worker, sent_job = pickle.loads(cloudpickle.dumps((worker, job)))
        (key,) = job.keys
        assert sent_worker.run(sent_job)[key].users.equals(worker.run(job)[key].users)

"""One job, several processes and Ray give the same results."""

import importlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from lenskit.basic import BiasScorer
from pydantic import BaseModel

import lkmnd
from lkmnd.results.cells import CellStore
from lkmnd.study.executors import ray_internals
from tests.helpers import CONFIGS, assert_same_results, study

pytestmark = pytest.mark.system


class WitnessConfig(BaseModel):
    folder: Path
    deaths: int = 0
    damping: float = 5
    entities: set[str] = {"user", "item"}


class Witness(BiasScorer):
    """Notes each process that trains it, and kills the first few that are not the study's own."""

    config: WitnessConfig

    def train(self, data, options):
        (self.config.folder / f"process-{os.getpid()}").touch()
        if not (self.config.folder / f"main-{os.getpid()}").exists():
            for death in range(self.config.deaths):
                if not (mark := self.config.folder / f"death-{death}").exists():
                    mark.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
        super().train(data, options)


def run(data, folder, deaths=0, **settings):
    (folder / f"main-{os.getpid()}").touch()
    return study(data, ["bmf", "bpr", Witness(folder=folder, deaths=deaths)], **settings)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr("lkmnd.study.executors.side_by_side.WORTH_PROCESSES", 0)
    monkeypatch.setattr("lkmnd.study.executors.side_by_side.BUSY_SHARE", 99)


def test_two_processes_equal_one_job_although_one_dies(frame, tmp_path, eager):
    one = run(frame, tmp_path, jobs=1)
    assert len(list(tmp_path.glob("process-*"))) == 1
    assert_same_results(one, run(frame, tmp_path, deaths=1, jobs=2))
    assert len(list(tmp_path.glob("process-*"))) > 2 and (tmp_path / "death-0").exists()


def test_a_model_that_kills_every_process_fails_alone(frame, tmp_path, eager):
    with pytest.raises(
        lkmnd.IncompleteStudyError, match="Witness failed: its process died"
    ) as error:
        run(frame, tmp_path, deaths=99, jobs=2)
    assert set(error.value.result.verdicts.model) == {"bmf", "bpr"}


def test_a_model_that_was_only_interrupted_runs_side_by_side_again(frame, tmp_path, eager):
    CellStore(tmp_path / "cells").mark_running("Witness")
    witnessed = tmp_path.with_name(f"{tmp_path.name}-witnessed")
    witnessed.mkdir()
    study(frame, Witness(folder=witnessed), task="rating", jobs=2, output=tmp_path)
    processes = {file.name for file in witnessed.iterdir()}
    assert len(processes) == 3 and f"process-{os.getpid()}" not in processes
    assert not list(tmp_path.glob("cells/*.running"))


def on_two_nodes(data, folder):
    """Runs in a process of its own, behind the fence."""
    from ray.cluster_utils import Cluster

    from lkmnd.study.executors.cluster import private_cluster_settings

    folder = Path(folder)
    node = {"num_cpus": 1, "object_store_memory": 10**8}
    with private_cluster_settings():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            found = run(data, folder, deaths=1, ray=cluster.address)
            sockets = [
                c for p in psutil.Process().children(True) if p.is_running() for c in listening(p)
            ]
        finally:
            cluster.shutdown()
    assert sockets and all("127.0.0.1" in address for address in sockets), sockets
    assert (folder / "death-0").exists() and len(list(folder.glob("process-*"))) >= 2
    assert_same_results(found, run(data, folder, jobs=1))
    assert (found.summary[["train_time", "train_mem"]] > 0).all(axis=None)


def listening(process):
    try:
        return [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
    except psutil.Error:
        return []


def fenced(tmp_path, *command):
    paths = os.pathsep.join([str(Path(__file__).parent / "fence"), str(CONFIGS.parent)])
    env = os.environ | {"PYTHONPATH": paths, "FENCE_LOG": str(tmp_path / "fence.log")}
    subprocess.run([sys.executable, *command], check=True, env=env, timeout=150)
    assert not (tmp_path / "fence.log").exists(), (tmp_path / "fence.log").read_text()


def test_two_ray_nodes_equal_one_job_although_a_worker_dies(ratings_file, tmp_path):
    code = f"import sys, {__name__} as test; test.on_two_nodes(*sys.argv[1:])"
    fenced(tmp_path, "-c", code, ratings_file, tmp_path)


def test_ray_without_an_address_starts_a_private_cluster(ratings_file, tmp_path):
    options = ["-m", "bmf", "--segments", "6", "--folds", "2", "--history", "1,2,all", "--ray"]
    fenced(tmp_path, "-m", "lkmnd", "curve", ratings_file, "-o", tmp_path / "out", *options)
    assert lkmnd.load_results(tmp_path / "out").curves.equals(study(ratings_file, "bmf").curves)


def switches_are_rays_own():
    """Ray's documented variables set the very constants that lkmnd switches off."""
    from ray._private import ray_constants

    def switches():
        return ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV

    assert switches() == (True, True)
    with ray_internals.loopback_only(), ray_internals.without_uv_upload():
        assert switches() == (False, False)
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    importlib.reload(ray_constants)
    assert switches() == (False, False)


def test_ray_still_has_the_private_switches_that_lkmnd_uses(tmp_path):
    fenced(tmp_path, "-c", f"import {__name__} as test; test.switches_are_rays_own()")

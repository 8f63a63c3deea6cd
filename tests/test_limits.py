"""The limits of a container, and of ``lenskit.toml``, hold."""

import os
import subprocess
import sys

import psutil
import pytest

from lkmnd.kernels.threads import thread_count
from lkmnd.support import limits
from tests.helpers import CONFIGS

MB = 10**6
CONTAINERS = {
    "version 2": {
        "membership": "0::/",
        "memory.max": 500 * MB,
        "memory.stat": f"anon {200 * MB}\nfile {250 * MB}",
        "cpu.max": "50000 100000",
    },
    "version 2, limited by a parent": {
        "membership": "0::/pod/container",
        "pod/memory.max": 500 * MB,
        "pod/memory.stat": f"anon {200 * MB}",
        "pod/cpu.max": "100000 100000",
        "pod/container/memory.max": "max",
        "pod/container/cpu.max": "max 100000",
    },
    "version 1, which shows the host's path": {
        "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        "memory/memory.limit_in_bytes": 500 * MB,
        "memory/memory.stat": f"rss 1\ntotal_rss {200 * MB}",
        "cpu,cpuacct/cpu.cfs_quota_us": 100000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
    },
}
UNLIMITED = {
    "no control groups": {},
    "version 2": {"membership": "0::/", "memory.max": "max", "cpu.max": "max 100000"},
    "version 1": {
        "membership": "4:memory:/\n1:cpu:/",
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
    },
}


@pytest.fixture
def control_groups(request, tmp_path, monkeypatch):
    thread_count()  # or LensKit's pool would keep the made-up limit for all later tests
    for name, content in request.param.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    limits.cpu_limit.cache_clear()
    yield
    limits.cpu_limit.cache_clear()


@pytest.mark.parametrize("control_groups", CONTAINERS.values(), ids=CONTAINERS, indirect=True)
def test_a_containers_limits_hold(control_groups):
    assert limits.total_memory() == 500 * MB
    assert limits.available_memory() == 300 * MB
    assert limits.cpu_limit() == thread_count() == 1


@pytest.mark.parametrize("control_groups", UNLIMITED.values(), ids=UNLIMITED, indirect=True)
def test_without_limits_the_machines_hold(control_groups):
    assert limits.total_memory() == psutil.virtual_memory().total
    assert limits.cpu_limit() == os.cpu_count()


def python(code, *arguments, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LK_")}
    environment["PYTHONPATH"] = str(CONFIGS.parent)
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()


THREADS_OF_A_COMMAND = """
import sys
from lkmnd.cli import mnd
from lkmnd.kernels.threads import thread_count

mnd(["curve", sys.argv[1], "-m", "bias", "--dry-run"], standalone_mode=False)
print(thread_count())
"""


@pytest.mark.system
def test_the_command_obeys_a_lenskit_toml_in_a_parent_folder(ratings_file, tmp_path):
    (tmp_path / "lenskit.toml").write_text("[parallel]\nnum_threads = 1\n")
    (tmp_path / "below").mkdir()
    assert python(THREADS_OF_A_COMMAND, ratings_file, folder=tmp_path / "below")[-1] == "1"


@pytest.mark.parametrize("content", ["[parallel", "[parallel]\nnum_threads = 'many'"])
def test_a_bad_lenskit_toml_is_named(cli, ratings_file, tmp_path, monkeypatch, content):
    (tmp_path / "lenskit.toml").write_text(content)
    monkeypatch.chdir(tmp_path)
    assert "lenskit.toml" in cli("curve", ratings_file, "--dry-run", status=2).stderr


THREADS_OF_LENSKIT = """
from lenskit.parallel import get_parallel_config
from lkmnd.study.executors.hosting import limited_to

with limited_to(1):
    print(get_parallel_config().num_threads)
"""


@pytest.mark.system
def test_a_number_of_jobs_sizes_lenskits_own_pool(tmp_path):
    assert python(THREADS_OF_LENSKIT, folder=tmp_path) == ["1"]

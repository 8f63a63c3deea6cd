"""Reading, splitting, and logs larger than memory."""

import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pyarrow.compute as pc
import pytest
from lenskit.data import from_interactions_df
from lenskit.splitting import split_global_time
from pyarrow import parquet

import lkmnd
from benchmarks import workloads
from benchmarks.commands import LKMND, time_process
from lkmnd.data.log import format_date

COPIES = 50
PANDAS_CUTOFFS = """
import sys, pandas as pd
rows = pd.read_csv(sys.argv[1])
print(rows[["user_id", "item_id"]].nunique(), rows[["rating", "timestamp"]].agg(["min", "max"]))
quantiles = pd.to_datetime(rows.timestamp.quantile([0.7, 0.85]), unit="s")
for unit in "YQMWD":
    ends = [[(t.to_period(unit) + n).start_time for n in (0, 1)] for t in quantiles]
    tune, test = (min(two, key=lambda e: abs(e - t)).timestamp() for two, t in zip(ends, quantiles))
    early, late = (rows.timestamp < tune).mean(), (rows.timestamp >= test).mean()
    if max(abs(early - 0.7), abs(late - 0.15), abs(early + late - 0.85)) <= 0.01:
        break
part = (rows.timestamp >= tune).astype("int8") + (rows.timestamp >= test)
for kind in ("user_id", "item_id"):
    counts = rows.groupby([kind, part]).size().unstack(fill_value=0)
    print(counts.sum(), (counts > 0).sum())
    for n in (1, 2):
        tested = counts[counts[n] > 0]
        print(tested[n].groupby(tested.iloc[:, :n].sum(axis=1)).agg(["size", "sum"]).cumsum())
"""


@pytest.fixture(scope="session")
def csv_file(work, tmp_path_factory):
    """The log as MovieLens has it: by user, with times in seconds."""
    from pyarrow import Table, csv

    frame = work.log.to_frame(np.argsort(work.log.user_codes))
    file = tmp_path_factory.mktemp("csv") / "ratings.csv"
    frame["timestamp"] = frame.timestamp.astype(np.int64) // 10**9
    csv.write_csv(Table.from_pandas(frame), file)
    yield file
    file.unlink()


@pytest.mark.parametrize("who", ["lkmnd", "pandas"])
def test_reading(measure, work, csv_file, who):
    def with_pandas():
        rows = pd.read_csv(csv_file).sort_values(["timestamp", "user_id", "item_id"])
        return [pd.factorize(rows[name], sort=True) for name in ("user_id", "item_id")]

    measure(
        "reading a CSV", who, with_pandas if who == "pandas" else lambda: lkmnd.read_log(csv_file)
    )


@pytest.mark.parametrize("who", ["lkmnd", "pandas"])
def test_cutoffs(measure, work, csv_file, who):
    command = (LKMND, "cutoffs") if who == "lkmnd" else (PANDAS_CUTOFFS,)
    time_process(measure, "lkmnd cutoffs", who, *command, csv_file)


@pytest.mark.parametrize("who", ["lkmnd", "LensKit"])
def test_splitting(measure, work, who):
    found = lkmnd.find_cutoffs(work.log, min_train=0)
    data = from_interactions_df(work.log.to_frame())
    if who == "lkmnd":
        measure("global split", who, lambda: lkmnd.split_global(data, found))
    else:
        measure("global split", who, lambda: split_global_time(data, [found.tune, found.test]))


def peak_megabytes(*arguments):
    """Run lkmnd, and give the most memory that all its processes held at once (their PSS)."""
    command = psutil.Popen([sys.executable, "-c", LKMND, *arguments], stdout=subprocess.DEVNULL)
    peak = 0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_full_info().pss for process in processes))
        time.sleep(0.2)
    assert command.returncode == 0
    return peak / 1e6


class TestLargerThanMemory:
    """The whole log is never in memory, not even here, so ``--sizes 200M`` needs only disk."""

    @pytest.fixture(scope="class")
    def work(self, request, tmp_path_factory):
        """A Parquet file of copies of one generated log, each with users of its own."""
        shape, size = request.param
        if size == "own":
            pytest.skip("only a generated log is copied")
        log = workloads.load(shape, f"{float(size[:-1]) / COPIES}{size[-1]}").log
        block = log.to_arrow()
        n_ids = pc.max(block["user_id"]).as_py() + 1
        file = tmp_path_factory.mktemp("parquet") / "log.parquet"
        with parquet.ParquetWriter(file, block.schema) as writer:
            for copy in range(COPIES):
                users = pc.add(block["user_id"], copy * n_ids)
                writer.write_table(block.set_column(0, "user_id", users))
        yield SimpleNamespace(shape=shape, size=size, file=file, end=format_date(log.times[-1]))
        file.unlink()

    def test_a_study_of_a_sample(self, measure, work, tmp_path):
        arguments = ["curve", work.file, "--user-sample", "0.02", "-o", tmp_path / "out"]
        job = "lkmnd curve --user-sample 0.02"
        measure.record(memory=measure(job, "lkmnd", lambda: peak_megabytes(*arguments), once=True))

    def test_minimizing(self, measure, work, tmp_path):
        kept = tmp_path / "kept.parquet"
        arguments = ["minimize", work.file, "--keep", "2y", "--as-of", work.end, "-o", kept]
        job = "lkmnd minimize --keep"
        measure.record(memory=measure(job, "lkmnd", lambda: peak_megabytes(*arguments), once=True))
        kept.unlink()

"""Reading and splitting."""

import numpy as np
import pandas as pd
import pytest
from lenskit.data import from_interactions_df
from lenskit.splitting import split_global_time

import lkmnd
from benchmarks.commands import LKMND, time_process

PANDAS_CUTOFFS = """
import sys, pandas as pd
rows = pd.read_csv(sys.argv[1], engine="pyarrow")
cuts = pd.to_datetime(rows.timestamp.quantile([0.7, 0.85]), unit="s").dt.round("D")
tune, test = (cut.timestamp() for cut in cuts)
part = (rows.timestamp >= tune).astype("int8") + (rows.timestamp >= test)
print(rows.groupby(part).agg({"rating": "size", "user_id": "nunique", "item_id": "nunique"}))
for n in (1, 2):
    train, tested = rows[part < n], rows[part == n]
    sizes = tested.user_id.value_counts().to_frame("n").assign(known=train.user_id.value_counts())
    print(sizes.fillna(0).groupby("known").n.agg(["size", "sum"]).cumsum().head())
    print(tested.item_id.isin(train.item_id.unique()).mean())
"""


@pytest.fixture(scope="session")
def csv_file(work, tmp_path_factory):
    """The log as MovieLens has it: by user, with times in seconds."""
    from pyarrow import Table, csv

    frame, file = (
        work.log.to_frame(np.argsort(work.log.user_codes)),
        tmp_path_factory.mktemp("csv") / "ratings.csv",
    )
    frame["timestamp"] = frame.timestamp.astype(np.int64) // 10**9
    csv.write_csv(Table.from_pandas(frame), file)
    yield file
    file.unlink()


@pytest.mark.parametrize("who", ["lkmnd", "pandas"])
def test_reading(measure, work, csv_file, who):
    def with_pandas():
        rows = pd.read_csv(csv_file, engine="pyarrow").sort_values(
            ["timestamp", "user_id", "item_id"]
        )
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
    found, data = (
        lkmnd.find_cutoffs(work.log, min_train=0),
        from_interactions_df(work.log.to_frame()),
    )
    if who == "lkmnd":
        measure("global split", who, lambda: lkmnd.split_global(data, found))
    else:
        measure("global split", who, lambda: split_global_time(data, [found.tune, found.test]))

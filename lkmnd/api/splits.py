"""The folder of a global split: LensKit's files, the counts and the report."""

import os
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from lkmnd.data.log import Log
from lkmnd.data.matrix import Matrix
from lkmnd.report.page import write_page
from lkmnd.report.split_page import split_page
from lkmnd.results.folder import Folder
from lkmnd.splitting.cutoffs import given_cutoffs
from lkmnd.splitting.folds import check_folds
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.splits import training_set
from lkmnd.splitting.summary import SplitSummary


def write_split(log: Log, summary: SplitSummary, path: Path, source: Path | None = None) -> None:
    """Fill a folder that is new or empty, or holds only an earlier split."""
    folds = check_folds(summary.folds(log.times, segments=1), log)
    folder = Folder(path, "cutoffs.json")
    folder.check()
    about = {"name": log.name, "description": log.describe(), "fingerprint": log.fingerprint()}
    manifest = {"data": about} | summary.to_json_data()
    with folder.locked(), folder.replacing(manifest) as target:
        origin = log.name if source is None else Path(os.path.relpath(source, path)).as_posix()
        (target / "temporal.toml").write_text(summary.to_toml(origin), "utf-8")
        counts = summary.parts[["part", "n_ratings", "n_users", "n_items"]]
        counts.to_csv(target / "parts.csv", index=False)
        summary.training_sizes.to_csv(target / "training-sizes.csv", index=False)
        for fold in folds:
            (target / fold.part).mkdir()
            train = training_set(log, fold, Length.parse("all"), fold.part)
            train.save(target / fold.part / "train")
            test = Matrix.from_log(log, fold.test_rows(log)).test_lists()
            parquet.write_table(test, target / fold.part / "test.parquet")
        write_page(split_page(summary, log.name, log.describe()), target)


def read_split(path: Path) -> SplitSummary:
    """The cutoffs and the counts that :func:`write_split` stored."""
    folder = Folder(path, "cutoffs.json")
    manifest = folder.read_manifest()
    cutoffs = given_cutoffs(folder.file("temporal.toml"))
    parts = pd.DataFrame(manifest["parts"])
    for column in parts.columns.intersection(["start", "quantile"]):
        parts[column] = pd.to_datetime(parts[column])
    return SplitSummary(
        tune=cutoffs.tune,
        test=cutoffs.test,
        min_train=cutoffs.min_train,
        unit=manifest["round"],
        parts=parts,
        tested=pd.DataFrame(manifest["tested"]),
        training_sizes=pd.read_csv(folder.file("training-sizes.csv")),
    )

"""The folder of a global split: LensKit's files, the counts and the report."""

import json
import os
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from lkmnd.data.log import Log, format_time
from lkmnd.data.matrix import Matrix
from lkmnd.report.page import write_page
from lkmnd.report.split_page import split_page
from lkmnd.results.folder import Folder
from lkmnd.splitting.census import Census
from lkmnd.splitting.cutoffs import given_cutoffs
from lkmnd.splitting.folds import check_folds
from lkmnd.splitting.lengths import Length
from lkmnd.splitting.splits import training_set


def write_split(log: Log, census: Census, path: Path, source: Path | None = None) -> None:
    """Fill a folder that is new or empty, or holds only an earlier split."""
    folder, folds = Folder(path, "cutoffs.json"), check_folds(census.folds(log.times, 1), log)
    folder.check()
    manifest = {
        "data": {"name": log.name, "description": log.describe(), "fingerprint": log.fingerprint()},
        "cutoffs": {part: format_time(time) for part, time in census.times.items()},
        "round": census.unit,
        "min_train": census.min_train,
        "parts": json.loads(census.parts.to_json(orient="records", date_format="iso")),
        "tested": census.tested.to_dict("records"),
    }
    with folder.locked(), folder.replacing(manifest) as target:
        origin = log.name if source is None else Path(os.path.relpath(source, path)).as_posix()
        (target / "temporal.toml").write_text(census.to_toml(origin), "utf-8")
        census.parts[["part", "n_ratings", "n_users", "n_items"]].to_csv(
            target / "parts.csv", index=False
        )
        census.training_sizes.to_csv(target / "training-sizes.csv", index=False)
        for fold in folds:
            (target / fold.part).mkdir()
            training_set(log, fold, Length.parse("all"), fold.part).save(
                target / fold.part / "train"
            )
            parquet.write_table(
                Matrix.from_log(log, fold.test_rows(log)).test_lists(),
                target / fold.part / "test.parquet",
            )
        write_page(split_page(census, log.name, log.describe()), target)


def read_split(path: Path) -> Census:
    """The cutoffs and the counts that :func:`write_split` stored."""
    folder = Folder(path, "cutoffs.json")
    manifest, cutoffs = folder.read_manifest(), given_cutoffs(folder.file("temporal.toml"))
    parts = pd.DataFrame(manifest["parts"])
    return Census(
        **vars(cutoffs),
        unit=manifest["round"],
        parts=parts.assign(
            **{name: pd.to_datetime(parts[name]) for name in ("start", "quantile") if name in parts}
        ),
        tested=pd.DataFrame(manifest["tested"]),
        training_sizes=pd.read_csv(folder.file("training-sizes.csv")),
    )

"""
Run what the codex shows of one data set. The pages only read what this writes.

    python -m codex.prepare RESULTS [DATA]

It writes a folder in RESULTS, named after DATA, which is the demo's ratings by default.
"""

import json
import re
from pathlib import Path

import click
import numpy as np
import pandas as pd

import lkmnd
from lkmnd.api.splits import write_split
from lkmnd.cli.options import quieten_lenskit
from lkmnd.data.demo import demo_log
from lkmnd.splitting.policies import POLICIES

FILES = Path(__file__).parents[1] / "configs" / "studies"
PAPER_DESIGN = {"segments": 11, "folds": 4, "history": "1..7,all"}
DELETING = [name for name, policy in POLICIES.items() if policy.justifies_deleting]
RATING_STUDIES = {
    "history": {"config": FILES / "larson-5.1.toml"},
    "factors": {"config": FILES / "larson-5.1-factors.toml"},
    "time-aware": {"config": FILES / "larson-5.2.toml"},
    "knn": {"config": FILES / "hybrid-knn.toml"},
}
RANKING_STUDIES = {
    "one-plus-random": {"config": FILES / "larson-5.3.toml"},
    "top-n": {"models": ["popular", "bpr", "plsa"], **PAPER_DESIGN},
}


def describe(log, folder):
    """Counts by month, by rating, and by how many rows a user or an item has."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "about.json").write_text(
        json.dumps({"name": log.name, "description": log.describe()})
    )
    frame = log.to_frame()
    months = frame.resample("MS", on="timestamp").user_id.agg(ratings="size", users="nunique")
    months.rename_axis("month").to_csv(folder / "months.csv")
    sizes = {"user": np.bincount(log.user_codes), "item": np.bincount(log.item_codes)}
    counts = {kind: pd.Series(rows, name="rows").value_counts() for kind, rows in sizes.items()}
    pd.concat(counts, names=["kind"]).sort_index().to_csv(folder / "activity.csv")
    if log.ratings is not None:
        frame.rating.value_counts().sort_index().to_csv(folder / "ratings.csv")


@click.command()
@click.argument("results", type=click.Path(path_type=Path))
@click.argument("data", required=False)
def main(results, data):
    quieten_lenskit()
    try:
        log = demo_log() if data is None else lkmnd.read_log(data)
        folder = results / re.sub(r"\W+", "-", log.name).strip("-").lower()
        rated = log.ratings is not None
        describe(log, folder / "data")
        write_split(log, lkmnd.find_cutoffs(log), folder / "cutoffs")
        policies = {"models": "bmf" if rated else "bpr", "policy": DELETING, "repeats": 2}
        studies = RANKING_STUDIES | {"policies": policies | PAPER_DESIGN}
        if rated:
            studies = RATING_STUDIES | studies
        for name, settings in studies.items():
            click.echo(f"Study: {name}")
            lkmnd.history_curve(log, output=folder / name, **settings)
        if rated:
            (folder / "similarities").mkdir(exist_ok=True)
            for name, table in lkmnd.diagnose_knn(log)._asdict().items():
                table.to_csv(folder / "similarities" / f"{name}.csv", index=False)
    except lkmnd.LkmndError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()

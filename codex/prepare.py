"""
Run what the codex shows of one data set. The pages only read what this writes.

    python -m codex.prepare RESULTS [DATA]

It writes a folder in RESULTS, named after DATA, which is the demo's ratings by default.
"""

import json
import re
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import lkmnd
from codex.replay_pages import COUNTERPARTS
from lkmnd.api.splits import write_split
from lkmnd.cli.options import quieten_lenskit
from lkmnd.data.demo import demo_log
from lkmnd.report.answers import leading
from lkmnd.splitting.policies import POLICIES

FILES = Path(__file__).parents[1] / "configs" / "studies"
PAPER_DESIGN = {"segments": 11, "folds": 4, "history": "1..7,all"}
DELETING = [name for name, policy in POLICIES.items() if policy.justifies_deleting]
RATING_STUDIES: dict[str, dict[str, Any]] = {
    "history": {"config": FILES / "larson-5.1.toml"},
    "factors": {"config": FILES / "larson-5.1-factors.toml"},
    "time-aware": {"config": FILES / "larson-5.2.toml"},
    "knn": {"config": FILES / "hybrid-knn.toml"},
}
RANKING_STUDIES: dict[str, dict[str, Any]] = {
    "one-plus-random": {"config": FILES / "larson-5.3.toml"},
    "top-n": {"models": ["popular", "bpr", "plsa"], **PAPER_DESIGN},
    "replayed": {"models": [*COUNTERPARTS.values(), *COUNTERPARTS]},
}


def describe(log: lkmnd.Log, folder: Path) -> None:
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


def run_studies(log: lkmnd.Log, folder: Path) -> None:
    """Every study that suits the log. A second run reuses their cells."""
    is_rated = log.ratings is not None
    policies = {"models": "bmf" if is_rated else "bpr", "policy": DELETING, "repeats": 2}
    studies = RANKING_STUDIES | {"policies": policies | PAPER_DESIGN}
    if is_rated:
        studies = RATING_STUDIES | studies
    results = {}
    for name, settings in studies.items():
        click.echo(f"Study: {name}")
        results[name] = lkmnd.history_curve(log, output=folder / name, **settings)

    click.echo("Study: frozen")
    best = leading(results["replayed"])[0].model
    frozen = studies["replayed"] | {"models": best, "serve": "frozen"}
    lkmnd.history_curve(log, output=folder / "frozen", **frozen)

    if is_rated:
        (folder / "similarities").mkdir(exist_ok=True)
        for name, table in lkmnd.diagnose_knn(log)._asdict().items():
            table.to_csv(folder / "similarities" / f"{name}.csv", index=False)


@click.command()
@click.argument("results", type=click.Path(path_type=Path))
@click.argument("data", required=False)
def main(results: Path, data: str | None) -> None:
    quieten_lenskit()
    try:
        log = demo_log() if data is None else lkmnd.read_log(data)
        folder = results / re.sub(r"\W+", "-", log.name).strip("-").lower()
        describe(log, folder / "data")
        write_split(log, lkmnd.find_cutoffs(log), folder / "cutoffs")
        run_studies(log, folder)
    except lkmnd.LkmndError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()

"""Which pages a data set has, and what its studies come to."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from codex import data_pages, history_pages, model_pages, replay_pages
from codex.articles import Article, load_study, need
from lkmnd.report.answers import leading
from lkmnd.report.words import task_title

PAGES: dict[str, tuple[list[str], Callable[[Path], Article]]] = {
    "The data": (["data"], data_pages.data),
    "Splitting": (["cutoffs"], data_pages.splitting),
    "Predicting ratings": (["history"], history_pages.history),
    "Classic top-N": (["top-n"], history_pages.top_n),
    "Time-aware models": (["replayed"], replay_pages.time_awareness),
    "Replay": (["replayed", "frozen"], replay_pages.replay),
    "Policies": (["policies"], history_pages.policies),
    "Hybrid KNN": (["similarities"], model_pages.knn),
}
"""Each page's name in the sidebar, the folders that it needs, and what makes it."""

_TELLING_STUDIES = (["replayed", "top-n"], ["history", "policies"])
"""For each task, the studies that can answer for it, the most lifelike first."""


def about(folder: Path) -> dict[str, str] | None:
    """A data set's name and description, from its own folder or any of its results."""
    if (folder / "data/about.json").exists():
        return dict(json.loads((folder / "data/about.json").read_text("utf-8")))
    manifests = [*folder.glob("*/study.json"), *folder.glob("*/cutoffs.json")]
    return dict(json.loads(manifests[0].read_text("utf-8"))["data"]) if manifests else None


def answer(folder: Path) -> dict[str, str]:
    """By task, how much history the most accurate model needs on one data set."""
    sentences: dict[str, str] = {}
    for names in _TELLING_STUDIES:
        stored = [folder / name for name in names if (folder / name).exists()]
        for best in leading(load_study(stored[0])) if stored else []:
            sentences.setdefault(task_title(best.task), need(best))
    return sentences


def tally(folders: list[Path]) -> str:
    """How the verdicts of all the data sets' studies fall."""
    statuses: Counter[str] = Counter()
    for folder in folders:
        for manifest in folder.glob("*/study.json"):
            answers = load_study(manifest.parent).answers
            statuses.update(answer.verdict["status"] for answer in answers)
    return (
        f"Of the {statuses.total()} curves in this codex, {statuses['saturated']} confirm a "
        f"shorter history, {statuses['not-saturated']} show that more history still helps, and "
        f"{statuses['inconclusive']} cannot settle it."
    )

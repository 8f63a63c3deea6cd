"""Each function makes one page from one data set's folder of results. None of them trains."""

import json

import pandas as pd

import lkmnd
from benchmarks import table as speed_table
from codex import figures
from lkmnd.analysis.wording import percent
from lkmnd.api.splits import read_split
from lkmnd.report import study_page as parts
from lkmnd.report.curve_figures import metric_figure
from lkmnd.report.page import Figure, Lead, Section
from lkmnd.report.split_page import split_page
from lkmnd.report.tables import labels, written


def study(folder):
    """A study whose models are named only by the settings in which they differ."""
    found = lkmnd.load_results(folder)
    names = found.summary[["model", "variant"]].drop_duplicates()
    short = {}
    for _, variants in names.groupby("model")["variant"]:
        common = set.intersection(*(set(variant.split(",")) for variant in variants))
        short |= {
            v: ",".join(s for s in v.split(",") if s not in common) or "default" for v in variants
        }
    for table in (found.summary, found.user_metrics, found.curves, found.verdicts):
        table["variant"] = table["variant"].astype(str).map(short)
    return found


def data(folder):
    months = pd.read_csv(folder / "data/months.csv", parse_dates=["month"])
    activity = pd.read_csv(folder / "data/activity.csv")
    busiest = months.loc[months.ratings.idxmax()]
    medians = {
        kind: rows["rows"].repeat(rows["count"]).median() for kind, rows in activity.groupby("kind")
    }
    text = (
        f"The busiest month is {busiest.month:%B %Y}, with {busiest.ratings:,} ratings by "
        f"{busiest.users:,} users."
    )
    yield Section(
        "Over time", [text, Figure("months", figures.months_figure(months), "Activity by month.")]
    )
    text = (
        f"The median user has {medians['user']:,.0f} ratings, "
        f"and the median item {medians['item']:,.0f}."
    )
    yield Section(
        "Users and items",
        [
            text,
            Figure(
                "activity",
                figures.activity_figure(activity),
                "Ratings for each user and each item.",
            ),
        ],
    )
    if (folder / "data/ratings.csv").exists():
        ratings = pd.read_csv(folder / "data/ratings.csv")
        mean = (ratings.rating * ratings["count"]).sum() / ratings["count"].sum()
        text = (
            f"The mean is {mean:.2f}, and the most frequent rating "
            f"{ratings.rating[ratings['count'].idxmax()]:g}."
        )
        yield Section(
            "Ratings",
            [
                text,
                Figure(
                    "ratings", figures.ratings_figure(ratings), "How often each rating is given."
                ),
            ],
        )


def splitting(folder):
    yield from split_page(read_split(folder / "cutoffs"), "", "").sections


def history(folder):
    found = study(folder / "history")
    intro = "The experiment of figure 3 in Larson et al. (2017), with a verdict for each curve."
    yield Section(
        "Error and training time",
        [intro, *parts.leads(found), parts.main_figure(found), *parts.training_time(found)],
    )
    yield Section("Returning and new users", parts.populations(found))
    if (folder / "factors").exists():
        found = study(folder / "factors")
        levels = found.verdicts.query("population == 'headline'")
        listed = "; ".join(
            f"{label} at {length}"
            for label, length in zip(labels(levels), levels.estimated_history, strict=True)
        )
        figure = Figure(
            "factors",
            metric_figure(found, ["RMSE", "MAE"]),
            "Error for each number of factors, as in the paper's figure 4.",
        )
        yield Section(
            "The number of factors",
            [Lead(f"The history that each is estimated to need, in segments: {listed}."), figure],
        )
    if (folder / "time-aware").exists():
        found = study(folder / "time-aware")
        yield Section("A time-aware model", [*parts.leads(found), parts.main_figure(found)])


def top_n(folder):
    found = study(folder / "top-n")
    intro = "Every item is ranked, and a list leaves out only the history that is kept."
    yield Section("The whole catalogue", [intro, *parts.leads(found), parts.main_figure(found)])
    yield Section("Which model needs the least data", parts.ranking(found))
    if (folder / "one-plus-random").exists():
        found = study(folder / "one-plus-random")
        names = [name for name in found.curves.metric.unique() if name.startswith("OnePlusRandom")]
        intro = (
            "The protocol of Larson et al. (2017): each relevant item against 1,000 that the "
            "user never rated."
        )
        figure = Figure(
            "sampled",
            metric_figure(found, names),
            "The exact expected values, as in the paper's figure 4.",
        )
        yield Section("One-plus-random", [intro, *parts.leads(found), figure])


def policies(folder):
    found = study(folder / "policies")
    yield Section("What to keep", [*parts.leads(found), *parts.policies(found)])
    yield Section("Which policy needs the least data", parts.ranking(found)[:-1])
    yield Section("Who pays", parts.burden(found))


def knn(folder):
    errors = pd.read_csv(folder / "similarities/errors.csv")
    structure = pd.read_csv(folder / "similarities/structure.csv")
    best = errors.query("users == 'all'").sort_values("MAE").drop_duplicates("similarity")
    first = best.iloc[0]
    last = best.iloc[-1]
    lead = Lead(
        f"{first.similarity} has the lowest MAE, {first.MAE:.4f} with {first.max_nbrs} "
        f"neighbours. That is {percent(1 - first.MAE / last.MAE)} below the best that "
        f"{last.similarity} reaches."
    )
    figure = Figure(
        "neighbours", figures.neighbours_figure(errors), "Error on a random fifth of the ratings."
    )
    yield Section("Error against neighbours", [lead, figure])

    ordered = structure.sort_values("hubness").similarity.tolist()
    text = (
        "Hubness is the skew of how often an item is among another's nearest. Concentration "
        "nears 1 when the nearest items cannot be told apart."
    )
    table = structure[["similarity"]].assign(
        **{name: written(structure[name], ".2f") for name in ("hubness", "concentration")}
    )
    yield Section(
        "Hubness",
        [Lead(f"{ordered[0]} has the least hubness, and {ordered[-1]} the most."), text, table],
    )

    rows = errors.query("users != 'all' and max_nbrs == @first.max_nbrs").sort_values(
        "users", kind="stable"
    )
    table = rows[["users", "similarity"]].assign(
        ratings=written(rows.n, ","), MAE=written(rows.MAE, ".4f"), RMSE=written(rows.RMSE, ".4f")
    )
    winners = rows.loc[rows.groupby("users").MAE.idxmin()]
    leads = [
        Lead(f"For {row.users} users, {row.similarity} has the lowest MAE.")
        for row in winners.itertuples()
    ]
    yield Section(
        "Cold users",
        [*leads, f"With {first.max_nbrs} neighbours. A cold user has few training ratings.", table],
    )

    if (folder / "knn").exists():
        yield Section(
            "Against model-based methods",
            ["On temporal folds.", *parts.ranking(study(folder / "knn"))],
        )


def speed(file):
    entries = speed_table.read_entries(file)
    ratios = speed_table.ratios(entries)
    ahead = (
        f"lkmnd is faster than every peer in {(ratios.ratio > 1).sum()} of {len(ratios)} "
        f"comparisons, and {ratios.ratio.median():.1f} times as fast at the median."
    )
    figure = Figure(
        "speed",
        figures.speed_figure(ratios),
        "Each point is one job on one log. Logs named after a shape are generated.",
    )
    yield Section("Against the peers", [Lead(ahead), speed_table.machine(file), figure])
    yield Section("All timings", [speed_table.comparison(entries)[["Job", "Data", "Time", "MB"]]])


def about(folder):
    """A data set's name and description, from its own folder or any of its results."""
    if (folder / "data/about.json").exists():
        return json.loads((folder / "data/about.json").read_text())
    manifests = [*folder.glob("*/study.json"), *folder.glob("*/cutoffs.json")]
    return json.loads(manifests[0].read_text("utf-8"))["data"] if manifests else None


PAGES = {
    "Data description": ("data", data),
    "Data splitting": ("cutoffs", splitting),
    "History length": ("history", history),
    "Top-N": ("top-n", top_n),
    "Policies": ("policies", policies),
    "Hybrid KNN": ("similarities", knn),
}
"""Each page's title, the folder that it needs, and what makes its sections."""

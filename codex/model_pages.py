"""The pages on the hybrid similarity, and on speed."""

from pathlib import Path

import pandas as pd

from benchmarks import table as speed_table
from codex import figures
from codex.articles import Article, load_study
from lkmnd.analysis.wording import percent
from lkmnd.report import words
from lkmnd.report.answers import by_accuracy
from lkmnd.report.elements import Figure, Lead, Section, Table
from lkmnd.report.plain_text import written
from lkmnd.report.tables import text_table


def knn(folder: Path) -> Article:
    errors = pd.read_csv(folder / "similarities/errors.csv")
    structure = pd.read_csv(folder / "similarities/structure.csv")
    best = errors.query("users == 'all'").sort_values("MAE").drop_duplicates("similarity")
    first = best.iloc[0]
    last = best.iloc[-1]
    figure = Figure("neighbours", figures.neighbours_figure(errors), "Lower is better.")
    sections = [
        Section("Error against neighbours", [figure]),
        _hubness(structure),
        _cold_users(errors[errors["max_nbrs"] == first["max_nbrs"]]),
    ]
    if (folder / "knn").exists():
        sections.append(_against_other_models(folder / "knn"))
    return Article(
        question="Which similarity between items predicts ratings best?",
        answer=(
            f"The lowest MAE is that of {first['similarity']}: {first['MAE']:.4f}, with "
            f"{first['max_nbrs']} neighbours. That is {percent(1 - first['MAE'] / last['MAE'])} "
            f"below the best that {last['similarity']} reaches."
        ),
        method=[
            "The hybrid similarity of Wang, Yih and Ventresca (2020) joins how alike two items' "
            "ratings are with how much their raters overlap. Each similarity predicts a random "
            "fifth of the ratings from the rest, with more and more neighbours."
        ],
        sections=sections,
    )


def speed(file: Path) -> Article:
    entries = speed_table.read_entries(file)
    ratios = speed_table.ratios(entries)
    peers = {name for names in ratios["peer"] for name in names.split(" and ")}
    caption = "Each point is one job on one log. Logs that are named after a shape are generated."
    timings = speed_table.comparison(entries)
    return Article(
        question="How fast is lkmnd, beside other tools for the same jobs?",
        answer=(
            f"lkmnd is faster than the fastest peer in {(ratios['ratio'] > 1).sum()} of "
            f"{len(ratios)} comparisons, and {ratios['ratio'].median():.1f} times as fast at the "
            f"median. Those peers are {words.listed(sorted(peers, key=str.lower))}."
        ),
        method=[
            "Each job is timed for lkmnd and for its peers on the same log and machine, with "
            f"compiled code cached. {speed_table.machine(file)}"
        ],
        sections=[
            Section("Against the peers", [Figure("speed", figures.speed_figure(ratios), caption)]),
            Section(
                "All timings", [Table(timings, "† marks a time scaled from a part of the job.")]
            ),
        ],
    )


def _hubness(structure: pd.DataFrame) -> Section:
    ordered = structure.sort_values("hubness")["similarity"].tolist()
    caption = (
        "Hubness is the skew of how often an item is among another's nearest. Concentration "
        "nears 1 when the nearest items cannot be told apart."
    )
    table = structure[["similarity"]].assign(
        hubness=written(structure["hubness"], ".2f"),
        concentration=written(structure["concentration"], ".2f"),
    )
    lead = Lead(f"Hubness is least for {ordered[0]}, and most for {ordered[-1]}.")
    return Section("Are a few items everyone's neighbours?", [lead, Table(table, caption)])


def _cold_users(errors: pd.DataFrame) -> Section:
    rows = errors.query("users != 'all'").sort_values("users", kind="stable")
    table = rows[["users", "similarity"]].assign(
        ratings=written(rows["n"], ","),
        MAE=written(rows["MAE"], ".4f"),
        RMSE=written(rows["RMSE"], ".4f"),
    )
    winners = rows.loc[rows.groupby("users")["MAE"].idxmin()]
    text = " ".join(
        f"For {row.users} users, {row.similarity} has the lowest MAE."
        for row in winners.itertuples()
    )
    caption = f"With {errors['max_nbrs'].iloc[0]} neighbours. A cold user has few training ratings."
    return Section("Does it hold for cold users?", [Lead(text), Table(table, caption)])


def _against_other_models(folder: Path) -> Section:
    (ranked,) = by_accuracy(load_study(folder).answers).values()
    metric = ranked[0].metric.name
    rows = [{"Model": answer.model, metric: words.score(answer.best_value)} for answer in ranked]
    lead = Lead(f"On later ratings, not random ones, {ranked[0].model} has the lowest {metric}.")
    table = Table(text_table(rows), "Each model at its best length of history.")
    return Section("Does it beat factor models?", [lead, table])

"""The pages on a log itself, and on where to cut it."""

from pathlib import Path

import pandas as pd

from codex import figures
from codex.articles import Article
from lkmnd.api.splits import read_split
from lkmnd.report.elements import Figure, Lead, Section
from lkmnd.report.split_page import split_page


def data(folder: Path) -> Article:
    months = pd.read_csv(folder / "data/months.csv", parse_dates=["month"])
    activity = pd.read_csv(folder / "data/activity.csv")
    medians = {
        kind: rows["rows"].repeat(rows["count"]).median() for kind, rows in activity.groupby("kind")
    }
    busiest = months.loc[months["ratings"].idxmax()]
    peak = (
        f"The busiest month is {busiest['month']:%B %Y}, with {busiest['ratings']:,} rows by "
        f"{busiest['users']:,} users."
    )
    by_month = Figure("months", figures.months_figure(months), "Activity by month.")
    sizes = Figure("activity", figures.activity_figure(activity), "Rows for each user and item.")
    sections = [Section("Over time", [peak, by_month]), Section("Users and items", [sizes])]
    if (folder / "data/ratings.csv").exists():
        sections.append(_ratings(pd.read_csv(folder / "data/ratings.csv")))
    return Article(
        question="How much is there to learn from?",
        answer=(
            f"The median month has {months['ratings'].median():,.0f} rows by "
            f"{months['users'].median():,.0f} users. The median user has {medians['user']:,.0f} "
            f"rows, and the median item {medians['item']:,.0f}."
        ),
        method=[
            "The rows are counted by month, by user and by item. The active users of a month "
            "matter most here: a test period can use only them, and a length of history is "
            "confirmed only on about a hundred users who return."
        ],
        sections=sections,
    )


def splitting(folder: Path) -> Article:
    parts, tested = split_page(read_split(folder / "cutoffs"), "", "").sections
    leads = [element for element in parts.elements if isinstance(element, Lead)]
    others = [element for element in parts.elements if not isinstance(element, Lead)]
    return Article(
        question="Where should the log be cut for training and testing?",
        answer=leads[0].text,
        method=[
            "A model must be tested on rows that are later than all it was trained on. So the log "
            "is cut at two dates, near the quantiles that leave 70%, 15% and 15% of the rows. "
            "Each is rounded to the coarsest unit of the calendar that keeps those shares."
        ],
        sections=[Section(parts.title, others), tested],
    )


def _ratings(ratings: pd.DataFrame) -> Section:
    mean = (ratings["rating"] * ratings["count"]).sum() / ratings["count"].sum()
    mode = ratings["rating"][ratings["count"].idxmax()]
    text = f"The mean is {mean:.2f}, and the most frequent rating {mode:g}."
    figure = Figure("ratings", figures.ratings_figure(ratings), "How often each rating is given.")
    return Section("Ratings", [text, figure])

"""The page on a global split."""

import plotnine as pn

from lkmnd.data.log import format_time
from lkmnd.report import style
from lkmnd.report.elements import Element, Figure, Lead, Page, Section, Table
from lkmnd.report.split_tables import part_table, tested_table
from lkmnd.splitting.summary import SplitSummary


def training_size_figure(summary: SplitSummary, column: str) -> pn.ggplot:
    """The users left (``n_users``) or lost (``users_lost``) by the training ratings required."""
    rows = summary.training_sizes.assign(part=style.literal(summary.training_sizes["part"]))
    lost = column == "users_lost"
    return (
        pn.ggplot(
            rows if lost else rows.query("min_train > 0"),
            pn.aes("min_train", column, color="part", linetype="part"),
        )
        + pn.geom_step(size=0.8)
        + style.keyed(rows["part"], "color", "linetype")
        + pn.scale_y_continuous(labels=style.percents if lost else style.numbers, limits=(0, None))
        + pn.labs(x="Training ratings required", y="Users lost" if lost else "Users left")
        + style.theme(3)
    )


def split_page(summary: SplitSummary, name: str, description: str) -> Page:
    """The cutoffs, the parts, and who can be tested."""
    starts = ", and ".join(
        f"{part} from {format_time(time)}" for part, time in summary.times.items()
    )
    shares = " / ".join(f"{share:.1%}" for share in summary.parts["share"])
    rounding = (
        ""
        if summary.unit == "none"
        else f" The quantiles are rounded to the nearest {summary.unit}."
    )
    last = summary.tested.iloc[-1]
    parts: list[Element] = [
        Lead(f"Train on the oldest ratings, {starts}. The parts hold {shares} of the ratings."),
        f"Times are UTC, and a part starts at its cutoff.{rounding}",
        Table(part_table(summary)),
    ]
    tested: list[Element] = [
        f"Requiring {summary.min_train} or more training ratings leaves {last['n_users']:,} test "
        f"users with {last['n_ratings']:,} ratings, and loses {last['users_lost']:.0%} of the "
        "test users. A cold user or item has no training rating. The test split trains on all "
        "earlier parts.",
        Table(tested_table(summary)),
        Figure(
            "users-by-training-size",
            training_size_figure(summary, "n_users"),
            "Users who have at least so many training ratings.",
        ),
        Figure(
            "users-lost",
            training_size_figure(summary, "users_lost"),
            "The share of each part's users who have fewer.",
        ),
    ]
    sections = [Section("The parts", parts), Section("Who can be tested", tested)]
    return Page(f"Splitting {name}", description, opening=[], sections=sections)

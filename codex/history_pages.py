"""The pages that repeat the experiments of Larson et al. (2017), and the one on policies."""

from pathlib import Path

from codex.articles import Article, colour_order, curves, findings, leading_costs, load_study, needs
from lkmnd.analysis.wording import in_words
from lkmnd.report import details, words
from lkmnd.report.answers import Answer, leading
from lkmnd.report.elements import Figure, Section
from lkmnd.report.figures import time_figure

_SEGMENTS = (
    "As in Larson et al. (2017), the log is cut into segments of equally many rows. Each of the "
    "newest is predicted from the one before it, then from the two before it, and so on."
)


def history(folder: Path) -> Article:
    result = load_study(folder / "history")
    caption = "Error against history, as in the paper's figure 3."
    seconds = time_figure(result, names=colour_order(result))
    sections = [
        Section("Error", [curves(result, "history", caption), *leading_costs(result)]),
        Section("Training time", [Figure("time", seconds, "The mean time of one training.")]),
    ]
    if (folder / "factors").exists():
        factors = load_study(folder / "factors")
        estimates = [
            f"{answer.model} with {answer.panel.amount(answer.verdict['estimated_history'])}"
            for answer in factors.answers
        ]
        text = f"By the estimates, these are within the tolerance: {words.listed(estimates)}."
        figure = curves(factors, "factors", "Each number of factors, as in the paper's figure 4.")
        sections.append(Section("Do more factors need more history?", [text, figure]))
    if (folder / "time-aware").exists():
        biases = load_study(folder / "time-aware")
        figure = curves(biases, "biases", "Biases that drift, as in the paper's figure 4.")
        sections.append(Section("Do biases that drift need more?", [needs(biases), figure]))
    return Article(
        question="How much history does predicting ratings need?",
        answer=needs(result),
        method=[
            f"{_SEGMENTS} The models have the paper's settings.",
            "Each length is compared with every longer one, user by user, and its cost gets an "
            "upper bound. A design that stops short of all history, as the paper's does, can "
            "confirm no length for deleting.",
        ],
        sections=sections,
    )


def top_n(folder: Path) -> Article:
    result = load_study(folder / "top-n")
    figure = curves(result, "top-n", "Accuracy for all users, against history.")
    sections = [Section("The whole catalogue", [figure, *findings(result)])]
    if (folder / "one-plus-random").exists():
        sampled = load_study(folder / "one-plus-random")
        text = (
            "The paper ranks each relevant item against 1,000 that the user never rated. That "
            "reads the user's whole past, so it is no ground for deleting."
        )
        figure = curves(sampled, "sampled", "The exact expected recall, as in its figure 4.")
        sections.append(Section("The paper's protocol", [text, needs(sampled), figure]))
    return Article(
        question="How much history do classic top-N models need?",
        answer=needs(result),
        method=[
            _SEGMENTS,
            result.study.get("design", ""),
        ],
        sections=sections,
    )


def policies(folder: Path) -> Article:
    result = load_study(folder / "policies")
    (first, *_) = leading(result)
    rivals = [answer for answer in result.answers if answer.model == first.model]
    return Article(
        question="If less is kept, which rows should they be?",
        answer=_policy_costs(rivals),
        method=[
            f"{_SEGMENTS} Each policy then chooses its own rows, given that period.",
            "If the recent rows do no better than as many random ones, it is the amount of data "
            "that counts. If they do, old rows are stale, or belong to users who have left.",
        ],
        sections=[
            Section("The policies", [*details.policies(result), *findings(result)]),
            Section("Who pays", details.who_pays(result)),
        ],
    )


def _policy_costs(answers: list[Answer]) -> str:
    """What each policy costs and deletes at the shortest length that all of them have."""
    shared = [n for n in answers[0].panel.lengths if all(n in a.panel.lengths for a in answers)]
    length = shared[0]
    parts = []
    for answer in sorted(answers, key=lambda answer: answer.curve()["cost"][length]):
        part = f"{answer.policy} ({words.cost(answer.curve()['cost'][length])}"
        if length in answer.deletions.index:
            counts = answer.deletions.loc[length]
            part += f", deleting {words.share(counts['rows_deleted'], counts['rows'])} of the rows"
        parts.append(f"{part})")
    text = f"At {in_words(length)}, the cost for {answers[0].model} is least under {parts[0]}."
    return f"{text} Then come {words.listed(parts[1:])}." if parts[1:] else text

"""How a study was done, and the page that goes on record."""

import json
from collections.abc import Iterable
from typing import Any

from lkmnd.analysis.wording import date_range, in_words, percent
from lkmnd.evaluation.tasks import RANKING
from lkmnd.report import cards, figures, words
from lkmnd.report.answers import Answer, ReportedStudy, leading, under_main_policy
from lkmnd.report.elements import Code, Element, Fields, Figure, Folded, Heading, Links, Table
from lkmnd.report.tables import settings_table, text_table

_METHOD = (
    "Every length of history took the same tests, and was compared with every longer one, user by "
    "user. The upper bound of a cost allows for other users and for other test periods, and covers "
    "the end of the log if the cost is rising. The chance of confirming any length wrongly is "
    "shared among them all."
)
_OFFLINE = (
    "This is offline evidence from one log. It says how well later behaviour was predicted, not "
    "how people would respond to other recommendations, and it holds for these models only."
)
_FILES = {
    "decision.json": "The rules that are confirmed, for lkmnd minimize.",
    "verdicts.csv": "The finding for each model. A confirmed one has the status saturated.",
    "curves.csv": "Accuracy and cost for each model, length, kind of user and metric.",
    "deletions.csv": "The rows and people that each rule deletes.",
    "who-pays.csv": "The cost by the number of rows that a user had.",
    "uses.csv": "Which use needs the history.",
    "causes.csv": "Why a curve flattens.",
    "model-ranking.csv": "The models by the training rows that each needs to near the best.",
    "frontier.csv": "Accuracy against training rows and training time.",
    "run-summary.csv": "Each training and test.",
    "study.json": "Every setting.",
}


def evidence(result: ReportedStudy) -> list[Element]:
    """The design, the method, what the tests were made of, and every setting."""
    study = result.study
    elements: list[Element] = [study["design"]] if study.get("design") else []
    elements += [f"Note: {note}." for note in study["notes"]]
    elements.append(f"{_METHOD} {_OFFLINE}" if result.has_costs else _OFFLINE)
    elements += map(_test_sentence, leading(result))
    elements += _fallback(result)

    caption = "The mean time of one training. Both axes are logarithmic."
    elements.append(Figure("training-time", figures.time_figure(result), caption))

    versions = ", ".join(f"{name} {number}" for name, number in study["versions"].items())
    settings: list[Element] = [
        f"Read as {study['data']['description']}.",
        Table(settings_table(_settings(result))),
        f"Versions: {versions}.",
    ]
    configurations = json.dumps(study["study"]["models"], indent=2, ensure_ascii=False)
    return [
        *elements,
        Folded("The settings", settings),
        Folded("The models' configurations", [Code(configurations)]),
    ]


def files(names: Iterable[str]) -> list[Element]:
    """Links to those of the folder's tables that are there."""
    present = {*names, "study.json"}
    return [Links({name: content for name, content in _FILES.items() if name in present})]


def record(result: ReportedStudy) -> list[Element]:
    """All that someone needs who signs the decision, or reads it a year later."""
    criteria = result.criteria
    decision = result.decision
    study = {
        "Date": decision["date"] or "",
        "Data": f"{result.study['data']['name']}: {outline(result)}",
        "Tolerance": (
            f"{percent(criteria.tolerance)} of the accuracy, "
            f"with {percent(criteria.confidence)} confidence"
        ),
    }
    elements = [*cards.interruption(result), Fields(study), *cards.failures(result)]
    for answer in leading(result):
        elements += [Heading(words.task_title(answer.task)), Fields(_recorded(answer))]
    review = decision["review_by"]
    if review < (decision["date"] or ""):
        review += ". That has passed, since the log is old: study a recent one."
    signing = {
        "Limits": f"{_OFFLINE} It does not establish compliance with any law.",
        "Review by": review,
        "Purpose of the data": "",
        "Approved by": "",
        "Date and signature": "",
    }
    return [*elements, Heading("Approval"), Fields(signing)]


def outline(result: ReportedStudy) -> str:
    """The size and the dates of what was studied."""
    data = result.study["data"]
    dates = date_range(result.summary["train_start"].min(), result.summary["test_end"].max())
    text = f"{data['rows']:,} rows of {data['users']:,} users were studied, from {dates}."
    whole = result.deletions["rows"].max()
    if whole > data["rows"]:
        people = result.deletions["people"].max()
        text += f" Deleting is counted over the whole log: {whole:,} rows of {people:,} people."
    return text


def _recorded(answer: Answer) -> dict[str, str]:
    panel = answer.panel
    fields = {
        "Decision": f"{cards.title(answer)}. {' '.join(cards.reasons(answer))}",
        "Model": answer.model,
    }
    facts = [f"{fact.name}: {fact.value} ({fact.detail})." for fact in cards.facts(answer)]
    if answer.choice is not None:
        fields["Effect"] = " ".join(facts)
    elif facts:
        fields["Nearest alternative"] = f"Keeping {answer.rule(answer.length)}. {' '.join(facts)}"

    dates = date_range(panel.periods["test_start"].min(), panel.periods["test_end"].max())
    count = len(panel.periods)
    fields["Tested dates"] = f"{dates}, in {count} test period{'s' * (count > 1)}"

    tried = [f"{in_words(length)} ({answer.finding(length)})" for length in panel.lengths[:-1]]
    text = f"Lengths: {words.listed([*tried, in_words(panel.reference)])}."
    rivals = [other for other in answer.result.answers if other.task == answer.task]
    models = list(dict.fromkeys(other.model for other in rivals))
    policies = list(dict.fromkeys(other.policy for other in rivals))
    text += f" Models: {words.listed(models)}."
    if len(policies) > 1:
        text += f" Policies: {words.listed(policies)}."
    fields["Alternatives tried"] = text
    if cards.limits(answer):
        fields["Remarks"] = " ".join(cards.limits(answer))
    return fields


def _test_sentence(answer: Answer) -> str:
    """Whose tests they were, and how many of them no list could have got right."""
    panel = answer.panel
    returning = words.share(panel.n_test[panel.members("returning")].sum(), panel.n_test.sum())
    text = f"Returning users account for {returning} of the {panel.task.target_noun}."
    cells = panel.cells
    if "unlisted_share" in cells and cells["unlisted_share"].any():
        tests = cells["test_ratings"]
        unlisted = words.share((cells["unlisted_share"] * tests).sum(), tests.sum())
        text += f" Of all relevant items, {unlisted} could not be listed, and count as misses."
    return text


def _fallback(result: ReportedStudy) -> list[Element]:
    """The share of the returning users' tests that the fallback scored, by model and length."""
    rows = []
    for answer in under_main_policy(result):
        panel = answer.panel
        returning = panel.members("returning")
        lengths = [length for length in panel.lengths if length not in panel.untested]
        shares = {in_words(length): panel.fallback_share(length, returning) for length in lengths}
        if any(shares.values()):
            cells = {length: words.share(share, 1) for length, share in shares.items()}
            rows.append({"Model": answer.model} | cells)
    if not rows:
        return []
    caption = "The share of the returning users' tests that the fallback scored, not the model."
    return [Table(text_table(rows), caption, colours=figures.model_colours(result))]


def _settings(result: ReportedStudy) -> dict[str, Any]:
    """The settings that had a part in the study."""
    unused = ["models"]
    if result.study["study"].get("test_period"):
        unused.append("segments")
    if not any(panel.task.ability is RANKING for panel in result.panels):
        unused += ["exclude_seen", "list_length", "candidates"]
    settings = {
        name: value
        for name, value in result.study["study"].items()
        if name not in unused and value not in (None, [])
    }
    return settings | {"data fingerprint": result.study["data"]["fingerprint"]}

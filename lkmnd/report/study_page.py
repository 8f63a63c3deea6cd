"""A study's report, from the decision down to the evidence. Every number in it is computed."""

from collections.abc import Iterable

from lkmnd.analysis.cautions import cautions
from lkmnd.analysis.wording import percent
from lkmnd.report import cards, details, evidence, figures, words
from lkmnd.report.answers import (
    Answer,
    ReportedStudy,
    by_accuracy,
    leading,
    main_policy,
    under_main_policy,
)
from lkmnd.report.elements import (
    Card,
    Definitions,
    Element,
    Figure,
    Folded,
    Heading,
    Lead,
    Page,
    Section,
    Table,
)
from lkmnd.report.tables import MODELS_CAPTION, labels, length_table, model_table
from lkmnd.report.terms import with_terms
from lkmnd.splitting.policies import RECENT

_WHERE_TO_RUN = "run it in the folder of this report."
_HOW_TO_MINIMIZE = (
    "DATA is the log, and OUT the copy. Later runs leave out --as-of, and count back from that day."
)


def study_page(result: ReportedStudy, files: Iterable[str] = ()) -> Page:
    """The whole report, without the sections that the study has nothing for."""
    title = f"How much history to keep: {result.study['data']['name']}"
    subtitle = evidence.outline(result)
    ending = [
        Section("The evidence", evidence.evidence(result)),
        Section("Tables", evidence.files(files)),
    ]
    if not result.has_costs:
        sections = [Section("Accuracy against history", [main_figure(result)]), *ending]
        return with_terms(Page(title, subtitle, opening(result), sections))

    sections = [
        Section("What each period costs", lengths(result)),
        Section("Accuracy against history", [main_figure(result), *models(result)]),
        Section("The worst test period", details.worst_period(result)),
        Section("Who pays", details.who_pays(result)),
        Section("Which use needs the history", details.uses(result)),
        Section("Repeats and new items", details.targets(result)),
        Section("The policies", details.policies(result)),
        *ending,
        Section("For the record", evidence.record(result), own_page=True),
    ]
    sections = [section for section in sections if section.elements]
    if result.decision["date"]:
        subtitle = f"Study of {result.decision['date']}. {subtitle}"
    return with_terms(Page(title, subtitle, opening(result), sections))


def opening(result: ReportedStudy) -> list[Element]:
    """The decisions or, if the verdicts are still those of format 1, their headlines."""
    if not result.has_costs:
        return [*map(Lead, result.headlines), *cards.failures(result)]
    elements = cards.opening(result, cards.Paths())
    with_commands = [
        element for element in elements if isinstance(element, Card) and element.command
    ]
    if any(card.deletes for card in with_commands):
        return [*elements, Definitions({"The command": f"{_WHERE_TO_RUN} {_HOW_TO_MINIMIZE}"})]
    return [*elements, Definitions({"The command": _WHERE_TO_RUN})] if with_commands else elements


def main_figure(result: ReportedStudy) -> Figure:
    """All models on one axis."""
    caption = "Accuracy for all users, against the history that is kept, on a logarithmic axis."
    if main_policy(result) != RECENT.name:
        caption += f" The policy is {main_policy(result)}."
    if len(under_main_policy(result)) > figures.MAX_MODELS:
        caption += f" Figures show the first {figures.MAX_MODELS} models."
    return Figure("history", figures.history_figure(result), caption)


def lengths(result: ReportedStudy) -> list[Element]:
    """For the most accurate model of each task, every length that was tried."""
    elements: list[Element] = []
    for answer in leading(result):
        elements += [
            Heading(f"{words.task_title(answer.task)} with {answer.model}"),
            _lengths(answer),
        ]
    return elements


def models(result: ReportedStudy) -> list[Element]:
    """For each task, the finding for every model and policy."""
    if len(result.answers) == len(leading(result)):
        return []
    elements: list[Element] = []
    for task, ranked in by_accuracy(result.answers).items():
        order = list(dict.fromkeys(answer.model for answer in ranked))
        answers = sorted(
            (answer for answer in result.answers if answer.task == task),
            key=lambda answer: order.index(answer.model),
        )
        elements += [
            Heading(words.task_title(task)),
            Table(model_table(answers), MODELS_CAPTION, colours=figures.model_colours(result)),
            *_cautions(answers),
            *_least_history(result, task),
        ]
        for answer in answers:
            if answer not in leading(result):
                card = cards.card(answer, cards.Paths())
                elements.append(Folded(f"In full: {_name(answer)}", [card, _lengths(answer)]))
    return elements


def _lengths(answer: Answer) -> Table:
    marked = [answer.panel.lengths.index(answer.length)] if answer.length else []
    return Table(length_table(answer), marked=marked)


def _name(answer: Answer) -> str:
    if answer.policy == RECENT.name:
        return answer.model
    return f"{answer.model} under {answer.policy}"


def _cautions(answers: list[Answer]) -> list[Element]:
    return [
        f"Caution for {_name(answer)}: {caution}."
        for answer in answers
        for caution in cautions(answer.panel, answer.length)
    ]


def _least_history(result: ReportedStudy, task: str) -> list[Element]:
    """The model that comes near the best with the shortest history, if that is not all of it."""
    answers = {answer.model: answer for answer in under_main_policy(result) if answer.task == task}
    ranking = result.model_ranking.dropna(subset="rank")
    ranking = ranking[(ranking["task"] == task) & (ranking["policy"] == main_policy(result))]
    if len(answers) < 2 or ranking.empty or ranking["data_share"].iloc[0] >= 1:
        return []
    answer = answers[labels(ranking)[0]]
    return [
        f"To come within {percent(result.criteria.tolerance)} of the best {answer.metric.name} of "
        f"any model, {answer.model} seems to need least: {answer.rule(ranking['history'].iloc[0])}."
        " That is an estimate, and no ground for deleting."
    ]

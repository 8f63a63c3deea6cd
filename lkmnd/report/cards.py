"""The decision for one model, in plain words. The report and the terminal both show it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isfinite
from pathlib import Path

from lkmnd.analysis.cautions import cautions
from lkmnd.analysis.sentences import remarks
from lkmnd.analysis.wording import in_words, people, percent, rough_span
from lkmnd.report import words
from lkmnd.report.answers import Answer, ReportedStudy, by_accuracy, leading, under_main_policy
from lkmnd.report.elements import Card, Element, Fact, Lead
from lkmnd.results.tables import series_label
from lkmnd.splitting.policies import RECENT, Random


@dataclass(frozen=True)
class Paths:
    """What a command names. A page that may be passed on names no path of this machine."""

    folder: Path = Path()
    data: tuple[str, ...] = ("DATA",)


def opening(result: ReportedStudy, paths: Paths) -> list[Element]:
    """A decision for each task, and what a reader must know before acting on one."""
    answers = leading(result)
    elements: list[Element] = [*interruption(result), *(card(answer, paths) for answer in answers)]
    if len(answers) > 1 and any(answer.choice for answer in answers):
        elements.append("If the log serves more than one of these tasks, keep all that any needs.")
    return [*elements, *failures(result)]


def failures(result: ReportedStudy) -> list[Element]:
    """The models that failed."""
    return [
        Lead(f"{series_label(model['model'], model['variant'])} has no verdict: {model['error']}")
        for model in result.study["study"]["models"]
        if "error" in model
    ]


def card(answer: Answer, paths: Paths) -> Card:
    """What to keep, what that costs and deletes, and what to do next."""
    shown = Card(
        about=_about(answer),
        title=title(answer),
        deletes=answer.choice is not None,
        reasons=reasons(answer),
        facts=facts(answer),
        remarks=limits(answer),
    )
    if answer.choice is not None:
        step = "write a copy of the log without those rows. The log itself is not changed."
        return replace(shown, next_step=step, command=_minimize_command(answer, paths))

    shown = replace(shown, facts_title=f"If you kept only {answer.rule(answer.length or 'all')}:")
    if "partial" in answer.result.study:
        return replace(shown, next_step="run the same study again; it resumes where it stopped.")
    tolerance = answer.verdict["confirmed_tolerance"]
    if isfinite(tolerance):
        step = (
            f"if a cost of up to {percent(tolerance)} is acceptable, a shorter history is "
            "confirmed already. This judges the results again, without training."
        )
        command = shlex.join(
            ["lkmnd", "report", str(paths.folder), "--tolerance", f"{tolerance:g}"]
        )
        return replace(shown, next_step=step, command=command)
    return shown


def title(answer: Answer) -> str:
    """The decision."""
    if answer.choice is not None:
        return f"Keep {answer.rule(answer.length)}"
    if answer.verdict["status"] == "not-saturated":
        return "Keep everything: more history still helps"
    return "Keep everything for now"


def reasons(answer: Answer) -> list[str]:
    """Why that is the decision and, if the study cannot tell, what would settle it."""
    verdict = answer.verdict
    limit = f"the tolerance, {percent(verdict['tolerance'])} of {verdict['metric']}"
    if answer.choice is not None:
        confidence = percent(verdict["confidence"])
        return [f"It is confirmed, with {confidence} confidence, to cost no more than {limit}."]
    if answer.is_confirmed:
        return [
            f"The cost of keeping {answer.rule(answer.length)} is confirmed to be within {limit}.",
            f"But that is no ground for deleting: {answer.refusal}.",
        ]
    if verdict["status"] == "not-saturated":
        return [f"Every shorter history that was tested costs more than {limit}."]
    found = [f"No shorter history is confirmed to be within {limit}: {verdict['reason']}."]
    if verdict["remedy"]:
        found.append(f"To settle it would take {verdict['remedy']}.")
    return found


def facts(answer: Answer) -> list[Fact]:
    """The cost of the answer's length, and the rows and people that it deletes."""
    if not answer.length:
        return []
    verdict = answer.verdict
    detail = f"{words.bound(verdict['cost_high'])}, for {people(verdict['cost_population'])}"
    found = [Fact("Cost in accuracy", words.cost(verdict["cost"]), detail)]
    if answer.length in answer.deletions.index:
        counts = answer.deletions.loc[answer.length]
        for noun in ("rows", "people"):
            deleted = counts[f"{noun}_deleted"]
            detail = f"{deleted:,} of {counts[noun]:,}"
            found.append(
                Fact(f"{noun.title()} deleted", words.share(deleted, counts[noun]), detail)
            )
    return found


def limits(answer: Answer) -> list[str]:
    """What qualifies the decision."""
    result = answer.result
    found = remarks(answer.panel, result.curves, answer.verdict)
    if answer.choice is not None and answer.policy != RECENT.name:
        found.insert(0, "This is no retention period: some of what it keeps is of any age.")
    for caution in cautions(answer.panel, answer.length):
        if not (answer.is_confirmed and caution in answer.refusal):
            found.append(f"Caution: {caution}.")
    if answer.verdict["status"] == "not-saturated":
        found += [*_untried_gap(answer), *_weaker_model(answer)]
    if answer.choice is not None:
        found += _stronger_model(answer)
    else:
        others = [a.policy for a in result.answers if a.model == answer.model and a.choice]
        if others:
            found.append(f"It has a confirmed rule under another policy: {words.listed(others)}.")
    return found


def _untried_gap(answer: Answer) -> Iterator[str]:
    """If the longest history is over twice the next, one between them might still do."""
    panel = answer.panel
    longest = [length for length in panel.lengths if length not in panel.untested][-2]
    days = panel.days.max(axis=1)
    if days[panel.reference] > 2 * days[longest]:
        yield (
            f"Nothing between {in_words(longest)} and {in_words(panel.reference)} (about "
            f"{rough_span(days[panel.reference])}) was tried. Add such a length to --history."
        )


def _weaker_model(answer: Answer) -> Iterator[str]:
    """The most accurate of the weaker models that would make the history look worthless."""
    ranked = _ranked(answer)
    for other in ranked[ranked.index(answer) + 1 :]:
        costs = other.costs_of(answer.length)
        if costs and all(cost.value <= answer.verdict["tolerance"] for cost in costs):
            yield (
                f"A weaker model would hide this: {other.model} seems to need no more than "
                f"{answer.panel.amount(answer.length)}, but its best {answer.metric.name} is "
                f"{words.score(other.best_value)}, against {words.score(answer.best_value)}."
            )
            return


def _stronger_model(answer: Answer) -> Iterator[str]:
    """What is deleted for one model is lost to a better one too."""
    best = _ranked(answer)[0]
    lengths = answer.panel.lengths
    if best.verdict["sufficient_history"] not in lengths[: lengths.index(answer.length) + 1]:
        yield f"The more accurate {best.model} may need more than this, and deleting is for good."


def _ranked(answer: Answer) -> list[Answer]:
    """The models of its task and policy, the most accurate first."""
    rivals = [other for other in answer.result.answers if other.policy == answer.policy]
    return by_accuracy(rivals)[answer.task]


def _about(answer: Answer) -> str:
    n_models = sum(other.task == answer.task for other in under_main_policy(answer.result))
    text = f"{words.task_title(answer.task)} with {answer.model}"
    if n_models > 1 and answer in leading(answer.result):
        text += f", the most accurate of {n_models} models"
    if answer.policy != RECENT.name:
        text += f", under the {answer.policy} policy"
    return text


def _minimize_command(answer: Answer, paths: Paths) -> str:
    """The command that deletes exactly the counted rows."""
    result = answer.result
    choosing = ["--model", answer.model]
    if result.summary["policy"].nunique() > 1:
        choosing += ["--policy", answer.policy]
    if answer.policy == Random.name:  # a sample is no lasting rule
        options = ["--results", str(paths.folder), *choosing]
    else:
        decision = str(paths.folder / "decision.json")
        options = ["--decision", decision, *choosing, "--as-of", result.decision["as_of"]]
    return shlex.join(["lkmnd", "minimize", *paths.data, *options, "-o", "OUT"])


def interruption(result: ReportedStudy) -> list[Element]:
    """A warning, if these are the results so far of an interrupted study."""
    partial = result.study.get("partial")
    if partial is None:
        return []
    text = (
        f"The study was interrupted. This shows {partial['cells']:,} of its "
        f"{partial['planned_cells']:,} tests, and is no ground for deleting anything."
    )
    if partial["missing_models"]:
        text += f" Not shown: {words.listed(partial['missing_models'])}."
    return [Lead(text, "Partial results")]

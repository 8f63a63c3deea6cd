"""The words that a report cannot do without. Each is explained where it first stands."""

import re
from dataclasses import replace

from lkmnd.report.elements import Definitions, Element, Page, texts_of

# Each term, the pattern that finds it, and its meaning.
_TERMS = [
    (
        "Cost",
        r"\bcosts?\b",
        "the share of accuracy lost against the best longer history. “At most” is its upper "
        "bound, which allows for chance.",
    ),
    ("Tolerance", r"\btolerance\b", "the highest cost that is accepted."),
    (
        "Confirmed",
        r"\bconfirmed\b",
        "the upper bound is within the tolerance, both for all users and for returning users.",
    ),
    ("Returning users", r"\breturning users\b", "those who had a row before the test period."),
    ("People deleted", r"\bpeople deleted\b", "those of whom no row is left."),
    ("NDCG", r"NDCG", "how near the top of a list the items stand that a user chose; 1 is best."),
    ("RMSE", r"\bRMSE\b", "the typical error of a predicted rating; lower is better."),
    ("MAE", r"\bMAE\b", "the mean error of a predicted rating; lower is better."),
    (
        "Test period, or fold",
        r"\b(test periods?|folds?)\b",
        "a stretch of the log that a model had to predict from the rows before it.",
    ),
    ("Segment", r"\bsegments?\b", "one of the consecutive parts into which the log was cut."),
    (
        "Fallback",
        r"\bfallback\b",
        "what answers when a model cannot: average ratings, or the most popular items.",
    ),
    ("Policy", r"\bpolic(y|ies)\b", "a way to choose the rows that are kept."),
    ("Profile", r"\bprofile\b", "a user's own past, which a model reads when it serves them."),
    ("Retired item", r"\bretired\b", "one that seems to be no longer on offer."),
]


def with_terms(page: Page) -> Page:
    """The page, with each term explained at the end of the part in which it first stands."""
    explained: set[str] = set()
    opening = explaining(page.opening, explained)
    sections = [
        replace(section, elements=explaining(section.elements, explained))
        for section in page.sections
    ]
    return replace(page, opening=opening, sections=sections)


def explaining(elements: list[Element], explained: set[str]) -> list[Element]:
    """Some elements, followed by their terms that are not yet ``explained``, which gains them."""
    text = "\n".join(text for element in elements for text in texts_of(element))
    meanings = {}
    for term, pattern, meaning in _TERMS:
        if term not in explained and re.search(pattern, text, re.IGNORECASE):
            meanings[term] = meaning
            explained.add(term)
            text += f"\n{meaning}"  # a meaning may use a later term
    return [*elements, Definitions(meanings)] if meanings else elements

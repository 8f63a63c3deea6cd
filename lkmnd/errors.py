"""Errors whose message is meant for the user. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

    from lkmnd import StudyResult


class LkmndError(Exception):
    """
    Base of every error that lkmnd raises on purpose.

    Example:
        >>> try:
        ...     lkmnd.history_curve("ratings.csv")
        ... except lkmnd.LkmndError as error:
        ...     sys.exit(str(error))
    """


class InputError(LkmndError, ValueError):
    """
    The data, a setting or an output folder cannot be used.

    Example:
        >>> try:
        ...     lkmnd.read_log("ratings.csv")
        ... except lkmnd.InputError as error:
        ...     print("Cannot read it:", error)
    """


class RefusalError(InputError):
    """
    The evidence does not justify deleting anything from this data.

    Example:
        >>> try:
        ...     lkmnd.minimize_log("ratings.csv", "kept.csv", decision="decision.json")
        ... except lkmnd.RefusalError as error:
        ...     print("Everything is kept:", error)
    """


class ModelError(LkmndError, RuntimeError):
    """
    A model failed to train or to score.

    Example:
        >>> try:
        ...     model.train(dataset)
        ... except lkmnd.ModelError as error:
        ...     print("Training failed:", error)
    """


class IncompleteStudyError(ModelError):
    """
    Some models of a study failed.

    Args:
        message: Which failed, and why.
        result: The results of the others, which is also the attribute ``result``.

    Example:
        >>> try:
        ...     result = lkmnd.history_curve("ratings.csv", ["bias", MyScorer()])
        ... except lkmnd.IncompleteStudyError as error:
        ...     result = error.result
    """

    def __init__(self, message: str, result: "StudyResult") -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would call the class with the message alone."""
        return type(self), (str(self), self.result), vars(self)


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is unknown, with the nearest known one or else all of them."""
    names = sorted(known)
    near = get_close_matches(str(name), names, n=1)
    if near:
        return f"unknown {kind} {name!r}; did you mean {near[0]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(names) or 'none'}"


def explain(error: "ValidationError", known: Iterable[str] = ()) -> str:
    """Turn pydantic's report into one line that quotes each offending value."""
    names = list(known)
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problems.append(unknown("key", key, names) if names else f"unknown key {key!r}")
        elif problem["type"] == "value_error":
            problems.append(str(problem["ctx"]["error"]))
        elif problem["type"] == "missing":
            problems.append(f"{key} is missing")
        else:
            problems.append(f"{key} = {problem['input']!r}: {problem['msg'].lower()}")
    return "; ".join(problems)

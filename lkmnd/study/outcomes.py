"""What running a job gives: a result for each of its cells, or a failure."""

import traceback
from dataclasses import dataclass
from typing import Self

from lkmnd.errors import LkmndError
from lkmnd.results.cells import CellResult


@dataclass(frozen=True)
class Failure:
    """Why a job did not finish."""

    message: str
    summary: str
    """The message if it is lkmnd's own, and otherwise only its kind: it might quote a user id."""
    traceback: str

    @classmethod
    def from_error(cls, error: BaseException) -> Self:
        """The failure that an exception stands for."""
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, LkmndError):
            return cls(message=str(error), summary=str(error), traceback=trace)
        kind = type(error).__name__
        return cls(message=f"{kind}: {error}", summary=kind, traceback=trace)


type Outcome = dict[str, CellResult] | Failure
"""A job's results by their cells' keys, or why there are none."""

"""Bad rows: refused with a message that points at the first, or left out on request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lkmnd.errors import InputError


@dataclass
class Problems:
    """The bad rows of one table."""

    source: str
    n_rows: int
    remedy: str = "fix such rows, or leave them out with --drop-invalid"
    where: Callable[[int], str] = lambda row: f"row {row + 1}"
    dropping: bool = False
    dropped: NDArray[np.bool_] | None = None

    def reject(self, bad: NDArray[np.bool_], what: str, values: Any, remedy: str = "") -> None:
        """Refuse or drop the marked rows, each of which has ``what``."""
        if not bad.any():
            return
        if self.dropping:
            self.dropped = bad if self.dropped is None else self.dropped | bad
            return
        others = f", as do {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
        raise self.error(int(bad.argmax()), what, values, f"{others}; {remedy or self.remedy}")

    def valid(self) -> NDArray[np.bool_]:
        """Which rows have not been dropped."""
        return np.ones(self.n_rows, np.bool_) if self.dropped is None else ~self.dropped

    def error(self, row: int, what: str, values: Any, ending: str) -> InputError:
        """An error that quotes one row's value."""
        value = values[row].as_py()
        quoted = "" if value in (None, "") else f" ({str(value)[:60]!r})"
        return InputError(f"{self.source}: {self.where(row)} has {what}{quoted}{ending}")

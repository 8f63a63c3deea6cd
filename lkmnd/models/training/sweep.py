"""
Visiting the blocks of a grid on several threads, with the result of one.

A block waits only for the earlier ones in its row and its column, so no thread idles at the end of
a diagonal while there is work in the next.
"""

from collections.abc import Callable
from threading import Condition
from typing import NamedTuple

from lkmnd.kernels.threads import run_parts, thread_count


class _Turn(NamedTuple):
    """A block, and how many diagonals come before its own."""

    diagonal: int
    row: int
    column: int


def sweep_diagonals(update: Callable[[int, int], float], shifts: list[int]) -> float:
    """
    Call ``update(row, column)`` for every block, and add up what it returns.

    Diagonal ``n`` has the blocks whose column is ``shifts[n]`` past their row. The blocks of a row
    or of a column are updated one at a time, in the order of their diagonals.
    """
    size = len(shifts)
    schedule = _Schedule(shifts)
    results = [[0.0] * size for _ in shifts]

    def work(_thread: int) -> None:
        try:
            while turn := schedule.take():
                results[turn.diagonal][turn.row] = update(turn.row, turn.column)
                schedule.finish(turn)
        finally:
            schedule.close()  # after an error, the others would wait for its block for ever

    run_parts(work, min(thread_count(), size))
    return sum(map(sum, results))


class _Schedule:
    """Hands out the blocks whose turn has come."""

    def __init__(self, shifts: list[int]) -> None:
        size = len(shifts)
        self._waiting = [
            _Turn(diagonal, row, column=(row + shift) % size)
            for diagonal, shift in enumerate(shifts)
            for row in range(size)
        ]
        self._done_in_row = [0] * size
        self._done_in_column = [0] * size
        self._changed = Condition()

    def take(self) -> _Turn | None:
        """Wait for a block that may be updated; ``None`` if none is left."""
        with self._changed:
            while self._waiting:
                for place, turn in enumerate(self._waiting):
                    if self._is_due(turn):
                        return self._waiting.pop(place)
                self._changed.wait()
        return None

    def finish(self, turn: _Turn) -> None:
        """Free the block's row and column."""
        with self._changed:
            self._done_in_row[turn.row] += 1
            self._done_in_column[turn.column] += 1
            self._changed.notify(2)  # at most two blocks have become due

    def close(self) -> None:
        """Hand out no more."""
        with self._changed:
            self._waiting.clear()
            self._changed.notify_all()

    def _is_due(self, turn: _Turn) -> bool:
        return self._done_in_row[turn.row] == self._done_in_column[turn.column] == turn.diagonal

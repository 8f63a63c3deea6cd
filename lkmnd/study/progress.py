"""Telling the user what a study is doing, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich import progress
from rich.console import Console

_LOG_SECONDS = 30


class Display:
    """A progress bar on a terminal or in a notebook, and an occasional line anywhere else."""

    def __init__(self, *, shown: bool) -> None:
        self.console = Console(
            stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False
        )
        self._live = self.console.is_terminal or self.console.is_jupyter
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self.console,
            transient=True,
            speed_estimate_period=24 * 3600,
            disable=not (shown and self._live),
        )

    def note(self, text: str) -> None:
        """Print a line."""
        self.console.print(text, soft_wrap=True)

    @contextmanager
    def announcing_compilation(self) -> Iterator[None]:
        """Say why the first run on a machine is slow, if it is."""
        with event.install_listener("numba:compile", _Announcer(self)):
            yield

    @contextmanager
    def running(self, n_jobs: int, total_cost: int) -> Iterator[None]:
        """Show the bar. Time remaining is estimated from the cost of the finished jobs."""
        self._done, self._n_jobs, self._logged = 0, n_jobs, time.monotonic()
        self._task = self._bar.add_task(f"0 of {n_jobs} trainings", total=total_cost)
        with self._bar:
            yield

    def advance(self, cost: int) -> None:
        """Count a finished job."""
        self._done += 1
        status = f"{self._done} of {self._n_jobs} trainings"
        self._bar.update(self._task, advance=cost, description=status)
        if not self._live and time.monotonic() > self._logged + _LOG_SECONDS:
            self._logged, left = time.monotonic(), self._bar.tasks[-1].time_remaining
            self.note(f"{status}, about {left / 60:.1f} minutes left" if left else status)


class _Announcer(event.Listener):
    def __init__(self, display: Display) -> None:
        self._display: Display | None = display

    def on_start(self, _: Any) -> None:
        display, self._display = self._display, None
        if display is not None:
            display.note("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, _: Any) -> None:
        pass

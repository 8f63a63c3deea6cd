"""Telling the user what a study is doing, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import rich.progress
from numba.core import event
from rich.console import Console
from rich.table import Column

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """A progress bar on a terminal or in a notebook, and an occasional line anywhere else."""

    def __init__(self, *, shown: bool) -> None:
        self.console = Console(
            stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False
        )
        self._is_live = self.console.is_terminal or self.console.is_jupyter
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=50)
            ),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("left"),
            console=self.console,
            transient=True,
            speed_estimate_period=24 * 3600,
            disable=not (shown and self._is_live),
        )

    def note(self, text: str) -> None:
        """Print a line."""
        self.console.print(text, soft_wrap=True)

    @contextmanager
    def announcing_compilation(self) -> Iterator[None]:
        """Say why the first run on a machine is slow, if it is."""
        with event.install_listener("numba:compile", _CompileListener(self)):
            yield

    @contextmanager
    def running(self, n_jobs: int, total_cost: int) -> Iterator[None]:
        """Show the bar. Time remaining is estimated from the cost of the finished jobs."""
        self._n_jobs = n_jobs
        self._n_done = 0
        self._last_line = time.monotonic()
        self._task = self._bar.add_task(f"0 of {n_jobs} trainings", total=total_cost)
        try:
            with self._bar:
                yield
        finally:
            self._bar.remove_task(self._task)

    def show_model(self, label: str) -> None:
        """Name the model whose job is starting."""
        status = f"{self._n_done} of {self._n_jobs} trainings, running {label}"
        self._bar.update(self._task, description=status)
        if not self._is_live and time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            seconds = self._bar.tasks[-1].time_remaining
            self.note(f"{status}, about {seconds / 60:.1f} minutes left" if seconds else status)

    def advance(self, cost: int) -> None:
        """Count a finished job."""
        self._n_done += 1
        self._bar.advance(self._task, cost)


class _CompileListener(event.Listener):
    """Speaks at the first compilation only."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self._has_spoken:
            self._has_spoken = True
            self._progress.note("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, _: Any) -> None:
        pass

"""Measuring the time and memory that a step takes."""

import time
from threading import Event, Thread
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.02


class Meter:
    """After the block: ``wall`` and ``cpu`` seconds, and the process's ``peak`` resident bytes."""

    def __enter__(self) -> Self:
        self.peak = 0
        self._process = psutil.Process()
        self._done = Event()
        self._sampler = Thread(target=self._sample_memory, daemon=True)
        self._sampler.start()
        self._wall_start = time.perf_counter()
        self._cpu_start = time.process_time()
        return self

    def __exit__(self, *_: object) -> None:
        self.wall = time.perf_counter() - self._wall_start
        self.cpu = time.process_time() - self._cpu_start
        self._done.set()
        self._sampler.join()

    def _sample_memory(self) -> None:
        """Sample until the block ends, and once more then."""
        is_done = False
        while not is_done:
            is_done = self._done.wait(_SAMPLE_SECONDS)
            self.peak = max(self.peak, self._process.memory_info().rss)

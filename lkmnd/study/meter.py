"""Measuring the time and memory that a step takes."""

import time
from threading import Event, Thread
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.02


class Meter:
    """After the block: ``wall`` and ``cpu`` seconds, and the process's ``peak`` resident bytes."""

    def __enter__(self) -> Self:
        self._process, self._done = psutil.Process(), Event()
        self.peak = 0
        self._sampler = Thread(target=self._watch, daemon=True)
        self._sampler.start()
        self.wall, self.cpu = -time.perf_counter(), -time.process_time()
        return self

    def __exit__(self, *_: object) -> None:
        self.wall += time.perf_counter()
        self.cpu += time.process_time()
        self._done.set()
        self._sampler.join()

    def _watch(self) -> None:
        while True:
            done = self._done.wait(_SAMPLE_SECONDS)
            self.peak = max(self.peak, self._process.memory_info().rss)
            if done:
                return

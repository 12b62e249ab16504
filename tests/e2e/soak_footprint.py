"""The memory and descriptors that a process holds over its life."""

import contextlib
from statistics import median_high
from typing import NamedTuple

import psutil

from machine import MB


class Held(NamedTuple):
    memory: int  # resident, less the pages of files, which the kernel loads and drops as it likes
    descriptors: int

    def __str__(self) -> str:
        return f"{self.memory / MB:.1f}MB/{self.descriptors}"


class Footprint:
    def __init__(self, pid: int):
        self._process = psutil.Process(pid)
        self._samples = [self.now()]

    def now(self) -> Held:
        memory = self._process.memory_info()
        return Held(memory.rss - memory.shared, self._process.num_fds())

    def sample(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._samples.append(self.now())

    def quarters(self) -> list[Held]:
        """The medians of each quarter of its samples."""
        count = len(self._samples)
        parts = [self._samples[count * part // 4 : count * (part + 1) // 4 + 1] for part in range(4)]
        return [Held(*map(median_high, zip(*part))) for part in parts]

    def growth_past(self, allowance: Held) -> list[str]:
        """Compares now with the first quarter."""
        return [
            f"{name} grew from {early} to {late}"
            for name, early, late, allowed in zip(Held._fields, self.quarters()[0], self.now(), allowance)
            if late > early + allowed
        ]

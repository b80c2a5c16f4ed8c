"""What the preloaded library wrote: for each process, its totals and its groups of like loops.

preload/store.c defines the layout. The files are temporary, and only this version reads them.
"""

import os
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from schedsim.core.quantities import Floats

RUNTIMES = ("gomp", "llvm", "pthreadpool")
KEPT = 4
"""How many runs of a group are kept whole."""

_TOTALS = struct.Struct("12q")
_RECORD = struct.Struct("2q")
_SITE = struct.Struct("32x2q24x")
_GROUP = struct.Struct("24x17q")
_EXAMPLE = struct.Struct("18q")


class Schedule(IntEnum):
    """How a loop's work was shared out."""

    BLOCKS = 0
    """Only each thread's share was seen, as of a static loop under GCC."""
    STATIC = 1
    DYNAMIC = 2
    GUIDED = 3
    STEALING = 4
    TRAPEZOIDAL = 5
    TILES = 6
    DYNAMIC_TILES = 7
    SINGLE = 8
    TASKS = 9
    SECTIONS = 10


class Site(NamedTuple):
    """The code of a parallel region. Its path serves to find a name, and is never written."""

    path: str
    offset: int
    runtime: str


class LoopSite(NamedTuple):
    """A loop in a region, or the rest of the code before one of its barriers."""

    site: Site
    place: int
    """The offset of the call that starts the loop, or of the barrier; 0 for the region's own."""
    is_rest: bool


@dataclass(frozen=True)
class Example:
    """One run of a loop."""

    number: int
    """Its place among the loops that its region has run."""
    chunk: int
    trips: int
    """Iterations or tiles; 0 if unknown."""
    width: int
    """The trips in a bin; 0 if the bins are the threads."""
    range: tuple[int, ...]
    tile: tuple[int, ...]
    bins: Floats


@dataclass
class Group:
    """The runs of a loop that were alike. Times are nanoseconds of CPU time, over all of them."""

    loop: LoopSite
    schedule: Schedule
    team: int
    runs: int
    work: float
    locked: float
    """For how long the busiest lock of each run was held."""
    passed: int
    """The runs in which a thread left a lock for another to release, as readers of one do."""
    sleeps: int
    """How often a thread blocked within its work."""
    nested: int
    """The runs in which a thread started a team of its own."""
    first_time: int
    first_serial: float
    """Before its first run."""
    later_serial: float
    examples: list[Example]

    @property
    def serial(self) -> float:
        return self.first_serial + self.later_serial


class _Totals(NamedTuple):
    used: int
    finished: int
    dropped: int
    started: int
    updated: int
    process_cpu: int
    threads_cpu: int
    last_serial: int
    regions_wall: int
    serial_delay: int
    overlap: int
    is_googles: int
    """Whether its pthreadpool is Google's."""


@dataclass
class Recording:
    """One run of a command. Times are nanoseconds."""

    allowed: int
    """The threads that it was allowed."""
    wall: float
    cpu: float
    is_oversubscribed: bool = False
    """Whether that is more than the cores."""
    groups: list[Group] = field(default_factory=list)
    """In the order of their first runs."""
    callers: dict[Site, str] = field(default_factory=dict)
    """An exported function that was on the stack."""
    processes: list[_Totals] = field(default_factory=list)
    ends: dict[int, int] = field(default_factory=dict)
    """By process id, when it began to exit."""

    def total(self, name: str) -> float:
        return float(sum(getattr(process, name) for process in self.processes))

    @property
    def work(self) -> float:
        return sum(group.work for group in self.groups)

    @property
    def serial(self) -> float:
        """Of the threads that start regions."""
        return sum(group.serial for group in self.groups) + self.total("last_serial")

    @property
    def outside(self) -> float:
        """The CPU time of loading and ending, and of processes that ran no region."""
        return max(self.cpu - self.total("process_cpu"), 0)

    @property
    def unexplained(self) -> float:
        """The CPU time of threads that were in no recorded team."""
        return max(self.total("process_cpu") - self.total("threads_cpu"), 0)

    @property
    def useful(self) -> float:
        """The CPU time that did not go to spinning or waking."""
        return self.work + self.serial + self.outside + self.unexplained

    @property
    def is_mostly_waking(self) -> bool:
        """Whether over two thirds of its CPU time went to waking a team that slept at once."""
        return self.is_oversubscribed and self.cpu > 3 * self.useful

    @property
    def waiting(self) -> float:
        """The wall time outside regions in which the program wanted no core, as for a disk."""
        known = self.total("regions_wall") + self.total("serial_delay") + self.serial + self.outside
        return max(self.wall - known, 0)

    @property
    def overlap(self) -> float:
        """The share of the regions' wall time in which other threads or processes ran regions."""
        within, latest = self.total("overlap"), 0
        for process in sorted(self.processes, key=lambda process: process.started):
            if process.started < latest:
                within += process.regions_wall
            latest = max(latest, process.updated)
        return min(within / max(self.total("regions_wall"), 1), 1)

    @property
    def work_by_runtime(self) -> Counter[str]:
        work: Counter[str] = Counter()
        for group in self.groups:
            work[group.loop.site.runtime] += round(group.work)
        return work


def read_recording(folder: Path, allowed: int, wall: float, cpu: float) -> Recording:
    """All the processes that wrote into `folder`. Their like groups are joined."""
    recording = Recording(allowed, wall, cpu)
    joined: dict[object, Group] = {}
    for file in sorted(folder.glob("*.bin"), key=lambda file: int(file.stem.partition("-")[2])):
        data = file.read_bytes()
        if len(data) < _TOTALS.size:
            continue
        totals = _Totals(*_TOTALS.unpack_from(data))
        recording.processes.append(totals)
        if totals.finished:
            recording.ends[int(file.stem.partition("-")[0])] = totals.updated
        for key, group in _groups(data[: totals.used], recording.callers):
            if (first := joined.setdefault(key, group)) is not group:
                first.runs += group.runs
                first.work += group.work
                first.locked += group.locked
                first.passed += group.passed
                first.sleeps += group.sleeps
                first.nested += group.nested
                first.later_serial += group.serial
                first.examples = [*first.examples, *group.examples][:KEPT]
    recording.groups = sorted(joined.values(), key=lambda group: group.first_time)
    return recording


def _groups(data: bytes, callers: dict[Site, str]) -> Iterator[tuple[object, Group]]:
    sites: dict[int, Site] = {}
    at = _TOTALS.size
    while at < len(data):
        is_group, size = _RECORD.unpack_from(data, at)
        if is_group:
            site, place, kind, chunk, team, trips, work, room, *sums = _GROUP.unpack_from(data, at)
            schedule = Schedule(kind)
            is_rest = schedule in (Schedule.BLOCKS, Schedule.SINGLE, Schedule.TASKS)
            loop = LoopSite(sites[site], place, is_rest)
            examples = list(_examples(data, at + _GROUP.size, room))
            if examples and sums[0]:
                group = Group(loop, schedule, team, *sums, examples=examples)  # type: ignore[misc]
                yield (loop, schedule, chunk, team, trips, work), group
        else:
            offset, runtime = _SITE.unpack_from(data, at)
            path, caller, *_ = data[at + _SITE.size : at + size].split(b"\0")
            sites[at] = Site(os.fsdecode(path), offset, RUNTIMES[runtime])
            callers.setdefault(sites[at], caller.decode(errors="replace"))
        at += size


def _examples(data: bytes, start: int, room: int) -> Iterator[Example]:
    size = _EXAMPLE.size + 4 * room
    for at in range(start, start + KEPT * size, size):
        _, chunk, trips, width, *sizes, number, count = _EXAMPLE.unpack_from(data, at)
        if count:
            bins = np.frombuffer(data, np.float32, count, at + _EXAMPLE.size).astype(float)
            extents, tile = (tuple(filter(None, part)) for part in (sizes[:6], sizes[6:]))
            yield Example(number, chunk, trips, width, extents, tile, bins)

"""Several recordings of one command as one: the least of each time, which noise only adds to."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import TypeVar

import numpy as np

from schedsim.measure.recorder.reading import Example, Group, LoopSite, Recording, Site

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Profile:
    """A command's costs with one size of team. Times are nanoseconds."""

    allowed: int
    groups: list[Group]
    first_serial: float
    last_serial: float
    waiting: float
    passing: set[Site]
    """The regions in which, in any run, a thread left a lock for another to release."""

    @property
    def work(self) -> float:
        return sum(group.work for group in self.groups)

    @property
    def serial(self) -> float:
        between = sum(group.serial for group in self.groups)
        return self.first_serial + between + self.last_serial + self.waiting

    @property
    def loops(self) -> dict[LoopSite, list[Group]]:
        return grouped(self.groups, lambda group: group.loop)


def grouped(groups: Iterable[Group], key: Callable[[Group], _Key]) -> dict[_Key, list[Group]]:
    found = defaultdict(list)
    for group in groups:
        found[key(group)].append(group)
    return dict(found)


def least_of(recordings: Sequence[Recording], others: Sequence[Recording] = ()) -> Profile:
    """Each region from the recording in which its work was least, and each serial time's least.

    `others` had another team, and count only for the serial times.
    """
    best = min(recordings, key=lambda recording: recording.work + recording.serial)
    sites = by_site(best.groups)
    timed = [*recordings, *(r for r in others if by_site(r.groups).keys() == sites.keys())]
    every = [by_site(recording.groups) for recording in timed]
    repeats = defaultdict(list)
    for group in (group for recording in recordings for group in recording.groups):
        for example in group.examples:
            repeats[_identity(group, example)].append(example.bins)
    groups = []
    for site, own in sites.items():
        alike = {at: o[site] for at, o in enumerate(every) if _is_alike(own, o.get(site, []))}
        fastest = min(
            (alike[at] for at in alike if at < len(recordings)), key=lambda g: total(g, "work")
        )
        serial = min(total(each, "serial") for each in alike.values())
        factor = serial / (total(fastest, "serial") or 1)
        groups += [
            replace(
                group,
                first_time=group.first_time - fastest[0].first_time + own[0].first_time,
                first_serial=group.first_serial * factor,
                later_serial=group.later_serial * factor,
                examples=[
                    replace(example, bins=_least_shape(repeats[_identity(group, example)]))
                    for example in group.examples
                ],
            )
            for group in fastest
        ]
    return Profile(
        best.allowed,
        sorted(groups, key=lambda group: group.first_time),
        min(recording.outside for recording in timed),
        min(r.total("last_serial") + r.total("dropped") for r in timed),
        min(recording.waiting for recording in recordings),
        {g.loop.site for r in (*recordings, *others) for g in r.groups if g.passed},
    )


def total(groups: Iterable[Group], name: str) -> float:
    return float(sum(getattr(group, name) for group in groups))


def by_site(groups: Iterable[Group]) -> dict[Site, list[Group]]:
    return grouped(groups, lambda group: group.loop.site)


def _identity(group: Group, example: Example) -> Hashable:
    return group.loop, example.number, example.trips, example.width, example.bins.size


def _is_alike(one: list[Group], other: list[Group]) -> bool:
    """Whether a region ran as often, give or take the phases that are stored only if long."""
    runs = [sum(group.runs for group in groups) for groups in (one, other)]
    return bool(other) and abs(runs[0] - runs[1]) <= 0.1 * runs[0]


def _least_shape(repeats: list[np.ndarray]) -> np.ndarray:
    """A bin's least time, unless the costs themselves move from run to run."""
    least = np.min(repeats, axis=0)
    fastest = min(repeats, key=np.sum)
    return least if least.sum() >= 0.7 * fastest.sum() else fastest


def counterpart(group: Group, own: list[Group], others: list[Group]) -> Group | None:
    """Of a loop's groups with another team, the one whose runs are most like those of `group`."""

    def size(one: Group, among: list[Group]) -> float:
        mean = sum(g.work for g in among) / sum(g.runs for g in among)
        return log((one.work / one.runs + 1) / (mean + 1))

    wanted = size(group, own)
    alike = [other for other in others if other.schedule == group.schedule]
    return min(alike, key=lambda other: abs(size(other, others) - wanted), default=None)

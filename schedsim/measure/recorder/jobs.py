"""A profile's groups of loops as a scenario's jobs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import dropwhile
from math import ceil, prod
from typing import Any

import numpy as np

from schedsim.core.arithmetic import even_split, pieces
from schedsim.core.quantities import Floats
from schedsim.measure.drafts import unique_names
from schedsim.measure.recorder.costs import (
    NOISE_NS,
    STAND_IN_TRIPS,
    from_bins,
    from_blocks,
    from_turns,
    is_periodic,
    resampled,
)
from schedsim.measure.recorder.merging import Profile, counterpart, total
from schedsim.measure.recorder.reading import Example, Group, LoopSite, Schedule

SERIAL, WAITING = "(serial)", "(waiting)"

_MAX_UNEVEN_ITEMS = 1_000_000
_MAX_CLAIMS = 5_000_000
"""Of one group. Beyond either limit, an item of the scenario stands for several."""
_MINOR = 0.01
"""A group with less than this share of the work gets one job, with few steps."""
_LEAST_LOCKED = 1 / 32
"""A lock that is held for a smaller share of a loop's work is left out."""

_POLICIES = {
    Schedule.DYNAMIC: "{}-dynamic",
    Schedule.SECTIONS: "{}-dynamic",
    Schedule.GUIDED: "{}-guided",
    Schedule.STEALING: "llvm-steal",
    Schedule.TRAPEZOIDAL: "llvm-trapezoidal",
    Schedule.DYNAMIC_TILES: "pthreadpool-dynamic-fixed",
}


@dataclass
class LoopTotal:
    """All the runs of a loop."""

    name: str
    policy: str
    runs: int = 0
    work_ns: float = 0


@dataclass
class Jobs:
    """The jobs, and the loops of which something had to be assumed."""

    entries: list[dict[str, Any]] = field(default_factory=list)
    totals: dict[LoopSite, LoopTotal] = field(default_factory=dict)
    unknown_trips: set[LoopSite] = field(default_factory=set)
    inferred_trips: set[LoopSite] = field(default_factory=set)
    periodic: set[LoopSite] = field(default_factory=set)
    """The static loops whose threads' shares repeat, as if its items were dealt out in turn."""
    bundled: set[LoopSite] = field(default_factory=set)
    limited: set[LoopSite] = field(default_factory=set)
    lock_shares: dict[LoopSite, float] = field(default_factory=dict)
    """Of a loop's work, what holds its busiest lock."""
    shared_locks: set[LoopSite] = field(default_factory=set)
    """The loops whose locks may be held by several threads at once."""


@dataclass(frozen=True)
class _Run:
    """One run of a loop: its range, and its relative costs in equal steps along that."""

    range: tuple[int, ...]
    steps: Floats
    tile: tuple[int, ...] = ()
    chunk: int = 0


def make_jobs(
    totals: Profile, shapes: Profile, names: Mapping[LoopSite, str], cores: int, tiles_policy: str
) -> Jobs:
    """Times come from `totals`, and the costs along static loops from the larger team, `shapes`."""
    jobs, own, others = Jobs(), totals.loops, shapes.loops
    least_serial, work = (totals.work + totals.serial) / 500, totals.work
    serial = totals.first_serial
    for loop, groups in own.items():
        if (share := total(groups, "locked") / (total(groups, "work") or 1)) > _LEAST_LOCKED:
            if loop.site in totals.passing:
                jobs.shared_locks.add(loop)
            else:
                jobs.lock_shares[loop] = min(share, 0.99)

    for group in totals.groups:
        finer = group
        if shapes is not totals:
            finer = counterpart(group, own[group.loop], others.get(group.loop, [])) or group
        policy = _policy(group, tiles_policy)
        sums = jobs.totals.setdefault(group.loop, LoopTotal(names[group.loop], policy))
        sums.runs += group.runs
        sums.work_ns += group.work
        serial += group.first_serial
        if serial > least_serial:
            jobs.entries.append(_pause(SERIAL, serial, policy))
            serial = 0
        if limit := _own_limit(group, finer, totals, shapes, cores):
            jobs.limited.add(group.loop)
        if group.loop in jobs.lock_shares:
            # One more thread counts if the lock leaves room for a fifth of it.
            room = ceil(1 / jobs.lock_shares[group.loop] - 0.2)
            limit = min(limit or room, room)
        entries = list(_entries(group, finer, limit, group.work < _MINOR * work, jobs))
        gaps = group.runs - len(entries)
        serial += 0 if gaps else group.later_serial
        for entry in entries:
            chunk = entry.pop("chunk")
            entry["policy"] = {"name": policy, "chunk": chunk} if chunk else policy
            if entry["repeat"] > 1:
                entry["gap"] = _duration(group.later_serial / gaps)
            else:
                del entry["repeat"]
            jobs.entries.append({"name": names[group.loop], **entry})
    for name, time in ((SERIAL, serial + totals.last_serial), (WAITING, totals.waiting)):
        if time > least_serial:
            jobs.entries.append(_pause(name, time, policy))
    unique = unique_names([entry["name"] for entry in jobs.entries])
    jobs.entries = [
        entry | {"name": name} for entry, name in zip(jobs.entries, unique, strict=True)
    ]
    return jobs


def _own_limit(group: Group, finer: Group, totals: Profile, shapes: Profile, cores: int) -> int:
    """The team, if the program gave the loop fewer threads than it was allowed; or else 0."""
    if group.loop.site.runtime == "pthreadpool":
        return 0  # the size of its pool is the scenario's
    if finer is group and shapes is not totals and group.team == totals.allowed:
        return 0
    # The team that was allowed nearest to the machine's cores decides.
    teams = [(finer.team, shapes.allowed), (group.team, totals.allowed)]
    teams = teams[::-1] if cores <= totals.allowed else teams[:1]
    return next((team for team, allowed in teams if team < allowed), 0)


def _pause(name: str, time: float, policy: str) -> dict[str, Any]:
    """The gap between two empty runs, which a result counts as serial and not as imbalance."""
    return {
        "name": name,
        "range": 0,
        "cost": 0,
        "repeat": 2,
        "gap": _duration(time),
        "policy": policy,
    }


def _policy(group: Group, tiles_policy: str) -> str:
    if group.schedule == Schedule.TILES:
        return tiles_policy
    if group.schedule == Schedule.SECTIONS and group.loop.site.runtime == "llvm":
        return "llvm-static"
    return _POLICIES.get(group.schedule, "{}-static").format(group.loop.site.runtime)


def _entries(
    group: Group, finer: Group, limit: int, is_minor: bool, jobs: Jobs
) -> Iterator[dict[str, Any]]:
    """A job for each run that was kept, repeated so that they add up to the group's work."""
    examples = sorted(group.examples, key=lambda example: example.number)
    # Each job that repeats can hold the serial time between its runs.
    most = 1 if is_minor else group.runs // 2 if group.runs > len(examples) else group.runs
    examples = examples[:most]
    repeats = np.diff(even_split(group.runs, len(examples)))
    weights = np.array([example.bins.sum() + 1 for example in examples])
    works = weights * group.work / (weights @ repeats)
    larger = sorted(finer.examples, key=lambda example: example.number)
    for at, example in enumerate(examples):
        other = larger[at % len(larger)] if finer is not group else example
        run = _run(group, example, other, is_minor, jobs)
        steps = run.steps if not is_minor else resampled(run.steps, min(run.steps.size, 16))
        extents, tile, chunk = run.range, run.tile, run.chunk
        is_even = np.ptp(steps) <= 0.1 * steps.mean()
        tiles = prod(map(pieces, extents, (1,) * (len(extents) - len(tile)) + tile))
        is_claimed = group.schedule in (Schedule.DYNAMIC, Schedule.STEALING, Schedule.TILES) or (
            group.schedule == Schedule.STATIC and chunk
        )
        claims = group.runs * tiles // max(chunk, 1) if is_claimed else 0
        items = 0 if is_even else prod(extents)
        bundle = max(
            pieces(items, _MAX_UNEVEN_ITEMS), min(pieces(claims, _MAX_CLAIMS), tiles // 256)
        )
        if bundle > 1:
            jobs.bundled.add(group.loop)
            count = min(tiles, pieces(prod(extents) if claims <= _MAX_CLAIMS else tiles, bundle))
            extents, tile, chunk = (count,), (), pieces(chunk, bundle)
        each = works[at] / max(prod(extents), 1)
        cost: Any = _duration(each)
        if not is_even:
            values = [float(f"{value:.4g}") for value in steps * (each / steps.mean())]
            cost = {"steps": values}
        entry = {"range": list(extents) if extents[1:] else extents[0]}
        entry |= {"tile": list(tile)} if any(size > 1 for size in tile) else {}
        entry |= {"threads": limit} if limit else {}
        is_default = chunk == 1 and group.schedule not in (Schedule.STATIC, Schedule.BLOCKS)
        yield entry | {
            "cost": cost,
            "repeat": int(repeats[at]),
            "chunk": 0 if is_default else chunk,
        }


def _run(group: Group, example: Example, finer: Example, is_minor: bool, jobs: Jobs) -> _Run:
    even = np.ones(1)
    if group.schedule == Schedule.TASKS:
        return _Run((STAND_IN_TRIPS,), even)
    if group.schedule == Schedule.SINGLE:
        shared = np.sort(example.bins)[(example.bins.size - 1) // 2] * example.bins.size
        alone = example.bins.sum() - shared
        if shared < alone / 10 or example.bins.size == 1:
            return _Run((1,), even)
        steps = np.full(STAND_IN_TRIPS // 4, shared / (STAND_IN_TRIPS // 4))
        steps[0] += max(alone, 0)
        return _Run((steps.size,), steps)
    if group.schedule == Schedule.BLOCKS:
        trips, steps = from_blocks(finer.bins, example.bins)
        (jobs.unknown_trips if trips == STAND_IN_TRIPS else jobs.inferred_trips).add(group.loop)
        if not is_minor and is_periodic(finer.bins):
            # Blocks of such costs would have given a small team equal shares.
            if example is not finer and example.bins.max() > 2 * example.bins.min():
                return _Run((STAND_IN_TRIPS,), np.resize(finer.bins, STAND_IN_TRIPS), chunk=1)
            jobs.periodic.add(group.loop)
        return _Run((trips,), steps)
    if example.width:
        steps = from_bins(example)
        if example.range:
            return _Run(
                example.range, steps, tuple(dropwhile(lambda size: size == 1, example.tile))
            )
        return _Run((example.trips,), steps, chunk=example.chunk)
    if example.chunk:
        return _Run((example.trips,), from_turns(finer), chunk=example.chunk)
    blocks = finer.bins[: finer.trips]
    if blocks.max() < NOISE_NS:
        return _Run((example.trips,), even)
    edges = even_split(finer.trips, blocks.size)
    steps = resampled(blocks, example.trips if example.trips <= 256 else 4 * blocks.size, edges)
    return _Run((example.trips,), steps)


def _duration(ns: float) -> str:
    unit, size = next((u, s) for u, s in _UNITS if ns >= s or s == 1)
    return f"{float(f'{ns / size:.4g}'):g}{unit}"


_UNITS = (("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1))

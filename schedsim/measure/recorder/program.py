"""From a command to its scenario: which runs are made, and what is made of them."""

import mmap
import os
import shutil
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from schedsim.api.simulation import load, makespan_of
from schedsim.core.errors import ScenarioError
from schedsim.core.quantities import counted
from schedsim.measure.recorder.cache import INSTEAD, machine_figures, preload_library
from schedsim.measure.recorder.findings import Check, Observations
from schedsim.measure.recorder.jobs import LoopTotal, make_jobs
from schedsim.measure.recorder.merging import Profile, least_of, total
from schedsim.measure.recorder.names import loop_names
from schedsim.measure.recorder.reading import LoopSite, Recording, Site
from schedsim.measure.recorder.running import Command, Ended
from schedsim.scenario.schema import FORMAT

SMALL_TEAM, LARGE_TEAM = 2, 16
"""A larger team shows more of a static loop, but what each thread costs is then counted as work."""
_ENOUGH_CORES = 8
"""From so many, a team that fits them shows enough, and runs at the program's own speed."""
_MOST_LARGE_RUNS = 3
_WAKING_NS = 9_000
"""The CPU time of waking one thread of a team that shares a core. Measured: 4 to 12 µs."""
_BEYOND_ALLOWED = 1.3
"""CPU time of this much over what its threads could use shows that a run had more."""

_ASSUMED_POOL = {"call_overhead": "5ns", "claim_overhead": "10ns", "contention": "50ns"}
_ASSUMED_POOL |= {"fork_overhead": "1us", "join_overhead": "1us"}
_UNSEEN = {
    b"libtbb": "It uses TBB, whose loops are compiled into the program",
    b"rayon": "It uses Rayon, whose loops are compiled into the program",
}


@dataclass
class RecordedRuns:
    """All the runs of one command."""

    status: int
    """Of the first: its exit code, or minus its signal."""
    large: list[Recording]
    small: list[Recording] = field(default_factory=list)
    plain: dict[int, list[Ended]] = field(default_factory=lambda: defaultdict(list))
    """By threads."""
    notes: list[str] = field(default_factory=list)
    stopped_by: int = 0
    """A signal that ended the later runs."""

    def add(self, recording: Recording) -> None:
        """`large` are those with the largest team so far."""
        if recording.allowed > self.large[0].allowed:
            self.small, self.large = [each for each in self.large if each.groups], [recording]
        elif recording.groups:
            is_large = recording.allowed == self.large[0].allowed
            (self.large if is_large else self.small).append(recording)


@dataclass(frozen=True)
class Recorded:
    """A scenario's data, with its loops and what its check found."""

    scenario: dict[str, Any]
    loops: list[LoopTotal]
    """The one with the most work first."""
    checks: list[Check]


def run_command(
    words: Sequence[str], repeats: int, threads: int | None, say: Callable[[str], None]
) -> RecordedRuns:
    """Record it once or, with more `repeats`, so often with each team and without recording."""
    command, cores = Command(words), len(os.sched_getaffinity(0))
    if repeats > 1:
        command.check_repeatable()
    team = threads or min([LARGE_TEAM, *[cores] * (cores >= _ENOUGH_CORES), *_limits()])
    with tempfile.TemporaryDirectory(prefix="schedsim-") as spare:
        library = preload_library(Path(spare), say)
        # Further runs allow a first that shows how large a team the program can afford.
        is_open = repeats > 1 and not threads and team > max(cores, SMALL_TEAM)
        ended, first = command.recorded(library, SMALL_TEAM if is_open else team, cores)
        runs = RecordedRuns(ended.status, [first])
        if ended.status < 0 or command.signal:
            first.cpu = first.wall = 0  # or a region that was cut short would count as serial
            name = _signal_name(command.signal or -ended.status)
            runs.notes.append(
                f"The program got {name}, so this is only the regions that had ended."
            )
        elif ended.status:
            runs.notes.append(f"The program exited with {ended.status}, so it may have done less.")
        if repeats > 1 and (first.groups or is_open) and ended.status >= 0 and not command.signal:
            team = _affordable(team, first, cores) if is_open else team
            _repeat(command, runs, repeats, library, team, say)
    return runs


def _affordable(team: int, small: Recording, cores: int) -> int:
    """The team, halved until a run with it would take under three times the CPU time."""
    barriers = sum(
        group.runs
        for group in small.groups
        if group.team == small.allowed and group.loop.site.runtime != "pthreadpool"
    )
    cpu = min(small.cpu, small.allowed * small.useful)  # on a busy machine, threads spin for longer
    while team > max(cores, SMALL_TEAM) and barriers * team * _WAKING_NS > 1.8 * cpu:
        team = max(team // 2, cores, SMALL_TEAM)
    return team


def _limits() -> Iterator[int]:
    """A program may count on the limit that its user has set."""
    for name in ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT"):
        with suppress(ValueError):
            if (limit := int(os.environ.get(name, "").partition(",")[0])) > 0:
                yield limit


def _repeat(
    command: Command,
    runs: RecordedRuns,
    repeats: int,
    library: Path,
    team: int,
    say: Callable[[str], None],
) -> None:
    """The kinds of run take turns, so that a busy spell does not spoil all of one kind."""
    cores, first = len(os.sched_getaffinity(0)), runs.large[0]
    for repeat in range(repeats):
        say(f"Checking: round {repeat + 1} of {repeats}.")
        teams = [team] * (repeat < _MOST_LARGE_RUNS or team <= SMALL_TEAM)
        teams += [SMALL_TEAM] * (team > SMALL_TEAM)
        for threads in teams:
            if not repeat and threads == first.allowed:
                continue
            ended, recording = command.recorded(library, threads, cores)
            if _stops(command, ended.status, bool(recording.groups) or threads < team, runs):
                return
            runs.add(recording)
        for threads in _counts_to_check(runs, cores):
            ended = command.plain(threads)
            if _stops(command, ended.status, True, runs):
                return
            runs.plain[threads].append(ended)


def _stops(command: Command, status: int, has_regions: bool, runs: RecordedRuns) -> bool:
    runs.stopped_by = command.signal
    if command.signal or status != runs.status or not has_regions:
        cause = "was interrupted" if command.signal else "did not end as the first did"
        runs.notes.append(f"Run {command.runs} {cause}, so no more were made.")
        return True
    return False


def _counts_to_check(runs: RecordedRuns, cores: int) -> list[int]:
    most = min(cores, runs.large[0].allowed)
    return [size] if (size := _own_size(runs)) else sorted({1, min(SMALL_TEAM, most), most})


def _own_size(runs: RecordedRuns) -> int:
    """The threads that did most of the work, if OMP_NUM_THREADS does not size them; or else 0."""
    small = (runs.small or runs.large)[0]
    if size := _pool_size(small):
        is_same = size == _pool_size(runs.large[0])
        return size if size != small.allowed or (runs.small and is_same) else 0
    larger = [group for group in small.groups if group.team > small.allowed]
    return max(group.team for group in larger) if total(larger, "work") > small.work / 2 else 0


def _pool_size(recording: Recording) -> int:
    """Of its pthreadpool, if that did most of the work; or else 0."""
    if recording.work_by_runtime["pthreadpool"] < recording.work / 2:
        return 0
    return max(g.team for g in recording.groups if g.loop.site.runtime == "pthreadpool")


def make_scenario(runs: RecordedRuns, program: str, say: Callable[[str], None]) -> Recorded:
    """Raises `ScenarioError`, with the likely cause, if no region was seen."""
    if not runs.large[0].groups:
        raise ScenarioError(f"no parallel region was recorded. {_why_unseen(runs, program)}")
    cores, shapes = len(os.sched_getaffinity(0)), least_of(runs.large)
    totals = least_of(runs.small, runs.large) if runs.small else shapes
    callers = {site: name for r in runs.large + runs.small for site, name in r.callers.items()}
    names = loop_names(_in_naming_order(totals), callers)
    jobs = make_jobs(totals, shapes, names, cores, _tiles_policy(runs.large[0]))
    tables, notes = _machine(machine_figures(say))
    threads = _own_size(runs) or min([cores, *_limits()])
    tables["pool"] = {"threads": threads, **tables["pool"]}
    body = {**tables, "jobs": jobs.entries}
    checks: list[Check] = []
    try:
        checks += _checks(runs, body, cores, notes)
    except ScenarioError as error:
        notes.append(f"It could not be simulated for the check: {error.problem}.")
    findings = Observations(runs.large + runs.small, totals, shapes, jobs, names)
    source = findings.source(checks, runs.notes + notes)
    loops = sorted(jobs.totals.values(), key=lambda loop: loop.work_ns, reverse=True)
    return Recorded({"format": FORMAT, "source": source, **body}, loops, checks)


def _checks(
    runs: RecordedRuns, body: dict[str, Any], cores: int, notes: list[str]
) -> Iterator[Check]:
    noise = _gap(r.work + r.serial + r.outside + r.waiting for r in runs.small or runs.large)
    for threads, ends in sorted(runs.plain.items()):
        best = min(ends, key=lambda ended: ended.quiet_wall(threads))
        if best.cpu > _BEYOND_ALLOWED * threads * best.wall:
            allowed = counted(threads, "thread")
            notes.append(f"It is unchecked with {allowed}, since the program then used more.")
            continue
        settings: dict[str, Any] = {"pool.threads": threads}
        if threads > cores:  # OpenMP's runtimes then all but stop spinning
            settings["machine.cores"] = [{"count": cores}]
            settings |= (
                {} if _pool_size(runs.large[0]) else {"pool.spin": 0, "pool.placement": "os"}
            )
        predicted, measured = makespan_of(load(body, settings)), best.quiet_wall(threads)
        # What disturbs the runs with fewer threads disturbs these too.
        noise = max(noise, _gap(ended.quiet_wall(threads) for ended in ends))
        yield Check(threads, measured, predicted, best.is_disturbed(threads, cores), noise)


def _gap(times: Iterable[float]) -> float:
    """The share by which the second least time exceeds the least."""
    least = sorted(times)[:2]
    return least[-1] / (least[0] or 1) - 1


def _in_naming_order(profile: Profile) -> list[LoopSite]:
    """As they first ran, but a region's main loops before its trifles, which get the numbers."""
    work = {loop: sum(group.work for group in groups) for loop, groups in profile.loops.items()}
    most: dict[Site, float] = {}
    for loop, own in work.items():
        most[loop.site] = max(own, most.get(loop.site, 0))
    return sorted(work, key=lambda loop: work[loop] < most[loop.site] / 10)


def _tiles_policy(recording: Recording) -> str:
    return "pthreadpool-steal" if recording.total("is_googles") else "pthreadpool-original"


def _machine(figures: dict[str, Any] | None) -> tuple[dict[str, Any], list[str]]:
    """The cores are not listed, so that any count of threads gets a core for each."""
    if figures is None:
        note = "The overheads are assumed, since they could not be measured here."
        return {"pool": dict(_ASSUMED_POOL)}, [note]
    machine = dict(figures["machine"])
    cores = machine.pop("cores")
    note = "The cores seem unequal, and the costs are from a mix of them. Use taskset to pick some."
    if figures.get("busy"):
        note = "The overheads were measured while the machine was busy, and may be too high."
    return {"machine": machine, "pool": figures["pool"]}, [note] if cores[1:] or figures.get(
        "busy"
    ) else []


def _why_unseen(runs: RecordedRuns, program: str) -> str:
    cause = "Only OpenMP and a dynamically linked pthreadpool are seen, and not TBB, Rayon or "
    cause += "a program's own threads"
    with suppress(OSError, ValueError), Path(shutil.which(program) or "").open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if data[:4] == b"\x7fELF":
            if data.find(b"/ld-", 0, 1 << 16) < 0 and data.find(b"/ld64.", 0, 1 << 16) < 0:
                cause = "It is a static executable, into which no library can be preloaded"
            cause = next((words for mark, words in _UNSEEN.items() if data.find(mark) >= 0), cause)
    if runs.status:
        return f"The program failed first, or else: {cause[0].lower()}{cause[1:]}."
    return f"{cause}. Instead, {INSTEAD}."


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"

"""What a recording measured and what it could not tell: the scenario's `[source]`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from schedsim.core.quantities import counted, format_time
from schedsim.core.text import first_few, series
from schedsim.measure.recorder.costs import STAND_IN_TRIPS
from schedsim.measure.recorder.jobs import Jobs
from schedsim.measure.recorder.merging import Profile, by_site, total
from schedsim.measure.recorder.reading import LoopSite, Recording, Schedule
from schedsim.pool.readings import MAX_ERROR

_MATTERS = 0.02
"""The share of the work from which a loop is named in a caveat."""
_NOTABLE = 0.1


class Check(NamedTuple):
    """The least wall time of the plain runs with one count of threads, and the scenario's."""

    threads: int
    measured_ns: float
    predicted_ns: float
    is_busy: bool
    """Whether other programs took cores that even the fastest run needed."""
    noise: float
    """The share by which a least time may be off: how far the second fastest run lay from it."""

    @property
    def error(self) -> float:
        return self.predicted_ns / self.measured_ns - 1

    @property
    def verdict(self) -> Literal["passed", "failed", "too noisy", "machine busy"]:
        low, high = ((1 + self.error) * (1 + self.noise) ** sign - 1 for sign in (-1, 1))
        if low >= -MAX_ERROR and high <= MAX_ERROR:
            return "passed"
        if self.is_busy and self.error < -MAX_ERROR:
            return "machine busy"
        return "failed" if low > MAX_ERROR or high < -MAX_ERROR else "too noisy"


@dataclass(frozen=True)
class Observations:
    """`totals` and `shapes` are one profile if the command ran once."""

    recordings: Sequence[Recording]
    totals: Profile
    shapes: Profile
    jobs: Jobs
    names: Mapping[LoopSite, str]

    def source(self, checks: Sequence[Check], others: Iterable[str]) -> dict[str, Any]:
        """The table. `others` are further sentences on what is unknown."""
        work = self.recordings[0].work_by_runtime
        waiting = self._with_tasks | self._sleeping | self._growing | self.jobs.shared_locks
        maybe_serial = waiting | self.jobs.periodic | self._maybe_changing
        shares = self.jobs.lock_shares | dict.fromkeys(maybe_serial, 1)
        fixed = waiting | {*self.jobs.lock_shares} | self._nested | self._changing
        fixed |= self._having(Schedule.SINGLE, Schedule.SECTIONS)
        told = [check for check in checks if check.verdict != "machine busy"]
        # A scenario that is too fast lacks a cost, which more threads will hardly lessen.
        too_fast = [c.threads - 1 for c in told if c.verdict == "failed" and c.error < 0]
        too_fast += [1] * bool(self._pools[1:])
        margin = max(self._unexplained_share, self._overlap, *(check.noise for check in told))
        table = {
            "runtime": max(work, key=work.__getitem__),
            "measured": list(self._measured()),
            "unknown": [*_of_checks(checks), *others, *self._of_program(), *self._of_loops()],
            "errors": {str(check.threads): round(check.error, 3) for check in told},
            "margin": round(margin, 2),
            "at_best_above": max(min(too_fast), 1) if too_fast else None,
            "unknown_trips": self._sorted(self.jobs.unknown_trips | self.jobs.bundled),
            "unknown_schedules": self._sorted(fixed),
            "serial_shares": {self.names[at]: round(shares[at], 2) for at in self._ranked(shares)},
        }
        return {key: value for key, value in table.items() if value or key == "errors"}

    def _measured(self) -> Iterator[str]:
        totals = self.totals
        runs, loops = sum(group.runs for group in totals.groups), len(totals.loops)
        yield (
            f"{counted(runs, 'run')} of {counted(loops, 'loop')}, with {format_time(totals.work)} "
            f"of parallel work and {format_time(totals.serial)} of serial time."
        )
        team = counted(totals.allowed, "thread")
        if self.shapes is totals:
            yield f"CPU times from {counted(len(self.recordings), 'run')} that was allowed {team}."
        else:
            yield (
                f"The least CPU times of {counted(len(self.recordings), 'run')}: totals with "
                f"{team}, and the costs along static loops with {self.shapes.allowed}."
            )

    @cached_property
    def _time(self) -> float:
        return self.totals.work + self.totals.serial

    @cached_property
    def _unexplained_share(self) -> float:
        return min(recording.unexplained for recording in self.recordings) / (self._time or 1)

    @cached_property
    def _overlap(self) -> float:
        return min(recording.overlap for recording in self.recordings)

    @cached_property
    def _pools(self) -> list[str]:
        return [name for name, work in self.recordings[0].work_by_runtime.items() if work > 0]

    def _of_program(self) -> Iterator[str]:
        first = self.recordings[0]
        yield (
            "Memory traffic is not recorded, so a loop that is bound by it will gain less from "
            "more threads than predicted."
        )
        if self.shapes is self.totals and (listed := self._listed(self.jobs.unknown_trips)):
            yield (
                f"One size of team cannot show whether the threads divide the work of {listed}, as "
                "is assumed, or each repeats it."
            )
        if self.shapes is self.totals and first.is_mostly_waking:
            yield (
                f"Its regions are so short that waking {first.allowed} threads took most of the "
                "run, and their costs are too high. With --runs 3 it is quicker and closer."
            )
        if self._unexplained_share > _NOTABLE:
            yield (
                f"{format_time(self._unexplained_share * self._time)} of CPU time is unexplained: "
                "it was used by threads of no recorded team, such as those of TBB, Rayon, a BLAS "
                "or a nested region. How it scales is unknown."
            )
        if self.totals.first_serial > 2 * _NOTABLE * self._time > 0.02e9:
            yield (
                f"{format_time(self.totals.first_serial)} of CPU time went to loading, to exiting "
                "and to processes with no parallel region. It is taken to be serial."
            )
        if self._overlap > _NOTABLE:
            yield (
                "Several threads or processes ran regions at the same time. The scenario runs "
                "them in turn, so its total time is not the program's."
            )
        if self._pools[1:]:
            pools = series(self._pools, "and")
            yield (
                f"It has two pools or more ({pools}), and the scenario has one. A "
                "pool that spins takes cores from the other: try OMP_WAIT_POLICY=passive."
            )
        if first.total("dropped"):
            yield "It has too many different loops to record. The later ones count as serial."

    def _of_loops(self) -> Iterator[str]:
        jobs, team = self.jobs, self.shapes.allowed
        interleaved = {
            group.loop
            for group in self.totals.groups
            if group.schedule == Schedule.STATIC
            and any(not e.width and 0 < e.chunk * group.team < e.trips for e in group.examples)
        }
        for loops, sentence in (
            (
                self._with_tasks,
                "Tasks ran in {}. Their sizes and dependencies were not recorded, so their work "
                "may divide evenly or not at all.",
            ),
            (
                {*jobs.lock_shares},
                "Threads held locks within {}. They are limited to as many as the busiest lock "
                "leaves room for, and what contending for it costs is unknown.",
            ),
            (
                jobs.shared_locks,
                "Threads held locks within {} that others released, so how many can hold one at "
                "once is unknown. More threads may gain nothing.",
            ),
            (
                self._sleeping,
                "Threads slept within {}, as for input, for their turn or for a lock inside the C "
                "library. More threads may gain nothing.",
            ),
            (
                self._nested,
                "Teams were started within {}. The work of their further threads is missing.",
            ),
            (
                self._changing,
                "The program itself changes the team of {} with the threads that it is allowed, "
                "so other counts of threads cannot be predicted.",
            ),
            (
                self._maybe_changing,
                f"The program gave {{}} fewer threads than the {team} that it was allowed, and may "
                "give fewer still in a plain run. With --runs 3 that is seen.",
            ),
            (
                jobs.limited - self._changing - self._maybe_changing,
                "The program gave {} fewer threads than it was allowed. That limit is kept, "
                "though it may follow the number of cores.",
            ),
            (
                self._growing,
                "The work of {} doubled with more threads. They repeat work, or compete for "
                "memory or cache lines, so they will gain less than predicted.",
            ),
            (
                jobs.unknown_trips,
                f"Of {{}} only the shares of up to {team} threads were seen, as of any static loop "
                f"under GCC. The {STAND_IN_TRIPS} items stand in for an unknown count, so a "
                "chunk's size does not carry over. One long item looks like many short ones, and "
                "schedule(static, 1) like even costs. To see the real range, write "
                "schedule(runtime) and record with OMP_SCHEDULE=static.",
            ),
            (
                jobs.periodic,
                "The threads' shares of {} repeat. If its schedule is static with a chunk, fewer "
                "threads are as unequal as these, and schedule(dynamic) gains more than predicted.",
            ),
            (
                jobs.inferred_trips - jobs.unknown_trips - jobs.limited,
                "The count of items of {} is inferred from the threads' shares.",
            ),
            (
                interleaved,
                "The chunks of {} are dealt out in turn, so only each thread's mean cost was "
                "seen, and not the costs along the range.",
            ),
            (
                jobs.bundled,
                "An item of {} stands for several of the loop's, so most of the cost of claiming "
                "small chunks is left out.",
            ),
            (
                self._having(Schedule.TILES, Schedule.DYNAMIC_TILES),
                "The tiles of {} are those that the program chose for this pool. XNNPACK chooses "
                "others for another.",
            ),
        ):
            if listed := self._listed(loops):
                yield sentence.format(listed)

    def _having(self, *schedules: Schedule) -> set[LoopSite]:
        return {group.loop for group in self.totals.groups if group.schedule in schedules}

    @cached_property
    def _with_tasks(self) -> set[LoopSite]:
        return self._having(Schedule.TASKS)

    @cached_property
    def _nested(self) -> set[LoopSite]:
        return {group.loop for group in self.totals.groups + self.shapes.groups if group.nested}

    @cached_property
    def _sleeping(self) -> set[LoopSite]:
        """Those in which threads often block on something other than a lock that is timed."""
        return {
            loop
            for profile in (self.totals, self.shapes)
            for loop, groups in profile.loops.items()
            if total(groups, "sleeps") > sum(group.runs * group.team for group in groups) / 4
            and total(groups, "sleeps") > 4 + total(groups, "work") / 10e6
        }

    @cached_property
    def _changing(self) -> set[LoopSite]:
        """Those that neither take the threads that they are allowed, nor have a fixed limit."""
        if self.shapes is self.totals:
            return set()
        larger, changing = self.shapes.loops, set()
        for loop, groups in self.totals.loops.items():
            small, large = (
                max((g.team for g in own), default=0) for own in (groups, larger.get(loop, []))
            )
            is_openmp = loop.site.runtime != "pthreadpool"
            if is_openmp and small < min(large, self.totals.allowed):
                changing.add(loop)
        sites = {loop.site for loop in larger}
        return changing | {loop for loop in self.totals.loops if loop.site not in sites}

    @cached_property
    def _maybe_changing(self) -> set[LoopSite]:
        """Those whose limit was seen only with more threads allowed than a plain run has."""
        if self.shapes is not self.totals or not self.recordings[0].is_oversubscribed:
            return set()
        between = (g.loop for g in self.totals.groups if 1 < g.team < self.totals.allowed)
        return self.jobs.limited.intersection(between)

    @cached_property
    def _growing(self) -> set[LoopSite]:
        """Those whose work doubles with the large team or, if that had one core, on two cores."""
        larger, growing = by_site(self.shapes.groups), set[LoopSite]()
        for site, groups in by_site(self.totals.groups).items():
            small, large = total(groups, "work"), total(larger.get(site, groups), "work")
            if large > 2 * small or (small > 2 * large and self.recordings[0].is_oversubscribed):
                growing.update(group.loop for group in groups)
        return growing

    @cached_property
    def _work(self) -> dict[LoopSite, float]:
        return {loop: total(groups, "work") for loop, groups in self.totals.loops.items()}

    def _ranked(self, loops: Collection[LoopSite]) -> list[LoopSite]:
        """The one with the most work first."""
        ranked = sorted(self._work, key=self._work.__getitem__, reverse=True)
        return [loop for loop in ranked if loop in loops]

    def _sorted(self, loops: Collection[LoopSite]) -> list[str]:
        return [self.names[loop] for loop in self._ranked(loops)]

    def _listed(self, loops: Collection[LoopSite]) -> str:
        """Nothing, unless together they matter."""
        if sum(self._work.get(loop, 0) for loop in loops) <= _MATTERS * self.totals.work:
            return ""
        return first_few([f'"{name}"' for name in self._sorted(loops)])


def _of_checks(checks: Sequence[Check]) -> Iterator[str]:
    if not checks:
        yield "The recording is unchecked. With --runs 3 it is compared with plain runs."
    for check in checks:
        if check.verdict == "machine busy":
            yield (
                f"The recording is unchecked with {counted(check.threads, 'thread')}, since other "
                "programs kept the cores busy. Record again on an idle machine."
            )
        if check.verdict == "too noisy":
            yield (
                f"The check with {counted(check.threads, 'thread')} cannot tell: the scenario is "
                f"off by {check.error:+z.0%}, and the fastest runs differed by {check.noise:.0%}. "
                "Give more --runs, or record on a quieter machine."
            )
        if check.verdict == "failed":
            yield (
                f"The scenario failed its check with {counted(check.threads, 'thread')}: it takes "
                f"{format_time(check.predicted_ns)}, and the program took "
                f"{format_time(check.measured_ns)}. Something that it does not model matters."
            )

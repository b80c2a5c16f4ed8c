"""The conditions that a scenario leaves open, under which `tune` and `compare` judge a setting.

A `Condition` fixes what is unknown but stays the same from run to run, such as the overheads. A
draw adds what changes from run to run: the seed, who wins a race, and noise in measured costs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from schedsim.api.result import Result
from schedsim.core.quantities import PS_PER_NS, Floats, Ints
from schedsim.device.resizing import saturated
from schedsim.policies.runtimes import Runtime
from schedsim.pool.plan import plan_jobs
from schedsim.pool.readings import most_serial
from schedsim.scenario.costs import Distribution, ListedCosts, Ramp, Steps
from schedsim.scenario.graphs.job import GraphJob
from schedsim.scenario.graphs.task_graph import TaskGraph
from schedsim.scenario.jobs import Job, LoopJob, PoolJob
from schedsim.scenario.kernel import KernelJob
from schedsim.scenario.loading import read_scenario
from schedsim.scenario.mesh import MeshJob
from schedsim.scenario.overrides import job_path
from schedsim.scenario.schema import Scenario
from schedsim.scenario.units import TIME
from schedsim.studies.cost_samples import FEWEST_ITEMS, MOST_SHUFFLED, NOISE, Sample
from schedsim.studies.locality import Locality

_PER_CLAIM = ("contention", *(f"{k}_overhead" for k in ("call", "claim", "steal", "failed_steal")))
POOL_OVERHEADS = (
    *_PER_CLAIM,
    *("fork_overhead", "fork_per_thread", "join_overhead"),
    *("wake_overhead", "wake_per_thread", "wake_latency"),
)
_LAUNCH_OVERHEADS = ("launch_overhead", "launch_latency", "kernel_gap")

_RACE = 100 * PS_PER_NS
"""By how much threads that start together may be apart, unless that is over 1% of a job."""
SMT_SPEEDUPS = (0.8, 1.6)
"""About the least and the most in the published tables of benchmarks/hyper_threads.py."""

_BETWEEN = (0.63, 1, 1.59)
"""The middles of the thirds of the range from half to double."""


class Condition(NamedTuple):
    """One answer to each of the open questions. The default is the scenario as it is written."""

    overheads: float | None = None
    """A factor on the overheads, with typical ones where the scenario has none."""
    shuffled: bool = False
    without_outliers: bool = False
    saturated: bool = False
    smt_speedup: float | None = None
    most_serial: bool = False

    def contrast(self, other: "Condition") -> tuple[str, str, str]:
        """What sets two conditions apart, then each one's side of it, in words."""
        for at, (subject, sides) in reversed(list(enumerate(_CONTRASTS))):
            if self[at] != other[at]:
                return subject, sides[self[at]], sides[other[at]]
        return "chance", "in some runs", "in others"


_CONTRASTS: Sequence[tuple[str, Mapping[Any, str]]] = (
    (
        "the overheads",
        {
            None: "with the overheads as written",
            0.5: "with half the overheads",
            1: "with the overheads as they are",
            2: "with twice the overheads",
        },
    ),
    ("the items' order", {False: "in the order given", True: "in other orders"}),
    ("whether the longest time is real", {False: "if it is", True: "if it was a disturbance"}),
    (
        "the kernels' saturation",
        {False: "if groups on one unit do not slow each other", True: "if they do"},
    ),
    (
        "what hyper-threads gain",
        {
            None: "with the usual gain",
            SMT_SPEEDUPS[0]: "if they slow each other down",
            SMT_SPEEDUPS[1]: "if they gain much",
        },
    ),
    ("how much of a loop is serial", {False: "if little is", True: "if much is"}),
)


class Uncertainty:
    """What some alternatives leave open. All of them meet the same conditions and draws."""

    def __init__(self, results: Sequence[Result], runtime: Runtime | None = None) -> None:
        """The typical overheads are those of `runtime`, or else of the first loop's."""
        scenarios = [result.scenario for result in results]
        run_ns = min(result.jobs["duration_ns"].mean() for result in results)
        jobs = [job for scenario in scenarios for job in scenario.jobs]
        self.has_pool = any(isinstance(job, PoolJob) for job in jobs)
        self.is_random = any(map(_is_random, scenarios))
        self.has_noise = any(map(_is_measured, jobs))
        plans = [plan for scenario in scenarios for plan in plan_jobs(scenario).values()]
        self.is_random |= any(plan.runtime.sharing for plan in plans)  # they draw their victims
        self.typical = _missing(scenarios, runtime or plans[0].runtime) if plans else {}
        """The picoseconds of the overheads that stand in for those that no scenario gives."""
        self._race = max(min(_RACE, int(run_ns * PS_PER_NS / 100)), 1)
        self._samples: dict[tuple[int, int], Sample] = {}
        samples = {job.name: sample for job in jobs if (sample := self._sample(job))}
        self._noise = max((sample.noise for sample in samples.values()), default=NOISE)
        self.outliers = {
            name: s.outliers.tolist() for name, s in samples.items() if s.outliers.size
        }
        """By job, the items whose time may be that of a disturbance."""
        unknown = {name for each in scenarios if each.source for name in each.source.unknown_orders}
        self._blocks = {
            (job.name, job.cost.values.size): _blocks(job, job.cost.values.size)
            for job in jobs
            if isinstance(job, LoopJob) and isinstance(job.cost, ListedCosts)
            if job.name in unknown
        }
        self.shuffles = bool(self._blocks) or any(s.is_unordered for s in samples.values())
        self.has_overheads = bool(self.typical) or any(map(overheads_of, scenarios))
        self.has_saturation = any(map(saturated, scenarios))
        self._has_serial_shares = any(map(most_serial, scenarios))
        self._locality = Locality(plans)
        self._guesses_smt = any(plan.topology.has_siblings for plan in plans) and not any(
            "smt_speedup" in scenario.machine.model_fields_set for scenario in scenarios
        )
        answers = product(
            (0.5, 2) if self.has_overheads else (None,),
            {self.shuffles and not self._blocks, self.shuffles},
            {False, bool(self.outliers)},
            {False, self.has_saturation},
            SMT_SPEEDUPS if self._guesses_smt else (None,),
            {False, self._has_serial_shares},
        )
        self.conditions = [Condition(*each) for each in answers]
        """The extremes, which a choice has to hold up under."""
        factors = _BETWEEN if self.has_overheads else (1,)
        inner = (each._replace(overheads=f) for each in self.conditions for f in factors)
        self.between = list(dict.fromkeys(inner))
        """Conditions that are all as likely as each other."""

    @property
    def has_draws(self) -> bool:
        """Whether one draw can differ from another."""
        return self.has_pool or self.is_random

    def in_words(self) -> list[str]:
        overheads = f"{'typical ' * bool(self.typical)}overheads from half to double"
        parts = {
            "races between threads": self.has_pool,
            "other seeds": self.is_random,
            overheads: self.has_overheads,
            "items moving memory or not": self.has_overheads and self._locality.guesses_bytes,
            "what hyper-threads gain": self._guesses_smt,
            "little or much of a loop being serial": self._has_serial_shares,
            f"{self._noise:.0%} of noise in each cost": self.has_noise,
            "other orders of the items": self.shuffles,
            "the longest time being real or not": bool(self.outliers),
            "any saturation": self.has_saturation,
        }
        return [words for words, applies in parts.items() if applies]

    def under(self, scenario: Scenario, condition: Condition) -> Scenario:
        """The scenario with the condition's overheads, saturation, hyper-threads and waits."""
        if condition.most_serial:
            scenario = most_serial(scenario) or scenario
        if condition.smt_speedup:
            machine = scenario.machine.model_copy(update={"smt_speedup": condition.smt_speedup})
            scenario = scenario.model_copy(update={"machine": machine})
        if condition.saturated:
            scenario = read_scenario(scenario, saturated(scenario))
        if (factor := condition.overheads) is None:
            return scenario
        if times := dict(_hardware_overheads(scenario)):
            scaled = {key: TIME.write(round(time * factor)) for key, time in times.items()}
            scenario = read_scenario(scenario, scaled)
        times = {key: getattr(scenario.pool, key) for key in POOL_OVERHEADS} | self.typical
        times |= {key: round(times[key] * factor) for key in POOL_OVERHEADS}
        pool = scenario.pool.model_copy(update=times)
        return self._locality.under(scenario.model_copy(update={"pool": pool}), factor)

    def draw(self, scenario: Scenario, condition: Condition, number: int) -> Scenario:
        """One run of a scenario that is `under` the condition."""
        seed = scenario.seed + number
        if condition != Condition():
            answers = condition._asdict()
            del answers["most_serial"]  # short and long waits draw alike
            seed = crc32(f"{tuple(answers.values())} {seed}".encode())
        update = {
            "seed": seed,
            "pool": scenario.pool.model_copy(update={"jitter": scenario.pool.jitter or self._race}),
            "jobs": tuple(self._measured_again(job, condition, seed) for job in scenario.jobs),
        }
        return scenario.model_copy(update=update)

    def _measured_again(self, job: Job, condition: Condition, seed: int) -> Job:
        if condition == Condition() or not _is_measured(job):
            return job
        rng = np.random.default_rng([seed, crc32(job.name.encode())])
        if isinstance(job, GraphJob) and isinstance(tasks := job.tasks, TaskGraph):
            return job.model_copy(update={"tasks": replace(tasks, costs=_noisy(tasks.costs, rng))})
        assert isinstance(job, LoopJob) and isinstance(job.cost, ListedCosts | Steps)
        cost = job.cost
        if isinstance(cost, Steps):
            steps = tuple(_noisy(np.array(cost.steps), rng).tolist())
            return job.model_copy(update={"cost": cost.model_copy(update={"steps": steps})})
        values, sample = cost.values, self._sample(job)
        if sample and condition.without_outliers:
            values = sample.cleaned
        if condition.shuffled and (blocks := self._blocks.get((job.name, values.size))):
            files, functions = blocks
            values = values[np.lexsort([rng.random(values.size)[functions], files])]
        elif condition.shuffled and sample and sample.is_unordered:
            is_long = values.size > MOST_SHUFFLED
            values = (
                np.roll(values, rng.integers(values.size)) if is_long else rng.permutation(values)
            )
        values = _noisy(values, rng, sample.noise if sample else NOISE)
        return job.model_copy(update={"cost": cost.model_copy(update={"values": values})})

    def _sample(self, job: Job) -> Sample | None:
        if not (isinstance(job, LoopJob) and isinstance(job.cost, ListedCosts)):
            return None
        is_suite = job.groups is not None or (job.policy and job.policy.name.startswith("xdist-"))
        if is_suite or (values := job.cost.values).size < FEWEST_ITEMS:
            return None  # a test has the same place and about the same time in every run
        key = values.size, crc32(np.ascontiguousarray(values).data)
        if key not in self._samples:
            self._samples[key] = Sample.of(values)
        return self._samples[key]


def overheads_of(scenario: Scenario) -> dict[str, int]:
    """The picoseconds of each overhead that a job can pay, by key."""
    keys = POOL_OVERHEADS if any(isinstance(job, PoolJob) for job in scenario.jobs) else ()
    times = {f"pool.{key}": time for key in keys if (time := getattr(scenario.pool, key))}
    return times | dict(_hardware_overheads(scenario))


def _blocks(job: LoopJob, size: int) -> tuple[Ints, Ints]:
    """By item, the numbers of its file and of its function. A suite's files come in a known order,
    and the cases of one function stay together in any."""
    files = np.zeros(size, int) if job.groups is None else _stretches(job.groups)
    if job.names is None:
        return files, np.arange(size)
    return files, _stretches([name.partition("[")[0] for name in job.names])


def _stretches(labels: Iterable[str]) -> Ints:
    sizes = [len(list(same)) for _, same in groupby(labels)]
    return np.repeat(np.arange(len(sizes)), sizes)


def _noisy(values: Floats, rng: np.random.Generator, noise: float = NOISE) -> Floats:
    factors = rng.lognormal(-(noise**2) / 2, noise, min(values.size, 65_537))
    return values * np.resize(factors, values.size)


def _missing(scenarios: Sequence[Scenario], runtime: Runtime) -> dict[str, int]:
    """All the typical overheads if none is given, and those of a claim if a claim is free."""
    given = {key for scenario in scenarios for key in scenario.pool.model_fields_set}
    wanted: tuple[str, ...] = _PER_CLAIM if given & set(POOL_OVERHEADS) else POOL_OVERHEADS
    if given & set(_PER_CLAIM):
        return {}
    wanted += () if "claim_fence" in given else ("claim_fence",)
    return {key: TIME.whole(time) for key, time in runtime.overheads.items() if key in wanted}


def _hardware_overheads(scenario: Scenario) -> Iterator[tuple[str, int]]:
    kernels = {at: job for at, job in enumerate(scenario.jobs) if isinstance(job, KernelJob)}
    for key in _LAUNCH_OVERHEADS if kernels else ():
        if time := getattr(scenario.device, key):
            yield f"device.{key}", time
        for at, job in kernels.items():
            if time := getattr(job, key):
                yield f"{job_path(scenario, at)}.{key}", time
    on_mesh = any(isinstance(job, MeshJob) for job in scenario.jobs)
    if scenario.mesh and on_mesh and (time := scenario.mesh.chip.collective_overhead):
        yield "mesh.collective_overhead", time


def _is_measured(job: Job) -> bool:
    """Whether its costs are given one by one."""
    if isinstance(job, GraphJob):
        return isinstance(job.tasks, TaskGraph)
    return isinstance(job, LoopJob) and isinstance(job.cost, ListedCosts | Steps)


def _is_random(scenario: Scenario) -> bool:
    keys = ("cost", "group_cost", "item_cost")
    costs = (getattr(job, key, None) for job in scenario.jobs for key in keys)
    drawn = any(isinstance(cost, Distribution) and not isinstance(cost, Ramp) for cost in costs)
    return bool(drawn or scenario.machine.noise or scenario.pool.jitter)

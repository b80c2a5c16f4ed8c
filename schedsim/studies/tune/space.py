"""Which parameters a scenario has."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

import pandas as pd

from schedsim.api.result import Result
from schedsim.core.arithmetic import doublings
from schedsim.core.quantities import PS_PER_NS, counted, format_time
from schedsim.core.text import shortened
from schedsim.pool.plan import Plan, plan_jobs
from schedsim.pool.readings import family_names
from schedsim.scenario.kernel import KernelJob
from schedsim.scenario.machine import FOREVER, thread_counts
from schedsim.scenario.overrides import family_paths, job_path
from schedsim.scenario.schema import Scenario
from schedsim.studies.search import Deadline
from schedsim.studies.tune.kernels import kernel_parameters
from schedsim.studies.tune.meshes import mesh_parameters
from schedsim.studies.tune.parameters import Complexity, Domain, Parameter, Value
from schedsim.studies.tune.schedules import LoopGroup

KEEPABLE = (
    *("policy", "chunk", "tile", "threads", "placement", "spin"),
    *("local", "groups", "simd", "mapping", "shape"),
)

MOST_SINGLED_OUT = 6
"""How many loops, and how many kernels, get parameters of their own: those that take longest."""

_NOTABLE = 0.02
"""The share of the time below which a loop does not get a schedule of its own."""


def parameters_of(
    before: Result, runtimes: Sequence[str], keep: Collection[str], deadline: Deadline
) -> list[Parameter]:
    """Those of the scenario that ran `before`. With no `runtimes`, loops keep their own."""
    scenario = before.scenario
    by_name = before.jobs.groupby("job", observed=True)["duration_ns"].sum()
    durations = pd.Series([by_name[job.name] for job in scenario.jobs])
    found: list[Parameter] = []
    if plans := plan_jobs(scenario):
        for group in _loop_groups(scenario, plans, durations, runtimes, keep):
            found += group.parameters(runtimes)
        # A change of placement sets the threads too, so their own parameter has to come after it.
        if (noun := worker_noun(scenario)) == "thread":
            used = set(runtimes) or {plan.spec.runtime for plan in plans.values()}
            found += [_placement(scenario), _spin(scenario, used)]
        found.append(_threads(scenario, noun))
    longest = durations.sort_values(ascending=False, kind="stable").index
    kernels = [at for at in longest if isinstance(scenario.jobs[at], KernelJob)]
    for at in sorted(kernels[:MOST_SINGLED_OUT]):
        found += kernel_parameters(scenario, at, keep, named=len(kernels) > 1)
    found += mesh_parameters(scenario, keep, deadline)
    return [each for each in found if each.name not in keep and each.has_choice]


def worker_noun(scenario: Scenario) -> str:
    has_threads = all(plan.runtime.has_threads for plan in plan_jobs(scenario).values())
    return "thread" if has_threads else "worker"


def _loop_groups(
    scenario: Scenario,
    plans: Mapping[int, Plan],
    durations: "pd.Series[float]",
    runtimes: Sequence[str],
    keep: Collection[str],
) -> Iterator[LoopGroup]:
    """Each loop that matters, the longest first, then the other loops of each kind together."""
    names, source = family_names(scenario), scenario.source
    loops = [at for at, plan in plans.items() if plan.grid.items > 1]
    if source:
        is_whole = source.at_best_above is None
        loops = [at for at in loops if is_whole and source.knows_schedule(names[at])]
    totals = durations[loops].groupby([names[at] for at in loops]).sum().nlargest(MOST_SINGLED_OUT)
    singled_out = list(totals.index[totals >= _NOTABLE * durations.sum()])
    if "lb4omp" in {*runtimes, *(plans[at].spec.runtime for at in loops)}:
        singled_out = []  # one environment variable sets them all
    groups: defaultdict[tuple[int, str, str], list[int]] = defaultdict(list)
    for at in loops:
        rank = singled_out.index(names[at]) if names[at] in singled_out else MOST_SINGLED_OUT
        spec = plans[at].spec
        groups[rank, plans[at].job.kind, "" if runtimes else spec.runtime or spec.name].append(at)
    for _, members in sorted(groups.items()):
        own = list(dict.fromkeys(names[at] for at in members))
        paths = [job_path(scenario, at) for at in members]
        if len(members) == len(plans):
            paths = ["jobs.*"]
        elif len(own) == 1 and len(members) == names.count(own[0]):
            paths = family_paths(scenario, own[0])
        more = f" and {len(own) - 1:,} more" if len(own) > 1 else ""
        is_alone = len(members) == sum(plan.grid.items > 1 for plan in plans.values())
        prefix = "" if is_alone else f"{shortened(own[0])}{more}: "
        is_recorded = source is not None and source.is_recording
        yield LoopGroup([plans[at] for at in members], paths, prefix, keep, is_recorded)


def _threads(scenario: Scenario, noun: str) -> Parameter:
    machine = scenario.machine
    threads, _ = thread_counts(machine, scenario.pool)

    def value(count: int) -> Value:
        return Value(counted(count, noun), {"pool.threads": count}, Complexity.THREADS)

    fastest_first = sorted(machine.cores or (), key=lambda cores: -cores.speed)
    whole_types = [n for n in accumulate(cores.count for cores in fastest_first) if n < threads]
    coarse = {threads, threads - 1, *whole_types, int(machine.quota or 1), *doublings(threads)}
    fine = {*coarse, *range(1, 17), *(k * n for n in doublings(threads) for k in (3, 5, 7))}
    numbers = sorted((n for n in fine if 0 < n <= threads), reverse=True)
    domain = Domain(value, [n for n in numbers if n in coarse], numbers, whole_types)
    return Parameter("threads", value(threads), [domain], value((*whole_types, threads)[0]))


def _placement(scenario: Scenario) -> Parameter:
    machine, pool = scenario.machine, scenario.pool
    speeds = [cores.speed for cores in machine.cores or ()]
    threads, size = thread_counts(machine, pool)
    listed = not isinstance(pool.placement, str)
    names = ["pinned", *["fastest"] * (speeds != sorted(speeds, reverse=True)), "os"]
    if not (listed or len(set(speeds)) > 1 or machine.noise or 0 < machine.core_count < size):
        names = []  # every thread has a core like any other to itself
    pinned = {"pool.threads": threads} if listed else {}
    values = {
        name: Value(f"placement {name}", {"pool.placement": name, **pinned}, complexity)
        for complexity, name in enumerate(names, Complexity.THREADS)
    }
    current = Value("placement as listed" if listed else f"placement {pool.placement}")
    return Parameter("placement", current, [Domain.of([*values.values()])], values.get("fastest"))


def _spin(scenario: Scenario, runtimes: Collection[str]) -> Parameter:
    """Only the waits that a runtime lets its user choose, and only if waking has a cost."""
    pool = scenario.pool
    spin = {0: "no spinning", FOREVER: "spinning for ever"}
    words = spin.get(pool.spin) or f"spinning for {format_time(pool.spin / PS_PER_NS)}"
    current, values = Value(words), []
    if set(runtimes) <= {"gomp", "llvm", "lb4omp", "torch", ""}:
        values = [Value(spin[0], {"pool.spin": 0}), Value(spin[FOREVER], {"pool.spin": "forever"})]
    elif set(runtimes) == {"pthreadpool"}:
        paths = [job_path(scenario, at) for at in plan_jobs(scenario)]
        paths = ["jobs.*"] if len(paths) == len(scenario.jobs) else paths
        values = [Value(spin[0], {f"{path}.spin": False for path in paths})]
    priced = pool.wake_latency or pool.wake_overhead or pool.wake_per_thread
    return Parameter("spin", current, [Domain.of(values if priced else [])])

"""A tuned scenario as the lines to type, in the terms of whatever runs it."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from schedsim.api.result import Result
from schedsim.core.text import first_few, shortened
from schedsim.policies.syntax import LoopSettings, TeamSettings
from schedsim.pool.plan import Plan, plan_jobs
from schedsim.pool.readings import family_names
from schedsim.scenario.jobs import ElementwiseJob
from schedsim.scenario.kernel import KernelJob
from schedsim.scenario.machine import FOREVER
from schedsim.scenario.mesh import MeshJob
from schedsim.scenario.overrides import job_path
from schedsim.scenario.schema import Scenario
from schedsim.studies.tune.kernels import kernel_advice
from schedsim.studies.tune.meshes import mesh_advice
from schedsim.studies.tune.schedules import schedule_of

_ERAS = {
    "static": "until March 2025",
    "first-dynamic": "from March 2025",
    "current": "from October 2025",
}
_MOST_NAMED = 3
_MOST_UNCHANGED = 6


def advice(before: Scenario, result: Result, changed: Collection[str]) -> list[str]:
    """`changed` are the keys that tuning set. Among many jobs, only those that change are named."""
    after = result.scenario
    names, source, plans = family_names(after), after.source, plan_jobs(after)
    loops = {at: p for at, p in plans.items() if p.grid.items > 1 or len(after.jobs) == 1}
    kernels = {at: job for at, job in enumerate(after.jobs) if isinstance(job, KernelJob)}
    is_alone = len({str(schedule_of(plan)[:2]) for plan in loops.values()}) == 1
    by_lines: defaultdict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    are_few = len({names[at] for at in loops}) <= _MOST_UNCHANGED
    for at, plan in loops.items():
        is_known = source is None or source.knows_schedule(names[at])
        is_changed = after.jobs[at] != before.jobs[at]
        if is_known and (are_few or is_changed):
            stands_in = source is not None and names[at] in source.unknown_trips
            by_lines[tuple(_loop(plan, is_alone, stands_in, is_changed))][names[at]] = None
    paths = {key.rpartition(".")[0] for key in changed}
    for at, job in kernels.items():
        if len(kernels) <= _MOST_NAMED or job_path(after, at) in paths:
            by_lines[tuple(kernel_advice(job))][job.name] = None
    lines: list[str] = []
    for own, (*group,) in by_lines.items():
        if is_named := len({*names}) > len(group) and bool(own):
            lines.append(f"{first_few(group, _MOST_NAMED, shortened)}:")
        lines += (f"  {line}" if is_named else line for line in own)
    teams = {plan.spec.runtime: plan for plan in (loops or plans).values()}
    for plan in teams.values():
        team = plan.runtime.team(_team(after, plan, changed))
        # A pool or an arena has to be made before a loop can use it.
        is_first = plan.spec.runtime in ("tbb", "pthreadpool", "multiprocessing", "ninja")
        lines = [*team, *lines] if is_first else [*lines, *team]
    if after.mesh and any(isinstance(job, MeshJob) for job in after.jobs):
        lines += mesh_advice(after.mesh, result)
    return lines


def _loop(plan: Plan, is_alone: bool, stands_in: bool, is_changed: bool) -> Iterator[str]:
    name, parameters, _ = schedule_of(plan)
    threads, size = plan.topology.threads, plan.topology.size
    if plan.graph and plan.spec.runtime not in ("list", ""):
        yield from ["with ninja 1.12 or later"] * (name == "ninja" and is_changed)
        return
    yield from plan.runtime.loop(
        LoopSettings(name, parameters, plan.grid, threads, size, is_alone, stands_in)
    )
    if isinstance(plan.job, ElementwiseJob) and plan.spec.runtime == "pthreadpool":
        yield f"which are XNNPACK's tiles {_ERAS[plan.job.era]}"


def _team(scenario: Scenario, plan: Plan, changed: Collection[str]) -> TeamSettings:
    topology, pinned, spins = plan.topology, None, None
    is_mixed = len({core.speed for core in topology.cores}) > 1
    cores = topology.affinity[: topology.threads]
    if "pool.placement" in changed or (topology.pinned and is_mixed):
        pinned = topology.pinned
    if any(key.endswith(".spin") for key in changed):
        spins = scenario.pool.spin == FOREVER and "pool.spin" in changed
    numbers = scenario.machine.cpu_numbers
    cpus = [numbers[core] for core in cores] if numbers else []
    is_named = not is_mixed or len({core.name for core in topology.cores}) > 1
    used = (topology.cores[core] for core in cores)
    types = list(dict.fromkeys(c.name if is_named else f"speed {c.speed:g}" for c in used))
    return TeamSettings(plan.spec.name, topology.threads, topology.size, pinned, cpus, types, spins)

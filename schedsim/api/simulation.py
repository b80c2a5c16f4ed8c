"""Loading and simulating a scenario or a variant, with the search that `mapping = "best"` needs."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from math import inf
from typing import Any

from schedsim.api.result import Result
from schedsim.core.errors import ScenarioError, suggest
from schedsim.core.options import Engine, Options
from schedsim.core.quantities import PS_PER_NS, PS_PER_S
from schedsim.core.watchdog import watching
from schedsim.device.launch.plan import PlanCache
from schedsim.device.readings import other_readings
from schedsim.device.resizing import keeping_work, refuse_resizing
from schedsim.engine import Simulation
from schedsim.mesh.layout import Layout
from schedsim.mesh.links.plan import Router
from schedsim.mesh.mapping.best import BestLayout, find_best
from schedsim.mesh.mapping.jax_code import jax_code
from schedsim.policies.registry import is_shipped
from schedsim.pool.readings import most_serial, real_time_factors
from schedsim.pool.reruns import AGREEMENT, reruns
from schedsim.scenario.jobs import PoolJob
from schedsim.scenario.loading import ScenarioLike, merged_data, naming_files, read_scenario
from schedsim.scenario.mesh import Mesh, MeshJob
from schedsim.scenario.schema import Scenario
from schedsim.scenario.unused import unused_keys
from schedsim.trace.tables import Tables

_NARROW = 0.005
"""A range of makespans within this share is given as one figure."""


def load(source: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A validated scenario from a path, a bundled scenario's name, a mapping or a `Scenario`.

        load("big-little", {"pool.threads": 4, "jobs.*.policy": "pthreadpool-steal"})

    Raises `ScenarioError` on any bad input.
    """
    scenario = read_scenario(source, overrides)
    if overrides:
        refuse_resizing(scenario, overrides)
    with naming_files(merged_data(scenario)), _watching_policies(scenario):
        Simulation(scenario, Options())
    return scenario


def simulate(source: ScenarioLike, *, engine: Engine = "auto", keep_trace: bool = True) -> Result:
    """Run a scenario, or whatever `load` takes.

    A faulty policy gives a result with `violations`, not an exception. With `keep_trace=False`
    the invariants are checked and all figures are given, but the result has no trace.
    """
    return simulate_with(source, Options(engine, keep_trace), with_noise=True)


def simulate_with(source: ScenarioLike, options: Options, with_noise: bool = False) -> Result:
    """The same for a study, which says how many simulations it will run and draws its own noise."""
    options = replace(options, plan_cache={})
    scenario = read_scenario(source)
    with naming_files(merged_data(scenario)), _watching_policies(scenario):
        tables = _run_with_best_mapping(scenario, options)
        readings = filter(None, (*other_readings(scenario), most_serial(scenario)))
        others = (makespan_of(other, options.plan_cache) for other in readings)
        times = [tables.summary["makespan_ns"], *others]
        again = list(map(makespan_of, reruns(scenario))) if with_noise else []
    if any(abs(time - times[0]) > AGREEMENT * times[0] for time in again):
        times += again
    if with_noise:
        times += [time * factor for time in times for factor in real_time_factors(scenario)]
    if max(times) > (1 + _NARROW) * min(times):
        tables.summary.update(makespan_low_ns=min(times), makespan_high_ns=max(times))
    tables.summary["notes"] = [*tables.summary["notes"], *unused_keys(scenario)]
    known_up_to = scenario.source.at_best_above if scenario.source else None
    if known_up_to is not None and tables.summary.get("threads", 0) > known_up_to:
        tables.summary["at_best"] = True
    return Result(scenario, tables if options.keep_trace else tables.without_trace())


def makespan_of(scenario: Scenario, plan_cache: PlanCache | None = None) -> float:
    """The nanoseconds of a valid scenario, with no other figure and no check."""
    return (
        Simulation(scenario, Options(keep_trace=False, plan_cache=plan_cache)).makespan()
        / PS_PER_NS
    )


def own_policies(scenario: Scenario) -> list[str]:
    """The names of the user's own policies that a scenario runs."""
    names = {job.policy.name for job in scenario.jobs if isinstance(job, PoolJob) and job.policy}
    return sorted(name for name in names if not is_shipped(name))


def _watching_policies(scenario: Scenario) -> AbstractContextManager[None]:
    """Only a user's own policy needs a watchdog."""
    if not own_policies(scenario):
        return nullcontext()
    return watching(scenario.limits.policy_time / PS_PER_S)


def read_variant(given: ScenarioLike, variant: str) -> Scenario:
    """A scenario with the overrides of one of its variants, and named after it.

    As in any study, a kernel's work stays the same when its local size changes.
    """
    base = read_scenario(given)
    if variant not in base.variants:
        hint = suggest(variant, base.variants) if base.variants else "the scenario has none"
        raise ScenarioError(f"unknown variant; {hint}", merged_data(base).file, value=variant)
    try:
        overrides = keeping_work(base, base.variants[variant])
        return read_scenario(base, {"name": f"{base.name} ({variant})", **overrides})
    except ScenarioError as error:
        error.problem += f' (in the variant "{variant}")'
        raise


def _run_with_best_mapping(scenario: Scenario, options: Options) -> Tables:
    """Simulate a scenario, under the best mapping if its mesh asks for that."""
    simulation, mesh = Simulation(scenario, options), scenario.mesh
    on_mesh = any(isinstance(job, MeshJob) for job in scenario.jobs)
    if mesh is None or mesh.mapping != "best" or not on_mesh:
        return simulation.run()
    best = best_layout(scenario, mesh, options)
    tables = Simulation(_with_layout(scenario, mesh, best.layout), options).run()
    found = {
        "mapping": "best",
        "jax": jax_code(mesh, best.layout),
        "notes": [best.note, *tables.summary["notes"]],
    }
    return replace(tables, summary=tables.summary | found)


def best_layout(
    scenario: Scenario,
    mesh: Mesh,
    options: Options,
    router: Router | None = None,
    to_beat: float = inf,
) -> BestLayout:
    """Search the layouts of `mesh` for the scenario's jobs."""
    # A mesh's rounds are all alike; other hardware remembers the round before.
    only_mesh = all(isinstance(job, MeshJob) for job in scenario.jobs)
    step = scenario.model_copy(update={"repeat": 1}) if only_mesh else scenario
    trial = replace(options, keep_trace=False)

    def makespan(layout: Layout) -> int:
        return Simulation(_with_layout(step, mesh, layout), trial).makespan()

    return find_best(step, mesh, makespan, router, to_beat)


def _with_layout(scenario: Scenario, mesh: Mesh, layout: Layout) -> Scenario:
    placed = mesh.model_copy(update={"mapping": tuple(layout.ravel().tolist())})
    return scenario.model_copy(update={"mesh": placed})

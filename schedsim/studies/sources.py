"""What a scenario's `[source]` allows a study to claim."""

import numpy as np

from schedsim.pool.readings import checked_errors, family_names, real_time_factors, threads_of
from schedsim.scenario.jobs import Job
from schedsim.scenario.schema import Scenario


def wall_times_of(scenario: Scenario) -> dict[int, int]:
    """The measured times by count of threads, if those are all that its source can tell."""
    source = scenario.source
    if source is None or any(source.knows_schedule(job.name) for job in scenario.jobs):
        return {}
    return {int(threads): time for threads, time in source.wall_times.items()}


def known_error(scenario: Scenario) -> float:
    """By how much a recorded scenario was found to be too slow with its count of threads."""
    if not scenario.source or len(errors := checked_errors(scenario)) < 2:
        return 0.0
    error = np.interp(threads_of(scenario), [*errors], [*errors.values()])
    by_chance = np.clip(error, -scenario.source.margin, scenario.source.margin)
    return float(error - by_chance)


def widened(low: float, high: float, before: Scenario, after: Scenario) -> tuple[float, float]:
    """A range of gains, with room for what the source may have got wrong."""
    if (source := before.source) is None:
        return float(low), float(high)
    if source.is_recording:
        # Time that a recording missed or invented is in both runs, so it scales their difference.
        least, most = real_time_factors(max(before, after, key=threads_of))
        factor = max(1 / least, most)
        low = low / factor if low > 0 else low * factor
        high = min(high * factor, 1 - (1 - high) / factor**2) if high > 0 else high
        if source.at_best_above is not None and threads_of(after) > threads_of(before):
            low = min(low, 0)
    if changed_stand_ins(before, after):
        low, high = min(low, 0), max(high, 0)
    return float(low), float(high)


def changed_stand_ins(before: Scenario, after: Scenario) -> dict[str, Job]:
    """The loops that change although their items stand in for an unknown count, as they were.

    The change may gain nothing, since a thread's share may be one long item.
    """
    unknown = before.source.unknown_trips if before.source else ()
    jobs = zip(family_names(before), before.jobs, after.jobs, strict=False)
    return {name: old for name, old, new in jobs if name in unknown and old != new}

"""What a recorded scenario leaves open about its makespan: its error, and threads that wait."""

import pandas as pd

from schedsim.scenario.jobs import Job, LoopJob
from schedsim.scenario.machine import thread_counts
from schedsim.scenario.schema import Scenario
from schedsim.trace.hotspots import families

MAX_ERROR = 0.15
"""The most with which a recording passes its check."""
TIMING_NOISE = 0.05
"""By how much two timings of a whole run may differ by chance. Assumed."""
_UNCHECKED = 0.25
"""The error of a recording where it was not checked. Assumed; docs/record.md has its coverage."""


def checked_errors(scenario: Scenario) -> dict[int, float]:
    """By rising count of threads, a recorded scenario's time over that of plain runs, less 1."""
    errors = (scenario.source and scenario.source.errors) or {}
    return dict(sorted((int(n), max(e, -0.99)) for n, e in errors.items() if n.isdecimal()))


def real_time_factors(scenario: Scenario) -> tuple[float, float]:
    """The least and the most that the real program takes, as factors of the scenario's time."""
    if not (scenario.source and scenario.source.is_recording):
        return 1, 1
    errors = checked_errors(scenario)
    least = 1 if threads_of(scenario) <= max(errors, default=0) else 1 + _UNCHECKED
    margin = max(scenario.source.margin, TIMING_NOISE)
    too_slow = max([least, *(1 + error for error in errors.values())])
    too_fast = max([least, *(1 / (1 + error) for error in errors.values())])
    return 1 / (too_slow + margin), too_fast + margin


def most_serial(scenario: Scenario) -> Scenario | None:
    """With each loop's serial share running beside nothing, as in Amdahl's law.

    None if no loop has one, or if plain runs with as many threads have shown it not to matter.
    """
    if not (scenario.source and (shares := scenario.source.serial_shares)):
        return None
    threads = threads_of(scenario)
    passed = [n for n, error in checked_errors(scenario).items() if abs(error) <= MAX_ERROR]
    if threads <= max([1, *passed]):
        return None

    def slowed(name: str, job: Job) -> Job:
        if not (isinstance(job, LoopJob) and (share := shares.get(name))):
            return job
        if share == 1:
            return job.model_copy(update={"threads": 1})
        team = min(job.threads or threads, threads)
        return job.model_copy(update={"speedup": job.speedup / (1 + share * (team - 1))})

    jobs = map(slowed, family_names(scenario), scenario.jobs)
    return scenario.model_copy(update={"jobs": tuple(jobs)})


def family_names(scenario: Scenario) -> list[str]:
    """By job, the name that it shares with the other runs of its loop."""
    return families(pd.Series([job.name for job in scenario.jobs])).tolist()


def threads_of(scenario: Scenario) -> int:
    return thread_counts(scenario.machine, scenario.pool)[0]

"""Keys that a scenario sets, but that do nothing without another."""

from collections.abc import Iterator

from schedsim.core.text import series
from schedsim.scenario.jobs import PoolJob
from schedsim.scenario.machine import FOREVER, Machine, thread_counts
from schedsim.scenario.schema import Scenario

_WAKING = ("wake_latency", "wake_overhead", "wake_per_thread")


def unused_keys(scenario: Scenario) -> Iterator[str]:
    """A sentence for each. What a preset or a recording gives is not the user's to answer for."""
    machine, pool = scenario.machine, scenario.pool
    jobs = [job for job in scenario.jobs if isinstance(job, PoolJob)]
    if not jobs:
        return
    limits = [key for key in ("bandwidth", "core_bandwidth") if getattr(machine, key)]
    moves_bytes = any(job.bytes_per_item for job in jobs)
    has_streams = machine.broken_stream or machine.false_sharing
    if moves_bytes and not limits and has_streams:
        yield "Without machine.bandwidth memory is free here, and only broken streams cost time."
    elif moves_bytes and not limits:
        yield "bytes_per_item has no effect without machine.bandwidth, so memory is free here."
    is_recorded = scenario.source is not None and scenario.source.is_recording
    has_operators = any(job.kind == "elementwise" for job in jobs)
    if limits and not (moves_bytes or has_operators or machine.preset or is_recorded):
        yield f"machine.{limits[0]} has no effect, as no job gives its bytes_per_item."
    yield from _locality(machine, jobs, moves_bytes or has_operators)
    if "quota_period" in machine.model_fields_set and not machine.quota:
        yield "machine.quota_period has no effect without machine.quota."

    waking = [f"pool.{key}" for key in _WAKING if getattr(pool, key)]
    is_crowded = 0 < machine.cpu_count < thread_counts(machine, pool)[1] or any(
        job.after is not None for job in jobs
    )
    sleeps = pool.spin != FOREVER or pool.start_asleep or pool.executor or is_crowded
    if waking and not (sleeps or machine.preset or any(not job.spin for job in jobs)):
        verb = "has" if len(waking) == 1 else "have"
        yield f"{series(waking, 'and')} {verb} no effect, as no thread sleeps (set pool.spin)."
    if pool.jitter and (pool.arrival or all(job.arrival for job in jobs)):
        yield "pool.jitter has no effect where arrival gives each thread's time."

    if scenario.repeat == 1 and len(jobs) == 1 == jobs[0].repeat and jobs[0].warm_factor < 1:
        yield "warm_factor has no effect on a job that runs once, with none before it."
    if any(job.gap and job.repeat == 1 for job in jobs) or (scenario.gap and scenario.repeat == 1):
        yield "gap has no effect without repeat: it is the time between repeats."


def _locality(machine: Machine, jobs: list[PoolJob], moves_bytes: bool) -> Iterator[str]:
    has_caches = machine.private_cache or machine.shared_cache
    has_limit = machine.bandwidth or machine.core_bandwidth
    if has_caches and not has_limit:
        yield "Caches have no effect without machine.bandwidth, as memory is then free too."
    if any(job.data for job in jobs) and not (has_caches and moves_bytes):
        yield "data has no effect without bytes_per_item and caches (machine.private_cache)."
    if not machine.private_cache and (
        machine.transfer_bandwidth or any(group.cache_size for group in machine.cores or ())
    ):
        yield "cache_size and transfer_bandwidth have no effect without machine.private_cache."
    if (machine.broken_stream or machine.false_sharing) and not (moves_bytes or has_limit):
        yield "broken_stream and false_sharing have no effect, as no job gives its bytes_per_item."
    if any(job.read_only for job in jobs) and not (machine.false_sharing or has_caches):
        yield "read_only has no effect without machine.false_sharing or caches."
    if "smt_speedup" in machine.model_fields_set and machine.cpu_count == machine.core_count:
        yield "machine.smt_speedup has no effect, as no core has threads_per_core above 1."

"""Running a sweep's points: in this process, on the local cores or on a Dask cluster.

Users' policies are pickled by value, since a worker has neither their files nor their notebook.
"""

import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent import futures
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from io import BytesIO
from itertools import chain, islice
from math import prod
from typing import Any

import cloudpickle
import loky

from schedsim.api.simulation import own_policies, simulate_with
from schedsim.core.errors import ScenarioError
from schedsim.core.fingerprint import Contents, digest, package_digest
from schedsim.core.options import Options
from schedsim.policies.registry import find_policy, registered
from schedsim.policies.spec import PolicySpec
from schedsim.scenario.jobs import Job, LoopJob
from schedsim.scenario.schema import Scenario
from schedsim.studies.compare.accelerators import saturated_makespan
from schedsim.studies.sweep.rows import Metrics
from schedsim.trace.wording import makespan_bounds

_LEFT_OUT = ("critical_path", "jax", "name", "notes", "engine")
"""The engine depends on the size of the sweep, and a row must not."""

_SHORT_CALLS = 200_000
_CALLS_PER_RUN = 200
"""The accounting of one run takes about as long as this many calls."""

_one_batch_at_a_time = threading.Lock()
"""The threads of a Dask worker share one registry of policies, but may serve different sweeps."""


_START_SECONDS = 1.5
"""About what it takes to start a process and import schedsim."""
_BATCH_SECONDS = 0.25
"""Long enough to hide the cost of sending a batch, and all that a worker loses if it is killed."""
_LARGEST_BATCH = 64
_CONNECT_SECONDS = 10


class UserPolicy:
    """One of the user's own policies."""

    def __init__(self, spec: PolicySpec) -> None:
        self._spec = replace(spec)  # without what it has cached
        self._contents = Contents(spec.cls)
        self.digest = digest(self._contents.describe(self._spec))

    @cached_property
    def pickled(self) -> bytes | None:
        """What `install_policy` takes: the code itself, and that of the user's other modules.

        It is None if the policy holds something that cannot leave this process, such as a lock.
        """
        packed = BytesIO()
        with ExitStack() as registered:
            for module in self._contents.modules:
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                _PolicyPickler(packed).dump(self._spec)
            except (pickle.PicklingError, TypeError) as error:
                problem = f'the policy "{self._spec.name}" runs in this process alone: {error}'
                warnings.warn(problem, stacklevel=1)
                return None
        return packed.getvalue()


class _PolicyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also pickles the caches of functools, without their contents."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type(_unpickled)):  # it would go by a name that the worker lacks
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, cached_property):  # before Python 3.12 it holds a lock
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


class UserPolicies:
    """The user's policies that the scenarios of one sweep name."""

    def __init__(self) -> None:
        self._plugins: dict[str, UserPolicy] = {}

    def of(self, scenario: Scenario) -> tuple[UserPolicy, ...]:
        for name in (own := own_policies(scenario)):
            if name not in self._plugins:
                self._plugins[name] = UserPolicy(find_policy(name))
        return tuple(self._plugins[name] for name in own)


def install_policy(pickled: bytes) -> None:
    """Register a pickled policy in this process, in place of any other of its name."""
    spec = _unpickled(pickled)
    registered()[spec.name] = spec


@lru_cache(64)
def _unpickled(pickled: bytes) -> PolicySpec:
    """Cached, so that a policy is the same object each time and is compiled once."""
    spec: PolicySpec = pickle.loads(pickled)
    return spec


@dataclass(frozen=True)
class SweepPoint:
    """A row that has yet to be simulated."""

    row: int
    digest: str
    scenario: Scenario
    plugins: tuple[UserPolicy, ...]

    @property
    def is_short(self) -> bool:
        """Whether it should take no longer than starting a process does."""
        calls = sum(job.repeat * (_CALLS_PER_RUN + _tiles(job)) for job in self.scenario.jobs)
        return self.scenario.repeat * calls <= _SHORT_CALLS


_Finished = tuple[SweepPoint, Metrics]


def _tiles(job: Job) -> int:
    return prod(job.extents) // prod(job.tile) if isinstance(job, LoopJob) else 0


def _metrics_of(scenario: Scenario, options: Options) -> Metrics:
    """The summary as one flat row, or else why the scenario cannot run."""
    try:
        result = simulate_with(scenario, options, with_noise=True)
    except ScenarioError as error:
        return error_row(error)
    summary = result.summary()
    if (saturated := saturated_makespan(result)) != result.makespan_ns:
        times = (*makespan_bounds(summary), saturated)
        summary |= {"makespan_low_ns": min(times), "makespan_high_ns": max(times)}
    figures = {"makespan_ns": summary.pop("makespan_ns"), "violations": len(summary["violations"])}
    for key, value in summary.items():
        if isinstance(value, Mapping):
            figures |= {_column_name(key, part): _cell(inner) for part, inner in value.items()}
        elif key not in (*_LEFT_OUT, *figures):
            figures[key] = _cell(value)
    return figures


def error_row(error: ScenarioError) -> Metrics:
    """The row of an invalid combination. It names no file, so it is the same on every machine."""
    error.file = None
    return {"error": str(error)}


def _run_batch(
    scenarios: Iterable[Scenario], pickles: Iterable[bytes], options: Options, package: str
) -> tuple[list[Metrics], float]:
    """A worker's task. Returns each scenario's metrics, and the seconds that they all took."""
    if package != package_digest():
        raise ScenarioError("a worker has another version of schedsim; expected this one on all")
    with _one_batch_at_a_time:
        start = time.perf_counter()
        for pickled in pickles:
            install_policy(pickled)
        return [
            _metrics_of(scenario, options) for scenario in scenarios
        ], time.perf_counter() - start


def _column_name(key: str, part: str) -> str:
    """Such as "lost_overhead_ns" or "x_link_utilisation": its end still gives the unit."""
    return f"{key.removesuffix('_ns')}_{part}_ns" if key.endswith("_ns") else f"{part}_{key}"


def _cell(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class _WorkerPool:
    executor: futures.Executor
    size: Callable[[], int]


def run_points(
    points: Iterator[SweepPoint],
    left: Callable[[], int],
    options: Options,
    workers: int | None,
    scheduler: Any,
) -> Generator[_Finished, None, None]:
    """Each point with its figures, as they finish. `left` tells how many rows are still to come."""
    if scheduler is None and workers in (None, 1):
        alone = workers == 1 or loky.cpu_count() == 1
        points = yield from _run_in_process(points, left, options, alone)
    if first := next(points, None):
        size = min(workers or loky.cpu_count(), left())
        with _local_pool(size) if scheduler is None else _dask_pool(scheduler) as pool:
            yield from _distribute(chain([first], points), left, options, pool)


def _run_in_process(
    points: Iterator[SweepPoint], left: Callable[[], int], options: Options, alone: bool
) -> Generator[_Finished, None, Iterator[SweepPoint]]:
    """Run points until starting other processes would pay, and return the rest."""
    quickest, spent = float("inf"), 0.0
    for done, point in enumerate(points):
        # The first points also pay for imports, so the quickest is the best guide to the rest.
        pays = spent > _START_SECONDS or (done > 1 and quickest * left() > 2 * _START_SECONDS)
        if not alone and left() > 1 and (pays or not point.is_short):
            return chain([point], points)
        start = time.perf_counter()
        figures = _metrics_of(point.scenario, options)
        seconds = time.perf_counter() - start
        quickest, spent = min(quickest, seconds), spent + seconds
        yield point, figures
    return points


def _distribute(
    points: Iterator[SweepPoint], left: Callable[[], int], options: Options, pool: _WorkerPool
) -> Iterator[_Finished]:
    """Keep two batches queued for each worker, sized by how long the last one took."""
    running: dict[futures.Future[tuple[list[Metrics], float]], list[SweepPoint]] = {}
    fits = 1
    while True:
        most = 2 * pool.size()
        size = max(min(fits, _LARGEST_BATCH, left() // (2 * most)), 1)
        while len(running) < most and (batch := list(islice(points, size))):
            pickles = {plugin.pickled for point in batch for plugin in point.plugins}
            if None in pickles:
                yield from ((point, _metrics_of(point.scenario, options)) for point in batch)
                continue
            work = [point.scenario for point in batch], list(filter(None, pickles)), options
            task = pool.executor.submit(_run_batch, *work, package_digest())
            running[task] = batch
        if not running:
            return
        for task in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
            figures, seconds = task.result()
            fits = int(len(figures) * _BATCH_SECONDS / max(seconds, 1e-6))
            yield from zip(running.pop(task), figures, strict=True)


@contextmanager
def _local_pool(size: int) -> Iterator[_WorkerPool]:
    """Local processes. Unlike multiprocessing's, loky's do not run the user's script again."""
    executor = loky.ProcessPoolExecutor(size, initializer=_init_worker, initargs=(os.getpid(),))
    try:
        yield _WorkerPool(executor, lambda: size)
    except futures.BrokenExecutor:
        problem = "a worker process died; if it ran out of memory, try fewer --workers"
        raise ScenarioError(problem) from None
    finally:
        executor.shutdown(kill_workers=True)


def _init_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _dask_pool(scheduler: Any) -> Iterator[_WorkerPool]:
    """A Dask cluster. `scheduler` is an address, or the user's own client, which stays open."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        problem = "Dask is not installed; expected: pip install 'schedsim[dask]'"
        raise ScenarioError(problem, key="scheduler") from None
    with ExitStack() as stack:
        client = scheduler
        try:
            if not isinstance(scheduler, Client):
                client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                stack.enter_context(client)
        except (OSError, ValueError, TypeError) as error:
            problem = f"cannot connect ({error}); expected a Dask scheduler, as in tcp://host:8786"
            raise ScenarioError(problem, key="scheduler", value=scheduler) from None
        if not client.nthreads():
            warnings.warn("the cluster has no workers yet; the sweep waits for one", stacklevel=1)
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        try:
            yield _WorkerPool(executor, lambda: max(len(client.nthreads()), 1))
        except (OSError, ImportError, RuntimeError, KilledWorker, futures.CancelledError) as error:
            problem = (
                f"the cluster failed ({error!r}); expected it to be up, with schedsim installed"
            )
            raise ScenarioError(problem, key="scheduler", value=str(scheduler)) from None

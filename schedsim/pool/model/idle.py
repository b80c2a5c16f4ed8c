"""Workers between jobs: spinning, sleeping, and being woken for a job that is published."""

from schedsim.core.random import next_state, uniform
from schedsim.pool.model.accounting import IMBALANCE, LATE_START, WAKE_UP, set_wait
from schedsim.pool.model.calls import set_speed
from schedsim.pool.model.primitives import schedule, set_timer
from schedsim.pool.model.state import (
    ASLEEP,
    CALLED,
    NEVER,
    NONE,
    OS_SCHEDULER,
    RECRUITING,
    SPINNING,
    STEALING,
    WAKING,
    Caller,
    Model,
    Worker,
)
from schedsim.pool.model.tracing import SLEEP, SPIN, WAKE, WORK, set_activity

_FAN_OUT = 2
"""How many more threads each of an executor's asks for."""


def after(time: int, delay: int) -> int:
    """A time that may lie past the clock's end."""
    return time + delay if delay < NEVER - time else NEVER


def spin_or_park(model: Model, worker: Worker, now: int, arrival: int) -> int:
    """Idle until `arrival`, if a job expects the worker, or else until it is time to sleep."""
    if arrival == NEVER and worker.sleeps_at <= now:
        park(model, worker, now)
        return NEVER
    worker.phase = SPINNING
    runs_program = worker.thread == 0 and worker.sleeps_at == NEVER and not worker.calling
    traced = model.trace.traces_idling and not runs_program
    set_activity(model, worker, now, SPIN if traced else WORK)
    return worker.sleeps_at if arrival == NEVER else arrival


def park(model: Model, worker: Worker, now: int) -> None:
    set_activity(model, worker, now, SLEEP)
    give_up_core(model, worker, now)


def give_up_core(model: Model, worker: Worker, now: int) -> None:
    worker.phase = ASLEEP
    if model.os.enabled:
        set_timer(model, OS_SCHEDULER, now)
    else:
        set_speed(model, worker, now, 0.0)


def notify(model: Model, worker: Worker, now: int) -> None:
    """Have a worker look for something to do, as soon as it can."""
    if worker.phase <= CALLED:
        worker.phase, worker.must_wake = CALLED, True
        worker.wake_latency = model.wake_latency if worker.idle_since < now else 0
        set_wait(model, worker, now, WAKE_UP)
    if worker.phase == CALLED or SPINNING <= worker.phase <= STEALING:
        schedule(model, worker, now)


def start_waking(model: Model, worker: Worker, now: int) -> int:
    """A sleeper's turn to be woken has come, though the job may have closed meanwhile."""
    if not (worker.must_wake or _open_run(model, worker) != NONE):
        worker.phase = ASLEEP
        return NEVER
    worker.phase, worker.last_run = WAKING, model.last_run
    set_activity(model, worker, now, WAKE)
    return _arrival(now, worker.wake_latency)


def wake(model: Model, worker: Worker, now: int) -> int:
    """A worker is awake. Returns when it is free, since an executor's first asks for more."""
    if worker.phase == WAKING and model.executor and not worker.calling:
        at = _open_run(model, worker)
        woken = 0 if at == NONE else _recruit(model, model.callers[at], worker.thread, now)
        if woken:
            worker.phase = RECRUITING
            return _woken_by(model, now, woken)
    worker.phase = SPINNING
    if model.os.enabled:
        set_timer(model, OS_SCHEDULER, now)
    else:
        set_speed(model, worker, now, worker.home_speed)
    return now


def publish(model: Model, caller: Caller, now: int) -> int:
    """Tell the team of a run, and wake whom it needs. Returns when the caller can start on it."""
    job, first_worker = caller.job, model.teams[caller.job.team].first_worker
    sleepers = 0
    for thread in range(model.team_size):
        worker = model.workers[first_worker + thread]
        wanted = thread < job.candidates and thread != caller.thread
        if wanted and worker.phase == SPINNING and worker.sleeps_at <= now and not worker.calling:
            park(model, worker, now)
            schedule(model, worker, NEVER)
        if wanted and worker.phase == ASLEEP:
            model.scratch[sleepers] = thread
            sleepers += 1
        worker.recruitable = False
        if worker.phase <= SPINNING and not worker.calling:
            set_wait(model, worker, now, LATE_START if wanted else IMBALANCE)
    woken = 0 if job.has_arrivals else _wake_sleepers(model, caller, now, sleepers)
    begins = _woken_by(model, now, woken) if woken else now
    for thread in range(job.candidates):
        worker = model.workers[first_worker + thread]
        if thread == caller.thread:
            _expect(caller, thread, begins)
        elif job.has_arrivals and job.arrivals[thread] != NEVER:
            _expect(caller, thread, max(_arrival(caller.start, job.arrivals[thread]), now))
            if worker.phase == ASLEEP:
                _call(model, caller, worker, caller.arrival[thread], 0, False)
        elif not job.has_arrivals and worker.phase != ASLEEP and caller.arrival[thread] == NEVER:
            _expect(caller, thread, _arrival(begins, _jitter(model)))
        if worker.recruitable or CALLED <= worker.phase <= RECRUITING:
            set_wait(model, worker, now, WAKE_UP)
        elif SPINNING <= worker.phase <= STEALING and caller.arrival[thread] != NEVER:
            shared = model.teams[job.team].first_open != caller.id or caller.link != NONE
            schedule(model, worker, now if shared else caller.arrival[thread])
    return begins


def _wake_sleepers(model: Model, caller: Caller, now: int, sleepers: int) -> int:
    """Wake some of the threads that are listed in the scratch. Returns how many."""
    job, listed = caller.job, model.scratch
    first_worker = model.teams[job.team].first_worker
    if model.executor:
        for at in range(sleepers):
            model.workers[first_worker + listed[at]].recruitable = listed[at] < job.slots
        return _recruit(model, caller, NONE, now)
    wanted = sleepers
    if job.open_door and not model.wake_all:
        wanted -= model.team_size - job.slots
    for at in range(wanted):
        if wanted < sleepers:  # a futex wakes just enough, with no regard to their ids
            other = at + int(_random(model) * (sleepers - at))
            listed[at], listed[other] = listed[other], listed[at]
        worker = model.workers[first_worker + listed[at]]
        latency = _latency(model, wanted - at - 1)
        _call(model, caller, worker, _woken_by(model, now, at + 1), latency, True)
    return max(wanted, 0)


def _woken_by(model: Model, now: int, threads: int) -> int:
    return now + model.wake_overhead + threads * model.wake_per_thread


def _latency(model: Model, later: int) -> int:
    """Of a sleeper, which cannot start before its waker has woken the `later` ones too."""
    return max(model.wake_latency + _jitter(model), later * model.wake_per_thread)


def _recruit(model: Model, caller: Caller, recruiter: int, now: int) -> int:
    """Ask the executor for the next idle threads above the recruiter, which is NONE at first."""
    first_worker, count = model.teams[caller.job.team].first_worker, 0
    for thread in range(recruiter + 1, caller.job.slots):
        worker = model.workers[first_worker + thread]
        if worker.recruitable and worker.phase == ASLEEP:
            worker.recruitable = False
            count += 1
            latency = _latency(model, _FAN_OUT - count)
            _call(model, caller, worker, _woken_by(model, now, count), latency, recruiter == NONE)
            if count == _FAN_OUT:
                break
    return count


def _call(
    model: Model, caller: Caller, worker: Worker, time: int, latency: int, must_wake: bool
) -> None:
    worker.phase, worker.wake_latency, worker.must_wake = CALLED, latency, must_wake
    _expect(caller, worker.thread, _arrival(time, latency))
    schedule(model, worker, time)


def _expect(caller: Caller, thread: int, time: int) -> None:
    caller.expected += int(caller.arrival[thread] == NEVER)
    caller.arrival[thread] = time


def _open_run(model: Model, worker: Worker) -> int:
    """The caller of a run that expects the worker, and that nobody's finishing has closed."""
    at = model.teams[worker.team].first_open
    while at != NONE:
        caller = model.callers[at]
        if caller.arrival[worker.thread] != NEVER and (caller.job.barrier or not caller.left):
            break
        at = caller.link
    return at


def _arrival(time: int, delay: int) -> int:
    return min(after(time, delay), NEVER - 1)


def _jitter(model: Model) -> int:
    return int(_random(model) * (model.jitter + 1)) if model.jitter else 0


def _random(model: Model) -> float:
    model.random = next_state(model.random)
    return uniform(model.random)

"""`tune` where only whole runs were timed, as in a scaling curve or a profile of operators.

Such times rank the counts of threads that were measured, and nothing else.
"""

from collections.abc import Iterator, Mapping

import pandas as pd

from schedsim.api.simulation import load, simulate
from schedsim.core.quantities import PS_PER_NS, counted, format_time
from schedsim.policies.runtimes import RUNTIMES
from schedsim.policies.syntax import TeamSettings
from schedsim.pool.readings import TIMING_NOISE
from schedsim.scenario.machine import thread_counts
from schedsim.scenario.schema import Scenario
from schedsim.studies.difference import range_in_words
from schedsim.studies.tune.tuning import Page, Tuning, plain_row


def tune_measured(
    scenario: Scenario, wall_times: dict[int, int], runtime: str | None, may_change: bool
) -> Tuning:
    """`may_change` is false if the threads are to be kept, or the objective was not measured."""
    times = {count: ps / PS_PER_NS for count, ps in sorted(wall_times.items())}
    threads, _ = thread_counts(scenario.machine, scenario.pool)
    ranked = sorted(times, key=times.__getitem__)
    best = next((count for count in ranked if count <= threads), threads)
    least, most = _gains(times, threads, best)
    settings, gain_range = {}, (0.0, 0.0)
    if may_change and least > TIMING_NOISE:
        settings = {"pool.threads": best}
        gain_range = 1 - (1 - least) * (1 + TIMING_NOISE), 1 - (1 - most) * (1 - TIMING_NOISE)
        saves = range_in_words(*gain_range)
        verdict = f"Use {counted(best, 'thread')}, the fastest measured: it saves {saves}."
    else:
        verdict = _why_not(times, threads, best, may_change)
    chosen = settings.get("pool.threads", threads)
    known = RUNTIMES.get(runtime) if runtime and len(times) > 1 and chosen in times else None
    lines = list(known.team(TeamSettings("", chosen, chosen))) if known else []
    rows = [plain_row(counted(n, "thread"), times[n], {"pool.threads": n}) for n in ranked]
    marks = {chosen: "recommended", threads: "now"}
    cells = [(counted(n, "thread"), format_time(t), marks.get(n, "")) for n, t in times.items()]
    table = pd.DataFrame(cells, columns=["setting", "measured", ""])
    page = Page(verdict, {}, table, list(_notes(scenario, times, threads)))
    current = plain_row(counted(threads, "thread"), times.get(threads), {})
    figures = {"makespan_ns": times.get(chosen), "matters": True, "current": current}
    tuned, gain = load(scenario, settings), least if settings else 0.0
    return Tuning(tuned, settings, lines, gain, gain_range, tuned.caveats, page, rows, figures)


def _gains(times: Mapping[int, float], threads: int, best: int) -> tuple[float, float]:
    """The least and the most. Between two measured counts, the time lies between theirs."""
    if not min(times) <= threads <= max(times):
        return 0.0, 0.0
    below, above = max(n for n in times if n <= threads), min(n for n in times if n >= threads)
    least, most = sorted(1 - times[best] / times[count] for count in (below, above))
    return least, most


def _why_not(times: Mapping[int, float], threads: int, best: int, may_change: bool) -> str:
    own = counted(threads, "thread")
    if len(times) == 1:
        only = f"it has only a time on {counted(min(times), 'thread')}"
        return f"This input cannot tell: {only}. Times on two or more counts of threads would."
    if threads not in times:
        fastest = f" The fastest count below that was {best:,}." if best in times else ""
        return f"This input cannot tell: no time was measured on {own}.{fastest}"
    if not may_change:
        return "This input cannot tell: it ranks only counts of threads, and only by wall time."
    why = f"no smaller count was measured as over {TIMING_NOISE:.0%} faster"
    return f"Keep {own}: {why}. This input cannot tell what any other setting would do."


def _notes(scenario: Scenario, times: Mapping[int, float], threads: int) -> Iterator[str]:
    fastest = min(times, key=times.__getitem__)
    if len(times) > 1 and threads not in times:
        time = format_time(simulate(scenario, keep_trace=False).makespan_ns)
        yield f"The fitted model gives {time} on {counted(threads, 'thread')}."
    within = min((time for count, time in times.items() if count <= threads), default=0)
    if times[fastest] < within * (1 - TIMING_NOISE):
        yield f"More threads would pay: {fastest:,} took {format_time(times[fastest])}."
    elif len(times) > 1 and fastest == threads == max(times):
        yield f"More than {threads:,} threads were not measured, and may pay."

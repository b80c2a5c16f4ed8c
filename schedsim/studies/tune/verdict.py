"""A search's answer in one or two sentences: what to do, and what no setting can help."""

from schedsim.core.quantities import counted, format_time
from schedsim.core.text import first_few, shortened
from schedsim.pool.plan import plan_jobs
from schedsim.scenario.settings import settings_label
from schedsim.studies.difference import saving_in_words
from schedsim.studies.sources import changed_stand_ins
from schedsim.studies.tune.findings import Findings
from schedsim.studies.tune.parameters import Point, changes
from schedsim.studies.tune.space import worker_noun
from schedsim.trace.wording import label

_LONGEST_VERDICT = 80
_REMEDIES = {
    "serial": "shorten that, or run it beside the jobs",
    "memory": "move fewer bytes, or reuse them while they are in cache",
    "throttled": "raise the quota",
    "preempted": "give the threads cores of their own",
    "overhead": "give each job more work, or merge jobs",
    "late_start": "give each job more work, or merge jobs",
    "waking": "merge jobs, or keep the threads awake between them",
    "launch": "launch graphs, or fuse kernels",
    "kernel_gap": "fuse kernels",
    "bandwidth": "move fewer bytes",
    "tail": "use more groups, each with less work",
    "low_occupancy": "use fewer registers or less shared memory",
    "communication": "send fewer bytes, or overlap collectives with computing",
    "latency": "merge small collectives",
}
"""For the causes of lost time that may be beyond the search."""


def point_label(point: Point, against: Point | None = None) -> str:
    """A point's values, or those that differ from another's."""
    values = point if against is None else changes(point, against)
    return "; ".join(value.label for value in values) or "the scenario as it is"


def verdict(found: Findings) -> str:
    """What to do, then what no setting can help."""
    current, winner = found.search.current, found.winner
    if winner is None:
        return "Nothing can be recommended: every setting that was tried has violations."
    if winner != current:
        saves = f": it {saving_in_words(*gains)}" if (gains := found.gain_range) else ""
        choice = f"Use {point_label(winner, current)}{saves}."
        choice += "" if found.search.is_complete else " The time limit cut the search short."
        choice += _why_it_may_gain_nothing(found) if gains else ""
    elif found.needed:
        choice = f"Use {settings_label(found.needed)}, without which it cannot run."
    elif found.gamble:
        subject, _, _ = found.gamble.gains_under.contrast(found.gamble.loses_under)
        choice = f"This scenario cannot tell: it depends on {subject}."
    elif not found.search.is_complete:
        choice = "The time limit ended the search before it found anything better."
    elif doubt := why_untried(found):
        choice = f"This recording cannot tell which schedule would help{doubt}."
    else:
        is_brief = winner and len(point_label(winner)) <= _LONGEST_VERDICT
        choice = f"Keep it as it is{f': {point_label(winner)}' if is_brief else ''}."
    limit = _beyond_the_search(found)
    return " ".join(filter(None, (choice, limit) if winner != current else (limit, choice)))


def why_untried(found: Findings) -> str:
    """Why a recording's schedules were mostly left alone, as the end of a sentence."""
    source = found.after.scenario.source
    if not (source and source.is_recording):
        return ""
    if source.at_best_above is not None:
        return ": the program has costs that the scenario lacks"
    times = found.after.result.hotspots.set_index("name")["total_ns"]
    fixed = times[[not source.knows_schedule(name) for name in times.index]]
    if fixed.sum() <= times.sum() / 2:
        return ""
    name = str(fixed.idxmax())
    share = source.serial_shares.get(name, 1)
    lock = f": {share:.0%} of its work holds one lock, so shorten that" if share < 1 else ""
    return f' "{shortened(name)}"{lock}'


def _why_it_may_gain_nothing(found: Findings) -> str:
    """Where the count of a loop's items is unknown. GCC hides that of a static loop."""
    loops = changed_stand_ins(found.search.variations.base, found.after.scenario)
    if not loops:
        return ""
    names = first_few([f'"{shortened(name)}"' for name in loops])
    why = f" It may save nothing if the time of {names} is in a few long items, which the "
    why += "recording cannot tell."
    policies = (getattr(job, "policy", None) for job in loops.values())
    if any(policy and policy.name == "gomp-static" for policy in policies):
        why += " To narrow the range, write schedule(runtime) and record with OMP_SCHEDULE=static."
    return why


def _beyond_the_search(found: Findings) -> str:
    summary = found.after.summary
    if chain := found.chain:
        workers = counted(chain.enough_threads, worker_noun(found.after.scenario))
        if plan_jobs(found.after.scenario)[0].spec.runtime == "ninja":
            workers = f"-j {chain.enough_threads}"
        if (source := found.after.scenario.source) and source.at_best_above is not None:
            doubt = "This input lacks some dependencies, so it cannot tell where the gain ends"
            return f"{doubt}, only that nothing is gained past {workers}."
        time, least = sum(ns for _, ns in chain.tasks), format_time(chain.least_time)
        tasks = f"A chain of {counted(len(chain.tasks), 'task')} takes {format_time(time)}"
        why = "so" if chain.least_time < time * 1.05 else "but pools or overheads set the limit:"
        return f"{tasks}, {why} nothing is gained past {workers} ({least})."
    cause, lost = max(summary["lost_ns"].items(), key=lambda part: part[1])
    if lost <= summary["makespan_ns"] / 2:
        return ""
    if found.longest_item is not None and not found.search.evaluator.uncertainty.outliers:
        item = item_name(found, found.longest_item)
        return f"Most of the time goes to waiting for {item}: only splitting it would help."
    if cause not in _REMEDIES or found.search.evaluator.objective.name == "cpu":
        return ""
    share = f"{lost / summary['makespan_ns']:.0%} of the {'rest' if found.settings else 'time'}"
    return f"{share} goes to {label(cause)}, which no setting removes: {_REMEDIES[cause]}."


def item_name(found: Findings, at: int) -> str:
    names = getattr(found.after.scenario.jobs[0], "names", None)
    return f"item {at:,}" if names is None else f'"{shortened(names[at], 80)}"'

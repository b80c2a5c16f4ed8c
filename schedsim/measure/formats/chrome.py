"""The spans of a Chrome trace, as the items of a loop or as a sequence of jobs."""

import re
from collections import Counter

import numpy as np

from schedsim.core.errors import ScenarioError, as_typed
from schedsim.core.quantities import NS_PER_US, Flags, counted, format_time
from schedsim.core.text import first_few, matching
from schedsim.measure.drafts import Draft, JobRows, unique_names
from schedsim.measure.formats.events import Spans, Trace
from schedsim.measure.formats.items import DEFAULT_THREADS, check_work, loop_draft
from schedsim.measure.formats.options import ImportOptions
from schedsim.measure.timelines import TimedCalls, lanes
from schedsim.scenario.cost_files import ItemCosts
from schedsim.scenario.includes import Data
from schedsim.trace.summary import most_at_once

_KIND = "a Chrome trace"
_ONNX_KIND = "an ONNX Runtime profile"
_OPERATOR_POLICY = "pthreadpool-steal"

_ONE_COUNT = "One profile cannot tell how its jobs would run on another count of threads."
_PROFILE_AGAIN = " Profile with another intra_op_num_threads too, and give both to fit or tune."
_SPLIT_IS_ASSUMED = "That every job splits into equal items was asked for, and not measured."

_WRAPPER_SHARE = 0.9
_MOST_LEVELS = 64
_NUMBER = re.compile(r"\d+")
_WORKER_LOOP = re.compile("worker|thread|pool", re.IGNORECASE)


def read_spans(trace: Trace, options: ImportOptions) -> Draft:
    allowed = ("as", "name", "category", "threads", "split", "runtime")
    spans, found = trace.spans, [f"{counted(trace.events, 'event')}."]
    if trace.dropped:
        found.append(f"Left out {counted(trace.dropped, 'event')} with no sound time or no match.")
    if (sums := _clang_totals(spans)).any():
        spans = spans[~sums]
        found.append(f'Left out {counted(int(sums.sum()), "span")} of sums ("Total ...").')
    is_onnx = len(onnx_operators(spans)) > 0
    kind = _ONNX_KIND if is_onnx else _KIND
    if trace.is_open and is_onnx:
        raise ScenarioError("it is cut short: ONNX Runtime ends a profile with ]; expected it all")
    options.allow_only(kind, *allowed, *["run"] * is_onnx)
    every = spans
    if is_onnx and (options.run or not (options.name or options.category)):
        spans = _inferences(spans, options, found)
    chosen, are_operators = _choose(spans, options, found)
    found.append(_time_left_out(every, chosen))
    chosen = chosen[np.lexsort((chosen.end, chosen.start))]
    shape, reason = _shape(chosen, options, are_operators)
    if shape == "jobs":
        options.allow_only("a sequence of jobs", *allowed[:-1], "run")
        assumed = [f"The spans are jobs that run one after another, {reason} (--as)."]
        return _jobs_draft(kind, chosen, options, found, assumed)
    options.allow_only("the items of a loop", "as", "name", "category", "run", "threads", "runtime")
    costs = ItemCosts(chosen.length / NS_PER_US, "us", chosen.own_names())
    assumed = [f"The spans are the items of one loop, {reason} (--as)."]
    return loop_draft(kind, costs, options, found, assumed, _timeline(chosen))


def onnx_operators(spans: Spans) -> Spans:
    nodes = spans[spans.filed_under(matching(["Node"], spans.categories))]
    return nodes[np.array([name.endswith("_kernel_time") for name in nodes.own_names()], bool)]


def _inferences(spans: Spans, options: ImportOptions, found: list[str]) -> Spans:
    """The spans within the chosen inference. The last is the default, as the first is cold."""
    runs = spans[spans.named([name == "model_run" for name in spans.names])]
    if not len(runs):
        return spans
    bounds = sorted(zip(runs.start.tolist(), runs.end.tolist(), strict=True))
    picked, words = options.pick_run(bounds, "inference")
    found.append(f"Took {words} (--run), without the loading and set-up.")
    return spans[(spans.start >= picked[0][0]) & (spans.end <= picked[-1][1])]


def _choose(spans: Spans, options: ImportOptions, found: list[str]) -> tuple[Spans, bool]:
    """The spans to import, of which none lies in another, and whether they are operators."""
    if not len(spans):
        raise ScenarioError("it has nothing usable: all its spans are sums of others")
    onnx = onnx_operators(spans)
    torch = spans[spans.filed_under(matching(["cpu_op", "Operator"], spans.categories))]
    operators = onnx if len(onnx) else torch
    beside = spans[np.isin(spans.thread, torch.thread) & (spans.lane == 0)]
    if options.name or options.category:
        wanted, which = _asked_for(spans, options), "that were asked for"
        chosen = wanted[outermost(wanted)]
        if nested := len(wanted) - len(chosen):
            which += f" but for {nested:,} that lie within them"
    elif len(onnx) or 2 * _busy_ns(torch) > _busy_ns(beside):
        chosen, which = operators[outermost(operators)], "that are outermost operators"
    else:
        # Asynchronous spans repeat the threads' own time, so only one of the two kinds is taken.
        own, other = spans[spans.lane == 0], spans[spans.lane > 0]
        is_async = not len(own) or _busy_ns(other) > 2 * _busy_ns(own)
        chosen, opened = _open_wrappers(beside if len(beside) else other if is_async else own)
        which = f"at the top level inside {_list(opened)}" if opened else "at the top level"
    found.append(
        f"Took the {counted(len(chosen), 'span')} {which} (--name, --category): "
        f"{_list(_by_time(chosen))}."
    )
    return chosen, bool(np.isin(chosen.category, operators.category).all())


def _time_left_out(every: Spans, chosen: Spans) -> str:
    """What was taken and what was left, which add up to the time in the file."""
    is_alike = np.isin(every.lane > 0, chosen.lane > 0)
    taken = int(chosen.length.sum())
    total = max(_busy_ns(every[is_alike]), taken)
    said = f"Of the {format_time(total)} in its outermost spans, took {format_time(taken)}"
    said += f" and left out {format_time(total - taken)}." if total > taken else ", which is all."
    if others := _busy_ns(every[~is_alike]):
        kind = "the threads' own" if chosen.lane.all() else "asynchronous"
        said += f" Also left out {format_time(others)} in {kind} spans, which may be the same work."
    return said


def _asked_for(spans: Spans, options: ImportOptions) -> Spans:
    if options.category:
        # An event may have several categories, parted by commas.
        fits = [any(matching(options.category, [c, *c.split(",")])) for c in spans.categories]
        if not (wanted := spans.filed_under(fits)).any():
            known = _list([spans.categories[at] for at in np.unique(spans.category)], 12)
            problem = f"no span has this category; the trace has {known}"
            raise ScenarioError(problem, key="--category", value=options.category[0])
        spans = spans[wanted]
    if options.name:
        if not (wanted := spans.named(matching(options.name, spans.names))).any():
            known = _list(_by_time(spans), 12)
            problem = f"no span has this name; expected one such as {known}, or a pattern with *"
            raise ScenarioError(problem, key="--name", value=options.name[0])
        spans = spans[wanted]
    return spans


def _shape(chosen: Spans, options: ImportOptions, are_operators: bool) -> tuple[str, str]:
    """Whether the spans become items or jobs, and why."""
    if options.as_ or options.split:
        return options.as_ or "jobs", "as asked"
    if are_operators:
        return "jobs", "since they are a model's operators"
    if most_at_once(chosen.start, chosen.end) > 1:
        return "items", "since they ran side by side"
    stems = {_unnumbered(chosen.names[at]) for at in np.unique(chosen.name)}
    if len(stems) == 1 < len(chosen):
        return "items", "since they are all of one kind"
    return "jobs", "since they are of unlike kinds and never ran side by side"


def _jobs_draft(
    kind: str, chosen: Spans, options: ImportOptions, found: list[str], assumed: list[str]
) -> Draft:
    total, span = check_work(float(chosen.length.sum())), chosen.end.max() - chosen.start.min()
    found.append(f"They take {format_time(total)} in all, within {format_time(span)}.")
    work = chosen.length * chosen.team
    pieces = np.full(len(chosen), options.split) if options.split else chosen.team
    if (parallel := int((chosen.team > 1).sum())) > 0:
        assumed.append(
            f"{counted(parallel, 'operator')} used ONNX Runtime's thread pool. Each is taken to "
            "have kept all its threads busy, which is the most work that it can have been."
        )
    if options.split:
        assumed.append(f"Every job splits into {counted(options.split, 'equal item')} (--split).")
    else:
        assumed.append(
            f"{'Each other' if parallel else 'Each'} job is one item, so more threads do not "
            "speed it up. --split N, or its range and cost in the table, divides it."
        )
    if most_at_once(chosen.start, chosen.end) > 1:
        assumed.append("Some spans really ran side by side, so the sequence takes longer.")
    threads = options.threads or (DEFAULT_THREADS if options.split else int(chosen.team.max()))
    assumed.append(f"{counted(threads, 'thread')} (--threads), and no time between the jobs.")
    columns = {
        "name": unique_names(chosen.own_names()),
        "range": pieces.tolist(),
        "cost": (work / pieces / NS_PER_US).tolist(),
        "note": [_split_note(team, options.split) for team in chosen.team.tolist()],
    }
    figures = {"jobs": len(chosen), "work_ns": float(work.sum()), "measured_ns": float(span)}
    tables: Data = {"pool": {"threads": threads}, "source": {"unknown": [_SPLIT_IS_ASSUMED]}}
    if not options.split:
        tables["source"] = {
            **({"runtime": "onnxruntime"} if kind == _ONNX_KIND else {}),
            "unknown": [_ONE_COUNT + _PROFILE_AGAIN * (kind == _ONNX_KIND)],
            "unknown_schedules": ["*"],
            "wall_times": {str(chosen.team.max()): f"{total:.0f}ns"},
        }
    job = {"policy": _OPERATOR_POLICY}
    return Draft(kind, found, assumed, tables, job, JobRows(columns, ("cost",)), figures)


def _split_note(team: int, split: int | None) -> str:
    if split:
        return "split evenly, as asked"
    return f"split evenly over the {team} threads that it ran on" if team > 1 else "not split"


def _timeline(chosen: Spans) -> TimedCalls:
    """The spans on their own threads, unless those were far more than ever ran at once."""
    own, thread = np.unique(chosen.thread, return_inverse=True)
    if chosen.lane.any() or own.size > 2 * most_at_once(chosen.start, chosen.end):
        thread = lanes(chosen.start, chosen.end)
    return TimedCalls.of_items(thread, chosen.start, chosen.end)


def _by_time(spans: Spans) -> list[str]:
    """The spans' names, the one with the most time first."""
    used, which = np.unique(spans.name, return_inverse=True)
    order = np.argsort(-np.bincount(which, spans.length), kind="stable")
    return [spans.names[at] for at in used[order].tolist()]


def _list(names: list[str], most: int = 3) -> str:
    return first_few(names, most, as_typed)


def _clang_totals(spans: Spans) -> Flags:
    """Clang's sums: a span called "Total ..." with a made-up thread to itself."""
    alone: Flags = np.bincount(spans.thread)[spans.thread] == 1
    alone[alone] = [name.startswith("Total ") for name in spans[alone].own_names()]
    return alone


def outermost(spans: Spans) -> Flags:
    """The spans that lie within no other of their track. Of equal ones, the last is outermost."""
    # An asynchronous span belongs to no thread's stack, but it does repeat that stack's time.
    track = spans.lane if spans.lane.all() else spans.thread
    order = np.lexsort((-np.arange(len(spans)), -spans.end, spans.start, track))
    # With ranks for times, adding an offset for the track restarts the running maximum.
    times, ranks = np.unique(spans.end[order], return_inverse=True)
    reach = ranks + track[order].astype(np.int64) * times.size
    keep = np.ones(len(spans), bool)
    keep[order[1:]] = reach[1:] > np.maximum.accumulate(reach)[:-1]
    return keep


def _busy_ns(spans: Spans) -> int:
    """The time in some spans, with none counted twice."""
    return int(spans.length[outermost(spans)].sum()) if len(spans) else 0


def _open_wrappers(spans: Spans) -> tuple[Spans, list[str]]:
    """The outermost spans below those that only enclose the work, and the names of the latter.

    However many levels are opened, over half of the time stays.
    """
    opened: list[str] = []
    top, total = outermost(spans), _busy_ns(spans)
    for _ in range(_MOST_LEVELS):
        wrappers = _wrappers(spans, top)
        if not (removed := wrappers or _waiting_span(spans, top)):
            break
        inner = spans[np.delete(np.arange(len(spans)), removed)]
        total -= 0 if wrappers else int(spans.length[removed].sum())
        if 2 * _busy_ns(inner) <= total:
            break
        opened += spans[np.array(removed)].own_names()
        spans, top = inner, outermost(inner)
    return spans[top], list(dict.fromkeys(opened))


def _unnumbered(name: str) -> str:
    """A name without its numbers, which "task 1" and "task 2" share."""
    return _NUMBER.sub("", name)


def _wrappers(spans: Spans, top: Flags) -> list[int]:
    """The spans that fill their thread and are over half filled by others, as `main` is.

    One long task among others of its name is none.
    """
    outer = spans[top]
    busy = np.bincount(outer.thread, outer.length)[outer.thread]
    has_inner = np.bincount(spans.thread)[outer.thread] > np.bincount(outer.thread)[outer.thread]
    fills = has_inner & (outer.length > _WRAPPER_SHARE * busy)
    if not fills.any():
        return []
    stems = [_unnumbered(name) for name in outer.own_names()]
    per_thread = Counter(zip(stems, outer.thread.tolist(), strict=True))
    repeated = {name for (name, _), count in per_thread.items() if count > 1}
    places = np.flatnonzero(top)
    found = np.array([places[at] for at in np.flatnonzero(fills) if stems[at] not in repeated], int)
    # A thread has at most one such span, since it takes most of the thread's time.
    start, end = np.zeros((2, spans.thread.max() + 1), np.int64)
    start[spans.thread[found]], end[spans.thread[found]] = spans.start[found], spans.end[found]
    within = ~top & (spans.start >= start[spans.thread]) & (spans.end <= end[spans.thread])
    if not within.any():
        return []
    children = spans[within][outermost(spans[within])]
    covered = np.bincount(children.thread, children.length, start.size)[spans.thread[found]]
    surplus = 2 * covered - spans.length[found]
    # Spans of one kind are opened all or none, so that the items are of one level. A worker's
    # loop is idle outside its tasks, so those are judged by their sum.
    kinds = np.array([_unnumbered(name) for name in spans[found].own_names()])
    for kind in set(kinds):
        own = surplus[kinds == kind]
        surplus[kinds == kind] = own.sum() if _WORKER_LOOP.search(kind) else own.min()
    return [int(at) for at in found[surplus > 0]]


def _waiting_span(spans: Spans, top: Flags) -> list[int]:
    """A span that lasts while all the others run on other threads, and is not of their kind."""
    outer = spans[top]
    longest = int(outer.length.argmax())
    if len(outer) == 1 or outer.length[longest] < outer.end.max() - outer.start.min():
        return []
    others = outer[np.arange(len(outer)) != longest]
    if 2 * others.length.sum() <= outer.length[longest]:
        return []
    stems = Counter(map(_unnumbered, others.own_names()))
    is_odd_name = _unnumbered(outer.names[outer.name[longest]]) not in stems
    is_odd_name &= 2 * len(stems) <= len(others)
    is_odd_category = outer.category[longest] not in others.category
    return [int(np.flatnonzero(top)[longest])] if is_odd_name or is_odd_category else []

"""The findings of a search in sentences and tables. Nothing here runs a simulation."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from schedsim.core.files import PathLike
from schedsim.core.quantities import PS_PER_NS, counted, format_time
from schedsim.core.text import first_few, series, shortened
from schedsim.device.resizing import keeping_work
from schedsim.pool.readings import family_names
from schedsim.scenario.kernel import KernelJob
from schedsim.scenario.settings import settings_label
from schedsim.studies.difference import difference, main_causes, makespan_parts
from schedsim.studies.evaluation import HARDLY, TIE
from schedsim.studies.tune.advice import advice
from schedsim.studies.tune.findings import Alternative, Chain, Findings
from schedsim.studies.tune.kernels import kernel_notes
from schedsim.studies.tune.meshes import mesh_notes
from schedsim.studies.tune.parameters import Point, settings_of
from schedsim.studies.tune.space import MOST_SINGLED_OUT, worker_noun
from schedsim.studies.tune.tuning import Page, Tuning, plain, plain_row
from schedsim.studies.tune.verdict import item_name, point_label, verdict, why_untried
from schedsim.trace.wording import label


def report(found: Findings, assumed: Mapping[str, int], host: PathLike | None) -> Tuning:
    """`assumed` are the picoseconds of the overheads that nobody measured."""
    search, winner, after = found.search, found.winner, found.after
    base, evaluator = search.variations.base, search.evaluator
    table = pd.DataFrame(_text_row(found, each) for each in found.alternatives)
    if len(search.parameters) > 1:
        table = table.rename(columns={"setting": "setting (the rest as recommended)"})
    notes = [*_origin(found, _in_words(assumed), host), *_notes(found)]
    page = Page(verdict(found), {} if winner is None else _reasons(found, winner), table, notes)
    settings = plain({**found.needed, **keeping_work(base, found.settings)})
    best = None if winner is None else _row(found, winner)
    figures = {
        "name": base.name,
        "objective": evaluator.objective.name,
        **{k: best and after.summary[k] for k in ("makespan_ns", "lower_bound_ns", "lost_ns")},
        "matters": found.matters,
        "worst_regret": found.regret,
        "conditions": evaluator.uncertainty.in_words(),
        "best": best,
        "current": _row(found, search.current),
        "alternatives": [_row(found, each.point) for each in found.alternatives],
        "assumed_overheads_ns": {k: time / PS_PER_NS for k, time in assumed.items()},
        "seeds": evaluator.draws(after),
    }
    ranked = sorted(search.trials, key=lambda point: (point != winner, search.score(point)))
    rows = [_row(found, point) for point in ranked]
    if winner is None:
        return Tuning(None, None, [], None, None, base.caveats, page, rows, figures)
    lines = advice(base, after.result, settings) if settings or not why_untried(found) else []
    gains = found.gain, found.gain_range
    return Tuning(after.scenario, settings, lines, *gains, base.caveats, page, rows, figures)


def _chain(chain: Chain) -> str:
    """Its longest tasks in their order, with a mark where others are left out."""
    shown = {*sorted(range(len(chain.tasks)), key=lambda at: -chain.tasks[at][1])[:8]}
    steps = [
        f"{shortened(name, 60)} ({format_time(ns)})" if at in shown else "…"
        for at, (name, ns) in enumerate(chain.tasks)
        if at in shown or at - 1 in shown or not at
    ]
    return " → ".join(steps)


def _reasons(found: Findings, winner: Point) -> dict[str, str]:
    lines = {
        "Gain": " ".join(_gain(found, winner)),
        "Bound": _bound(found),
        "Chain": _chain(found.chain) if found.chain else "",
        "Judged": " ".join(_judged(found, winner)),
    }
    return {heading: line for heading, line in lines.items() if line}


def _gain(found: Findings, winner: Point) -> Iterator[str]:
    search, objective = found.search, found.search.evaluator.objective
    was, now = map(format_time, found.times)
    time = f"{'Wall time' if objective.name == 'wall' else objective.label} {now}"
    most = found.after.summary.get("makespan_high_ns")
    if most and objective.name == "wall" and winner == search.current:
        time += f" to {format_time(most)}"
    time += " at best" * bool(found.after.summary.get("at_best"))
    if found.gain is None:
        yield f"{time}. The scenario as it is has violations, and this has none."
    elif not search.parameters:
        yield f"{time}. There was nothing to vary."
    elif winner == search.current:
        yield f"{time}."
        if found.gamble or why_untried(found):
            return
        if not found.matters and found.after.summary["efficiency"] > 0.9:
            yield f"The choice hardly matters: the usual settings are within {HARDLY:.0%} of it."
        else:
            yield "No setting that was tried gains more than the noise."
    else:
        change = f"{abs(found.gain):.1%} {'less' if found.gain > -0.0005 else 'more'}"
        if found.gain >= 0.1 and objective.name != "cpu":
            change += f" ({found.times[0] / found.times[1]:.3g}× as fast)"
        time += " as written" + " (lacking overheads)" * bool(search.evaluator.uncertainty.typical)
        yield f"{time}: {change} than {was} with {point_label(search.current, winner)}."
        before, after = search.before.summary, found.after.summary
        if objective.name == "cpu":
            walls = (format_time(each["makespan_ns"]) for each in (before, after))
            yield "Wall time goes from {} to {}.".format(*walls)
        elif after["makespan_ns"] < before["makespan_ns"] * (1 - TIE):
            parts = difference(makespan_parts(before), makespan_parts(after))
            yield f"The saving is mainly in {main_causes(parts)}."


def _bound(found: Findings) -> str:
    summary = found.after.summary
    wall, bound = summary["makespan_ns"], summary["lower_bound_ns"]
    if not bound:
        return ""
    excess = wall / bound - 1
    subject = "It" if wall == found.times[1] else f"A run of {format_time(wall)}"
    distance = f"{excess:.1%} above" if excess < 1 else f"{wall / bound:,.3g}×"
    sentence = f"{subject} is {distance if excess >= 0.0005 else 'at'} the lower bound"
    sentence += f" of {format_time(bound)}"
    if found.longest_item is not None:
        outliers = found.search.evaluator.uncertainty.outliers
        doubt = "If that time is real, only" if outliers else "Only"
        item = item_name(found, found.longest_item)
        return f"{sentence}, which {item} takes alone. {doubt} splitting it can lower that."
    if "threads" in summary:
        sentence += f" for {counted(summary['threads'], worker_noun(found.after.scenario))}"
    else:
        sentence += " for this mapping" if "devices" in summary else " for these groups"
    lost = {cause: ns for cause, ns in summary["lost_ns"].items() if ns > wall * 0.0005}
    causes = sorted(lost, key=lambda cause: -lost[cause])[:2]
    named = [f"{label(c)} ({lost[c] / wall:.1%})" for c in causes if lost[c] >= lost[causes[0]] / 5]
    rest = f" Beside the work, the time goes mainly to {series(named, 'and')}." if named else ""
    return f"{sentence}.{rest}"


def _judged(found: Findings, winner: Point) -> Iterator[str]:
    evaluator = found.search.evaluator
    conditions = evaluator.uncertainty.in_words()
    if conditions and len(found.search.trials) > 1 and evaluator.draws(found.after):
        behind = f"at most {max(found.regret, 0.001):.1%} behind the best setting found"
        yield f"Over {series(conditions, 'and')}, it is on average {behind}."
    if gamble := found.gamble:
        _, good, bad = gamble.gains_under.contrast(gamble.loses_under)
        yield (
            f"With {point_label(gamble.point, winner)} it would gain {gamble.gain:.0%} {good}, "
            f"but be {gamble.loss:.0%} slower than now {bad}."
        )


def _notes(found: Findings) -> Iterator[str]:
    search, uncertainty = found.search, found.search.evaluator.uncertainty
    base = search.variations.base
    for name, items in uncertainty.outliers.items():
        which = f"{'item' if len(items) == 1 else 'items'} {series(items, 'and')}"
        of_job = f' of "{shortened(name)}"' if len(base.jobs) > 1 else ""
        yield f"One run cannot tell whether {which}{of_job} really took so long: measure again."
    if found.needed:
        yield f'The scenario cannot run as it is, so "now" has {settings_label(found.needed)}.'
    yield from (parameter.note for parameter in search.parameters if parameter.note)
    source = base.source
    loops = [n for n in family_names(base) if not source.knows_schedule(n)] if source else []
    if fixed := [f'"{shortened(name)}"' for name in dict.fromkeys(loops)]:
        yield f"No other schedule was tried for {first_few(fixed)}: the source cannot tell."
    yield from mesh_notes(base)
    if found.more_threads:
        count, gain = found.more_threads
        saves = f"{count:,} save a further {gain:.0%} (--threads {count})"
        yield f"More {worker_noun(base)}s would pay: {saves}."
    if found.fewer_threads and not found.chain:
        yield f"Fewer {worker_noun(base)}s would do, within {TIE:.0%}: {found.fewer_threads:,}."
    if search.evaluator.objective.name == "cpu" and "pool.threads" in found.settings:
        yield "Fewer threads nearly always use less CPU time. --keep threads tunes the rest alone."
    if found.reordering:
        point, time, tests = found.reordering
        takes = f"takes {format_time(time)} with {point[0].label}"
        if tests:
            names = first_few([item_name(found, at) for at in tests], 5)
            yield f"Moving {names} to the front, each followed by a short test, {takes}."
        else:
            yield f"If the items can be reordered, longest first {takes}."
    if (kernels := sum(isinstance(job, KernelJob) for job in base.jobs)) > MOST_SINGLED_OUT:
        yield f"Only the {MOST_SINGLED_OUT} longest of the {kernels:,} kernels were tuned."
    yield from kernel_notes(found.settings)
    yield from found.after.summary["notes"]
    if not search.is_complete:
        yield "The time limit ended the search early, so a better setting may exist (--seconds)."
    faulty = sum(bool(trial.violations) for trial in search.trials.values())
    tried = counted(len(search.trials), "setting")
    yield f"Tried {tried}{f'; {faulty:,} had violations' if faulty else ''}."


def _origin(found: Findings, assumed: str, host: PathLike | None) -> Iterator[str]:
    if host:
        marked = f" It marks these as assumed: {assumed}." if assumed else ""
        yield f"The overheads are those of {host}.{marked}"
    elif assumed:
        is_pool = "threads" in found.after.summary and worker_noun(found.after.scenario) == "thread"
        measure = " To measure them: schedsim calibrate --out host.toml" * is_pool
        yield f"These overheads are assumed, not measured: {assumed}.{measure}"
    if typical := found.search.evaluator.uncertainty.typical:
        yield f"The scenario lacks these overheads, which were assumed: {_in_words(typical)}."


def _in_words(overheads: Mapping[str, int]) -> str:
    """Such as "claim 10 ns, contention 50 ns"."""
    names = (key.rpartition(".")[2].removesuffix("_overhead") for key in overheads)
    times = (format_time(time / PS_PER_NS) for time in overheads.values())
    return ", ".join(f"{n.replace('_', ' ')} {t}" for n, t in zip(names, times, strict=True))


def _row(found: Findings, point: Point) -> dict[str, Any]:
    search, trial = found.search, found.search.trials[point]
    figures = ("makespan_ns", "cpu_ns", "lower_bound_ns")
    row = plain_row(point_label(point), trial.nominal, settings_of(point, search.current))
    row |= {key: trial.summary[key] for key in figures if key in trial.summary}
    return row | {"violations": trial.violations, "seeds": search.evaluator.draws(trial)}


def _text_row(found: Findings, alternative: Alternative) -> dict[str, str]:
    """The winner is named by what it changes, and another point by how it differs from that."""
    point, trial, least, most = alternative
    search, objective = found.search, found.search.evaluator.objective
    other = search.current if point == found.winner else found.winner
    name = point_label(point[:1]) if other in (None, point) else point_label(point, other)
    ratios = " to ".join(dict.fromkeys(f"{ratio:,.2f}×" for ratio in (least, most)))
    row = {
        "setting": name,
        objective.label: format_time(trial.nominal),
        "over the conditions": "violations" if trial.violations else ratios,
    }
    if objective.name != "wall":
        row["wall time"] = format_time(trial.summary["makespan_ns"])
    marks = {"recommended": found.winner, "now": search.current}
    return row | {"": ", ".join(mark for mark, marked in marks.items() if marked == point)}

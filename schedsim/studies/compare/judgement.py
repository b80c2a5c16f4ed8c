"""Which of some alternatives to recommend, over the conditions that their scenarios leave open."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from schedsim.api.result import Result
from schedsim.core.errors import ScenarioError
from schedsim.core.options import Engine, Options
from schedsim.core.quantities import PS_PER_NS, counted, format_time
from schedsim.core.text import series
from schedsim.pool.readings import TIMING_NOISE, family_names, threads_of
from schedsim.scenario.jobs import PoolJob
from schedsim.studies.conditions import Condition, Uncertainty
from schedsim.studies.evaluation import HARDLY, Evaluator, Trial
from schedsim.studies.objective import Objective
from schedsim.studies.search import Deadline
from schedsim.studies.sources import wall_times_of


class Judgement(NamedTuple):
    """The first alternative counts as the one in use, and is kept unless another gains."""

    recommended: str | None
    sentence: str = ""
    """Why there is none, or what was measured. It then stands for the whole finding."""
    conditions: Sequence[str] = ()
    rival: str | None = None
    """The first alternative or, if that is recommended, the next best."""
    gain_range: tuple[float, float] = (0, 0)
    """The share of the rival's time that the recommended one saves."""
    as_good: Sequence[str] = ()
    """The others that cannot be told from it under any condition."""


def judge(results: Mapping[str, Result], engine: Engine) -> Judgement | None:
    """Of results without violations. None where only the runs as they are can be compared."""
    scenarios = [result.scenario for result in results.values()]
    on_pool = all(any(isinstance(job, PoolJob) for job in each.jobs) for each in scenarios)
    if len(results) < 2 or not on_pool or not all(r.makespan_ns for r in results.values()):
        return None
    if limited := _limited_by_source(results):
        return limited
    try:
        uncertainty = Uncertainty(list(results.values()))
        options = Options(engine, keep_trace=False, simulations=10 * len(results))
        evaluator = Evaluator(uncertainty, Objective(), Deadline(inf), options=options)
        trials = {
            evaluator.trial(each, at): name
            for at, (name, each) in enumerate(zip(results, scenarios, strict=True))
        }
        if any(trial.nominal != results[name].makespan_ns for trial, name in trials.items()):
            return None  # it was measured, or its policy has changed since
        if uncertainty.shuffles:
            evaluator.conditions.append(Condition(overheads=1))
        evaluator.extend(list(trials), 1)
        return _choose(evaluator, trials)
    except ScenarioError:
        return None  # a saved result's own policy need not be loaded


def _choose(evaluator: Evaluator, names: Mapping[Trial, str]) -> Judgement:
    first, conditions = next(iter(names)), evaluator.uncertainty.in_words()
    finalists = evaluator.finalists(list(names), None, with_best_of_each=True)
    if not finalists:
        return Judgement(None, "None can be chosen: each has violations once threads race")
    chosen = evaluator.simplest(finalists)
    for other in finalists:
        ratios = evaluator.ratios(chosen, other)
        worst, best = (evaluator.conditions[at] for at in (ratios.argmax(), ratios.argmin()))
        if (
            ratios.max() > 1 + HARDLY + 2 * evaluator.error(chosen, other, worst)
            and ratios.min() < 1
        ):
            subject, good, bad = best.contrast(worst)
            sentence = (
                f'It depends on {subject}: "{names[chosen]}" takes {1 - ratios.min():.0%} less '
                f'than "{names[other]}" {good}, but {ratios.max() - 1:.0%} more {bad}'
            )
            lucky = min(names, key=lambda trial: trial.nominal)
            if lucky not in (chosen, other) and evaluator.ratios(lucky, chosen).min() > 1:
                sentence += f'. As written "{names[lucky]}" is fastest, which does not hold up'
            return Judgement(None, sentence, conditions)
    sound = [trial for trial in names if not trial.violations]
    regrets = evaluator.regrets(sound)
    others = sorted((trial for trial in sound if trial is not chosen), key=regrets.__getitem__)
    if not others:
        return Judgement(
            names[chosen], f'Only "{names[chosen]}" has no violations once threads race'
        )
    rival = first if first in others else others[0]
    gains = evaluator.gain_range(chosen, rival)
    as_good = [
        names[trial]
        for trial in others
        if evaluator.ratios(trial, chosen).max() <= 1 + HARDLY + evaluator.error(trial, chosen)
    ]
    return Judgement(names[chosen], "", conditions, names[rival], gains, as_good)


def _limited_by_source(results: Mapping[str, Result]) -> Judgement | None:
    """The answer where the alternatives differ in something that their source cannot tell."""
    first, *others = (result.scenario for result in results.values())
    if first.source is None or any(each.source != first.source for each in others):
        return None
    for at, name in enumerate(family_names(first)):
        jobs = [each.jobs[at] for each in (first, *others) if at < len(each.jobs)]
        schedules = {str([getattr(job, key, None) for key in ("policy", "tile")]) for job in jobs}
        if len(schedules) > 1 and not first.source.knows_schedule(name):
            sentence = f'This input cannot tell: its source does not show how "{name}" would run '
            return Judgement(None, f"{sentence}under another schedule")
    counts = {name: threads_of(result.scenario) for name, result in results.items()}
    if len(set(counts.values())) < 2 or not (times := wall_times_of(first)):
        return None
    if missing := sorted(set(counts.values()) - set(times)):
        unseen = f"{series(missing[:8], 'or')} thread{'s' * (missing != [1])}"
        return Judgement(None, f"This input cannot tell: no time was measured on {unseen}")
    if any((each.jobs, each.machine) != (first.jobs, first.machine) for each in others):
        return None  # a what-if, which only the model can answer
    least = min(times[count] for count in counts.values())
    name = next(name for name in counts if times[counts[name]] * (1 - TIMING_NOISE) <= least)
    time = format_time(times[counts[name]] / PS_PER_NS)
    sentence = (
        f'"{name}" was measured at {time}, and none of the {counted(len(counts) - 1, "other")}'
    )
    return Judgement(name, f"{sentence} is over {TIMING_NOISE:.0%} faster")

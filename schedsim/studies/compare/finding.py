"""What a comparison finds: which alternative to choose, and the sentence that says why."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from schedsim.api.result import Result
from schedsim.core.options import Engine
from schedsim.core.quantities import format_time
from schedsim.core.text import series
from schedsim.studies.compare.accelerators import (
    GainRange,
    describe_range,
    fixed_size_job,
    saturation_range,
)
from schedsim.studies.compare.judgement import Judgement, judge
from schedsim.studies.difference import (
    difference,
    main_causes,
    makespan_parts,
    saving_in_words,
)
from schedsim.studies.evaluation import HARDLY, TIE
from schedsim.trace.wording import makespan_bounds, makespan_in_words


class Finding:
    """Of some results, of which the first is the reference. `Comparison` describes its answers."""

    def __init__(
        self,
        results: Mapping[str, Result],
        summaries: Mapping[str, Mapping[str, Any]],
        workloads: Mapping[str, "Finding"],
        engine: Engine,
        unlike: str,
    ) -> None:
        """`workloads` has the finding for each, if several ran under the same settings."""
        self._results = results
        self._summaries = summaries
        self._workloads = workloads
        self._engine = engine
        self._unlike = unlike
        self._reference = next(iter(results))
        self._fixed_size_job = fixed_size_job(result.scenario for result in results.values())

    @property
    def best(self) -> str | None:
        return None if self._fixed_size_job else next(iter(self._ranking()), None)

    @property
    def recommended(self) -> str | None:
        if self._unlike:
            return None
        if self._workloads:
            return self._across_workloads[0]
        if self._judgement:
            return self._judgement.recommended
        if self._overlapping_ranges():
            return None
        gain = self._gain_range
        return None if gain and gain.low <= 1 + TIE else self.best

    @property
    def sentence(self) -> str:
        ranking = self._ranking()
        faulty = [name for name in self._results if name not in ranking]
        if not ranking:
            return "None can be chosen: every alternative has violations."
        if self._fixed_size_job:
            return (
                f'None can be chosen: the mesh\'s shape changes, but "{self._fixed_size_job}" '
                "keeps its size on each device, so the alternatives do different work. Give each "
                "job its whole size and its sharding, and the sizes follow the shape."
            )
        if self._unlike:
            sentence = f"These are unlike workloads, so none is the faster: {self._unlike}. To "
            sentence += "rank settings on each, give policies, variants or a key to vary"
        elif self._workloads:
            sentence = self._across_workloads[1]
        elif any({"makespan_low_ns", "at_best"} & {*self._summaries[name]} for name in ranking):
            sentence = self._describe_makespan_ranges(ranking)
        elif self._judgement:
            sentence = self._describe_judgement(self._judgement, ranking)
        else:
            gain = self._gain_range
            sentence = describe_range(gain) if gain else self._describe_ranking(ranking)
        if faulty:
            verb = "has violations and does" if len(faulty) == 1 else "have violations and do"
            sentence += f"; {_quoted_names(faulty)} {verb} not count"
        return f"{sentence}."

    @property
    def conditions(self) -> list[str]:
        judgements = (row._judgement for row in self._workloads.values() or [self])
        return list(
            dict.fromkeys(words for each in judgements if each for words in each.conditions)
        )

    def _makespan(self, name: str) -> float:
        return self._results[name].makespan_ns

    def _ranking(self) -> list[str]:
        sound = [name for name, result in self._results.items() if not result.violations]
        return sorted(sound, key=self._makespan)

    @cached_property
    def _judgement(self) -> Judgement | None:
        """For loops. A kernel's or a trace's range is worked out below."""
        sound = {name: result for name, result in self._results.items() if not result.violations}
        if self._unlike or self._fixed_size_job or self._gain_range or self._overlapping_ranges():
            return None
        return judge(sound, self._engine)

    @cached_property
    def _across_workloads(self) -> tuple[str | None, str]:
        """The setting that is recommended for each workload or ties with what is, and why."""
        rows = self._workloads
        winners = {workload: row.recommended for workload, row in rows.items()}
        for setting in dict.fromkeys(name for row in rows.values() for name in row._results):
            if all(row._is_as_good(setting) for row in rows.values()):
                sentence = (
                    f'"{setting}" is best, or within {HARDLY:.0%} of the best, on each of the'
                )
                return setting, f"{sentence} {len(rows)} workloads"
        parts = [
            (f'"{winner}" is best on ' if winner else "none can be named on ")
            + _quoted_names(
                [workload for workload in rows if winners[workload] == winner], "workloads"
            )
            for winner in dict.fromkeys(winners.values())
        ]
        subject = "the workload" if len(parts) > 1 else "what the scenarios leave open"
        return None, f"It depends on {subject}: {'; '.join(parts)}"

    def _is_as_good(self, name: str) -> bool:
        """Whether an alternative is recommended, or is near the one that is."""
        if (chosen := self.recommended) is None or name not in self._ranking():
            return False
        if self._judgement:
            return name == chosen or name in self._judgement.as_good
        return self._makespan(name) <= self._makespan(chosen) * (1 + HARDLY)

    def _describe_judgement(self, judgement: Judgement, ranking: list[str]) -> str:
        chosen, sentence, _, rival, (low, high), as_good = judgement
        if sentence or chosen is None:
            return sentence
        times = [self._makespan(name) for name in ranking]
        is_tie = max(times) <= min(times) * (1 + TIE)
        if is_tie and len(as_good) == len(ranking) - 1:
            return self._describe_ranking(ranking)
        saves = saving_in_words(low, high, f' against "{rival}"')
        if rival in as_good:
            saves = f'cannot be told from "{rival}"'
        if chosen == ranking[0] and not is_tie:
            return f"{self._describe_ranking(ranking)}. Over the open conditions it {saves}"
        written = "they tie" if is_tie else f'"{ranking[0]}" is fastest, at {format_time(times[0])}'
        return (
            f'"{chosen}" is recommended: over the open conditions it {saves}. As written {written}'
        )

    @cached_property
    def _gain_range(self) -> GainRange | None:
        return saturation_range(
            {name: self._results[name] for name in self._ranking()}, self._reference
        )

    def _overlapping_ranges(self) -> list[str]:
        """The alternatives that another reading of a trace could make as fast as the best."""
        bounds = {name: makespan_bounds(self._summaries[name]) for name in self._ranking()}
        if all(low == high for low, high in bounds.values()):
            return []
        best, *others = bounds
        return [name for name in others if bounds[name][0] < bounds[best][1]]

    def _describe_makespan_ranges(self, ranking: list[str]) -> str:
        shown = dict.fromkeys([*ranking[:3], *{self._reference} & {*ranking}])
        times = [f'"{name}" takes {makespan_in_words(self._summaries[name])}' for name in shown]
        which = "which is fastest" if self._overlapping_ranges() else "more exactly"
        source = "the input" if "threads" in self._summaries[ranking[0]] else "the trace"
        return f"{series(times, 'and')}: {source} cannot tell {which}"

    def _describe_ranking(self, ranking: list[str]) -> str:
        """The best against the reference or, if those two tie, against the next slower one."""
        best = ranking[0]
        least = self._makespan(best)
        time = format_time(least)
        slower = [name for name in ranking if self._makespan(name) > least * (1 + TIE)]
        if len(ranking) == 1:
            return f'Only "{best}" runs all its work exactly once, in {time}'
        if not slower:
            names = _quoted_names(ranking)
            if self._makespan(ranking[-1]) == least:
                return f"The choice does not change the makespan: {names} take {time}"
            return f"The choice hardly matters: {names} are within {TIE:.0%} of {time}"
        rival = self._reference if self._reference in slower else slower[0]
        level = [name for name in ranking[1:] if name not in slower]
        tie = f" (within {TIE:.0%} of {_quoted_names(level)})" if level else ""
        runner_up = "the next best, " if len(slower) > 1 and rival != self._reference else ""
        change = difference(*(makespan_parts(self._summaries[name]) for name in (rival, best)))
        saved = 1 - least / self._makespan(rival)
        gain = f"{1 / (1 - saved):.3g}× as fast as" if 0.5 < saved < 1 else f"{saved:.1%} less than"
        return (
            f'"{best}" is fastest at {time}{tie}, {gain} {runner_up}"{rival}" '
            f"({format_time(self._makespan(rival))}), mainly in {main_causes(change)}"
        )


def _quoted_names(names: list[str], noun: str = "alternatives") -> str:
    if len(names) > 3:
        return f"{len(names)} {noun}"
    return series([f'"{name}"' for name in names], "and")

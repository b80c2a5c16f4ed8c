"""`Comparison`: the results of alternatives side by side, as tables and pictures."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from schedsim.api.result import Result
from schedsim.core.options import Engine
from schedsim.studies.compare.finding import Finding
from schedsim.studies.compare.tables import BOUNDS, TextTables
from schedsim.studies.difference import difference, makespan_parts

if TYPE_CHECKING:
    from schedsim.viz.comparison import ComparisonPlots
    from schedsim.viz.timeline.html import Timeline
    from schedsim.viz.timeline.packing import Limit


_FIGURES = (*BOUNDS, "lower_bound_ns", "efficiency", "cpu_ns", "calls", "steals", "affinity")


class Place(NamedTuple):
    """An alternative's row and column in a table of workloads against settings."""

    workload: str
    setting: str


class Comparison:
    """Results side by side. Get one from `schedsim.compare`."""

    def __init__(
        self,
        name: str,
        results: Mapping[str, Result],
        places: Mapping[str, Place] | None = None,
        engine: Engine = "auto",
        unlike: str = "",
    ) -> None:
        """`places` are given where several workloads each ran under several settings. `unlike`
        says how the results' work differs, if each is a workload of its own."""
        self._unlike = unlike
        self._name = name
        self._places = dict(places or {})
        self._engine = engine
        self._results = dict(results)
        self._summaries = {label: result.summary() for label, result in results.items()}
        self._reference = next(iter(results))

    @property
    def name(self) -> str:
        """The scenario's name, or those of the scenarios."""
        return self._name

    @property
    def results(self) -> dict[str, Result]:
        """Each alternative's result, by label. The first is the reference."""
        return dict(self._results)

    @property
    def table(self) -> pd.DataFrame:
        """A row of figures per alternative. `relative` is its makespan over the reference's,
        which over several workloads is the first alternative of its own."""
        rows = [
            {
                "name": name,
                "makespan_ns": summary["makespan_ns"],
                "relative": self._ratio(name, self._reference_of(name)),
                **(self._places[name]._asdict() if self._places else {}),
                **{key: summary.get(key) for key in _FIGURES},
                "violations": len(summary["violations"]),
            }
            for name, summary in self._summaries.items()
        ]
        table = pd.DataFrame(rows)
        return table.drop(columns=[key for key in _FIGURES if table[key].isna().all()])

    @property
    def causes(self) -> pd.DataFrame:
        """A row per alternative and cause. Over the causes, `time_ns` adds up to the makespan,
        and `difference_ns` to the difference from the reference's."""
        parts = self._text.parts()
        rows = [
            (name, cause, float(ns), float(ns - parts[cause][self._reference_of(str(name))]))
            for name, row in parts.iterrows()
            for cause, ns in zip(parts.columns, row, strict=True)
        ]
        return pd.DataFrame(rows, columns=["name", "cause", "time_ns", "difference_ns"])

    @property
    def best(self) -> str | None:
        """The label of the fastest alternative that has no violations, if there is one."""
        return self._finding.best

    @property
    def recommended(self) -> str | None:
        """The alternative that holds up over all that the scenarios leave open, or None if the
        choice depends on that. Over several workloads it is the setting that suits them all."""
        return self._finding.recommended

    @property
    def finding(self) -> str:
        """What the comparison shows, in one sentence."""
        return self._finding.sentence

    @property
    def conditions(self) -> list[str]:
        """What the scenarios leave open and `recommended` was judged over, in words."""
        return self._finding.conditions

    @property
    def caveats(self) -> list[str]:
        """What the scenarios' sources could not tell."""
        return list(dict.fromkeys(c for own in self._summaries.values() for c in own["caveats"]))

    @property
    def plot(self) -> "ComparisonPlots":
        """The pictures: `plot.gantt()`, `plot.causes()` and `plot.difference()`."""
        from schedsim.viz.comparison import ComparisonPlots  # Matplotlib is slow to import

        tables = {label: result._tables for label, result in self._results.items()}
        inputs = {file for result in self._results.values() for file in result.scenario._inputs}
        parts = self._text.significant_parts()
        references = self._text.of_references(parts)
        return ComparisonPlots(self._name, self.finding, parts, references, tables, inputs)

    def summary(self) -> dict[str, Any]:
        """The finding and each alternative's summary, ready for JSON."""
        parts = {name: makespan_parts(summary) for name, summary in self._summaries.items()}
        alternatives = [
            {
                **result.summary(),
                "name": name,
                **(self._places[name]._asdict() if self._places else {}),
                "relative": self._ratio(name, self._reference_of(name)),
                "difference_ns": difference(parts[self._reference_of(name)], parts[name]),
            }
            for name, result in self._results.items()
        ]
        return {
            "name": self._name,
            "finding": self.finding,
            "best": self.best,
            "recommended": self.recommended,
            "reference": self._reference,
            "conditions": self.conditions,
            "caveats": self.caveats,
            "alternatives": alternatives,
        }

    def _repr_html_(self) -> str:
        from schedsim.api.notebook import timeline_html
        from schedsim.viz.output import NO_MATH, html_figure, html_table, html_text
        from schedsim.viz.timeline.html import IN_A_NOTEBOOK

        frames = (self._workloads_as_text(), self._text.figures(), self._text.causes())
        tables = "".join(html_table(frame) for frame in frames if len(frame))
        picture = html_figure(self.plot._render("causes"), self.finding)
        finding = f"<p><b>{html_text(self.finding)}</b></p>"
        timeline = timeline_html(self._timeline(IN_A_NOTEBOOK))
        return f"<div {NO_MATH}>{finding}{tables}{picture}{timeline}</div>"

    def _timeline(self, limit: "Limit") -> "Timeline | None":
        """Of the alternatives that the Gantt charts show, with the tables of the best."""
        from schedsim.viz.timeline.html import make_timeline

        charted = self.plot._charted().items()
        results = {label: (tables, self._results[label].scenario) for label, tables in charted}
        timeline = make_timeline(results, limit, self.best)
        if timeline and len(results) < len(self._results):
            others = (
                f"the {len(results) - 1} fastest of {len(self._results) - 1} other alternatives"
            )
            timeline.remarks.insert(0, f"The timeline shows the reference and {others}.")
        return timeline

    def __repr__(self) -> str:
        table = self._workloads_as_text() if self._places else self._text.figures()
        return f"{self.finding}\n{table.to_string(index=False)}"

    @cached_property
    def _text(self) -> TextTables:
        references = {name: self._reference_of(name) for name in self._results}
        return TextTables(self.table, self._summaries, references)

    def _workloads_as_text(self) -> pd.DataFrame:
        """A row for each workload and a column for each setting. It is empty for one workload."""
        rows = [
            {"workload": name, **row._text.cells(), "recommended": row.recommended or "depends"}
            for name, row in self._by_workload.items()
        ]
        return pd.DataFrame(rows).fillna("")

    def _reference_of(self, name: str) -> str:
        if not self._places:
            return name if self._unlike else self._reference
        workload = self._places[name].workload
        return next(other for other, place in self._places.items() if place.workload == workload)

    def _ratio(self, name: str, other: str) -> float | None:
        own, others = self._results[name].makespan_ns, self._results[other].makespan_ns
        if self._unlike or (own and not others):
            return None
        return own / others if others else 1.0

    @cached_property
    def _finding(self) -> Finding:
        workloads = {name: row._finding for name, row in self._by_workload.items()}
        return Finding(self._results, self._summaries, workloads, self._engine, self._unlike)

    @cached_property
    def _by_workload(self) -> dict[str, "Comparison"]:
        rows: dict[str, dict[str, Result]] = {}
        for name, (workload, setting) in self._places.items():
            rows.setdefault(workload, {})[setting] = self._results[name]
        return {name: Comparison(name, row, None, self._engine) for name, row in rows.items()}

"""Policies, settings or saved results side by side."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from schedsim.api.result import Result, read
from schedsim.api.simulation import load, read_variant, simulate_with
from schedsim.core.errors import ScenarioError
from schedsim.core.fingerprint import digest
from schedsim.core.options import Engine, Options
from schedsim.core.progress import Progress, unwatched
from schedsim.core.quantities import PS_PER_NS, format_time
from schedsim.device.resizing import refuse_resizing
from schedsim.pool.plan import plan_jobs
from schedsim.pool.readings import family_names
from schedsim.scenario.bundled import bundled_scenarios
from schedsim.scenario.loading import ScenarioLike, read_scenario
from schedsim.scenario.schema import Scenario
from schedsim.scenario.settings import settings_label
from schedsim.studies.compare.comparison import Comparison, Place
from schedsim.studies.variation import (
    EVERY_POLICY,
    Settings,
    ValuesByKey,
    Variations,
    combinations,
    read_axes,
)
from schedsim.trace.storage import MANIFEST

MAX_COMPARED = 64
_SAME_WORK = 0.1
"""Scenarios whose work is within this share may be two measurements of one job."""

Source = ScenarioLike | Result
Variants = str | Iterable[str] | Mapping[str, Settings]
_Entry = tuple[str, Scenario | Result]


def compare(
    *sources: Source | Iterable[Source] | Mapping[str, Source],
    policies: str | Iterable[str | Mapping[str, Any]] | None = None,
    vary: Mapping[str, Any] | None = None,
    variants: Variants | None = None,
    overrides: Settings | None = None,
    engine: Engine = "auto",
    keep_trace: bool = True,
    progress: Progress = unwatched,
) -> Comparison:
    """Run alternatives and set them side by side. The first is the reference for the others.

        compare("big-little")                                   # with its [variants]
        compare("mine.toml", policies=["gomp-static", {"name": "gomp-dynamic", "chunk": 4}])
        compare("mine.toml", vary={"pool.threads": [4, 8]})
        compare("mine.toml", variants={"serial": {"pool.threads": 1}})
        compare({"before": "out/old", "after": result})         # saved results, by label

    A source is whatever `load` takes, a `Result` or a saved result's folder. `policies`, `vary`
    and `variants` multiply, and `overrides` apply to all. A result is simulated again only if
    one of these changes it.
    """
    given = [
        (name, _with_overrides(source, overrides)) for name, source in _labelled_sources(sources)
    ]
    axes = _axes(policies, vary)
    if len(given) == 1 and not axes and variants is None:
        variants = list(_scenario(given[0][1]).variants)
    cells = [
        (Place(name, label), entry)
        for name, source in _with_unique_labels(given)
        for label, entry in _alternatives(source, variants or (), axes)
    ]
    entries = [
        (_joined(name if len(given) > 1 else "", label) or name, entry)
        for (name, label), entry in cells
    ]
    if len(entries) == 1 and axes:
        entries.insert(0, given[0])
    _check_count(len(entries))
    results = {}
    for done, (label, entry) in enumerate(_with_unique_labels(entries)):
        progress(done, len(entries))
        if isinstance(entry, Scenario):
            with _in_alternative(label):
                entry = simulate_with(entry, Options(engine, keep_trace, simulations=len(entries)))
        results[label] = entry
    places = {}
    if 1 < len(given) < len(cells):
        pairs = zip(results, cells, strict=True)
        places = {label: Place(row, column or "as written") for label, ((row, column), _) in pairs}
    title = " and ".join(dict.fromkeys(_scenario(source).name for _, source in given))
    unlike = "" if len(given) < len(entries) else _unlike_work(results)
    return Comparison(title, results, places, engine, unlike)


def _unlike_work(results: Mapping[str, Result]) -> str:
    """How some result's work differs from the first's. It is empty if they may be the same job."""
    (name, first), *others = ((name, result.scenario) for name, result in results.items())
    for other, scenario in others:
        with suppress(ScenarioError):  # a saved result's own policy need not be loaded
            works = _pool_work(first), _pool_work(scenario)
            if max(works) > (1 + _SAME_WORK) * min(works) and _costs(first) != _costs(scenario):
                own, theirs = (format_time(work / PS_PER_NS) for work in works)
                return f'"{name}" has {own} of work on threads, and "{other}" {theirs}'
            # A kernel's or a collective's time depends on how it is launched, so names must do.
            if not any(works) and not {*family_names(first)} & {*family_names(scenario)}:
                return f'"{name}" and "{other}" have no job in common'
    return ""


def _pool_work(scenario: Scenario) -> float:
    plans = plan_jobs(scenario).values()
    return scenario.repeat * sum(p.costs.total * p.job.speedup * p.job.repeat for p in plans)


def _costs(scenario: Scenario) -> str:
    """What stays the same when random costs are drawn with another seed."""
    free, written = {"name", "policy", "tile"}, scenario.to_mapping()["jobs"]
    jobs = [{key: job[key] for key in sorted(job.keys() - free)} for job in written]
    return digest(scenario.repeat, jobs)


def _axes(policies: Any, vary: Mapping[str, Any] | None) -> ValuesByKey:
    axes = read_axes(vary)
    if policies is None:
        return axes
    if EVERY_POLICY in axes:
        problem = "the policies are given twice; expected them in one list"
        raise ScenarioError(problem, key=EVERY_POLICY)
    return read_axes({EVERY_POLICY: policies}) | axes


def _labelled_sources(sources: Iterable[Any]) -> list[_Entry]:
    """The sources, opened. Each has its own name, or where two share one, its path."""
    found: list[tuple[Any, Any]] = []
    for source in sources:
        if isinstance(source, Mapping) and not {"include", *Scenario.known_keys()} & set(source):
            found += source.items()
        elif isinstance(source, list | tuple):
            found += [(None, inner) for inner in source]
        else:
            found.append((None, source))
    opened = [_open_source(source) for _, source in found]
    names = Counter(_scenario(entry).name for entry in opened)
    entries = []
    for (label, source), entry in zip(found, opened, strict=True):
        name = _scenario(entry).name
        if label is None and names[name] > 1 and isinstance(source, str | os.PathLike):
            label = source
        entries.append((name if label is None else str(label), entry))
    return entries


def _open_source(source: Any) -> Scenario | Result:
    if isinstance(source, Result):
        return source
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    if is_folder and (Path(source, MANIFEST).is_file() or source not in bundled_scenarios()):
        return read(source)
    return read_scenario(source)


def _scenario(entry: Scenario | Result) -> Scenario:
    return entry.scenario if isinstance(entry, Result) else entry


def _with_overrides(entry: Scenario | Result, overrides: Settings | None) -> Scenario | Result:
    if not overrides:
        return entry
    refuse_resizing(_scenario(entry), overrides)
    return read_scenario(_scenario(entry), overrides)


def _alternatives(
    source: Scenario | Result, variants: Variants, axes: ValuesByKey
) -> Iterator[_Entry]:
    """The source and each variant of it, under each combination of the settings."""
    base = _scenario(source)
    versions: list[_Entry] = [("", source)]
    for name in [variants] if isinstance(variants, str) else variants:
        if isinstance(variants, Mapping):
            with _in_alternative(name):
                versions.append((name, load(Variations(base).scenario(variants[name]))))
        else:
            versions.append((name, read_variant(base, name)))
    for name, version in versions:
        variations = Variations(_scenario(version))
        for settings in combinations(axes, MAX_COMPARED):
            label = _joined(name, settings_label(settings))
            with _in_alternative(label):
                yield label, load(variations.scenario(settings)) if settings else version


def _joined(*words: str) -> str:
    return ", ".join(filter(None, words))


def _with_unique_labels(entries: list[_Entry]) -> list[_Entry]:
    unique: dict[str, Scenario | Result] = {}
    for label, entry in entries:
        numbered = (f"{label} ({number})" for number in range(2, len(entries) + 2))
        own = next(name for name in (label, *numbered) if name not in unique)
        unique[own] = entry
    return list(unique.items())


def _check_count(count: int) -> None:
    if count < 2:
        raise ScenarioError(
            "there is nothing to compare; expected two scenarios or results, policies, "
            "a key to vary, or a scenario with [variants]"
        )
    if count > MAX_COMPARED:
        problem = f"{count:,} alternatives pass the limit of {MAX_COMPARED}; a sweep takes more"
        raise ScenarioError(problem)


@contextmanager
def _in_alternative(label: str) -> Iterator[None]:
    try:
        yield
    except ScenarioError as error:
        error.problem += f' (in "{label}")'
        raise

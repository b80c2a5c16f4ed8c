"""The scenario as a whole."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    model_validator,
)

from schedsim.core.errors import ScenarioError
from schedsim.core.files import check_format
from schedsim.core.quantities import counted
from schedsim.scenario.base import Count, Listed, Name, Positive, Table, choose
from schedsim.scenario.device import Device
from schedsim.scenario.expect import Expect
from schedsim.scenario.graphs.job import GraphJob
from schedsim.scenario.includes import MergedData
from schedsim.scenario.jobs import ElementwiseJob, Job, LoopJob
from schedsim.scenario.kernel import KernelJob, check_device
from schedsim.scenario.limits import Limits
from schedsim.scenario.machine import Machine, Pool, check_pool, with_machine_preset
from schedsim.scenario.mesh import CollectiveJob, ComputeJob, Mesh, check_mesh
from schedsim.scenario.order import Predecessors, check_order, predecessors
from schedsim.scenario.units import Duration

Sentences = Annotated[tuple[Name, ...], Listed]

FORMAT = 1
"""The version of the scenario format."""

JOB_KINDS: dict[str, type[Job]] = {
    "loop": LoopJob,
    "elementwise": ElementwiseJob,
    "graph": GraphJob,
    "kernel": KernelJob,
    "collective": CollectiveJob,
    "compute": ComputeJob,
}


class Provenance(Table):
    """Where the scenario came from. `import`, `record` and `fit` write it."""

    runtime: Name | None = None
    """What ran the real program, such as "cuda", "ninja" or "gomp"."""
    measured: Sentences = ()
    """What was measured, in words."""
    unknown: Sentences = ()
    """What the measurements could not tell, in words. These are a result's caveats."""
    errors: dict[Name, float] | None = None
    """From `record`: by count of threads, the scenario's time over that of plain runs, less 1.

    It is empty if the recording was not checked.
    """
    margin: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    """The share by which times may be off beyond `errors`: for noise, or time not explained."""
    unknown_trips: Sentences = ()
    """The loops whose items stand in for an unknown count, so a chunk's size means nothing."""
    unknown_schedules: Sentences = ()
    """The loops on which the effect of another schedule is unknown, or "*" for all of them."""
    unknown_orders: Sentences = ()
    """The loops whose items may really come in another order."""
    serial_shares: dict[Name, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """By loop, the most of its work that may have to run on one thread, as under a lock."""
    at_best_above: Count | None = None
    """On more threads than this, what is unknown can only make the real run take longer."""
    wall_times: dict[Annotated[str, Field(pattern=r"^[1-9][0-9]*$")], Duration] = Field(
        default_factory=dict
    )
    """By count of threads, the measured time of a whole run. Advice never contradicts these."""

    @property
    def is_recording(self) -> bool:
        return self.errors is not None

    def knows_schedule(self, loop: str) -> bool:
        return "*" not in self.unknown_schedules and loop not in self.unknown_schedules


def _parse_job(data: Any) -> Job:
    if not isinstance(data, Mapping):
        raise ScenarioError("expected a table, written [[jobs]]")
    job: Job = choose(data, "kind", JOB_KINDS, default="loop").parse(data)
    return job


def _write(table: Table) -> dict[str, Any]:
    return table.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)


AnyJob = Annotated[
    Job,
    PlainValidator(
        _parse_job,
        json_schema_input_type=LoopJob
        | ElementwiseJob
        | GraphJob
        | KernelJob
        | CollectiveJob
        | ComputeJob,
    ),
    PlainSerializer(_write),
]


class Scenario(Table):
    """A validated scenario. Make one with `schedsim.load`; times in it are picoseconds."""

    format: Literal[1] = 1
    """The version of this format."""
    name: Name = "scenario"
    """By default the file's stem."""
    seed: Count = 0
    """The only source of randomness."""
    repeat: Positive = 1
    """How often all the jobs run."""
    gap: Duration = 0
    """The serial time between rounds of all the jobs."""
    source: Provenance | None = None
    """What the figures came from, and what that could not tell."""
    machine: Machine = Machine.model_construct()
    pool: Pool = Pool.model_construct()
    device: Device | None = None
    mesh: Mesh | None = None
    jobs: Annotated[tuple[AnyJob, ...], Field(min_length=1)]
    """The work. Unless it says otherwise, each job starts when the one before it ends."""
    variants: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """By name, overrides such as "pool.threads" = 1, for `run --variant`, `compare` and `check`."""
    expect: Expect = Expect.model_construct()
    limits: Limits = Limits.model_construct()

    _merged: MergedData | None = PrivateAttr(None)
    _inputs: frozenset[Path] = PrivateAttr(frozenset())
    """The files that it reads or names, which nothing made from it may replace."""
    _order: tuple[tuple[Job, ...], Predecessors] = PrivateAttr(((), []))
    """With the jobs that it is of, since a copy may have others."""
    _to_html: ClassVar[Callable[["Scenario"], str] | None] = None
    """Its display in a notebook. That needs the pictures, so `api.result` supplies it."""

    def to_mapping(self) -> dict[str, Any]:
        """The scenario as data that `load` takes, with its includes and files resolved."""
        return {"format": FORMAT, **_write(self)}

    @property
    def predecessors(self) -> Predecessors:
        """For each job, the positions of the jobs that must end before it starts."""
        if self._order[0] is not self.jobs:
            self._order = self.jobs, predecessors(self.jobs)
        return self._order[1]

    @property
    def caveats(self) -> list[str]:
        """What the scenario's source could not tell."""
        return list(self.source.unknown) if self.source else []

    def __repr__(self) -> str:
        return f"<Scenario {self.name!r}: {counted(len(self.jobs), 'job')}>"

    @classmethod
    def unknown_key_hint(cls, key: str) -> str:
        """Suggest the full path, since an override's usual mistake is to leave out the table."""
        tables = {
            "pool": Pool.known_keys(),
            "machine": Machine.known_keys(),
            "device": Device.known_keys(),
            "mesh": Mesh.known_keys(),
            "jobs.*": [name for kind in JOB_KINDS.values() for name in kind.known_keys()],
        }
        paths = [f'"{table}.{key}"' for table, keys in tables.items() if key in keys]
        return f"did you mean {' or '.join(paths)}?" if paths else super().unknown_key_hint(key)

    def _repr_html_(self) -> str | None:
        return Scenario._to_html(self) if Scenario._to_html else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenario) and self.__dict__ == other.__dict__

    @classmethod
    def parse(cls, data: Any) -> Self:
        # This comes first, since a later format's new keys would be reported as unknown.
        if isinstance(data, Mapping):
            check_format(data.get("format", FORMAT), FORMAT)
        return super().parse(data)

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, data: Any) -> Any:
        return with_machine_preset(data) if isinstance(data, Mapping) else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_pool(self.machine, self.pool)
        check_device(self.device, self.jobs)
        check_mesh(self.mesh, self.jobs)
        check_order(self.jobs, self.predecessors)
        self.expect.check_variants(self.variants)
        return self

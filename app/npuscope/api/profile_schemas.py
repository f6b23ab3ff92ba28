"""A profile as the catalogue describes it."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from npuscope.services.report import Note, ReportedFile
from npuscope.storage.catalogue import Entry, Status

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300, pattern=r"^[^\x00-\x1f]*$")
]


class Run(BaseModel):
    """One profiled process."""

    id: int
    name: str
    rank: int | None
    level: int | None = Field(description="The profiler's level, where the upload states it.")
    capture: int = Field(0, description="Runs that were profiled together share it. Only those are matched as peers.")
    summary_only: bool = Field(
        False, description="It has no device tasks, only summaries of its collectives and steps."
    )


class Device(BaseModel):
    id: int
    run: int
    rank: int | None
    chip: str | None
    cube_cores: int | None = Field(None, description="As the capture states it.")
    core_mhz: int | None = Field(None, description="The AI Core's clock, as the capture states it.")


class Counts(BaseModel):
    tasks: int
    slices: int = Field(description="On all lanes: host slices, and one for each task.")
    flows: int
    counters: int = Field(description="Samples, on all counter lanes.")
    tracks: int
    pools: int
    lifetimes: int
    graphs: int
    nodes: int
    findings: int = Field(description="With those that a check counted but did not list.")
    collectives: int = Field(0, description="Calls of collectives, on all devices.")


class Profile(BaseModel):
    id: str
    name: str
    status: Status
    progress: float = Field(description="From 0 to 1.")
    error: str | None = Field(description="Why it failed. On a ready profile, why its last rebuild failed.")
    created_at: datetime
    upload_bytes: int
    origin_ns: str | None = Field(None, description="The Unix time that all other times count from, in decimal.")
    duration_ns: int | None = Field(None, description="From the first start to the last end.")
    complete: bool | None = Field(
        None, description="False if something that could hold events was not read. The report's notes say what."
    )
    runs: list[Run] = []
    ranks: list[int] = []
    devices: list[Device] = []
    counts: Counts | None = None

    @classmethod
    def of(cls, entry: Entry) -> "Profile":
        return cls.model_validate(vars(entry) | (entry.summary or {}))


class Failure(BaseModel):
    files: list[ReportedFile]
    notes: list[Note]


class Renaming(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name

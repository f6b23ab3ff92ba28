"""What a rule is, and what it reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from npuscope.storage.profile import Profile

Topic = Literal["host", "kernels", "communication", "memory", "model"]
Basis = Literal["replay", "upper_bound", "estimate"]

SHOWN_CASES = 5


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, json_schema_serialization_defaults_required=True)


class Case(_Record):
    """One of the largest things behind a finding. Its ids lead to the routes that show it."""

    name: str
    detail: str | None = Field(default=None, description="What makes it a case, in a few words.")
    duration_ns: int | None = None
    bytes: int | None = None
    count: int | None = Field(default=None, description="How many like it the time or the bytes add up.")
    module: str | None = None
    source: str | None = Field(default=None, description="The line of the user's code behind it.")
    call_stack: list[str] = Field(default=[], description="Innermost first.")
    run: int | None = None
    rank: int | None = None
    task: int | None = None
    slice: int | None = None
    pool: int | None = None
    lifetime: int | None = None
    at: int | None = Field(default=None, description="A point on the pool's axis.")
    graph: int | None = None
    node: int | None = None


class DeviceShare(_Record):
    """What a rule measured on one device, over all its steps."""

    run: int
    rank: int | None
    device_id: int | None
    measured_ns: int
    share: float
    count: int
    fires: bool = Field(description="The device passes the rule's threshold.")


class Evidence(_Record):
    measured_ns: int | None = Field(default=None, description="The time that the rule measured, in a mean step.")
    measured_bytes: int | None = None
    share: float | None = Field(default=None, description="That time or size over the whole that the message names.")
    count: int | None = Field(default=None, description="How many cases there are in the whole profile.")
    ranks: list[int] = Field(default=[], description="The ranks that it concerns.")
    devices: list[DeviceShare] = []
    figures: dict[str, int | float | str | None] = Field(default={}, description="The rule's other numbers.")
    cases: list[Case] = Field(default=[], description="The largest first.")


class Finding(_Record):
    message: str
    """Whole sentences with the numbers. The first must stand alone, because it can be the diagnosis's headline."""
    evidence: Evidence = Evidence()
    saving_ns: int | None = None
    shared_saving_ns: int | None = None
    saving_bytes: int | None = None
    saving_basis: Basis | None = None
    remedy: str | None = None
    """Replaces the rule's remedy."""
    is_failure: bool = False
    """The program failed or will fail. The diagnosis leads with it, whatever it saves."""


class NotRun(Exception):
    """The profile lacks a rule's inputs. `switch` says how to record them, if there is a way."""

    def __init__(self, reason: str, switch: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.switch = reason, switch


class NotApplicable(Exception):
    """The profile has nothing of the kind that a rule judges."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule is `RULE` in a module of `advice/rules` that is named after its code. Its texts are Markdown."""

    code: str
    topic: Topic
    title: str
    """What is wrong, in a few words."""
    trigger: str
    """When it fires, for the manual."""
    saving: str
    """How its saving is found, for the manual."""
    remedy: str
    fired_on_real_files: bool
    inspect: Callable[[Profile], Iterable[Finding]]
    """Gives the findings, merged across ranks. It may raise `NotRun` or `NotApplicable`."""

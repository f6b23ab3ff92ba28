"""Memory plan checks. The shapes are those that the checks report, with an id."""

from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from npuscope.memory_plan import results

_DOCUMENTED = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)


@with_config(_DOCUMENTED)
@dataclass(kw_only=True)
class Check(results.CheckResult):
    """The outcome of one check on one graph."""

    id: int
    summary: str
    """What a finding of this check means."""


@with_config(_DOCUMENTED)
@dataclass(kw_only=True)
class Finding(results.Finding):
    """One fault in a memory plan."""

    id: int
    remedy: str

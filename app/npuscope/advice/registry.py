"""Finds the rules and runs them."""

import functools
import importlib
import pkgutil
from dataclasses import dataclass
from typing import Literal, get_args

from npuscope.advice import rules
from npuscope.advice.rule import Finding, NotApplicable, NotRun, Rule, Topic
from npuscope.storage.profile import Profile

Outcome = Literal["fired", "passed", "not_run", "not_applicable"]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    findings: tuple[Finding, ...] = ()
    reason: str | None = None
    switch: str | None = None


@functools.cache
def all_rules() -> dict[str, Rule]:
    """By topic, then by code."""
    modules = (f"{rules.__name__}.{module.name}" for module in pkgutil.iter_modules(rules.__path__))
    found: list[Rule] = [importlib.import_module(module).RULE for module in modules]
    return {rule.code: rule for rule in sorted(found, key=lambda rule: (get_args(Topic).index(rule.topic), rule.code))}


def run_rule(profile: Profile, rule: Rule) -> Result:
    try:
        findings = tuple(rule.inspect(profile))
    except NotRun as missing:
        return Result("not_run", reason=missing.reason, switch=missing.switch)
    except NotApplicable:
        return Result("not_applicable")
    return Result("fired" if findings else "passed", findings)


def run_rules(profile: Profile) -> dict[str, Result]:
    return profile.remember("advice", lambda: {code: run_rule(profile, rule) for code, rule in all_rules().items()})

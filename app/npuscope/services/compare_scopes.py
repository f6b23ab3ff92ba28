"""What a comparison takes from each side: a rank, some steps, and the label that matches kernels across sides."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from npuscope.columns.arrays import Mask, contiguous, equals, matches, numbers, relabel, text
from npuscope.columns.joins import distinct_rows, find
from npuscope.errors import BadInput, BadRequest
from npuscope.schema.rows import Run
from npuscope.schema.vocabulary import COMPUTE, REPETITION
from npuscope.services.operators import ORIGINS, labels, types_in
from npuscope.services.paging import Integer, Query
from npuscope.services.step_sources import with_chosen_steps
from npuscope.services.step_times import longest_of_each_step
from npuscope.services.steps import Phase, StepFilter, list_steps
from npuscope.services.tasks import any_kernel_has, of_kind
from npuscope.storage.profile import Profile

Matching = Literal["type", "name", "shape", "framework", "module", "source", "range"]
_Rank = Annotated[Integer | None, Field(description="Takes only this rank of the side.")]
_Steps = Annotated[
    str | None,
    Field(pattern=r"^[0-9]{1,15}(-[0-9]{0,15})?$", description="Takes only these steps: `5`, `5-9` or `5-`."),
]
_WRAPPERS = (
    *("DistributedDataParallel", "DataParallel", "FullyShardedDataParallel"),
    *("OptimizedModule", "CheckpointWrapper", "Float16Module"),
)
_NEEDS = {
    "framework": "framework operator. Profile the CPU too, with `activities=[CPU, NPU]`",
    "module": "module. Profile with `with_stack=True` and `with_modules=True`",
    "source": "source line. Profile with `with_stack=True`",
    "range": "user range. Mark code with `record_function`",
    "shape": "shapes. Profile with `profiler_level=Level1`",
}


class ScopeOptions(Query):
    by: Matching | None = Field(
        None,
        description="What makes two kernels the same operator, as in `/operators`. The default is `type`, or "
        "`framework` if the sides share no type, as a GPU run and an NPU run do.",
    )
    base_rank: _Rank = None
    candidate_rank: _Rank = None
    base_steps: _Steps = None
    candidate_steps: _Steps = None
    phase: Phase | None = Field(None, description="Takes only such steps. The default is the base's commonest phase.")


@dataclass(frozen=True)
class Scope:
    profile: Profile
    role: str
    rank: int | None
    step_range: str | None
    phase: str | None = None

    @cached_property
    def all_kernels(self) -> Mask:
        """Those of its rank, in any step."""
        kernels = of_kind(self.profile, COMPUTE)
        return kernels if self.rank is None else kernels & (self.profile.numbers("tasks", "rank") == self.rank)

    @property
    def summarised_runs(self) -> list[Run]:
        """Those of its rank that have no kernels to compare."""
        return [run for run in self.profile.runs if run.summary_only and self.rank in (None, run.rank)]

    @cached_property
    def steps_of_any_phase(self) -> pa.Table:
        """Each on the device where it took longest. An irregular step is another kind of work, and is left out."""
        steps = longest_of_each_step(self.profile, list_steps(self.profile, StepFilter(rank=self.rank)))
        first, dash, last = (self.step_range or "0-").partition("-")
        ids, last = numbers(steps["step"]), last if dash else first
        steps = steps.filter((ids >= int(first)) & (ids <= int(last or 1 << 62)))
        is_regular = numbers(steps["is_regular"], True)
        return steps.filter(is_regular) if is_regular.any() else steps

    @cached_property
    def steps(self) -> pa.Table:
        steps = self.steps_of_any_phase
        return steps if self.phase is None else steps.filter(equals(steps["phase"], self.phase))

    def kernels_in_steps(self) -> Mask:
        steps = self.profile.numbers("tasks", "step")
        if self.step_range is None and self.steps["found_by"].unique().to_pylist() == ["capture"]:
            return self.all_kernels & (steps >= 0)
        captures = numbers(self.profile.tables["runs"]["capture"])
        chosen = captures[numbers(self.steps["run"])], numbers(self.steps["step"])
        return self.all_kernels & (find(chosen, (captures[self.profile.numbers("tasks", "run")], steps)) >= 0)

    @property
    def has_steps(self) -> bool:
        return bool((self.all_kernels & (self.profile.numbers("tasks", "step") >= 0)).any() and len(self.steps))

    @property
    def phases(self) -> list[Phase]:
        """The commonest first."""
        counts = pc.value_counts(self.steps_of_any_phase["phase"].cast(pa.string()).drop_null()).to_pylist()
        return [one["values"] for one in sorted(counts, key=lambda one: -one["counts"])]


def scopes_of(base: Profile, candidate: Profile, options: ScopeOptions) -> tuple[Scope, Scope]:
    """Repetition can cut two runs differently, so its steps are used only if a range of steps is asked for."""
    wants_steps = bool(options.base_steps or options.candidate_steps or options.phase)
    old, new = (
        _checked(Scope(profile if wants_steps else _without_repetition(profile), role, rank, steps), wants_steps)
        for profile, role, rank, steps in (
            (base, "base", options.base_rank, options.base_steps),
            (candidate, "candidate", options.candidate_rank, options.candidate_steps),
        )
    )
    if options.phase and (lacking := [one.role for one in (old, new) if options.phase not in one.phases]):
        raise BadRequest(f"The {lacking[0]} has no {options.phase} step. A step's phase comes from its marker.")
    phase = options.phase or next((one for one in old.phases if one in new.phases), None)
    if phase is None and old.phases and new.phases:
        raise BadInput(f"The base has only {old.phases[0]} steps and the candidate none. Capture the same phase.")
    return (replace(old, phase=phase), replace(new, phase=phase)) if phase else (old, new)


def common_labels(scopes: tuple[Scope, Scope], by: Matching | None) -> tuple[Matching, list[pa.Array]]:
    """The grouping, and each task's label on each side."""
    profiles = [scope.profile for scope in scopes]
    if by is None:
        types = common_labels(scopes, "type")[1]
        old, new = (
            set(one.filter(scope.all_kernels).unique().to_pylist()) for one, scope in zip(types, scopes, strict=True)
        )
        if old & new or not all(any_kernel_has(profile, ORIGINS["framework"]) for profile in profiles):
            return "type", types
        by = "framework"
    for scope in scopes if by in _NEEDS else ():
        if not any_kernel_has(scope.profile, ORIGINS.get(by, "input_shapes")):
            raise BadRequest(f"The {scope.role}'s kernels have no {_NEEDS[by]}.")
    # A recorded type can differ from one read from a name. Recorded types are used only if both sides have them.
    if by == "type" and not all(any_kernel_has(profile, "op_type") for profile in profiles):
        return by, [relabel(labels(profile, "name"), types_in) for profile in profiles]
    if by == "shape":
        return by, list(map(_with_shapes, profiles))
    names = [labels(profile, by) for profile in profiles]
    return by, _without_unshared_wrappers(names) if by == "module" else names


def _without_unshared_wrappers(modules: list[pa.Array]) -> list[pa.Array]:
    """Wrappers nest, and some wrap single layers."""
    unshared = [one for one in _WRAPPERS if len({matches(side, rf"\b{one}_[0-9]+/").any() for side in modules}) > 1]
    if not unshared:
        return modules
    pattern = rf"\b({'|'.join(unshared)})_[0-9]+/"
    return [relabel(side, lambda paths: pc.replace_substring_regex(paths, pattern, "")) for side in modules]


def _with_shapes(profile: Profile) -> pa.Array:
    columns = [labels(profile, "type"), *(profile.tables["tasks"][f"input_{one}"] for one in ("shapes", "data_types"))]
    codes, examples = distinct_rows(*map(numbers, columns))
    parts = [contiguous(column).take(examples).cast(pa.string()) for column in columns]
    return text(codes, pc.binary_join_element_wise(*parts, " ", null_handling="skip"))


def _without_repetition(profile: Profile) -> Profile:
    return with_chosen_steps(
        profile, None, keep_found=not equals(profile.tables["steps"]["found_by"], REPETITION).any()
    )


def _checked(scope: Scope, wants_steps: bool) -> Scope:
    if not of_kind(scope.profile, COMPUTE).any():
        raise BadInput(
            f"The {scope.role} has no kernels, so there is nothing to compare. Its report says how to record them."
        )
    if not scope.all_kernels.any():
        ranks = pc.unique(scope.profile.tables["tasks"]["rank"]).drop_null().to_pylist()
        known = f"Use one of: {', '.join(map(str, sorted(ranks)[:32]))}." if ranks else "It names no ranks."
        raise BadRequest(f"The {scope.role} has no kernels on rank {scope.rank}. {known}")
    if wants_steps and not scope.has_steps:
        ids = numbers(replace(scope, step_range=None).steps["step"])
        known = f"Its steps run from {ids.min()} to {ids.max()}." if len(ids) else "Mark steps to compare them."
        raise BadRequest(f"The {scope.role} has no steps{f' in {scope.step_range}' * bool(scope.step_range)}. {known}")
    return scope

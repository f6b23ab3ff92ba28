"""Every check, in the order they run."""

from npuscope.checks import (
    arena_bounds,
    atomic_clean,
    concat_attrs,
    concat_offset,
    concat_output_count,
    concat_size,
    continuous_input,
    continuous_output,
    edge_offset,
    offset_valid,
    overlap,
    ref_offset,
    split_attrs,
    split_input_count,
    split_offset,
    split_size,
)
from npuscope.checks.check import Check

CHECKS: dict[str, Check] = {
    check.code: check
    for check in (
        concat_attrs.CHECK,
        split_attrs.CHECK,
        concat_output_count.CHECK,
        split_input_count.CHECK,
        offset_valid.CHECK,
        ref_offset.CHECK,
        continuous_input.CHECK,
        continuous_output.CHECK,
        concat_offset.CHECK,
        concat_size.CHECK,
        split_offset.CHECK,
        split_size.CHECK,
        overlap.CHECK,
        arena_bounds.CHECK,
        atomic_clean.CHECK,
        edge_offset.CHECK,
    )
}

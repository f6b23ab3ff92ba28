"""Every check, in the order they run. A check is `CHECK` in the module that is named after its code."""

from importlib import import_module

from npuscope.checks.check import Check

_MODULES = (
    *("concat_attrs", "split_attrs", "concat_output_count", "split_input_count"),
    *("offset_valid", "ref_offset"),
    *("continuous_input", "continuous_output", "concat_offset", "concat_size", "split_offset", "split_size"),
    *("overlap", "arena_bounds", "atomic_clean", "edge_offset"),
)

CHECKS: dict[str, Check] = {name.replace("_", "-"): import_module(f"npuscope.checks.{name}").CHECK for name in _MODULES}

"""Finds the runs that the vendor's parser lists as operators, and describes them."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import lookup
from npuscope.decoders.msprof import enums
from npuscope.decoders.msprof.launches import Host, Launches
from npuscope.decoders.msprof.operators import Descriptions
from npuscope.decoders.msprof.runs import NO_CONTEXT, Runs
from npuscope.decoders.msprof.strings import NO_TEXT


class Described(NamedTuple):
    is_operator: Mask
    is_wrapper: Mask
    """The run of a task whose work is timed by the runs of its contexts."""
    row: Ints
    """Its description among the host's, which holds its tensors."""
    facts: Descriptions
    runtime_type: Ints


def describe(runs: Runs, launch: Launches, host: Host) -> Described:
    """`launch` has one row per run."""
    strings, operators, types = host.strings, host.operators, launch.runtime_type
    in_node, is_piece = launch.node_call >= 0, launch.communication_call >= 0
    is_kernel = (strings.starting_with(types, "KERNEL") | strings.among(types, "STARS_COMMON", "FFTS_PLUS")) & ~is_piece
    # Without type_info_dic the host's types are bare numbers, and the device's own say what is a kernel.
    is_unnamed = strings.rename(types, lambda name: name if name.isdigit() else None) != NO_TEXT
    is_kernel |= is_unnamed & ~is_piece & strings.among(runs.device_type, "AI_CPU", *enums.CORE_TASK_TYPES)
    own_core = strings.rename(types, enums.CORE_OF_RUNTIME_TYPE.get)

    # A kernel is timed by the contexts that the host lists for it, or by its whole run if it lists none.
    inner, have_contexts = np.flatnonzero(runs.context != NO_CONTEXT), runs.have_contexts()
    listed, listed_rows = operators.of_context(launch.node_call[inner], runs.context[inner])
    is_mixed = strings.among(types, "KERNEL_MIX_AIC", "KERNEL_MIX_AIV")
    # A captured graph launches its mixed kernels as plain ones, and only their descriptions say what they are.
    is_mixed |= strings.among(lookup(operators.descriptions.core, launch.captured), "MIX_AIC", "MIX_AIV")
    times_kernel = ~have_contexts
    times_kernel[inner] = np.where(in_node[inner], listed, is_mixed[inner] & (runs.context[inner] == 0))
    times_kernel |= have_contexts & np.where(in_node, ~operators.lists_contexts(launch.node_call), ~is_mixed)
    rows = np.where(in_node, operators.of_call(launch.node_call), launch.captured)
    rows[inner[listed]] = listed_rows[listed]

    has_name = (own_core != NO_TEXT) & ((launch.kernel_name != NO_TEXT) | (rows >= 0))
    is_operator = is_kernel & times_kernel & np.where(in_node, host.is_level_0 | (rows >= 0), has_name)
    rows = np.where(is_operator, rows, -1)
    facts = Descriptions(*(lookup(column, rows) for column in operators.descriptions))
    call_names = strings.of_hashes(lookup(host.calls.item, np.where(is_operator & (rows < 0), launch.node_call, -1), 0))
    is_bare = is_operator & (rows < 0) & (not host.is_level_0)
    runtime_type = np.where((types == NO_TEXT) | strings.among(types, "FFTS_PLUS"), runs.device_type, types)
    core = np.where(is_bare, own_core, facts.core)
    helps = strings.among(core, "COMMUNICATION") & strings.among(types, "KERNEL_AICPU")
    name = facts.name
    for fallback in (call_names, launch.kernel_name, runtime_type):
        name = np.where(name == NO_TEXT, fallback, name)
    counted = is_operator & (launch.blocks >= 0)
    facts = facts._replace(
        name=name,
        op_type=np.where(is_bare, launch.kernel_name, facts.op_type),
        core=np.where(helps, strings.code("AI_CPU"), core),
        blocks=np.where(counted, launch.blocks, facts.blocks),
        mix_blocks=np.where(counted, launch.mix_blocks, facts.mix_blocks),
    )
    return Described(is_operator, have_contexts & ~is_operator, rows, facts, runtime_type)

"""A model's checks, findings, arenas and possible savings, as tables."""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from npuscope.checks.verify import Verdict
from npuscope.columns.arrays import numbers
from npuscope.columns.intervals import live_ranges, sweep
from npuscope.errors import BadInput
from npuscope.memory_plan.blocks import Arena, Block
from npuscope.memory_plan.draft import Edit
from npuscope.memory_plan.replan import Replanner
from npuscope.memory_plan.savings import find_savings
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.spaces import FEATURE_MAP
from npuscope.schema import tables
from npuscope.schema.json_values import Row, exact
from npuscope.schema.part import Pool
from npuscope.schema.rows import PoolInfo
from npuscope.schema.tables import CHECKS, FINDINGS, SAVINGS
from npuscope.schema.tensor_sizes import raw_size


def plan_tables(verdict: Verdict, first_graph: int) -> tuple[dict[str, pa.Table], list[Pool]]:
    """`checks`, `findings`, `savings` and one pool per arena. `first_graph` is the model's root's row in `graphs`."""
    checks = {name: [getattr(result, name) for result in verdict.checks] for name in CHECKS.names}
    findings = {name: [getattr(finding, name) for finding in verdict.findings] for name in FINDINGS.names[:-1]}
    findings["json"] = [msgspec.json.encode(finding) for finding in verdict.findings]
    for columns in (checks, findings):
        columns["graph"] = [first_graph + graph for graph in columns["graph"]]
    pools: list[Pool] = []
    savings: list[Row] = []
    for planner in (Replanner(scope, arena) for scope in verdict.scopes for arena in arenas_of(scope)):
        pools.append(_pool(planner, first_graph))
        savings += _saving_rows(planner, first_graph) if planner.arena.space is FEATURE_MAP else ()
    return {
        "checks": tables.build(CHECKS, checks),
        "findings": tables.build(FINDINGS, findings),
        "savings": tables.build(SAVINGS, {name: [row.get(name) for row in savings] for name in SAVINGS.names}),
    }, pools


def _saving_rows(planner: Replanner, first_graph: int) -> Iterator[Row]:
    model = {"graph": first_graph + planner.scope.top.position, "arena_bytes": planner.arena.size}
    for code, saving, is_replanned, edits in find_savings(planner):
        shared = model | {"code": code, "saving_bytes": saving, "is_replanned": is_replanned}
        yield from [shared | _edit_row(edit) for edit in edits] or [shared]


def _edit_row(edit: Edit) -> Row:
    block = edit.removed[0]
    subject = {"lifetime": block.id, "name": block.members[0].name, "node": block.owner.node.name}
    sizes = {"size_bytes": block.length, "new_size_bytes": edit.new_size}
    return subject | sizes | {"kind": edit.kind, "target": edit.target}


def arenas_of(scope: Scope) -> list[Arena]:
    if scope.unplanned or scope.is_lone_operator:
        return []
    try:
        return scope.arenas
    except BadInput:
        return []  # The `overlap` check gives the reason.


def _pool(planner: Replanner, first_graph: int) -> Pool:
    scope, arena = planner.scope, planner.arena
    name, blocks, last = scope.top.graph.name, arena.blocks, arena.last_node_step
    info = PoolInfo(
        name if arena.space is FEATURE_MAP else f"{name} ({arena.space.name})",
        "arena",
        graph=first_graph + scope.top.position,
        declared_bytes=exact(arena.declared_size),
        possible_headroom_bytes=exact(planner.headroom),
        end=last,
    )
    lifetimes = tables.build(
        tables.LIFETIMES,
        {
            "name": [block.members[0].name for block in blocks],
            "size_bytes": [block.length for block in blocks],
            "start": [0 if block.pinned else block.first_use for block in blocks],
            "end": [last if block.pinned else block.last_use for block in blocks],
            "offset": [block.start for block in blocks],
            "node": [block.owner.node.name for block in blocks],
            "padding_bytes": [_padding(block) for block in blocks],
            "pinned": [block.pinned for block in blocks],
            "first_use": [block.first_use for block in blocks],
            "last_use": [block.last_use for block in blocks],
            "branch": [block.context.batch_label or None for block in blocks],
        },
    )
    if lifetimes["branch"].null_count == len(lifetimes):
        return Pool(info, lifetimes)
    return Pool(info, lifetimes, _one_branch_at_a_time(lifetimes, last))


def _padding(block: Block) -> int | None:
    """The bytes after the last one that a shape accounts for."""
    data_end = block.start
    for site, side, port, start, end in block.members:
        size = raw_size(site.node.outputs[port]) if side == "output" else end - start
        if size is None:
            return None
        data_end = max(data_end, min(start + size, end))
    return block.start + block.length - data_end


def _one_branch_at_a_time(lifetimes: pa.Table, last_node_step: int) -> pa.Table:
    """At each node step, the bytes that all branches share plus those of the largest branch."""
    (starts, stops), sizes = live_ranges(lifetimes, "node"), numbers(lifetimes["size_bytes"])
    branches = numbers(lifetimes["branch"])
    by_branch = np.argsort(branches, kind="stable")
    common, largest = np.zeros((2, last_node_step + 2), np.int64)
    for rows in np.split(by_branch, np.flatnonzero(np.diff(branches[by_branch])) + 1):
        at, in_use = sweep(starts[rows], stops[rows], sizes[rows])
        steps = (common if branches[rows[0]] < 0 else largest)[at[0] : at[-1]]
        np.maximum(steps, np.repeat(in_use[:-1], np.diff(at)), out=steps)
    total = common + largest
    changes = np.flatnonzero(np.diff(total, prepend=-1))
    return tables.build(tables.TOTALS, {"at": changes, "allocated_bytes": total[changes]})

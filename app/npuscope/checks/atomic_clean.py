from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate, repeat
from typing import NamedTuple

from npuscope.checks.check import GraphCheck, Tally
from npuscope.memory_plan.atomics import (
    OUTPUTS,
    atomic_inputs,
    atomic_workspaces,
    cleaned_starts_and_sizes,
    cleaners,
    needs_cleaning,
)
from npuscope.memory_plan.attributes import Malformed, flag, floats, integers
from npuscope.memory_plan.blocks import extent
from npuscope.memory_plan.kinds import CLEANER_TYPES
from npuscope.memory_plan.results import ByteRange, Finding, PortRef, Side
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.memory_plan.spaces import ON_CHIP_MEMORY, Space, memory_space, output_memory_type, workspace_memory_type
from npuscope.schema.graph import Node

FLOAT_TYPES = frozenset({0, 1, 11, 27})
"""FLOAT, FLOAT16, DOUBLE and BF16, as integer attributes number them."""
SHOWN_RANGES = 64


class Fill(NamedTuple):
    data_type: int = 0
    value: str = "0.0"
    """As text, so that NaN equals NaN."""


class Range(NamedTuple):
    start: int
    end: int
    space: Space | None
    fill: Fill


class _Cleaned:
    """The ranges of one cleaner. There can be thousands, so they are searched by bisection."""

    def __init__(self, cleaner: Node) -> None:
        self._ranges = sorted(_cleaned_ranges(cleaner), key=lambda found: found.start)
        alike: dict[tuple[Space | None, Fill], list[Range]] = {}
        for found in self._ranges:
            alike.setdefault((found.space, found.fill), []).append(found)
        self._index = {
            key: ([found.start for found in ranges], list(accumulate((found.end for found in ranges), max)))
            for key, ranges in alike.items()
        }

    def reach(self, needed: Range) -> int:
        """How far one range that starts no later than `needed`, with the same fill, extends."""
        starts, ends = self._index.get((needed.space, needed.fill), ([], []))
        count = bisect_right(starts, needed.start)
        return max(ends[count - 1], needed.start) if count else needed.start

    def near(self, needed: Range) -> list[Range]:
        middle = bisect_right(self._ranges, needed.start, key=lambda found: found.start)
        return self._ranges[max(middle - SHOWN_RANGES // 2, 0) : middle + SHOWN_RANGES // 2]


def _fills(node: Node, types: str, float_values: str, integer_values: str) -> Iterator[Fill]:
    reals, wholes = iter(floats(node, float_values)), iter(integers(node, integer_values))
    for data_type in integers(node, types):
        yield Fill(data_type, str(float(next(reals, 0)) + 0.0 if data_type in FLOAT_TYPES else next(wholes, 0)))
    yield from repeat(Fill())


def _cleaned_ranges(node: Node) -> Iterator[Range]:
    starts, sizes = cleaned_starts_and_sizes(node)
    stated = {len(sizes), *(len(integers(node, key)) or len(starts) for key in ("dtypes", "_workspace_type"))}
    if stated != {len(starts)}:
        raise Malformed(f"cleaner {node.name} lists different numbers of offsets, sizes and types")
    fills = _fills(node, "dtypes", "values_float", "values_int")
    for index, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        yield Range(start, start + size, memory_space(workspace_memory_type(node, index)), next(fills))


def _needed_ranges(site: Site, scope: Scope) -> Iterator[tuple[Side, int, Range]]:
    node = site.node

    def of_tensor(output: Output, start: int, fill: Fill) -> Range:
        end = start + extent(output, scope.packed_outputs)
        return Range(start, end, memory_space(output_memory_type(output)), fill)

    for slot in atomic_inputs(site):
        source, start = site.source(slot), site.input_offsets[slot]
        yield "input", slot, of_tensor(source, source.required_offset() if start is None else start, Fill())
    fills = _fills(node, "tbe_op_atomic_dtypes", "tbe_op_atomic_float_values", "tbe_op_atomic_int64_values")
    for port in integers(node, OUTPUTS):
        if not 0 <= port < len(node.outputs):
            raise Malformed(f"{OUTPUTS} names output {port}, which does not exist")
        output = Output(site, port)
        yield "output", port, of_tensor(output, output.required_offset(), next(fills))
    if flag(node, "is_fusion_node") or scope.model.sizes_are_estimates:
        return
    for index, size in atomic_workspaces(node):
        if not 0 <= index < len(node.workspace_offsets):
            raise Malformed(f"atomic workspace {index} has no offset")
        start, memory_type, fill = node.workspace_offsets[index], workspace_memory_type(node, index), next(fills)
        if memory_type not in ON_CHIP_MEMORY:
            yield "workspace", index, Range(start, start + size, memory_space(memory_type), fill)


def _describe(site: Site, side: Side, port: int, needed: Range, cleaned: list[_Cleaned], any_cleaner: bool) -> Finding:
    start, end, _, fill = needed
    reach = max((cleaner.reach(needed) for cleaner in cleaned), default=start)
    ranges = [found for cleaner in cleaned for found in cleaner.near(needed)]
    covering = next((found for found in ranges if found.start <= start and end <= found.end), None)
    if not any_cleaner:
        problem = "the graph has no cleaner; that is right only if it was compiled for separate cleaning"
    elif not cleaned:
        problem = "no cleaner has a control edge to the node"
    elif covering and covering.space is needed.space:
        problem = f"its cleaner writes {covering.fill.value} of type {covering.fill.data_type}"
    elif reach > start:
        problem = f"it is cleaned only up to {reach}"
    else:
        problem = "no range of its cleaners covers that memory"
    return Finding(
        severity="error" if any_cleaner else "warning",
        message=f"{side} {port} needs [{start}, {end}) set to {fill.value} of type {fill.data_type}, but {problem}",
        expected=end,
        actual=reach,
        ports=[PortRef(site.node.name, side, port, start, end - start)],
        permitted=[ByteRange(found.start, found.end) for found in ranges],
    )


def _inspect(scope: Scope, tally: Tally) -> None:
    any_cleaner = any(site.node.type in CLEANER_TYPES for site in scope.sites)
    cleaned_by = cache(_Cleaned)
    for site in scope.sites:
        try:
            if not needs_cleaning(site.node):
                continue
            tally.examine(site)
            cleaned = [cleaned_by(cleaner.node) for cleaner in cleaners(site)]
            for side, port, needed in _needed_ranges(site, scope):
                if needed.end > max((cleaner.reach(needed) for cleaner in cleaned), default=needed.start):
                    tally.report(site, partial(_describe, site, side, port, needed, cleaned, any_cleaner))
                    break
        except Malformed as error:
            tally.report(site, partial(Finding, message=str(error)))


CHECK = GraphCheck(
    code="atomic-clean",
    subject="node that accumulates into memory",
    summary="A kernel accumulates into memory that no cleaner prepares for it.",
    explanation="""
        An atomic kernel adds to what its memory holds, so a MemSet or AtomicAddrClean node must fill that memory first.
        Each atomic input, output and workspace must lie within one range of a cleaner that has a control edge to the
        node, with the same memory type, data type and value. `expected` is the end of the range that is needed, and
        `actual` how far it is cleaned. A graph with no cleaner at all gets a warning, because it may have been compiled
        to clean memory separately.
    """,
    remedy="Extend the cleaner's range to the whole tensor, and give the cleaner a control edge to the node.",
    difference="{} not cleaned",
    needs_sizes=True,
    inspect=_inspect,
)

"""What the checks of tensors that lie side by side have in common."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Literal

from npuscope.memory_plan.attributes import Malformed, integer, or_none
from npuscope.memory_plan.kinds import DIM, round_up, slice_size
from npuscope.memory_plan.results import ByteRange, Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Input, Output, Site
from npuscope.schema.graph import Node
from npuscope.schema.tensor_sizes import raw_size, usual_stored_size

DEEPEST_NESTING = 256

Side = Literal["input", "output"]


def all_sources(site: Site) -> list[Output]:
    return [site.source(slot) for slot in range(len(site.sources))]


def by_stride(site: Site, side: Side, tensors: Sequence[Output], stride: Callable[[Output], int]) -> Finding | None:
    """The first tensor may lie anywhere, and each later one a stride after the one before."""
    base = expected = tensors[0].required_offset()
    for port, tensor in enumerate(tensors):
        if tensor.required_offset() != expected:
            return _misplaced(site, side, port, tensor, expected, "stride", base)
        expected += stride(tensor)
    return None


def by_list(site: Site, side: Side, tensors: Sequence[Output], positions: dict[int, int]) -> Finding | None:
    """The first tensor fixes the base, and each one that has a position lies that far from it."""
    first = tensors[0].required_offset()
    base = first - positions[0]
    if base < 0:
        finding = _misplaced(site, side, 0, tensors[0], positions[0], "list", base)
        finding.message = f"{side} 0 is at {first}, so its listed position {positions[0]} starts the buffer at {base}"
        return finding
    for port, position in positions.items():
        if tensors[port].required_offset() != base + position:
            return _misplaced(site, side, port, tensors[port], base + position, "list", base)
    return None


def padded_stride(scope: Scope, tensors: Sequence[Output], stride: Callable[[Output], int]) -> Callable[[Output], int]:
    """Where sizes are estimates, a tensor's usual padding may add one more 512-byte unit to its stride."""
    if not scope.model.sizes_are_estimates:
        return stride
    gaps = {one: other.required_offset() - one.required_offset() for one, other in pairwise(tensors)}

    def lenient(tensor: Output) -> int:
        padded = round_up(usual_stored_size(tensor.tensor.stored_size))
        return padded if gaps.get(tensor) == padded else stride(tensor)

    return lenient


def _misplaced(
    site: Site, side: Side, port: int, tensor: Output, expected: int, form: Literal["stride", "list"], base: int
) -> Finding:
    origin = f", from {tensor.name}," if side == "input" else ""
    return Finding(
        message=f"{side} {port}{origin} is at {tensor.offset}, expected {expected}",
        expected=expected,
        actual=tensor.offset,
        ports=[Input(site, port).ref(tensor.offset), tensor.ref()] if side == "input" else [tensor.ref()],
        form=form,
        base=base,
    )


def nested(site: Site, inner: Callable[[Site], Iterable[Site]]) -> list[list[Site]]:
    """For the node and each one nested in it, the path of nodes that leads there."""
    paths, seen = [[site]], {site}
    for path in paths:
        for deeper in inner(path[-1]):
            if len(path) == DEEPEST_NESTING or deeper in path:
                raise Malformed(f"its nesting is circular, or more than {DEEPEST_NESTING} deep")
            if deeper not in seen:
                seen.add(deeper)
                paths.append([*path, deeper])
    return paths


def outside_buffer(part: Output, size: int, buffer: Output, row_size: int | None = None) -> Finding | None:
    """With `row_size`, the part must lie in the buffer's first row."""
    start, buffer_start = part.required_offset(), buffer.required_offset()
    end, limit = start + size, buffer_start + (buffer.tensor.stored_size if row_size is None else row_size)
    if buffer_start <= start and end <= limit:
        return None
    where, expected, actual = ("past the end", limit, end) if end > limit else ("before the start", buffer_start, start)
    name = buffer.name if row_size is None else f"the first row of {buffer.name}"
    return Finding(
        message=f"{part.name} takes [{start}, {end}), {where} of {name} at [{buffer_start}, {limit})",
        expected=expected,
        actual=actual,
        ports=[part.ref(size), buffer.ref()],
        permitted=[ByteRange(buffer_start, limit)],
    )


def outside_first_row(node: Node, part: Output, buffer: Output) -> Finding | None:
    """Along an inner axis the parts are interleaved. One that leaves its row lands in the next row of another part."""
    if not (dim := integer(node, DIM)):
        return None
    size, row_size = or_none(slice_size, part.tensor, dim), or_none(slice_size, buffer.tensor, dim)
    if size is None or size == raw_size(part.tensor) or part.tensor.shape[:dim] != buffer.tensor.shape[:dim]:
        return None
    return outside_buffer(part, size, buffer, row_size)

"""The table of all inputs or outputs that comes with a finding. It shows what it can, even of a malformed node."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, ParamSpec

from npuscope.memory_plan.aliasing import listed_position
from npuscope.memory_plan.attributes import Malformed, entry, integer
from npuscope.memory_plan.kinds import DIM, FUSION, OUTPUT_POSITIONS, SpecialKind
from npuscope.memory_plan.results import PortRow, PortTable, exact
from npuscope.memory_plan.sites import Output, Site
from npuscope.memory_plan.strides import aligned_size
from npuscope.schema.graph import Tensor
from npuscope.schema.tensor_sizes import raw_size

Arguments = ParamSpec("Arguments")


def input_table(site: Site, kind: SpecialKind | None = None) -> PortTable:
    rows = [_input_row(slot, source) for slot, source in enumerate(site.sources)]
    return _table(site, kind, "input", _output_row(Output(site, 0)) if site.readers else None, rows)


def output_table(site: Site, kind: SpecialKind | None = None) -> PortTable:
    rows = [_output_row(output) for output in site.outputs]
    return _table(site, kind, "output", _input_row(0, site.sources[0]) if site.sources else None, rows)


def _table(
    site: Site, kind: SpecialKind | None, side: Literal["input", "output"], other: PortRow | None, rows: list[PortRow]
) -> PortTable:
    node = site.node
    return PortTable(node.name, exact(node.id), node.type, kind, side, _shown(integer, node, DIM), other, rows)


def _input_row(slot: int, source: Output | None) -> PortRow:
    if source is None:
        return PortRow(slot)
    producer = source.site.node
    return replace(
        _row(slot, source.offset, source.tensor),
        producer=producer.name,
        producer_port=source.port,
        fusion_stride=_shown(entry, producer, FUSION, source.port),
        listed_position=_shown(entry, producer, OUTPUT_POSITIONS, source.port),
    )


def _output_row(output: Output) -> PortRow:
    row = _row(output.port, output.offset, output.tensor)
    return replace(row, listed_position=_shown(listed_position, output), unread=not output.readers)


def _row(port: int, offset: int | None, tensor: Tensor) -> PortRow:
    stored = tensor.stored_size
    return PortRow(
        port,
        offset=exact(offset),
        stored_size=exact(stored) if stored > 0 else None,
        aligned_size=_shown(aligned_size, stored),
        raw_size=exact(raw_size(tensor)),
        shape=[exact(dim) for dim in tensor.shape],
        data_type=tensor.data_type,
    )


def _shown(read: Callable[Arguments, int | None], *args: Arguments.args, **kwargs: Arguments.kwargs) -> int | None:
    try:
        return exact(read(*args, **kwargs))
    except Malformed:
        return None

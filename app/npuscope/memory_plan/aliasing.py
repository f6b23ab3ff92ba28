"""Which tensors share memory by design."""

from collections.abc import Iterator, Sequence

from npuscope.memory_plan.attributes import Malformed, entry, flag, integer, text
from npuscope.memory_plan.kinds import (
    DATA_TYPES,
    FUSION,
    INPUT_POSITIONS,
    LOOP_TYPES,
    NET_OUTPUT,
    NO_PADDING_INPUT,
    NO_PADDING_OUTPUT,
    OUTPUT_POSITIONS,
    OUTPUT_REUSES_INPUT,
    PARENT_PORT,
    VARIABLE_SOURCE,
    has_continuous_input,
    is_concat,
    is_split,
)
from npuscope.memory_plan.sites import Body, Output, Site
from npuscope.schema.graph import Node


def aliased_inputs(site: Site) -> dict[int, int]:
    """For each output that lives in the memory of one of the node's inputs, that input's slot."""
    node = site.node
    if node.type in LOOP_TYPES:
        return {port: port for port in range(len(node.outputs))}
    if node.type == NET_OUTPUT:
        # Models from 2020 convert each result into a buffer of the NetOutput's own.
        pairs = zip(site.outputs, site.input_offsets, strict=False)
        return {output.port: output.port for output, offset in pairs if output.offset in (offset, None)}
    # Later rules override earlier ones.
    slots = dict.fromkeys(range(len(node.outputs)), 0) if _is_view(node) else {}
    for port, tensor in enumerate(node.outputs):
        if tensor.reuse_input_index is not None:
            slots[port] = tensor.reuse_input_index
    if flag(node, "reference"):
        named = ((port, node.input_names.get(name)) for name, port in node.output_names.items())
        slots.update((port, slot) for port, slot in named if slot is not None and 0 <= port < len(node.outputs))
    if node.type in ("Reshape", "Merge") and node.outputs:
        slots[0] = 0
    return slots


def has_custom_offset(node: Node) -> bool:
    return flag(node, "_custom_input_output_offset") and flag(node, OUTPUT_REUSES_INPUT)


def _is_view(node: Node) -> bool:
    return flag(node, OUTPUT_REUSES_INPUT) and (
        flag(node, NO_PADDING_INPUT) or flag(node, NO_PADDING_OUTPUT) or has_custom_offset(node)
    )


def required_offsets(site: Site) -> Iterator[tuple[int, int, int]]:
    """Port, slot and offset for each aliasing output whose offset its input dictates."""
    node = site.node
    if node.type in DATA_TYPES or node.type == NET_OUTPUT:
        return
    shift = _custom_shift(site) if has_custom_offset(node) else 0
    for port, slot in aliased_inputs(site).items():
        if port and _is_view(node):
            continue  # The later outputs of a split lie further along its input.
        site.source(slot)
        if (offset := site.input_offsets[slot]) is not None:
            yield port, slot, offset + shift


def _custom_shift(site: Site) -> int:
    if (len(site.sources), len(site.readers)) != (1, 1):
        raise Malformed("a node with _custom_input_output_offset must have one input and one output")
    source = site.source(0)
    inside_input = listed_position(Output(site, 0))
    inside_output = entry(source.site.node, OUTPUT_POSITIONS, source.port)
    if inside_input is not None and inside_output is not None:
        raise Malformed(f"its producer has {OUTPUT_POSITIONS} and its consumer has {INPUT_POSITIONS}; one at most may")
    return (inside_input or 0) - (inside_output or 0)


def listed_position(output: Output) -> int | None:
    """Where the first consumer that states it expects this output, inside a split's buffer."""
    for reader, slot in output.readers:
        if reader.node.attrs.get(INPUT_POSITIONS):
            if (position := entry(reader.node, INPUT_POSITIONS, slot)) is None:
                raise Malformed(f"{reader.node.name} has no entry {slot} in {INPUT_POSITIONS}")
            return position
    return None


def packed_outputs(sites: Sequence[Site]) -> set[Output]:
    """Outputs that feed a concat or leave a split. Their padding lies over a neighbour, so only raw bytes count."""
    packed = {source for site in sites if is_concat(site.node) for source in site.sources if source}
    pending = list(packed)
    aliases: dict[Site, dict[int, int]] = {}
    while pending:
        site, port = pending.pop()
        if site not in aliases:
            aliases[site] = {} if is_split(site.node) else aliased_inputs(site)
        source = _source_at(site, aliases[site].get(port))
        if source and source not in packed:
            packed.add(source)
            pending.append(source)
    return packed.union(output for site in sites if is_split(site.node) for output in site.outputs)


def shared_pairs(sites: Sequence[Site]) -> Iterator[tuple[Output, Output]]:
    """Pairs of outputs that belong to one block."""
    named = {(site.body, site.node.name): site for site in sites if site.readers}
    for site in sites:
        for group in _groups(site, named):
            members = [member for member in group if member]
            yield from ((members[0], member) for member in members[1:])


def _groups(site: Site, named: dict[tuple[Body, str], Site]) -> Iterator[Sequence[Output | None]]:
    node, parent = site.node, site.body.parent
    if slots := aliased_inputs(site):
        misplaced = _misplaced_ports(site)
        yield from ((Output(site, p), _source_at(site, slot)) for p, slot in slots.items() if p not in misplaced)
    if is_concat(node):
        yield site.sources
    if is_split(node):
        yield site.outputs
    if has_continuous_input(node) and any(FUSION in source.site.node.attrs for source in site.sources if source):
        yield site.sources
    if node.type in ("Merge", "StreamMerge"):
        back_edge = named.get((site.body, text(node, "_next_iteration_node")))
        yield [*site.sources, Output(back_edge, 0) if back_edge else None, *site.outputs[:1]]
    if parent and node.type in DATA_TYPES and site.readers:
        yield Output(site, 0), _source_at(parent, integer(node, PARENT_PORT))
        if node.type == "RefData":
            yield [Output(site, 0), *(Output(data, 0) for data in site.controls if _is_data(data))]
    if parent and node.type == NET_OUTPUT:
        for tensor, source in zip(node.inputs, site.sources, strict=True):
            port = integer(tensor, PARENT_PORT)
            if port is not None and 0 <= port < len(parent.readers):
                yield source, Output(parent, port)
    for port, tensor in enumerate(node.outputs):
        if (name := text(tensor, VARIABLE_SOURCE)) and (data := _ref_data(site.body, name, named)):
            yield Output(site, port), Output(data, 0)


def _misplaced_ports(site: Site) -> set[int]:
    """A misplaced alias stays a block of its own: `ref-offset` reports it, and one fault should give one finding."""
    try:
        return {port for port, _, offset in required_offsets(site) if Output(site, port).offset not in (offset, None)}
    except Malformed:
        return set()


def _is_data(site: Site) -> bool:
    return site.node.type in DATA_TYPES and bool(site.readers)


def _ref_data(body: Body, name: str, named: dict[tuple[Body, str], Site]) -> Site | None:
    while (found := named.get((body, name))) is None and body.parent:
        body = body.parent.body
    return found if found and found.node.type == "RefData" else None


def _source_at(site: Site, slot: int | None) -> Output | None:
    return site.sources[slot] if slot is not None and 0 <= slot < len(site.sources) else None

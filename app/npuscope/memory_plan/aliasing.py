"""Which tensors share memory by design."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from npuscope.memory_plan import kinds
from npuscope.memory_plan.attributes import Malformed, entry, flag, integer, required_entry, text
from npuscope.memory_plan.sites import Body, Output, Site

Item = TypeVar("Item", bound=Hashable)


def aliased_inputs(site: Site) -> dict[int, int]:
    """For each output that lives in the memory of one of the node's inputs, that input's slot."""
    node = site.node
    if node.type in kinds.LOOP_TYPES:
        return {port: port for port in range(len(node.outputs))}
    if node.type == kinds.NET_OUTPUT:
        # Models from 2020 convert each result into a buffer of the NetOutput's own.
        pairs = zip(site.outputs, site.input_offsets, strict=False)
        return {output.port: output.port for output, offset in pairs if output.offset in (offset, None)}
    # Later rules override earlier ones.
    slots = dict.fromkeys(range(len(node.outputs)), 0) if kinds.is_view(node) else {}
    for port, tensor in enumerate(node.outputs):
        if tensor.reuse_input_index is not None:
            slots[port] = tensor.reuse_input_index
    if flag(node, "reference"):
        named = ((port, node.input_names.get(name)) for name, port in node.output_names.items())
        slots.update((port, slot) for port, slot in named if slot is not None and 0 <= port < len(node.outputs))
    if node.type in ("Reshape", "Merge") and node.outputs:
        slots[0] = 0
    return slots


def required_offsets(site: Site) -> Iterator[tuple[int, int, int]]:
    """Port, slot and offset for each aliasing output whose offset must follow from its input's."""
    node = site.node
    if node.type in kinds.DATA_TYPES or node.type == kinds.NET_OUTPUT:
        return
    shift = _custom_shift(site) if kinds.has_custom_offset(node) else 0
    for port, slot in aliased_inputs(site).items():
        if port and kinds.is_view(node):
            continue  # The later outputs of a split lie further along its input.
        site.source(slot)
        if (offset := site.input_offsets[slot]) is not None:
            yield port, slot, offset + shift


def _custom_shift(site: Site) -> int:
    if (len(site.sources), len(site.readers)) != (1, 1):
        raise Malformed("a node with _custom_input_output_offset must have one input and one output")
    source = site.source(0)
    inside_input = listed_position(Output(site, 0))
    inside_output = entry(source.site.node, kinds.OUTPUT_POSITIONS, source.port)
    if inside_input is not None and inside_output is not None:
        raise Malformed(
            f"its producer has {kinds.OUTPUT_POSITIONS} and its consumer has {kinds.INPUT_POSITIONS}; one at most may"
        )
    return (inside_input or 0) - (inside_output or 0)


def listed_position(output: Output) -> int | None:
    """The output's position inside a split's buffer, as given by the first consumer that lists one."""
    for reader, slot in output.readers:
        if reader.node.attrs.get(kinds.INPUT_POSITIONS):
            return required_entry(reader.node, kinds.INPUT_POSITIONS, slot)
    return None


def packed_outputs(sites: Sequence[Site]) -> set[Output]:
    """Outputs that feed a concat or leave a split. Their padding lies over a neighbour, so only raw bytes count."""
    packed = {source for site in sites if kinds.is_concat(site.node) for source in site.sources if source}
    pending = list(packed)
    aliases: dict[Site, dict[int, int]] = {}
    while pending:
        site, port = pending.pop()
        if site not in aliases:
            aliases[site] = {} if kinds.is_split(site.node) else aliased_inputs(site)
        source = _source_at(site, aliases[site].get(port))
        if source and source not in packed:
            packed.add(source)
            pending.append(source)
    return packed.union(output for site in sites if kinds.is_split(site.node) for output in site.outputs)


def shared_pairs(sites: Sequence[Site]) -> Iterator[tuple[Output, Output]]:
    """Pairs of outputs that belong to one block."""
    named = {(site.body, site.node.name): site for site in sites if site.readers}
    for site in sites:
        for group in _groups(site, named):
            members = [member for member in group if member]
            yield from ((members[0], member) for member in members[1:])


def connected_groups(items: Iterable[Item], pairs: Iterable[tuple[Item, Item]]) -> Iterable[list[Item]]:
    """Groups the items that the pairs join, by union-find. Groups and their items keep the given order."""
    parents: dict[Item, Item] = {}

    def root(item: Item) -> Item:
        while item in parents:
            parents[item] = item = parents.get(parents[item], parents[item])
        return item

    for one, other in pairs:
        if root(one) != root(other):
            parents[root(other)] = root(one)
    groups: dict[Item, list[Item]] = {}
    for item in items:
        groups.setdefault(root(item), []).append(item)
    return groups.values()


def _groups(site: Site, named: dict[tuple[Body, str], Site]) -> Iterator[Sequence[Output | None]]:
    node, parent = site.node, site.body.parent
    if slots := aliased_inputs(site):
        misplaced = _misplaced_ports(site)
        yield from ((Output(site, p), _source_at(site, slot)) for p, slot in slots.items() if p not in misplaced)
    if kinds.is_concat(node):
        yield site.sources
    if kinds.is_split(node):
        yield site.outputs
    if kinds.has_continuous_input(node) and any(
        kinds.FUSION in source.site.node.attrs for source in site.sources if source
    ):
        yield site.sources
    if node.type in kinds.MERGE_TYPES:
        back_edge = named.get((site.body, text(node, "_next_iteration_node")))
        yield [*site.sources, Output(back_edge, 0) if back_edge else None, *site.outputs[:1]]
    if parent:
        yield from subgraph_edges(site, parent)
        if node.type == "RefData" and site.readers:
            yield [Output(site, 0), *(Output(data, 0) for data in site.controls if _is_data(data))]
    for port, tensor in enumerate(node.outputs):
        if (name := text(tensor, kinds.VARIABLE_SOURCE)) and (data := _ref_data(site.body, name, named)):
            yield Output(site, port), Output(data, 0)


def subgraph_edges(site: Site, parent: Site) -> Iterator[tuple[Output, Output]]:
    """Each tensor that enters or leaves a subgraph at this node, and the output that it is on the other side."""
    if _is_data(site) and (source := _source_at(parent, integer(site.node, kinds.PARENT_PORT))):
        yield source, Output(site, 0)
    elif site.node.type == kinds.NET_OUTPUT:
        for tensor, source in zip(site.node.inputs, site.sources, strict=True):
            port = integer(tensor, kinds.PARENT_PORT)
            if source and port is not None and 0 <= port < len(parent.readers):
                yield source, Output(parent, port)


def _misplaced_ports(site: Site) -> set[int]:
    """A misplaced alias stays a block of its own: `ref-offset` reports it, and one fault should give one finding."""
    try:
        return {port for port, _, offset in required_offsets(site) if Output(site, port).offset not in (offset, None)}
    except Malformed:
        return set()


def _is_data(site: Site) -> bool:
    return site.node.type in kinds.DATA_TYPES and bool(site.readers)


def _ref_data(body: Body, name: str, named: dict[tuple[Body, str], Site]) -> Site | None:
    while (found := named.get((body, name))) is None and body.parent:
        body = body.parent.body
    return found if found and found.node.type == "RefData" else None


def _source_at(site: Site, slot: int | None) -> Output | None:
    return site.sources[slot] if slot is not None and 0 <= slot < len(site.sources) else None

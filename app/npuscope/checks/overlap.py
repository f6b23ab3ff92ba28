from functools import partial
from itertools import islice

from npuscope.checks.check import GraphCheck, Tally
from npuscope.errors import LimitExceeded
from npuscope.memory_plan.attributes import flag, text
from npuscope.memory_plan.blocks import Arena, Block, Context, Member
from npuscope.memory_plan.collisions import Occupant, find_collisions, touches_memory, unordered_moments
from npuscope.memory_plan.kinds import VIEW_TYPES
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.results import ByteRange, Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site

COUNTED_PAIRS = 100_000


def _member_at(block: Block, start: int, end: int) -> Member:
    return next((member for member in block.members if member.start < end and start < member.end), block.members[0])


def _unordered_nodes(earlier: Occupant, later: Occupant, order: Order) -> tuple[Site, Site, str]:
    """A user of the earlier block, a writer of the later one, and why that is not safe."""
    moments = unordered_moments(earlier.usage, later.usage, order)
    if moments is None:
        user = max(earlier.block.writers + earlier.block.readers, key=lambda site: site.node_step)
        if later.block.is_input:
            return user, later.block.owner, "both are model inputs, which are in place before the first node runs"
        return user, later.block.owner, "the first is a model output, which must outlast every node"
    use, write = moments
    user, writer = order.sites[use], order.sites[write]
    first, second = user.node.name, writer.node.name
    if use == write:
        return user, writer, f"{first} uses both at once"
    if order.before(write, use):
        return user, writer, f"{second} writes the second before {first} is done with the first"
    streams = user.node.stream_id, writer.node.stream_id
    return user, writer, f"nothing orders {first} (stream {streams[0]}) before {second} (stream {streams[1]})"


def _describe(arena: Arena, earlier: Occupant, later: Occupant, order: Order, switches_streams: bool) -> Finding:
    start, end = max(earlier.block.start, later.block.start), min(earlier.block.end, later.block.end)
    first, second = _member_at(earlier.block, start, end), _member_at(later.block, start, end)
    user, writer, why = _unordered_nodes(earlier, later, order)
    finding = Finding(
        message=f"{first.name} and {second.name} share bytes [{start}, {end}), and {why}",
        expected=0,
        actual=end - start,
        ports=[first.ref(), second.ref()],
        pool=arena.id,
        blocks=[earlier.block.ref(first), later.block.ref(second)],
        shared=ByteRange(start, end),
        unordered=[user.ref(), writer.ref()],
    )
    if switches_streams and user.node.stream_id != writer.node.stream_id:
        finding.severity = "warning"
        finding.message += " (unless StreamActive or StreamSwitch nodes do, which are not followed)"
    return finding


def _late_reader(member: Member, order: Order) -> Site | None:
    """A node that may read the input which this output overwrites in place, once it is gone."""
    site, node = member.site, member.site.node
    slot = node.outputs[member.port].reuse_input_index if member.side == "output" else None
    if slot is None or node.type in VIEW_TYPES or flag(node, "_no_task") or not touches_memory(site):
        return None
    source = site.sources[slot]
    if source is None or source.offset != member.start:  # `ref-offset` reports these
        return None
    context = Context(text(node, "_batch_label"))
    for reader, _ in reversed(source.readers):
        runs_too = touches_memory(reader) and not context.excludes(Context(text(reader.node, "_batch_label")))
        if reader is not site and runs_too and not order.before(order.start(reader), order.start(site)):
            return reader
    return None


def _describe_late_reader(arena: Arena, block: Block, member: Member, reader: Site) -> Finding:
    where = f"in place on [{member.start}, {member.end})"
    return Finding(
        message=f"{member.name} overwrites its input {where}, and {reader.node.name} may have yet to read that input",
        expected=0,
        actual=member.end - member.start,
        ports=[member.ref()],
        pool=arena.id,
        blocks=[block.ref(member)],
        shared=ByteRange(member.start, member.end),
        unordered=[reader.ref(), member.site.ref()],
    )


def _inspect(scope: Scope, tally: Tally) -> None:
    switches_streams = any(site.node.type in ("StreamActive", "StreamSwitch") for site in scope.sites)
    for arena in scope.arenas:
        order = scope.order
        blocks = [block for block in arena.blocks if not block.is_pooled]
        for block in blocks:
            tally.examine(block.owner)
            # Only our own form says that a reuse overwrites. GE's mark is also on nodes that write nothing.
            for member in block.members if scope.model.form == "json" else ():
                if reader := _late_reader(member, order):
                    tally.report(member.site, partial(_describe_late_reader, arena, block, member, reader))
        pairs = find_collisions(blocks, order)
        for earlier, later in islice(pairs, COUNTED_PAIRS):
            tally.report(later.block.owner, partial(_describe, arena, earlier, later, order, switches_streams))
        if next(pairs, None):
            raise LimitExceeded(f"counting stopped at {COUNTED_PAIRS:,} pairs, and there are more")


CHECK = GraphCheck(
    code="overlap",
    subject="block",
    summary="Two blocks share bytes while both may be in use.",
    explanation="""
        Blocks may share bytes only if every reader and writer of one is sure to run before every writer of the other,
        by edges, events and the order within each stream. Otherwise results are corrupted, perhaps only now and then.
        Workspaces count, and so does the cleaner of an atomic output. Blocks of different batch labels, or of different
        branches of one If or Case, never meet. The finding is on the node of the later block. `actual` is the number
        of shared bytes, `shared` their range, and `unordered` the two nodes that may run the wrong way round. In a
        graph with StreamActive or StreamSwitch nodes, a finding across streams is a warning. In a JSON graph, an output
        with `reuses_input` must also come after every other node that reads that input.
    """,
    remedy="Move one of the blocks, or order the two nodes with a control edge or an event.",
    needs_sizes=True,
    inspect=_inspect,
)

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from npuscope.checks.check import GraphCheck, Tally
from npuscope.errors import LimitExceeded
from npuscope.memory_plan.blocks import Arena, Block, Member, is_weight_or_variable
from npuscope.memory_plan.collisions import Occupant, find_collisions, unordered_moments
from npuscope.memory_plan.kinds import runs_kernel
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.results import ByteRange, Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.memory_plan.values import Value, Values, is_atomic, is_reference

COUNTED_PAIRS = 100_000

Collision = tuple[Occupant, Occupant, Block | None]
"""The earlier and the later of two blocks. If they are values, the third item is the block that holds them."""


def _member_at(block: Block, start: int, end: int) -> Member:
    return next((member for member in block.members if member.start < end and start < member.end), block.members[0])


def _unordered_nodes(earlier: Occupant, later: Occupant, order: Order) -> tuple[Site, Site, str, bool]:
    """A user of the earlier block, a writer of the later one, why that is not safe, and whether it fails every time."""
    pairs = list(unordered_moments(earlier, later, order))
    for use, write in pairs:
        user, writer = order.sites[use], order.sites[write]
        if use == write:
            return user, writer, f"{user.node.name} uses both at once", True
        if order.before(write, use):
            why = f"{writer.node.name} writes the second before {user.node.name} is done with the first"
            return user, writer, why, True
    if pairs:
        user, writer = (order.sites[moment] for moment in pairs[0])
        first, second = (f"{site.node.name} (stream {site.node.stream_id})" for site in (user, writer))
        return user, writer, f"nothing orders {first} before {second}", False
    user = max(earlier.block.writers + earlier.block.readers, key=lambda site: site.node_step)
    if later.block.is_input:
        return user, later.block.owner, "both are model inputs, which are in place before the first node runs", True
    return user, later.block.owner, "the first is a model output, which must outlast every node", True


def _describe(arena: Arena, collision: Collision, order: Order, switches_streams: bool) -> Finding:
    earlier, later, holder = collision
    blocks = earlier.block, later.block
    start, end = max(block.start for block in blocks), min(block.end for block in blocks)
    tensors = [(block, _member_at(block, start, end)) for block in blocks]
    first, second = (
        f"the range that {block.owner.node.name} cleans" if block.is_cleaned_range else member.name
        for block, member in tensors
    )
    tensors.sort(key=lambda pair: pair[0].is_cleaned_range)  # so that `ports` and `blocks` correspond
    user, writer, why, is_certain = _unordered_nodes(earlier, later, order)
    finding = Finding(
        message=f"{first} and {second} share bytes [{start}, {end}), and {why}",
        expected=0,
        actual=end - start,
        ports=[member.ref() for _, member in tensors],
        pool=arena.id,
        blocks=[(holder or block).ref(member) for block, member in tensors if not block.is_cleaned_range],
        shared=ByteRange(start, end),
        unordered=[user.ref(), writer.ref()],
    )
    if not is_certain and min(user.node.stream_id, writer.node.stream_id) < 0:
        finding.severity = "warning"
        finding.message += ", as a kernel without a stream is ordered only by its edges"
    elif not is_certain and switches_streams:
        finding.severity = "warning"
        finding.message += ", unless StreamActive or StreamSwitch nodes do, which are not followed"
    return finding


def _collisions(arena: Arena, scope: Scope, values: Values, tally: Tally) -> Iterator[Collision]:
    blocks = []
    for block in arena.blocks:
        if block.is_pooled:
            tally.leave_unproved(
                block.owner, f"{block.members[0].name} is in a buffer pool, which has rules of its own"
            )
        else:
            tally.examine(block.owner)
            blocks.append(block)
    own_ranges: defaultdict[Block, list[Block]] = defaultdict(list)
    stray: dict[tuple[Site, Member], Collision] = {}
    reported: set[tuple[Site, Member]] = set()
    for earlier, later in find_collisions([*blocks, *arena.cleaned_ranges], scope.order, scope.budget):
        one, other = sorted((earlier.block, later.block), key=lambda block: block.is_cleaned_range)
        if not other.is_cleaned_range:
            for cleaned, harmed in ((one, other), (other, one)):
                scope.budget.spend(len(cleaned.cleaners))
                reported.update((cleaner, harmed.members[0]) for cleaner in cleaned.cleaners)
            yield earlier, later, None
        elif other.owner in one.cleaners:
            own_ranges[arena.blocks[one.id]].append(other)
        elif not one.is_cleaned_range:
            stray.setdefault((other.owner, one.members[0]), (earlier, later, None))
    # A block that collides with an atomic tensor also collides with its cleaner, and that is one fault.
    yield from (collision for key, collision in stray.items() if key not in reported)
    for block in blocks:
        if len(block.members) > 1 or (block.cleaners and not is_atomic(block.members[0])):
            if gap := values.gap(block):
                tally.leave_unproved(block.owner, gap)
            yield from _inside(block, values.contested(block, own_ranges.get(block, ())), scope, tally)


def _inside(block: Block, values: Sequence[Value], scope: Scope, tally: Tally) -> Iterator[Collision]:
    """Each pair of tensors once, although a split may divide a tensor into several values."""
    seen: set[frozenset[Member]] = set()
    for earlier, later in find_collisions(values, scope.order, scope.budget) if values else ():
        one, other = sorted((earlier.block, later.block), key=lambda value: value.is_cleaned_range)
        pair = frozenset(one.members + other.members)
        scope.budget.spend(1)
        if pair in seen or (other.is_cleaned_range and (one.is_cleaned_range or other.owner in one.writers)):
            continue
        if not seen and (cause := _failed_layout(block, tally)):
            tally.skip(later.block.owner, cause)
            return
        seen.add(pair)
        if doubt := _doubt(earlier.block, later.block):
            tally.leave_unproved(
                later.block.owner, f"{one.members[0].name} and {other.members[0].name} share bytes: {doubt}"
            )
        else:
            yield earlier, later, block


def _failed_layout(block: Block, tally: Tally) -> str | None:
    """A part that is out of place has been reported already, and one fault should give one finding."""
    for site in block.writers + block.readers:
        for check in tally.failures.get(site, ()):
            if check.code in ("concat-attrs", "concat-offset", "split-offset", "continuous-input"):
                return f"{site.node.name} failed {check.code}"
    return None


def _doubt(earlier: Block, later: Block) -> str | None:
    """Why the collision of two values may be intended."""
    writer = later.members[0]
    if writer.side == "output" and writer.site is not earlier.owner and is_reference(Output(writer.site, writer.port)):
        return f"{writer.site.node.name} is a reference operator, whose update other nodes may be meant to see"
    return next((value.doubt for value in (earlier, later) if isinstance(value, Value) and value.doubt), None)


def _note_tensors_left_out(scope: Scope, tally: Tally) -> None:
    for outputs in scope.groups:
        for output in outputs if len(outputs) > 1 and is_weight_or_variable(outputs) else ():
            if runs_kernel(output.site.node) and not is_reference(output):
                tally.leave_unproved(output.site, f"{output.name} shares memory with a weight or a variable")
    for site in scope.sites:
        for port, tensor in enumerate(site.node.outputs):
            if tensor.stored_size < 0 and runs_kernel(site.node):
                tally.leave_unproved(site, f"the size of {Output(site, port).name} is unknown")


def _inspect(scope: Scope, tally: Tally) -> None:
    switches_streams = any(site.node.type in ("StreamActive", "StreamSwitch") for site in scope.sites)
    _note_tensors_left_out(scope, tally)
    values = Values(scope)
    for arena in scope.arenas:
        collisions = _collisions(arena, scope, values, tally)
        for collision in islice(collisions, COUNTED_PAIRS):
            tally.report(collision[1].block.owner, partial(_describe, arena, collision, scope.order, switches_streams))
        if next(collisions, None):
            raise LimitExceeded(f"counting stopped at {COUNTED_PAIRS:,} pairs, and there are more")


CHECK = GraphCheck(
    code="overlap",
    subject="block",
    summary="Two tensors or workspaces share bytes while both may be in use.",
    explanation="""
        Blocks may share bytes only if every reader and writer of one is sure to run before every writer of the other,
        by edges, events and the order within each stream. Otherwise results are corrupted, perhaps only now and then.
        Workspaces count, and so does every range that a cleaner fills. The same rule holds for the tensors that kernels
        write inside one block: the parts of a concat, two outputs that reuse one input, and an in-place kernel and its
        input. Different batch labels, or different branches of one If or Case, never meet.

        The finding is on the node that writes later. `actual` is the number of shared bytes, `shared` their range, and
        `unordered` the two nodes that may run in the wrong order. It is a warning if only the order of two streams is
        missing and the graph has StreamActive or StreamSwitch nodes, or if one of the nodes has no stream.
        [Memory plans](memory-plans.md#what-a-file-cannot-prove) lists the cases that are reported as not proved.
    """,
    remedy="Move one of the tensors, or order the two nodes with a control edge or an event.",
    difference="{} shared",
    needs_sizes=True,
    inspect=_inspect,
)

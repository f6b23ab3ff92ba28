from functools import partial

from npuscope.checks.check import GraphCheck, Tally
from npuscope.memory_plan.blocks import Arena, Block
from npuscope.memory_plan.results import ByteRange, Finding
from npuscope.memory_plan.scopes import Scope


def _describe(arena: Arena, block: Block) -> Finding:
    member = max(block.members, key=lambda member: member.end)
    size = f"{arena.space.size_attribute} is {arena.declared_size}"
    return Finding(
        message=f"{member.name} takes [{member.start}, {member.end}), but {size}",
        expected=arena.declared_size,
        actual=block.end,
        ports=[member.ref()],
        permitted=[ByteRange(0, arena.declared_size)],
        pool=arena.id,
        blocks=[] if block.is_cleaned_range else [block.ref(member)],
    )


def _inspect(scope: Scope, tally: Tally) -> None:
    for arena in scope.arenas:
        for block in arena.blocks:
            if arena.declared_size is None:
                tally.skip(block.owner, f"the file declares no {arena.space.size_attribute} for this graph")
            elif not (block.is_input and scope.model.sizes_are_estimates):
                tally.examine(block.owner)
                if block.end > arena.declared_size:
                    tally.report(block.owner, partial(_describe, arena, block))
        # A range that starts beyond the arena may clean a variable, which has an address space of its own.
        for cleaned in arena.cleaned_ranges:
            if cleaned.start < (arena.declared_size or 0) < cleaned.end:
                tally.report(cleaned.owner, partial(_describe, arena, cleaned))


CHECK = GraphCheck(
    code="arena-bounds",
    subject="block",
    summary="A block ends beyond the memory that the model asks for.",
    explanation="""
        The runtime allocates `memory_size` bytes, so a block that ends later overwrites memory that is not the model's.
        So does a cleaner whose range runs over the end of the arena.
        `expected` is the arena's size and `actual` the block's end. Dumps declare no size, so the check does not run on
        them. Where sizes are estimates, model inputs are left out: an image input can be smaller than its shape.
    """,
    remedy="Raise the declared size, or move the block down.",
    difference="{} outside",
    needs_sizes=True,
    inspect=_inspect,
)

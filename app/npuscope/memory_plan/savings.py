"""What each kind of change would save, found by making it in a draft and laying the blocks out again."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from npuscope.errors import BadInput
from npuscope.memory_plan.attributes import or_none
from npuscope.memory_plan.blocks import Arena
from npuscope.memory_plan.draft import Draft, Edit, Holders, edited
from npuscope.memory_plan.edits import EDITORS, Editor
from npuscope.memory_plan.replan import Replanner
from npuscope.schema.json_values import LARGEST_JSON_INTEGER

LEAST_SHARE = 0.03
"""Of the peak, for a saving to be reported."""
LEAST_SHARE_OF_AN_EDIT = 0.001
MOST_BLOCKS_TRIED = 2000
MOST_BLOCKS_LAID_OUT, MOST_BLOCKS_LAID_OUT_TWICE = 20_000, 2000
REUSE_DISABLED = "reuse-disabled"

_DISABLES_REUSE = re.compile(r"--disable_reuse_memory[= ]+['\"]?1")


class Saving(NamedTuple):
    code: str
    saving_bytes: int
    is_replanned: bool
    """False if the arena is too large or too concurrent to lay out again. The saving is then the fall of its peak."""
    edits: list[Edit]


def find_savings(planner: Replanner) -> Iterator[Saving]:
    """A saving is measured from the best layout of the unchanged blocks, and is never more than the fall of the peak.

    So it holds nothing that a better layout alone would gain.
    """
    scope, arena, headroom = planner.scope, planner.arena, planner.headroom
    if scope.model.sizes_are_estimates or sum(block.length for block in arena.blocks) > LARGEST_JSON_INTEGER:
        return
    holders, unchanged = Holders(arena), Draft(arena)
    peak = int(unchanged.live_bytes.max())
    least = LEAST_SHARE * peak
    if headroom and headroom >= least and _DISABLES_REUSE.search(str(scope.model.attrs.get("atc_cmdline"))):
        yield Saving(REUSE_DISABLED, headroom, True, [])

    # The compiler's order seldom wins where its own layout has lost, so a large arena does not try it then.
    tries_both = not headroom or len(arena.blocks) <= MOST_BLOCKS_LAID_OUT_TWICE

    def smallest(one: Replanner, lowest: int) -> int:
        """No layout is smaller than the peak, so one that reaches it ends the search."""
        return min(one.size, one.size_in_present_order) if tries_both and one.size > lowest else one.size

    for code, editor in EDITORS.items():
        edits, new_peak = or_none(_lower_peak, arena, unchanged.copy(), holders, editor) or ([], peak)
        saving, is_replanned = peak - new_peak, False
        if saving >= least and headroom is not None:
            with suppress(BadInput):
                changed = Replanner(scope, edited(arena, edits), planner.units)
                if not planner.may_gain(changed, least):
                    continue
                if len(arena.blocks) <= MOST_BLOCKS_LAID_OUT:
                    after = smallest(changed, new_peak)
                    if arena.size - headroom - after < least:
                        continue
                    saving, is_replanned = min(saving, min(arena.size, smallest(planner, peak)) - after), True
        if saving >= least:
            yield Saving(code, saving, is_replanned, edits)


def _lower_peak(arena: Arena, draft: Draft, holders: Holders, editor: Editor) -> tuple[list[Edit], int]:
    """Edits a block at the peak, then one at the next peak, and so on. Gives the edits that count, and the new peak."""
    lowest = int(draft.live_bytes.max())
    least = max(1, int(LEAST_SHARE_OF_AN_EDIT * lowest))
    by_size = np.argsort(-draft.sizes, kind="stable")[: np.count_nonzero(draft.sizes >= least)]
    firsts, stops, is_untouched = draft.firsts[by_size], draft.stops[by_size], np.ones(len(by_size), np.bool_)
    edits: list[Edit] = []
    needed = tried = 0
    while tried < MOST_BLOCKS_TRIED:
        peak_at = int(draft.live_bytes.argmax())
        live = np.flatnonzero(is_untouched & (firsts <= peak_at) & (peak_at < stops))
        for rank in live[: MOST_BLOCKS_TRIED - tried].tolist():
            options = editor(holders, arena.blocks[by_size[rank]], peak_at)
            tried += 1
            if edit := next((option for option in options if draft.lowers(option, peak_at, least)), None):
                break
        else:
            break
        draft.apply(edit)
        edits.append(edit)
        is_untouched[rank] = False
        if (peak := int(draft.live_bytes.max())) < lowest:
            lowest, needed = peak, len(edits)
    return edits[:needed], lowest

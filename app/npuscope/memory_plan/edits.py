"""The changes to a model, or to its atc options, that may make its arena smaller.

Each function takes a block that is live at the peak, and yields the edits to try on it, the simplest first.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from npuscope.memory_plan.blocks import Block
from npuscope.memory_plan.draft import Edit, Holders, changed
from npuscope.memory_plan.kinds import round_up, runs_kernel
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.data_types import BITS
from npuscope.schema.graph import Tensor
from npuscope.schema.tensor_sizes import raw_size, unpadded_size, usual_stored_size

Editor = Callable[[Holders, Block, int], Iterator[Edit]]

MOST_NODES_RUN_AGAIN = 3
SMALL_CHANNELS, CHANNEL_BLOCK = 4, 16
_FLOAT16 = "DT_FLOAT16"
_CONVERSIONS = frozenset({"TransData", "Transpose", "TransposeD", "Permute"})
_UNREPEATABLE = re.compile("Random|Normal$|DropOut|Dropout|Bernoulli|Multinomial|^Hcom|^FrameworkOp$|GetNext")


def wide_input(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """A model input that every reader casts to one narrower type is fed in that type."""
    casts = _kernels(block.readers) if block.is_input and not block.is_output else []
    if not casts or not all(_is_unary(cast, "Cast") for cast in casts):
        return
    wide, results = _tensor(block), [cast.node.outputs[0] for cast in casts]
    if len({result.data_type for result in results}) == 1 and _is_narrower(results[0], wide):
        size = max(result.stored_size for result in results)
        copies = [copy for cast in casts for copy in holders.outputs(cast) if _is_whole(copy) and not copy.pinned]
        kind = "option" if (wide.data_type, results[0].data_type) == ("DT_FLOAT", _FLOAT16) else "model"
        yield Edit(kind, [block, *copies], [changed(block, size)], round_up(size), results[0].data_type)


def wide_output(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """A model output that is cast to a wider type is returned as it was computed."""
    cast = block.owner
    if block.is_output and _is_whole(block) and _is_unary(cast, "Cast") and _kernels(block.writers) == [cast]:
        narrow = cast.source(0).tensor
        if (source := holders.of(cast.sources[0])) and _is_narrower(narrow, _tensor(block)):
            copies = [source] if _is_whole(source) and not source.pinned else []
            kind = "option" if narrow.data_type == _FLOAT16 else "model"
            smaller = changed(block, narrow.stored_size)
            yield Edit(kind, [block, *copies], [smaller], smaller.length, narrow.data_type)


def early_cleaning(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """Memory that a kernel accumulates into is cleaned just before that kernel, not at the start of the model."""
    writers = [site for site in block.writers if site not in block.cleaners]
    if block.cleaners and writers and not block.pinned:
        yield Edit("option", [block], [changed(block, writers=writers)], 0)


def large_workspace(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """An operator works on half of its data at a time, which is taken to halve its workspace."""
    if block.members[0].side == "workspace":
        half = changed(block, -((block.start - block.end) // 2))
        yield Edit("model", [block], [half], half.length, block.owner.node.type)


def padded_layout(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """A tensor that its layout pads to twice its data, or more, loses that padding."""
    if not (_is_whole(block) and _can_be_folded(_tensor(block))):
        return
    site, tensor = block.owner, _tensor(block)
    data = unpadded_size(tensor)
    if _is_unary(site, "TransData") and (source := raw_size(site.source(0).tensor)):
        data = min(data or source, source)
    if data and 2 * data <= tensor.stored_size and round_up(usual_stored_size(data)) < block.length:
        is_image = _is_image_for_convolutions(holders, block, data)
        size = tensor.stored_size * SMALL_CHANNELS // CHANNEL_BLOCK if is_image else data
        smaller = changed(block, usual_stored_size(size))
        yield Edit("option" if is_image else "model", [block], [smaller], smaller.length, tensor.format)


def layout_copy(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """A conversion at the peak holds one tensor in two layouts. Its producer writes the second layout instead."""
    site = block.owner
    if site.node_step != peak_at or site.node.type not in _CONVERSIONS or block.members[0].side != "output":
        return
    source = holders.of(site.sources[0]) if site.sources else None
    if not (source and source is not block and _kernels(source.readers) == [site] and not source.is_output):
        return
    if _is_whole(source) and _is_whole(block) and not (source.pinned and block.pinned):
        merged = changed(block, writers=source.writers)
        merged = replace(merged, is_input=source.is_input)
        kind = "input" if source.is_input else "transdata" if site.node.type == "TransData" else "transpose"
        yield Edit(kind, [block, source], [merged], 0, source.owner.node.name)


def held_tensor(holders: Holders, block: Block, peak_at: int) -> Iterator[Edit]:
    """A tensor that waits across the peak for a later reader is read before the peak, or computed after it."""
    if not _is_movable(block) or block.owner.node_step >= peak_at:
        return
    early = [reader for reader in block.readers if reader.node_step < peak_at]
    late = list(dict.fromkeys(reader for reader in block.readers if reader.node_step > peak_at))
    if late and all(reader.node_step != peak_at and _is_beside(reader, block.owner) for reader in block.readers):
        yield from _read_earlier(holders, block, early, late, peak_at)
        yield from _computed_later(holders, block, early, late)


def _read_earlier(holders: Holders, block: Block, early: list[Site], late: list[Site], peak_at: int) -> Iterator[Edit]:
    """The late readers run as soon as their inputs exist, so their own results wait instead."""
    needed = [writer for reader in late for source in holders.inputs(reader) for writer in _kernels(source.writers)]
    ready = max([block.owner, *early, *needed], key=lambda site: site.node_step)
    results = list(dict.fromkeys(found for reader in late for found in holders.outputs(reader)))
    scratch = [found for reader in late for found in holders.workspaces(reader)]
    if ready.node_step < peak_at and all(runs_kernel(reader.node) and not reader.controls for reader in late):
        added = [changed(result, writers=[ready, *result.writers]) for result in results]
        added += [changed(found, writers=[ready]) for found in scratch]
        shorter = changed(block, readers=[*early, ready])
        yield Edit("earlier", [block, *results, *scratch], [shorter, *added], 0, late[0].node.name)


def _computed_later(holders: Holders, block: Block, early: list[Site], late: list[Site]) -> Iterator[Edit]:
    """The producer runs just before the next reader, so its inputs wait instead, unless they are computed again too."""
    reader = min(late, key=lambda site: site.node_step)
    parts = [changed(block, writers=[reader], readers=late), *([changed(block, readers=early)] if early else [])]
    waiting: list[Block] = []
    repeated = block
    for _ in range(MOST_NODES_RUN_AGAIN):
        if _UNREPEATABLE.search(repeated.owner.node.type) and (early or repeated is not block):
            return
        parts += [changed(found, writers=[reader]) for found in holders.workspaces(repeated.owner)]
        sources = holders.inputs(repeated.owner)
        waiting += [one for one in sources if not (one.pinned or one.last_use >= reader.node_step or one in waiting)]
        longer = [changed(source, readers=[*source.readers, reader]) for source in waiting]
        kind = "again" if early or repeated is not block else "later"
        yield Edit(kind, [block, *waiting], [*parts, *longer], 0, reader.node.name)
        if not waiting or not _is_movable(repeated := max(waiting, key=lambda source: source.length)):
            return
        waiting.remove(repeated)
        parts.append(changed(repeated, writers=[reader], readers=[]))


EDITORS: dict[str, Editor] = {
    "wide-input": wide_input,
    "wide-output": wide_output,
    "held-tensor": held_tensor,
    "early-cleaning": early_cleaning,
    "large-workspace": large_workspace,
    "padded-layout": padded_layout,
    "layout-copy": layout_copy,
}


def _is_image_for_convolutions(holders: Holders, block: Block, data_bytes: int) -> bool:
    """Whether it is a model input of up to four channels, converted for the first convolutions."""
    site, tensor, readers = block.owner, _tensor(block), _kernels(block.readers)
    if not (_is_unary(site, "TransData") and tensor.format == "NC1HWC0" and tensor.data_type == _FLOAT16):
        return False
    source = holders.of(site.sources[0])
    if source and _is_unary(source.owner, "Cast"):
        source = holders.of(source.owner.sources[0])
    has_few_channels = data_bytes * CHANNEL_BLOCK <= tensor.stored_size * SMALL_CHANNELS
    return bool(source and source.is_input and has_few_channels and {one.node.type for one in readers} == {"Conv2D"})


def _can_be_folded(tensor: Tensor) -> bool:
    """Whether it has rows or pixels enough to fill the padded axis. A filter's layout is the operator's choice."""
    if tensor.format == "NC1HWC0" and len(tensor.shape) == 5:
        return tensor.shape[2] * tensor.shape[3] >= CHANNEL_BLOCK
    if tensor.format.startswith("FRACTAL_NZ") and len(tensor.shape) >= 4:
        return tensor.shape[-3] > 1
    return not tensor.format.startswith(("FRACTAL_Z", "C1HWNCoC0"))


def _kernels(sites: list[Site]) -> list[Site]:
    """The nodes that use the data. A CacheUpdate only flushes it."""
    return [site for site in dict.fromkeys(sites) if runs_kernel(site.node) and site.node.type != "CacheUpdate"]


def _tensor(block: Block) -> Tensor:
    return Output(block.owner, block.members[0].port).tensor


def _is_unary(site: Site, node_type: str) -> bool:
    return site.node.type == node_type and len(site.node.outputs) == 1 and any(site.sources[:1])


def _is_narrower(one: Tensor, other: Tensor) -> bool:
    return 0 < (BITS.get(one.data_type) or 0) < (BITS.get(other.data_type) or 0) and one.stored_size > 0


def _is_whole(block: Block) -> bool:
    """Whether its first tensor fills it, unlike a part of a concat."""
    return block.members[0].side == "output" and block.members[0][3:] == (block.start, block.end)


def _is_movable(block: Block) -> bool:
    """Whether it is the only result of one kernel, which can therefore run at another time."""
    site = block.owner
    is_alone = block.writers == [site] and len(site.node.outputs) == 1 and _is_whole(block)
    return is_alone and runs_kernel(site.node) and not (block.pinned or block.loops or site.node.control_inputs)


def _is_beside(one: Site, other: Site) -> bool:
    return one.body is other.body and one.node.stream_id == other.node.stream_id

"""Where a finding lies in its arena's plan."""

from dataclasses import dataclass

from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.services.graphs import blocks_used_by, step_of
from npuscope.services.memory import lifetimes_of
from npuscope.services.tensors import first_pools
from npuscope.storage.profile import Profile


@dataclass
class FindingBox:
    """Nodes across and offsets up, as in `/memory/{pool}/plan`. `right` and `top` are exclusive."""

    pool: int
    left: int
    right: int
    bottom: int
    top: int


def box_of(profile: Profile, finding: Row) -> FindingBox | None:
    if finding["blocks"]:
        return _around_blocks(finding)
    graph, node = finding["graph"], finding["node_index"]
    if (pool := int(first_pools(profile)[graph])) < 0:
        return None
    step = step_of(profile, graph, node)
    sizes = [port["size_bytes"] for port in finding["ports"] if (port["size_bytes"] or 0) > 0]
    for port in finding["ports"] if sizes else ():
        if port["offset"] is not None and 0 <= port["offset"] <= LARGEST_JSON_INTEGER - max(sizes):
            return FindingBox(pool, step, step + 1, port["offset"], port["offset"] + (port["size_bytes"] or sizes[0]))
    # A finding that blames no placed tensor is marked on a block of its node.
    for block in blocks_used_by(profile, graph, node)[:1]:
        lifetimes = lifetimes_of(profile, profile.pools[block["pool"]])
        bottom, size = (lifetimes[column][block["lifetime"]].as_py() for column in ("offset", "size_bytes"))
        return FindingBox(block["pool"], step, step + 1, bottom, bottom + size)
    return None


def _around_blocks(finding: Row) -> FindingBox:
    """The shared bytes of two blocks, or the bytes of one that lie outside the arena."""
    blocks = finding["blocks"]
    blamed = finding["shared"] or blocks[0]["range"]
    bottom = max([blamed["start"] or 0, *(allowed["end"] or 0 for allowed in finding["permitted"])])
    # Blocks on two streams can collide though their nodes do not meet. Then the stretch between them is marked.
    inner = max(block["first_use"] for block in blocks), min(block["last_use"] for block in blocks)
    return FindingBox(finding["pool"], min(inner), max(inner) + 1, bottom, blamed["end"] or bottom)

"""Random plans, and a slow account of them that shares no code with the checks."""

import random
from itertools import combinations
from typing import NamedTuple

from tests.synthetic.plan_builder import PlanBuilder, at


def random_plan(seed, node_count=30):
    """Several streams, with edges, events, workspaces, batch labels, in-place kernels, inputs and outputs."""
    choices, plan, ports = random.Random(seed), PlanBuilder(), []
    streams, span = choices.choice([1, 2, 3, 5, 30]), choices.choice([4, 40, 400])
    labels = choices.choice([[None], [None], [None, "Batch_0", "Batch_1"]])

    def placed():
        return at(8 * choices.randrange(span), 1, stored_size=choices.choice([1, 8, 8, 20, 64, 600]))

    for index in range(choices.randrange(3)):
        ports.append(plan.add(f"input_{index}", placed(), type="Data", stream=choices.choice([-1, 0])))
    for index in range(node_count):
        stream, label, roll = choices.randrange(streams), choices.choice(labels), choices.random()
        reads = choices.sample(ports[-6:], min(len(ports), choices.randrange(3)))
        if roll < 0.2:
            plan.event(choices.randrange(3), stream, choices.randrange(streams))
            continue
        if roll < 0.25:
            relay = plan.add(f"relay_{index}", stream=-1, after=reads)
            plan.add(f"wait_{index}", stream=stream, after=[relay])
            continue
        output = placed()
        if reads and roll < 0.35:
            source = plan.node(reads[0])
            output = at(source.output_offsets[0], 1, stored_size=source.outputs[0].stored_size, reuse_input_index=0)
        scratch = [(8 * choices.randrange(span), 16)] if roll > 0.8 else []
        attrs = {"_batch_label": label} if label else {}
        ports.append(plan.add(f"op_{index}", output, reads=reads, stream=stream, workspaces=scratch, attrs=attrs))
    plan.add("results", type="NetOutput", reads=ports[len(ports) - choices.randrange(3) :])
    return plan.model()


def ancestors(nodes):
    """For each node, every node that must have run before it."""
    found = []
    for index, node in enumerate(nodes):
        direct = {port.node for port in node.producers} | set(node.control_inputs)
        if node.stream_id >= 0:
            direct |= {other for other in range(index) if nodes[other].stream_id == node.stream_id}
        if node.type == "Recv":
            direct.add(max(i for i in range(index) if nodes[i].type == "Send" and nodes[i].attrs == node.attrs))
        found.append(direct.union(*(found[other] for other in direct)))
    return found


class Buffer(NamedTuple):
    name: str
    bytes: set
    writers: set
    users: set
    labels: set
    roles: set


def buffers(nodes):
    found, holder = [], {}
    for index, node in enumerate(nodes):
        runs, label = {index} if node.stream_id >= 0 else set(), node.attrs.get("_batch_label")
        for port in node.producers:
            holder[port.node].users.update(runs)
            holder[port.node].roles.add(node.type)
        for tensor, offset in zip(node.outputs, node.output_offsets, strict=True):
            if tensor.reuse_input_index is None:
                covered = set(range(offset, offset + tensor.stored_size))
                found.append(Buffer(f"{node.name}:0", covered, set(), set(), set(), {node.type}))
            buffer = holder[index] = found[-1] if tensor.reuse_input_index is None else holder[node.producers[0].node]
            buffer.writers.update(runs)
            buffer.users.update(runs)
            buffer.labels.add(label)
        for offset, size in zip(node.workspace_offsets, node.workspace_sizes, strict=True):
            found.append(
                Buffer(f"{node.name}:workspace 0", set(range(offset, offset + size)), runs, runs, {label}, set())
            )
    return found


def may_be_live_together(model, by_label=False):
    """Pairs of buffers, wherever they lie. `by_label` leaves out the users that never run with the other buffer."""
    before = ancestors(model.root.nodes)

    def running_with(buffer, indexes):
        if not by_label or buffer.labels not in ({"Batch_0"}, {"Batch_1"}):
            return indexes
        return {
            index for index in indexes if model.root.nodes[index].attrs.get("_batch_label") in {None, *buffer.labels}
        }

    def done_before(one, other):
        users, writers = running_with(other, one.users), running_with(one, other.writers)
        if other.labels == one.labels:
            users, writers = one.users, other.writers
        writers = writers or running_with(one, other.users)
        if "NetOutput" in one.roles or "Data" in other.roles:
            return False
        return all(user in before[writer] for user in users for writer in writers)

    def exclusive(one, other):
        return {frozenset(one.labels), frozenset(other.labels)} == {frozenset({"Batch_0"}), frozenset({"Batch_1"})}

    pairs = combinations(buffers(model.root.nodes), 2)
    return [(a, b) for a, b in pairs if not (done_before(a, b) or done_before(b, a) or exclusive(a, b))]

"""Finds the slice that allocated each lifetime of a profile, and the call stack around it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import (
    TEXT,
    Ints,
    Mask,
    contiguous,
    equals,
    first_known,
    numbers,
    text,
    with_columns,
    within,
)
from npuscope.columns.forests import Forest, Paths
from npuscope.columns.intervals import live_ranges
from npuscope.columns.joins import distinct, find, innermost, lookup, shared_keys
from npuscope.decoders.phases import CLOSURE, PHASE_NAMES, Phase, fitting, frame_phases, kinds_of, stack_phases
from npuscope.importer.chains import Chains, chains_of
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import (
    FRAMEWORK_OPERATOR,
    GRAPH_ENGINE,
    MEMORY_EVENT,
    PYTHON_FRAME,
    TASK_QUEUE,
    WORKSPACE,
)
from npuscope.services.slices import stack_frames
from npuscope.storage.profile import Profile


def with_sites(profile: Profile, pool: PoolInfo, lifetimes: pa.Table) -> pa.Table:
    """Adds `slice`, and fills `call_stack`, `phase` and `kind`. Snapshots and plans have no slices."""
    if pool.axis != "time" or not len(lifetimes) or not len(profile.tables["slices"]):
        return with_columns(lifetimes, slice=pa.nulls(len(lifetimes), pa.int32()))
    return with_columns(lifetimes, **profile.remember(("sites", pool.id), lambda: _sites(profile, pool, lifetimes)))


def _sites(profile: Profile, pool: PoolInfo, lifetimes: pa.Table) -> dict[str, pa.Array]:
    slices, (starts, ends) = profile.tables["slices"], live_ranges(lifetimes, "time")
    in_run = np.array([track.run == pool.run for track in profile.tracks])[profile.numbers("slices", "track")]
    instants = np.flatnonzero(in_run & equals(slices["name"], MEMORY_EVENT))
    instants = lookup(instants, find([profile.numbers("slices", "start_ns")[instants]], [starts]))
    owners = _namesakes(profile, in_run, lifetimes["name"], starts, instants)
    anchors = np.where(instants >= 0, instants, owners)
    if pool.allocator in (GRAPH_ENGINE, WORKSPACE):
        # These are called on the queue's thread, after the operator has returned.
        enqueues = _enqueues(profile, pool, starts)
        anchors, owners = np.where(enqueues >= 0, enqueues, anchors), np.where(enqueues >= 0, -1, owners)

    chains = chains_of(slices, profile.tracks, anchors)
    forest, nodes = Forest(chains.parents), slices.select(["name", "category", "stack"]).take(chains.slices)
    around = forest.innermost(np.where(equals(nodes["category"], FRAMEWORK_OPERATOR), chains.slices, -1))[chains.ends]
    owners = np.where(owners >= 0, owners, np.where(around >= 0, around, anchors))
    stacks, phases = _stacks(profile, chains, forest, nodes)
    kinds = kinds_of(phases, starts, ends)
    return {
        "call_stack": stacks,
        "phase": text(phases, PHASE_NAMES),
        "kind": kinds,
        "slice": within(owners.astype(np.int32)),
    }


def _namesakes(profile: Profile, in_run: Mask, names: pa.ChunkedArray, times: Ints, instants: Ints) -> Ints:
    """The latest operator of each name that holds each time. Only Kineto's instants tell the thread too."""
    slices, coded = profile.tables["slices"], contiguous(names)
    operators = np.flatnonzero(in_run & equals(slices["category"], FRAMEWORK_OPERATOR))
    wanted = lookup(numbers(pc.index_in(coded.dictionary, contiguous(slices["name"]).dictionary)), numbers(coded))
    name, start, duration = (profile.numbers("slices", one)[operators] for one in ("name", "start_ns", "duration_ns"))
    if (instants >= 0).any():
        tracks = profile.numbers("slices", "track")
        name, wanted = shared_keys((name, tracks[operators]), (wanted, lookup(tracks, instants)))
    return lookup(operators, innermost(name, start - 1, start + duration, wanted, np.maximum(times, -1)))


def _enqueues(profile: Profile, pool: PoolInfo, times: Ints) -> Ints:
    """The enqueue of the dequeue that holds each time."""
    flows = profile.tables["flows"]
    queued = flows.filter(equals(flows["kind"], TASK_QUEUE))
    track, start, duration = (
        profile.numbers("slices", column)[numbers(queued["target"])] for column in ("track", "start_ns", "duration_ns")
    )
    runs = np.array([one.run for one in profile.tracks])[track]
    found = innermost(runs, start - 1, start + duration, np.full(len(times), pool.run), np.maximum(times, -1))
    return lookup(numbers(queued["source"]), found)


def _stacks(profile: Profile, chains: Chains, forest: Forest, nodes: pa.Table) -> tuple[pa.Array, Ints]:
    """As for a task: the innermost stack that an operator recorded, or else the Python frames around it."""
    stacks = contiguous(profile.tables["stacks"]["frames"])
    has_frames = lookup(numbers(pc.list_value_length(stacks), 0), numbers(nodes["stack"]), 0) > 0
    ids, places = distinct(forest.innermost(np.where(has_frames, numbers(nodes["stack"]), -1))[chains.ends])
    lines = pc.binary_join(stack_frames(profile, within(ids)), pa.scalar("\n", pa.large_string()))
    recorded = text(places, lines.cast(pa.string()))
    phases = stack_phases(contiguous(profile.tables["frames"]["name"]), stacks.take(within(ids)))[places]

    names = contiguous(nodes["name"].cast(TEXT))
    paths, path_of_node = forest.paths(np.where(equals(nodes["category"], PYTHON_FRAME), numbers(names), -1))
    ids, places = distinct(path_of_node[chains.ends])
    traced = text(places, _path_texts(paths, ids, names.dictionary))
    node_phases = frame_phases(names.dictionary)[numbers(names)]
    phases = np.where(path_of_node[chains.ends] >= 0, np.minimum(phases, Phase.OTHER), phases)
    signs = np.select([node_phases == Phase.OPTIMIZER, fitting(names.dictionary, CLOSURE)[numbers(names)]], [1, 0], -1)
    is_optimizers = (forest.innermost(signs)[chains.ends] == 1) & ~np.isin(phases, [Phase.FORWARD, Phase.BACKWARD])
    phases = np.where(is_optimizers, Phase.OPTIMIZER, phases)
    for phase in (Phase.MODEL, Phase.FORWARD, Phase.BACKWARD):
        is_inside = forest.innermost(np.where(node_phases == phase, 0, -1))[chains.ends] >= 0
        phases = np.where(is_inside, np.minimum(phases, phase), phases)
    return first_known(recorded, traced), phases


def _path_texts(paths: Paths, wanted: Ints, labels: pa.Array) -> list[str | None]:
    names, parents = labels.take(paths.labels).to_pylist(), paths.parents.tolist()
    texts: list[str | None] = []
    for path in wanted.tolist():
        frames = []
        while path >= 0:
            frames.append(names[path])
            path = parents[path]
        texts.append("\n".join(frames) or None)
    return texts

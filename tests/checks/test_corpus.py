import csv
import random
from dataclasses import replace

import pytest

from npuscope.checks.files import check_paths
from npuscope.checks.verify import verify
from npuscope.decoders.ge.read import read_models
from npuscope.importer.plans import plan_tables
from npuscope.importer.pools import swept_totals
from npuscope.limits import Limits
from npuscope.memory_plan.results import ByteRange
from npuscope.storage.upload_files import list_files
from tests.checks.support import result
from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus

GRAPHS = CORPUS / "graphs"
COMPILED = ["a3c", "autoencoder", "gemm-single-op", "nanotrack-head", "small-cnn", "ss928-two-streams", "vanillacnn"]
STATIC = [*(f"{name}.om" for name in COMPILED), "small-cnn.json", "atc-two-streams.json", "ge_proto_static_Build.txt"]
DYNAMIC = ["ge_proto_dynamic_Build.txt", "ge_proto_partitioned_Build.txt"]


def model(name):
    (found,) = read_models(list_files(GRAPHS / name)[0], Limits())
    return found


def checked(name):
    (file,) = check_paths([GRAPHS / name], Limits()).files
    assert file.error is None
    return file


@pytest.mark.parametrize("name", [*DYNAMIC, "ge_proto_variable_Build.txt"])
def test_real_dumps_have_no_findings(name):
    file = checked(name)
    assert file.findings == []
    overlaps = [found for found in file.checks if found.code == "overlap"]
    assert all(found.outcome == "not_run" and "dynamic" in found.reason for found in overlaps) == (name in DYNAMIC)


def test_both_real_concats_are_examined():
    assert [result(model("nanotrack-head.om"), code).examined for code in ("concat-offset", "concat-size")] == [2, 2]


def test_peaks():
    with (CORPUS / "expected/graphs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(COMPILED)
    for row in rows:
        (pool,) = plan_tables(verify(model(row["file"])), 0)[1]
        peak = max(swept_totals(pool.lifetimes, "node")["allocated_bytes"].to_pylist())
        assert (peak, pool.info.declared_bytes) == (int(row["peak_bytes"]), int(row["memory_size"])), row["file"]
        assert pool.info.possible_headroom_bytes <= pool.info.declared_bytes - peak


def test_multi_model_has_one_warning():
    assert [(found.code, found.severity) for found in checked("multi-model.om").findings] == [
        ("edge-offset", "warning")
    ]


def test_faulty_concat_offset():
    (found,) = checked("faulty/concat-offset.om").findings
    assert (found.code, found.node, found.ports[0].port) == ("concat-offset", "/Concat", 1)
    assert (found.actual, found.expected) == (100928, 100992)


def test_faulty_overlap():
    overlap, edge = checked("faulty/overlap.om").findings
    assert (overlap.code, overlap.shared, edge.code) == ("overlap", ByteRange(5341184, 5348384), "edge-offset")
    assert {port.node for port in overlap.ports} == {"recognition/w_mean/MatMuladd", "trans_TransData_17"}


def test_faulty_arena_bounds():
    found = checked("faulty/arena-bounds.om").findings
    assert [(finding.code, finding.expected) for finding in found] == [("arena-bounds", 3044352)] * 4


def live_tensors(nodes, index):
    """By the edges alone: kernel outputs and model inputs from before this node that it, or a later node, reads."""
    read_later = {port for node in nodes[index:] for port in node.producers if port and port.node < index}
    return sorted(port for port in read_later if nodes[port.node].type not in ("Const", "Constant", "Variable"))


@pytest.mark.parametrize("name", STATIC)
def test_real_plans_are_clean_until_an_output_moves_onto_a_live_tensor(name, record_property):
    real, choices, caught = model(name), random.Random(name), 0
    verdict, nodes = verify(real), real.root.nodes
    assert verdict.findings == []
    blocks = verdict.scopes[0].arenas[0].blocks
    block_of = {(m.site.index, m.port): block for block in blocks for m in block.members if m.side == "output"}
    for (index, port), block in block_of.items():
        node, home = nodes[index], nodes[index].output_offsets[port]
        live = [other for other in live_tensors(nodes, index) if block_of.get(other, block) is not block]
        if not live or node.type in ("Data", "NetOutput"):
            continue
        victim = choices.choice(live)
        node.output_offsets[port] = nodes[victim.node].output_offsets[victim.port]
        found = [finding for finding in verify(real).findings if finding.code == "overlap"]
        node.output_offsets[port] = home
        moved = {member.site.node.name for member in block.members}
        harmed = {member.site.node.name for member in block_of[victim].members}
        pairs = [{ref.node for ref in finding.ports} for finding in found]
        assert any(pair & moved and pair & harmed for pair in pairs), f"{node.name} onto {nodes[victim.node].name}"
        caught += 1
    assert caught
    record_property("moves_caught", caught)
    print(f"{name}: {caught} of {caught} moves caught")


@pytest.mark.parametrize("name", ["two-outputs-one-input.json", "concat-pieces-overlap.json"])
def test_reported_plans_overlap(name):
    (file,) = check_paths([CORPUS / "reported" / name], Limits()).files
    assert [(finding.code, finding.severity) for finding in file.findings] == [("overlap", "error")]


def overlapping(real):
    """The nodes of each `overlap` finding."""
    return [{port.node for port in finding.ports} for finding in verify(real).findings if finding.code == "overlap"]


@pytest.mark.parametrize("name", ["nanotrack-head.om", "ss928-two-streams.om", "autoencoder.om"])
def test_a_real_kernel_is_made_to_overwrite_an_input_that_is_read_later(name):
    real, caught = model(name), 0
    nodes = real.root.nodes
    for index, node in enumerate(nodes):
        source = node.producers[0] if node.producers and node.outputs else None
        if source in live_tensors(nodes, index + 1):
            outputs, offsets = node.outputs, node.output_offsets
            node.outputs = [replace(nodes[source.node].outputs[source.port], reuse_input_index=0), *outputs[1:]]
            node.output_offsets = [node.input_offsets[0], *offsets[1:]]
            assert {nodes[source.node].name, node.name} in overlapping(real), node.name
            node.outputs, node.output_offsets, caught = outputs, offsets, caught + 1
    assert caught
    print(f"{name}: {caught} in-place kernels caught")


@pytest.mark.parametrize("name", ["nanotrack-head.om", "ss928-two-streams.om", "autoencoder.om"])
def test_a_real_cleaner_is_made_to_cover_the_model_input(name):
    real = model(name)
    cleaner = next(node for node in real.root.nodes if node.type in ("MemSet", "AtomicAddrClean"))
    data = next(node for node in real.root.nodes if node.type == "Data")
    cleaner.workspace_offsets.append(data.output_offsets[0])
    cleaner.workspace_sizes.append(1)
    assert overlapping(real) == [{data.name, cleaner.name}]


def test_the_parts_of_real_concats_are_made_to_overlap():
    real = model("nanotrack-head.om")
    nodes, expected = real.root.nodes, []
    for concat in (node for node in nodes if node.attrs.get("_no_task")):
        first, second = (nodes[port.node] for port in concat.producers)
        first.attrs = {**first.attrs, "_output_offset_for_buffer_fusion": [28800 - 32]}
        second.output_offsets[0] -= 32
        concat.input_offsets[1] -= 32
        expected.append({first.name, second.name})
    assert sorted(map(sorted, overlapping(real))) == sorted(map(sorted, expected))
    assert len(expected) == 2


@pytest.mark.parametrize("name", ["a3c.om", "small-cnn.om", "vanillacnn.om"])
def test_a_real_kernel_loses_its_stream_and_moves_onto_its_input(name):
    real, caught = model(name), 0
    nodes = real.root.nodes
    for index, node in enumerate(nodes):
        if (
            node.outputs
            and node.producers
            and node.type != "NetOutput"
            and node.producers[0] in live_tensors(nodes, index)
        ):
            stream, offsets = node.stream_id, node.output_offsets
            node.stream_id, node.output_offsets = -1, [node.input_offsets[0], *offsets[1:]]
            assert {nodes[node.producers[0].node].name, node.name} in overlapping(real), node.name
            node.stream_id, node.output_offsets, caught = stream, offsets, caught + 1
    assert caught
    print(f"{name}: {caught} kernels without a stream caught")

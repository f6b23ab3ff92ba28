"""Files that are built to hurt, and that mutation would not stumble on. Each goes all the way to the replies."""

import struct
import tracemalloc
import zipfile

import orjson
import pytest

from npuscope.decoders.ge.wire import encode, varint
from npuscope.errors import LimitExceeded
from npuscope.limits import MIB
from npuscope.schema.graph import Port
from npuscope.services.tools import decode_op
from scripts.fuzzing.harness import LONE_OP, exercise, pack, unpack
from scripts.fuzzing.seeds import TARGETS
from tests.synthetic import graph_exports, graph_writer
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, SPLIT

DEPTHS = [30, 200, 450, 900, 20_000]  # around the limits of protobuf, Python and orjson
CHAIN = 3000  # longer than Python's stack


def notes(profile):
    return {note.code for note in profile.manifest.report.notes.values()}


def air(*ops, **model):
    return {"a.air": encode("ModelDef", {"name": "m", "graph": [{"name": "g", "op": list(ops)}], **model})}


def op(**fields):
    return {"name": "n", "type": "Op", "id": 1, **fields}


def nested_attribute(depth):
    attribute = {"key": "a", "value": {"i": 1}}
    for _ in range(depth):
        attribute = encode("Attr", {"key": "a", "value": {"func": {"attr": [attribute]}}})
    return attribute


def nested_json(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


@pytest.mark.parametrize(("depth", "is_read"), [(30, True), (40, False), (5000, False)])
def test_deep_protobuf(depth, is_read):
    deep = op(attr=[nested_attribute(depth)])
    assert bool(exercise(air(deep))) == bool(exercise({LONE_OP: encode("OpDef", deep)})) == is_read


def test_deep_protobuf_groups_in_an_unknown_field():
    groups = varint(99 << 3 | 3) * 50_000 + varint(99 << 3 | 4) * 50_000
    assert exercise(air(encode("OpDef", op()) + groups)) is None


@pytest.mark.parametrize(("depth", "is_read"), [(20, True), (50_000, False)])
def test_a_deep_dump(depth, is_read):
    attribute = b'attr { key: "a" value { func {\n' * depth + b"} } }\n" * depth
    assert bool(exercise({"dump.txt": b'graph { op { name: "n" type: "Op"\n%s} }' % attribute})) == is_read


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_json_in_a_graph(depth):
    listed = b'[{"key":"a","value":{"func":{"attr":' * depth + b"[]" + b"}}}]" * depth
    mapped = b'{"a":{"type":"func","value":{"attr":' * depth + b"{}" + b"}}}" * depth
    model = b'{"graph":[{"op":[{"name":"n","type":"Op","attr":%s}]}]}'
    visual = b'{"format":"ge_visual_json","model":%s}' % (model % mapped)
    assert bool(exercise({"a.json": model % listed})) == bool(exercise({"a.json": visual})) == (depth == 30)
    package = pack({"a/data/model_0/model_meta.json": nested_json(depth)})
    assert exercise({"a.om2": package}) or depth > 450


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("phase", [b"X", b"C", b"M", b"i"])
@pytest.mark.parametrize("where", [b'[%s,{"ph":"X","name":"b","ts":1,"dur":1}]', b'{"traceEvents":[%s]}'])
def test_deep_arguments_in_a_trace(where, phase, depth):
    event = b'{"ph":"%s","name":"process_name","pid":1,"tid":1,"ts":0,"dur":1,"args":%s}' % (phase, nested_json(depth))
    profile = exercise({"a.json": where % event})
    assert profile or depth > 450 or where.startswith(b"{")


@pytest.mark.parametrize("depth", [900, 20_000])
@pytest.mark.parametrize("name", ["info.json", "start_info", "sample.json", "profiler_info"])
def test_deep_json_beside_a_capture(name, depth):
    capture = TARGETS["captures"]()[-1]
    deep = {path: nested_json(depth) for path, content in capture.items() if name in path and content.startswith(b"{")}
    assert deep
    profile = exercise(capture | deep)
    assert profile is None or profile.manifest.summary["counts"]["slices"]


@pytest.mark.parametrize("length", [0, 1, 2**31, 2**32 - 1])
@pytest.mark.parametrize("name", ["op_range", "op_mark", "memory_usage"])
def test_a_framework_item_that_lies_about_its_length(name, length):
    capture = TARGETS["captures"]()[-1]
    path = f"a_ascend_pt/FRAMEWORK/torch.{name}"
    whole, lying = (
        exercise(capture),
        exercise(capture | {path: capture[path][:2] + struct.pack("<I", length) + capture[path][6:]}),
    )
    assert lying.manifest.summary["counts"]["tasks"] == whole.manifest.summary["counts"]["tasks"]
    assert notes(lying) - notes(whole) or not lying.manifest.report.files[path].used


@pytest.mark.parametrize("length", [100, 2**31, 2**63, 2**64 - 1])
def test_a_protobuf_field_that_lies_about_its_length(length):
    lying = encode("OpDef", op()) + varint(34 << 3 | 2) + varint(length) + b"\x10\x01"
    assert exercise(air(lying)) is exercise({LONE_OP: lying}) is None


@pytest.mark.parametrize("size", [1, 2**31, 2**32 - 2])
@pytest.mark.parametrize("name", ["plan.json", "a/data/model_0/model_meta.json"])
def test_a_zip_that_lies_about_a_size(name, size):
    content = b'{"nodes": [{"name": "a"}]}'
    honest = pack({name: content})
    assert exercise({"a.zip": honest})
    assert unpack(honest) == {name: content}
    lying = honest.replace(struct.pack("<II", len(content), len(content)), struct.pack("<II", len(content), size))
    assert exercise({"a.zip": lying}) is None


@pytest.mark.parametrize("name", ["plan.json", "a/data/model_0/model_meta.json"])
def test_a_bzip2_member_that_hides_its_size_is_never_inflated_whole(name):
    honest = pack({name: bytes(256 * MIB)}, zipfile.ZIP_BZIP2)
    lying = honest.replace(struct.pack("<I", 256 * MIB), struct.pack("<I", 100))
    tracemalloc.start()
    try:
        assert exercise({"a.zip": lying}) is None
        assert tracemalloc.get_traced_memory()[1] < 200 * MIB
    finally:
        tracemalloc.stop()


def dictionary(name, text):
    lists = {"attr_name_enum": {"s": [name]}, "attr_value_enum": {"s": [text]}, "attrs_use_string_value": {"b": [True]}}
    return [{"key": key, "value": {"list": items}} for key, items in lists.items()]


def json_graph(*nodes):
    return {"a.json": orjson.dumps({"nodes": nodes})}


LONG, OUTPUT = "x" * 50_000, {"offset": 0, "size": 8}
COMPRESSED = {"key": "\0\1", "value": {"i": 0}}
REPEATERS = {
    "list": lambda n: air(op(attr=[COMPRESSED | {"value": {"list": {"i": [0] * n}}}]), attr=dictionary("a", LONG)),
    "nodes": lambda n: air(*[op(attr=[COMPRESSED])] * n, attr=dictionary("a", LONG)),
    "ports": lambda n: air(op(output_desc=[{"attr": [COMPRESSED]}] * n), attr=dictionary(LONG, "a")),
    "name": lambda n: json_graph({"name": LONG, "outputs": [OUTPUT] * n}),
    "long name": lambda n: json_graph({"name": "name" * n}),
    "shape": lambda n: json_graph(
        {"name": "a", "outputs": [OUTPUT | {"shape": [1] * n}]}, {"name": "b", "inputs": ["a"] * n}
    ),
    "binary shape": lambda n: air(op(output_desc=[{"shape": {"dim": [1] * n}}])),
}


@pytest.mark.parametrize("kind", REPEATERS)
def test_a_small_graph_cannot_stand_for_gigabytes(kind):
    assert exercise(REPEATERS[kind](2))
    assert exercise(REPEATERS[kind](20_000)) is None


def test_a_lone_operator_cannot_repeat_a_huge_name():
    with pytest.raises(LimitExceeded, match="name"):
        decode_op(encode("OpDef", op(name=LONG)))


def chain(attrs, reuse, kind):
    plan = PlanBuilder()
    last = plan.add("first", at(0, 8))
    for number in range(CHAIN):
        last = plan.add(f"n{number}", at(0, 8, reuse_input_index=reuse), type=kind, reads=[last], attrs=attrs)
    return plan


@pytest.mark.parametrize("closed", [False, True], ids=["chain", "cycle"])
@pytest.mark.parametrize(
    ("attrs", "reuse", "kind"),
    [({}, None, "Op"), ({}, 0, "Op"), (CONCAT, None, "ConcatD"), (SPLIT, None, "SplitD"), ({}, None, "Reshape")],
    ids=["plain", "in-place", "concat", "split", "reshape"],
)
def test_long_chains_and_cycles(attrs, reuse, kind, closed):
    plan = chain(attrs, reuse, kind)
    if closed:
        plan.graph.nodes[1].producers = [Port(CHAIN, 0)]
    profile = exercise({"a.air": graph_writer.model_def(plan.model(512))})
    (overlap,) = (check for check in profile.tables["checks"].to_pylist() if check["code"] == "overlap")
    assert profile.manifest.summary["counts"]["nodes"] == CHAIN + 1
    assert not closed or overlap["outcome"] == "not_run"


@pytest.mark.parametrize("write", [graph_writer.model_def, graph_exports.text_dump, graph_exports.atc_json])
def test_a_node_that_reads_itself(write):
    plan = PlanBuilder()
    itself = plan.add("itself", at(0, 8, reuse_input_index=0), reads=[plan.add("x", at(0, 8))])
    plan.node(itself).producers, plan.node(itself).control_inputs = [itself], [itself.node]
    assert exercise({"a": write(plan.model(512))}).manifest.summary["counts"]["nodes"] == 2


def test_a_json_graph_cannot_hold_a_cycle():
    nodes = [{"name": name, "inputs": [other], "outputs": [{"size": 1}]} for name, other in ("ab", "ba")]
    assert exercise(json_graph(*nodes)) is None


def test_a_csv_file_cut_inside_a_character_loses_only_that_row():
    (whole,) = (seed["task_time.csv"] for seed in TARGETS["csv"]() if list(seed) == ["task_time.csv"])
    profile = exercise({"task_time.csv": whole + "0,名".encode()[:-1]})
    assert (profile.manifest.summary["counts"]["tasks"], "csv-ragged-row" in notes(profile)) == (2, True)
    assert "csv-ragged-row" in notes(exercise({"task_time.csv": whole + b"0,\xff\n"}))

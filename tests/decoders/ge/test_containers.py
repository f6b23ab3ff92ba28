import contextlib
import random
import zipfile
from codecs import BOM_UTF8
from dataclasses import replace

import pytest

from npuscope.decoders.ge.identify import identify
from npuscope.decoders.ge.op_def import read_lone_op
from npuscope.decoders.ge.wire import encode
from npuscope.errors import BadInput, LimitExceeded
from npuscope.schema.graph import Tensor
from npuscope.schema.upload import UploadedFile
from tests.decoders.ge.samples import ATTRS, read, same_graph, sample_model
from tests.synthetic.graph_exports import atc_json, text_dump, visual_json, write_om2
from tests.synthetic.graph_writer import model_def, op_def, write_om

SAMPLE = sample_model()
CONV = op_def(SAMPLE.root.nodes[2], SAMPLE.root)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "any_name"


def kind_of(path, content):
    return identify(UploadedFile(path.name, path, len(content)), content[: 1 << 16])


@pytest.mark.parametrize(("write", "form"), [(model_def, "air"), (text_dump, "dump"), (visual_json, "om2")])
def test_lossless_containers(path, write, form):
    (model,) = read(path, write(SAMPLE))
    assert same_graph(model, SAMPLE)
    assert (model.form, model.memory_size, model.sizes_are_estimates) == (form, 2048, False)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: BOM_UTF8 + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b" "),
        lambda text: b"# saved by hand\n\n" + text.replace(b" {\n", b": {  # opens\n"),
        lambda text: text.replace(b"  op {\n", b'  op {\nnew_field { deeper { name: "x" } }\nnew_number: 1e3\n'),
    ],
)
def test_a_dump_saved_another_way(path, resave):
    assert same_graph(read(path, resave(text_dump(SAMPLE)))[0], SAMPLE)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (b'name: "a"', "cut short: it ends at line 3"),
        (b'name: "a', "Line 3"),
        (b"id: many", "Line 3"),
        (b"id: 99999999999999999999", "Line 3"),
        (b"id { }", "Line 3"),
        (b"} } }", "Line 3"),
        (b"x {" * 200, "nested"),
    ],
)
def test_a_damaged_dump_names_the_line(path, ending, cause):
    with pytest.raises(BadInput, match=cause):
        read(path, b"graph {\nop {\n" + ending)


def test_atc_json_has_estimated_sizes_and_no_workspaces(path):
    (model,) = read(path, BOM_UTF8 + atc_json(SAMPLE))
    conv = model.root.nodes[2]
    assert model.sizes_are_estimates
    assert [tensor.stored_size for tensor in conv.outputs] == [400, -1]
    assert (conv.workspace_sizes, conv.output_offsets, conv.attrs) == ([], [512, 2**35], ATTRS)


@pytest.mark.parametrize("write", [text_dump, atc_json])
def test_text_has_its_own_limit(path, write):
    with pytest.raises(LimitExceeded, match="NPUSCOPE_MAX_GRAPH_TEXT_BYTES"):
        read(path, write(SAMPLE), graph_text_bytes=100)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"hello", "not a compiled graph"),
        (b'ir_version: 7\nproducer_name: "ge"\ngraph {', "ge_onnx"),
        (b'{"graph": [{"op": [{"id": []}]}]}', "'id' in OpDef"),
        (b'{"graph": [{"op": [', "not valid JSON"),
        (b'{"graph": [' + b'{"attr": [{"value": {"g": ' * 250 + b"{}" + b"}}]}" * 250 + b"]}", "nested too deeply"),
    ],
)
def test_refusals(path, content, cause):
    with pytest.raises(BadInput, match=cause):
        read(path, content)


@pytest.mark.parametrize("has_graph", [True, False])
def test_om2(path, has_graph):
    image = Tensor("DT_UINT8", "NHWC", (-1, 3), 96, "image", ((1, 8), (3, 3)), (-1, 3), "NHWC")
    write_om2(path, replace(SAMPLE, has_graph=has_graph, declared_inputs=[image]))
    (model,) = read(path)
    assert (model.declared_inputs, model.declared_outputs, model.memory_size) == ([image], [], 2048)
    assert model.has_graph == same_graph(model, SAMPLE) == has_graph


def test_om2_inflation_is_capped(path):
    write_om2(path, SAMPLE)
    with pytest.raises(LimitExceeded, match="NPUSCOPE_MAX_GRAPH_TEXT_BYTES"):
        read(path, graph_text_bytes=1000)


def test_an_archive_with_more_than_a_package_is_not_one(path):
    write_om2(path, SAMPLE)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("PROF_1/host/info.json", "{}")
    assert kind_of(path, path.read_bytes()) is None


def test_a_lone_op(path):
    (model,) = read(path, CONV)
    (node,) = model.root.nodes
    assert (model.form, node.type, node.producers, node.attrs) == ("op", "Conv2D", [None] * 3, ATTRS)
    assert model.unresolved_edges == ["scope:x:0", "", "scope:x:0", "clean:-1"]
    assert model.attrs_are_readable


def test_a_lone_op_with_compressed_names_says_so():
    model = read_lone_op(encode("OpDef", {"type": "Add", "attr": [{"key": "\0\1", "value": {"i": 1}}]}))
    assert (model.attrs_are_readable, model.root.nodes[0].attrs) == (False, {})


@pytest.mark.parametrize("content", [b"", b"hello world", b"\x0a\x01a", b"\x12\x02\xff\x00", CONV[:-3]])
def test_rubbish_is_not_an_op(content):
    with pytest.raises(BadInput, match="not an OpDef"):
        read_lone_op(content)


def test_other_files_are_not_identified(path):
    choices = random.Random(1)
    noise = [prefix + choices.randbytes(choices.randrange(40)) for prefix in (b"", b"\n", b"\x12") * 3000]
    others = [
        b"\x0a\x03Bob\x12\x05Smith",
        b'{"traceEvents": [{"args": {"nodes": [], "graph": []}}]}',
        b'{"graph": "a name"}',
        b"graph { a -- b }",
        b'name: "caffe"\nlayer { }',
    ]
    assert [content for content in noise + others if kind_of(path, content)] == []


def test_damage_gives_a_model_or_bad_input(path):
    write_om(path, [SAMPLE])
    originals = [path.read_bytes(), CONV, *(write(SAMPLE) for write in (text_dump, atc_json, visual_json))]
    write_om2(path, SAMPLE)
    originals.append(path.read_bytes())
    choices, survivors = random.Random(2), 0
    for original in originals * 40:
        content = bytearray(original)
        for _ in range(choices.randint(1, 3)):
            content[choices.randrange(len(content))] = choices.randrange(256)
        with contextlib.suppress(BadInput):
            survivors += len(read(path, bytes(content)))
    assert 0 < survivors < len(originals) * 40

import pytest

from npuscope.importer.graphs import graph_part
from npuscope.memory_plan.descriptions import HIDDEN, public_attributes
from tests.synthetic.plan_builder import PlanBuilder, at


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("atc_cmdline", "atc --model=m.onnx"),
        ("json_file_path", "kernel_meta/k.json"),
        ("_debug_dir", "out"),
        ("SessionOptions", {"ge.exec.jobId": "7"}),
        ("compile_info", '{"source": "/srv/ada/op.py"}'),
        ("anything", "C:\\Users\\ada\\m.onnx"),
        ("kernel_name", "/home/ada/kernel.o"),
        ("peer", "10.1.2.3:60000"),
        ("card", "0a:1b:2c:3d:4e:5f"),
    ],
)
def test_hidden(key, value):
    assert public_attributes({key: value, "nested": {key: [value]}}) == {key: HIDDEN, "nested": {key: [HIDDEN]}}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("_datadump_original_op_names", ["/backbone/conv1/Conv"]),
        ("_class", ["loc:@Variable/Assign"]),
        ("atc_version", "1.82.22.2"),
        ("direction", "forward"),
        ("_dump_path", ""),
        ("pads", [[1, 2**53], [0.5, True]]),
    ],
)
def test_kept(key, value):
    assert public_attributes({key: value}) == {key: value}


def test_private_text_is_gone_before_it_is_stored():
    plan, path = PlanBuilder(), "/srv/ada/kernel.o"
    first = plan.add("a", at(0, 8, attrs={"origin": path}), attrs={"op_name": "/backbone/conv", "source": path})
    plan.add("b", at(512, 8), reads=[first], attrs={"source": "/backbone/conv"})
    stored = graph_part("m.om", [plan.model()]).graph_tables["nodes"]["details"].to_pylist()
    assert [(b"ada" in row, b"backbone" in row) for row in stored] == [(False, True), (False, False)]

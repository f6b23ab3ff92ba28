import struct
import tracemalloc

import pytest

from npuscope.decoders.ge.wire import encode
from npuscope.errors import BadInput, LimitExceeded
from tests.decoders.ge.samples import read, same_graph, sample_model
from tests.synthetic.graph_writer import write_om


@pytest.fixture
def path(tmp_path):
    write_om(tmp_path / "model.om", [sample_model()], weight_bytes=100)
    return tmp_path / "model.om"


def patched(path, offset, data):
    content = path.read_bytes()
    return content[:offset] + data + content[offset + len(data) :]


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("compress", [False, True])
def test_both_layouts_with_and_without_compressed_names(path, wide, compress):
    write_om(path, [sample_model("first"), sample_model("second")], 77, wide=wide, compress=compress)
    models = read(path)
    assert [(model.name, model.form, model.memory_size) for model in models] == [
        ("first", "om", 2048),
        ("second", "om", 2048),
    ]
    assert all(same_graph(model, sample_model()) for model in models)


def test_an_old_header_has_text_where_the_model_count_is(path):
    path.write_bytes(patched(path, 8, struct.pack("<I", 0x10000000)))
    assert len(read(path, patched(path, 156, b"1.11.z.0"))) == 1


def test_weights_are_never_loaded(path):
    write_om(path, [sample_model()], weight_bytes=2 << 30)
    tracemalloc.start()
    (model,) = read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    path.unlink()
    assert same_graph(model, sample_model())
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("offset", "data", "cause"),
    [
        (0, b"PICO", "does not begin with IMOD"),
        (80, b"\1", "encrypted"),
        (82, b"\3", "flow model"),
        (156, struct.pack("<I", 2**32 - 1), "cut short"),
        (184, struct.pack("<Q", 5), "length does not match"),
        (256, struct.pack("<I", 2**31), "partitions"),
        (280, struct.pack("<Q", 2**63), "past its end"),
        (288, struct.pack("<I", 9), "no graph partition"),
        (412, b"\xff" * 16, "not valid protobuf"),
    ],
)
def test_damage_is_refused_with_its_cause(path, offset, data, cause):
    with pytest.raises(BadInput, match=cause):
        read(path, patched(path, offset, data))


@pytest.mark.parametrize("limit", ["graph_bytes", "graph_nodes"])
def test_limits(path, limit):
    with pytest.raises(LimitExceeded, match=limit.upper()):
        read(path, **{limit: 4})


def test_a_model_named_after_its_output_path_loses_the_folders(path):
    write_om(path, [sample_model("/home/someone/out/gemm")])
    assert read(path)[0].name == "gemm"


def test_integers_are_encoded_as_protobuf_does():
    assert encode("OpDef", {"id": 300, "stream_id": -1}) == b"\xa8\x01\xac\x02\xb0\x01" + b"\xff" * 9 + b"\x01"

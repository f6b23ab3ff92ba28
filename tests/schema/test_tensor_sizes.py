import pytest

from npuscope.schema.data_types import BY_GE_NUMBER, BY_WIRE_NUMBER, data_type_named
from npuscope.schema.graph import Tensor
from npuscope.schema.tensor_formats import format_named
from npuscope.schema.tensor_sizes import element_count, raw_size, raw_size_of, usual_stored_size


@pytest.mark.parametrize(
    ("shape", "data_type", "size"),
    [
        ((), "DT_FLOAT", 4),
        ((2, 3), "DT_FLOAT16", 12),
        ((5,), "DT_INT4", 3),
        ((9,), "DT_UINT1", 2),
        ((5,), "DT_FLOAT6_E3M2", 4),
        ((3,), "DT_STRING", 48),
        ((0, -1), "DT_FLOAT", 0),
        ((-1, 0), "DT_FLOAT", None),
        ((-2,), "DT_FLOAT", None),
        ((4,), "DT_UNDEFINED", None),
        ((2**63 - 1,), "DT_INT8", 2**63 - 1),
        ((2**62,), "DT_FLOAT16", None),
        ((2**40, 2**40), "DT_UINT1", None),
        ((2**40, 2**40, 0), "DT_FLOAT", 0),
    ],
)
def test_raw_size(shape, data_type, size):
    assert raw_size_of(shape, data_type, "ND") == size


def test_no_format_adds_padding_and_some_have_no_size():
    assert raw_size_of((1, 1, 7, 7), "DT_FLOAT16", "NC1HWC0") == 98
    assert raw_size_of((1, 1, 7, 7), "DT_FLOAT16", "FRACTAL_Z_G") is None


def test_a_scalar_is_one_element():
    assert [element_count(shape) for shape in [(), (3, 4), (3, -1)]] == [1, 12, None]


@pytest.mark.parametrize(
    ("attrs", "shape_range", "size"),
    [
        ({}, ((1, 8), (4, 4)), None),
        ({"_tensor_no_tiling_mem_type": True}, ((1, 8), (4, 4)), 128),
        ({"_tensor_no_tiling_mem_type": True, "_tensor_max_shape": [2, 4]}, ((1, 8), (4, 4)), 32),
        ({"_tensor_no_tiling_mem_type": True}, ((1, 8),), None),
        ({"_tensor_no_tiling_mem_type": True}, ((1, -1), (4, 4)), None),
    ],
)
def test_a_tensor_planned_at_its_largest_shape(attrs, shape_range, size):
    assert raw_size(Tensor("DT_FLOAT", "ND", (-1, 4), 0, shape_range=shape_range, attrs=attrs)) == size


def test_usual_stored_size():
    assert [usual_stored_size(raw) for raw in (0, 400, 512)] == [32, 448, 544]


def test_the_two_numberings_agree_only_where_ge_says():
    shared = {number for number, name in BY_WIRE_NUMBER.items() if BY_GE_NUMBER.get(number) == name}
    assert shared == {4, 10, *range(13, 28)}


def test_names_are_read_as_people_write_them():
    assert [data_type_named(text) for text in ("float32", "DT_BF16", "real")] == ["DT_FLOAT", "DT_BF16", None]
    assert [format_named(text) for text in ("FORMAT_ND", "c1hwncoc0", "NX")] == ["ND", "C1HWNCoC0", None]

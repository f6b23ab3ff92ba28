"""The rules for kernels that no real file here has, and the cases that must stay unknown."""

import random
import shutil

import pytest

from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.importer.flops.operators import flops_of_operator
from npuscope.schema.rows import Device
from tests.client import profile_of
from tests.parts import part_of, task

CHIP = Device(0, "Ascend 910B", cube_cores=20, core_mhz=1000)
ATTENTION = 4 * 2 * 4 * 128 * 128 * 64


def counted(op_type, inputs, outputs, device=CHIP, duration=10**6, types="FLOAT16", **fields):
    tensors = {"input_shapes": inputs, "output_shapes": outputs}
    tensors |= {f"{side}_data_types": ";".join([types] * 12) for side in ("input", "output")}
    profile = profile_of(part_of([task(0, duration, op_type=op_type, **tensors, **fields)], devices=[device]))
    return profile.tables["tasks"].to_pylist()[0]


COUNTS = [
    ("MatMulV2", "5,3;7,5", "ND;ND", "3,7", 210),
    ("BatchMatMulV2", "6,3,5;5,7", "ND;ND", "6,3,7", 1260),
    ("MatMulV2", "3,5;6,7", "ND;ND", "3,7", None),
    ("MatMulV2", "-1,5;5,7", "ND;ND", "-1,7", None),
    ("MatMulV2", "3,20;1,2,16,16", "ND;FRACTAL_NZ", "3,7", 840),
    ("QuantBatchMatmulV3", "136,7168;66,448,16,32", "ND;FRACTAL_NZ", "136,2112", 4_117_757_952),
    ("WeightQuantBatchMatmulV2", "8,512;512,32", "ND;ND", "8,256", None),
    ("GroupedMatmul", "10,64;4,64,32", "ND;ND", "10,32", 40_960),
    ("GroupedMatmul", "64,10;10,32", "ND;ND", "4,64,32", None),
    ("FlashAttentionScore", "2,4,128,64;2,4,128,64;2,4,128,64", "", "2,4,128,8", ATTENTION),
    ("FlashAttentionScore", "2,128,256;2,256,128;2,256,128", "", "2,4,128,8", 2 * ATTENTION),
    ("FlashAttentionScore", "256,4,64;256,4,64;256,4,64", "", "256,4,8", None),
    ("FusedInferAttentionScore", "2,4,1,64;9,128,256;9,128,256", "", "2,4,1,64", None),
    ("MatMulV2", "3,5;5,7;N/A", "ND", "3,7", None),
    ("MatMulV2", "3,5", "ND;ND", "3,7", None),
    ("Conv2D", "1,8,8,3;4,3,3,3;", "NHWC", "1,6,6,4", None),
]


@pytest.mark.parametrize(("op_type", "inputs", "formats", "outputs", "flops"), COUNTS)
def test_counts(op_type, inputs, formats, outputs, flops):
    assert counted(op_type, inputs, outputs, input_formats=formats)["flops"] == flops


def test_a_count_does_not_depend_on_the_other_kernels():
    cases = random.Random(1).choices(COUNTS, k=100)
    tasks = [
        task(start, 10**6, op_type=op_type, input_shapes=inputs, input_formats=formats, output_shapes=outputs)
        for start, (op_type, inputs, formats, outputs, _) in enumerate(cases)
    ]
    assert profile_of(part_of(tasks)).tables["tasks"]["flops"].to_pylist() == [flops for *_, flops in cases]


@pytest.mark.parametrize(("excess", "flops"), [(0.9, ATTENTION), (1.8, ATTENTION // 2), (1.2, None), (None, None)])
def test_a_mask_is_read_from_the_cycles(excess, flops):
    pmu = {"pmu:aic_total_cycles": ATTENTION / 8192 / excess, "pmu:aic_mac_ratio": 1.0} if excess else {}
    inputs = "128,2,256;128,2,256;128,2,256;;;;2048,2048"
    assert counted("FlashAttentionScore", inputs, "2,4,128,8", **pmu)["flops"] == flops


def test_utilisation_needs_a_known_chip_and_a_possible_count():
    product = ("MatMulV2", "1024,1024;1024,1024", "1024,1024")
    assert counted(*product)["utilisation"] == pytest.approx(2**31 / (20 * 8192 * 10**6), abs=1e-6)
    assert counted(*product, types="INT8")["peak_flops_per_second"] == 20 * 16384 * 10**9
    other = counted(*product, Device(0, "Ascend 310P", cube_cores=8, core_mhz=1000))
    assert (other["flops"], other["utilisation"]) == (2**31, None)
    too_fast = counted(*product, duration=1000)
    assert (too_fast["flops"], too_fast["utilisation"]) == (None, None)


def test_operators_with_unknown_settings_have_no_count():
    shapes, settings = "[[1,3,8,8],[4,3,3,3]]", '["","","","[1]","[1]","[1]","%s"]'
    assert flops_of_operator("aten::convolution", shapes, settings % "False") == 2 * 108 * 64
    assert flops_of_operator("aten::convolution", shapes, settings % "True") is None
    assert flops_of_operator("aten::convolution", shapes, "[]") is None


def test_an_export_takes_its_cores_and_clock_from_the_metadata_beside_it(client, tmp_path):
    capture = write_capture(tmp_path, [Kernel("a", "Add")])
    for records in capture.glob("*/data"):
        shutil.rmtree(records)
    (capture / "mindstudio_profiler_output").mkdir()
    (capture / "mindstudio_profiler_output/op_summary_1.csv").write_text(
        "Device_id,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),"
        "Input Shapes,Input Data Types,Output Shapes\n"
        '0,mm,MatMulV2,AI_CORE,1767225600000100,10,"64,64;64,64",FLOAT16;FLOAT16,"64,64"\n'
    )
    (row,) = client.upload(tmp_path).items("/operators")
    assert row["peak_flops_per_second"] == 24 * 1800 * 10**6 * 8192

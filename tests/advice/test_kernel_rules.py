import pytest

from npuscope.advice.registry import run_rules
from npuscope.schema import tables
from npuscope.schema.rows import Device, Track
from tests.advice.program import MS, US, Program, layers
from tests.client import profile_of
from tests.parts import EPOCH, part_of, table_of, task

CHIP = Device(0, "Ascend 910B", cube_cores=24, core_mhz=1800)


def matmul(size=4096, kind="FLOAT16", blocks=24):
    """At 4,096, the chip needs 388 µs."""
    return {
        "op_type": "MatMulV2",
        "task_type": "AI_CORE",
        "block_num": blocks,
        "input_shapes": f"4096,{size};{size},4096",
        "input_data_types": f"{kind};{kind}",
        "input_formats": "ND;ND",
        "output_shapes": "4096,4096",
        "output_data_types": kind,
        "output_formats": "ND",
    }


def pipes(ratio):
    return {f"pmu:aiv_{pipe}_ratio": ratio for pipe in ("vec", "mte2", "mte3")}


def results(*kernels, around=layers):
    def body(program):
        program.launch(duration=450 * US, **matmul())
        around(program)
        for kernel in kernels:
            program.launch(**{"duration": MS, "line": "model.py(7): forward"} | kernel)

    return run_rules(profile_of(Program().run(body).part(devices=[CHIP])))


def fired(found):
    return {code: result.findings[0] for code, result in found.items() if result.findings}


def types(names):
    return [{"op_type": name, "duration": 200 * US} for name in names.split()]


@pytest.mark.parametrize(
    ("code", "kernels", "saving_us"),
    [
        ("aicpu", [{"task_type": "AI_CPU", "duration": 30 * US}], 30),
        ("casts", [{"op_type": "Cast"}], 1000),
        ("layout-conversion", [{"op_type": "TransData"}, {"op_type": "Transpose"}], 2000),
        ("device-copies", [{"op_type": "ConcatD"}], 1000),
        ("fp32-cube", [matmul(kind="FLOAT") | {"duration": 2 * MS}], 1000),
        ("low-cube-use", [matmul()], 482),
        ("idle-cores", [matmul(blocks=25) | {"duration": 600 * US}] * 2, 575),
        ("unaligned-shape", [matmul(4000) | {"duration": 500 * US}], 100),
        ("slow-vector", [pipes(0.35)], 500),
        ("unfused-ops", types("Pows ReduceMean Add Rsqrt Mul"), 800),
        ("unfused-ops", types("Neg Mul ConcatD Mul Add"), 800),
        ("unfused-ops", types("Swish MatMulV2 Mul"), 200),
        ("unfused-ops", types("BatchMatMul Muls SoftmaxV2 BatchMatMul"), 600),
    ],
)
def test_a_rule_fires_alone_with_its_line_and_saving(code, kernels, saving_us):
    found = fired(results(*kernels))
    assert list(found) == [code]
    assert found[code].saving_ns == pytest.approx(saving_us * US, abs=US)
    assert found[code].evidence.cases[0].source == "model.py(7): forward"


@pytest.mark.parametrize(
    ("kernel", "detail"),
    [
        (matmul(4000), "float16 [4096, 4000], float16 [4000, 4096]; the last size 4000 is not a multiple of 256"),
        (
            {
                "op_type": "FlashAttentionScore",
                "input_shapes": "1000,2,640",
                "input_data_types": "FLOAT16",
                "input_formats": "ND",
                "output_shapes": "2,8,1000,8",
            },
            "float16 [1000, 2, 640]; the sequence length 1000 is not a multiple of 128; "
            "the head size 80 is not a multiple of 128",
        ),
    ],
)
def test_an_unaligned_case_names_the_size_to_pad(kernel, detail):
    assert fired(results(kernel))["unaligned-shape"].evidence.cases[0].detail == detail


@pytest.mark.parametrize(
    ("code", "kernels"),
    [
        ("aicpu", [{"task_type": "AI_CPU", "duration": 19 * US}]),
        ("casts", [{"op_type": "Cast", "duration": 300 * US}]),
        ("casts", [{"op_type": "BroadCast"}]),
        ("fp32-cube", [matmul() | {"duration": 450 * US, "input_data_types": "FLOAT16;FLOAT16;FLOAT"}]),
        ("low-cube-use", [matmul(16)]),
        ("idle-cores", [matmul(blocks=48) | {"duration": 450 * US}]),
        ("slow-vector", [pipes(0.5)]),
        ("unfused-ops", types("Pows ReduceMean Add Relu Rsqrt Mul")),
        ("unfused-ops", [*types("Swish"), types("Mul")[0] | {"stream_id": 3}]),
    ],
)
def test_a_near_miss_passes(code, kernels):
    assert results(*kernels)[code].outcome == "passed"


@pytest.mark.parametrize(
    ("name", "count", "fires"), [("Addcmul", 20, True), ("Addcmul", 19, False), ("ForeachAdd", 20, False)]
)
def test_an_optimizer_with_many_kernels(name, count, fires):
    def optimizer(program):
        with program.inside("Optimizer.step#AdamW.step"):
            for _ in range(count):
                program.launch(name, 100 * US)

    savings = {code: found.saving_ns for code, found in fired(results(around=optimizer)).items()}
    assert savings == ({"unfused-optimizer": pytest.approx(MS, rel=0.01)} if fires else {})


@pytest.mark.parametrize(("while_busy", "saving_ns"), [(1800, None), (1750, None), (900, 500)])
def test_the_clock_counts_only_while_kernels_run(while_busy, saving_ns):
    part = part_of([task(1000, 1000)], devices=[CHIP])
    part.tracks.append(Track("AI Core Freq", "AI Core Freq", "counter", 0, "MHz"))
    samples = (0, 800), (900, while_busy), (2100, 800)
    part.counters = table_of(tables.COUNTERS, [{"track": 1, "at_ns": EPOCH + at, "value": mhz} for at, mhz in samples])
    result = run_rules(profile_of(part))["low-frequency"]
    assert result.outcome == ("fired" if saving_ns else "passed")
    assert [found.saving_ns for found in result.findings] == [saving_ns] * bool(saving_ns)


def test_level_0_takes_types_from_names_and_names_the_switch_for_the_rest():
    names = "trans_TransData_1", "Default/network/Cast-op12", "aclnnAdd_AddAiCore_Add"
    found = run_rules(profile_of(part_of([task(at * 100, 100, name) for at, name in enumerate(names)])))
    assert fired(found).keys() == {"layout-conversion", "casts"}
    assert found["fp32-cube"].outcome == "not_run"
    assert "Level1" in found["fp32-cube"].switch


def test_a_saving_leaves_out_the_ranks_under_the_threshold():
    def rank(number, layer_count, copy_ns):
        def body(program):
            program.launch("TensorMove", copy_ns)
            layers(program, layer_count)

        return Program(number).run(body).part(devices=[CHIP])

    (finding,) = run_rules(profile_of(rank(0, 4, 100 * US), rank(1, 100, MS)))["device-copies"].findings
    assert (finding.evidence.ranks, finding.evidence.measured_ns) == ([0], 100 * US)
    assert 0 < finding.saving_ns <= 100 * US

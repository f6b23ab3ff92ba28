import csv
import io
import re

import pytest

from npuscope.errors import BadInput
from npuscope.schema.vocabulary import Role
from tests.decoders.exports.uploads import KERNELS, T0, counts, decode, kernel_csv, put, rows, used
from tests.synthetic.csv_files import write_csv_files

US = "1767225600000"
"""T0 in microseconds, less its last three digits."""


def test_synthetic_folder_is_read_exactly(tmp_path):
    written = write_csv_files(tmp_path, 300, seed=1)
    part, report = decode(tmp_path)
    assert rows(part.tasks, "name", "op_type", "start_ns", "duration_ns", "kind") == [
        (*kernel[:4], "communication" if kernel.is_collective else "compute") for kernel in written.kernels
    ]
    allocator, plan = part.pools
    assert max(allocator.totals["allocated_bytes"].to_pylist()) == written.peak_bytes
    assert (len(allocator.lifetimes), len(plan.lifetimes)) == (300, 200)
    assert len(used(report)) == 4
    assert not report.notes


def resaved(text, delimiter=",", cell=lambda value: value, **dialect):
    header, *body = csv.reader(io.StringIO(text))
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **dialect).writerows([header, *([*map(cell, row)] for row in body)])
    return out.getvalue()


def number_format(decimal, thousands="", pattern=r"\d+(\.\d+)?"):
    def cell(value):
        if not re.fullmatch(pattern, value):
            return value
        units, point, fraction = value.strip().partition(".")
        return f"{int(units):,}".replace(",", thousands) + (decimal if point else "") + fraction

    return cell


SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "upper-case header": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "title": lambda text: "\ufeffRun of 3 March, rank 0\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n" + "," * text.partition("\n")[0].count(",") + "\n,,\n"),
    "all quoted": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "tabs": lambda text: resaved(text, "\t"),
    "semicolons": lambda text: resaved(text, ";"),
    "decimal commas": lambda text: resaved(text, ";", number_format(",")),
    "decimal commas in times too": lambda text: resaved(text, ";", number_format(",", pattern=r"\d+(\.\d+)?\t?")),
    "thousands points": lambda text: resaved(text, ";", number_format(",", ".")),
    "thousands spaces": lambda text: resaved(text, ";", number_format(",", "\u00a0")),
    "thousands commas": lambda text: resaved(text, ",", number_format(".", ",", r"\d+\.\d+")),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_saved_by_a_spreadsheet_reads_the_same(tmp_path, save):
    write_csv_files(tmp_path, 40)
    clean, _ = decode(tmp_path)
    for path in tmp_path.iterdir():
        put(path, save(path.read_text()))
    part, report = decode(tmp_path)
    assert part.tasks.to_pylist() == clean.tasks.to_pylist()
    for pool, expected in zip(part.pools, clean.pools, strict=True):
        assert pool.lifetimes.to_pylist() == expected.lifetimes.to_pylist()
        assert pool.totals == expected.totals
    assert not report.notes


@pytest.mark.parametrize(
    "rounded",
    [
        lambda time: f"{time:.5E}",
        lambda time: f"{time:.14E}",
        lambda time: '"' + f"{time:.5E}".replace(".", ",") + '"',
        lambda time: str(int(time) // 10 * 10),
    ],
)
@pytest.mark.parametrize("name", ["kernel_details.csv", "memory_record.csv", "operator_memory.csv"])
def test_destroyed_times_cost_that_file_alone(tmp_path, name, rounded):
    write_csv_files(tmp_path, 40)
    put(tmp_path / name, re.sub(r"\d{16}\.\d+\t", lambda time: rounded(float(time[0])), (tmp_path / name).read_text()))
    _, report = decode(tmp_path)
    assert len(used(report)) == 3
    assert "A spreadsheet has rounded its times" in report.files[name].reason
    with pytest.raises(BadInput, match=f"{name}: A spreadsheet has rounded"):
        decode(tmp_path / name)


def test_an_ambiguous_comma_is_refused(tmp_path):
    path = put(tmp_path / "k.csv", f'Name,Type,Start Time(us),Duration(us)\nadd,Add,{US}001.5,"1,250"\n')
    with pytest.raises(BadInput, match=r"'1,250' under 'Duration.us.' could have a decimal comma"):
        decode(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (kernel_csv([]), "no complete rows"),
        (kernel_csv(KERNELS).replace("Duration(us)", "Duration(cycles)"), "unit"),
        (kernel_csv([]) + "add,Add,AI_CORE,yesterday,1\n", "None of its rows"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        decode(put(tmp_path / "kernel_details.csv", content))


def test_bad_rows_are_counted_and_the_rest_kept(tmp_path):
    content = kernel_csv(KERNELS) + f"a,A,AI_CORE,#VALUE!,1\nb,B,AI_CORE,{US}900,-1\ncut,Cut,AI_CORE,17672"
    part, report = decode(put(tmp_path / "kernel_details.csv", content))
    assert rows(part.tasks, "name", "start_ns", "duration_ns") == KERNELS
    assert counts(report) == {"csv-ragged-row": 1, "csv-unreadable-number": 1, "csv-incomplete-row": 2}


def test_kernel_fields_and_kinds(tmp_path):
    content = (
        "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,Task Type,Task Start Time,Task Duration(us),Block Num,"
        "Mix Block Num,Block Dim,HF32 Eligible,Input Shapes,Input Formats,Context ID,mac_ratio,l1_read_bw(GB/s)\n"
        f'3,4294967295,7,2,k,Add,MIX_AIC,{T0 + 1},1.5,24,48,"8,1,1",YES,"""2,3;;4""",FORMAT_ND;NCHW,0,0.25,9\n'
        f"3,1,8,2,level0,N/A,N/A,{T0 + 2},1,0,0,N/A,N/A,N/A,N/A,N/A,N/A,N/A\n"
        f"3,1,N/A,N/A,hcom_send__1_0,hcom_send_,HCCL,{T0 + 3},1,0,N/A,N/A,N/A,N/A,N/A,N/A,N/A,N/A\n"
        f"3,1,9,2,sendAivKernel,send,COMMUNICATION,{T0 + 4},1,0,N/A,N/A,N/A,N/A,N/A,N/A,N/A,N/A\n"
    )
    part, _ = decode(put(tmp_path / "any name.txt", content))
    assert {name: value for name, value in part.tasks.to_pylist()[0].items() if value is not None} == {
        "kind": "compute",
        "listed_as": "kernel_or_collective",
        "name": "k",
        "start_ns": T0 + 1,
        "duration_ns": 1500,
        "device_id": 3,
        "stream_id": 2,
        "task_id": 7,
        "context_id": 0,
        "task_type": "MIX_AIC",
        "op_type": "Add",
        "hf32_eligible": True,
        "block_num": 24,
        "mix_block_dim": 48,
        "block_dim": "8,1,1",
        "input_formats": "ND;NCHW",
        "input_shapes": "2,3;;4",
        "pmu:mac_ratio": 0.25,
        "pmu:l1_read_bw(GB/s)": 9.0,
    }
    assert rows(part.tasks, "kind", "task_type", "block_num", "stream_id")[1:] == [
        ("compute", None, None, 2),
        ("communication", "COMMUNICATION", None, None),
        ("other", "COMMUNICATION", None, 2),
    ]


def test_slices_are_one_table_and_a_damaged_one_costs_itself(tmp_path):
    folder = tmp_path / "mindstudio_profiler_output"
    for number, kernel in zip((0, 2, 10), KERNELS, strict=True):
        put(folder / f"op_summary_slice_{number}_202601010000{number:02}.csv", kernel_csv([kernel], op_summary=True))
    put(folder / "op_summary_slice_3_20260101000003.csv", kernel_csv([], op_summary=True))
    part, report = decode(tmp_path)
    assert rows(part.tasks, "name", "start_ns", "duration_ns") == KERNELS
    assert len(used(report)) == 3


def test_framework_memory_has_a_pool_per_component_and_device(tmp_path):
    put(
        tmp_path / "operator_memory.csv",
        "Name,Size(KB),Allocation Time(us),Release Time(us),Active Release Time(us),Device Type\n"
        f"aten::mm,18816.5,{US}001.001\t,{US}005.000\t,{US}006.000\t,NPU:0\n"
        f"aten::add,0.211914063,{US}002.000\t,,,NPU:0\n"
        f",-2,,{US}003.000\t,,NPU:0\n"
        f"cann::conv,1,{US}004.000\t,{US}004.500\t,,NPU:4\n",
    )
    put(
        tmp_path / "memory_record.csv",
        "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type\n"
        f"PTA,{US}002.000,2,4,NPU:4\nPTA,{US}001.000,1,4,NPU:4\nPTA+GE,{US}001.000,9,9,NPU:4\n"
        f"GE,{US}004.000,0.5,2,NPU:4\nWORKSPACE,{US}004.000,3,3,NPU:4\nAPP,{US}001.000,,64,NPU:4\n",
    )
    part, _ = decode(tmp_path)
    pools = {(pool.info.name, pool.info.device_id): pool for pool in part.pools}
    assert pools.keys() == {("PyTorch allocator", 4), ("GE allocator", 4), ("Workspace allocator", 4)}
    pytorch = pools["PyTorch allocator", 4]
    assert rows(pytorch.lifetimes, "name", "size_bytes", "start", "end", "active_end") == [
        ("aten::mm", 19_268_096, T0 + 1001, T0 + 5000, T0 + 6000),
        ("aten::add", 217, T0 + 2000, None, None),
        (None, 2048, None, T0 + 3000, None),
    ]
    assert rows(pytorch.totals, "at", "allocated_bytes") == [(T0 + 1000, 1 << 20), (T0 + 2000, 2 << 20)]
    assert rows(pools["GE allocator", 4].lifetimes, "name") == [("conv",)]
    assert [track.role for track in part.tracks] == [Role.PROCESS_MEMORY]
    assert rows(part.counters, "value") == [(64 << 20,)]


def test_msprof_memory_files_are_in_kilobytes(tmp_path):
    put(
        tmp_path / "operator_memory_20260101000000.csv",
        "Name,Size(KB),Allocation Time(us),Duration(us),Allocation Total Allocated(KB),Release Total Allocated(KB),"
        f"Release Total Reserved(KB),Device\nA,2,{US}001.000,0.1,5,3,8,NPU:0\nB,4,{US}002.000,0.0,7,0.0,0.0,NPU:0\n",
    )
    put(
        tmp_path / "npu_module_mem_20260101000001.csv",
        "Device_id,Component,Timestamp(us),Total Reserved(KB),Device\n"
        f"0,RUNTIME,{US}001.000,4,NPU:0\n0,RUNTIME,{US}002.000,-1,NPU:0\n0,SLOG,{US}001.000,0,NPU:0\n",
    )
    put(
        tmp_path / "npu_mem_20260101000001.csv",
        f"Device_id,event,ddr(KB),hbm(KB),timestamp(us)\n0,Device,1,2,{US}001\n",
    )
    part, _ = decode(tmp_path)
    (pool,) = part.pools
    assert pool.info.name == "GE allocator"
    assert rows(pool.lifetimes, "name", "end") == [("A", T0 + 1100), ("B", None)]
    assert rows(pool.totals, "at", "allocated_bytes") == [(T0 + 1000, 5120), (T0 + 1100, 3072), (T0 + 2000, 7168)]
    assert [(track.name, track.role) for track in part.tracks] == [
        ("RUNTIME", Role.MODULE_MEMORY),
        ("Device DDR", Role.MEMORY_PART),
        ("Device HBM", Role.MEMORY_PART),
        ("Device", Role.DEVICE_MEMORY),
    ]
    (module, ddr, hbm, device) = (value for _, value in sorted(rows(part.counters, "track", "value")))
    assert (module, ddr + hbm, device) == (4096, 3072, 3072)


def test_bytes_that_are_not_utf8_cost_only_their_characters(tmp_path):
    clean, _ = decode(put(tmp_path / "kernel_details.csv", kernel_csv(KERNELS)))
    content = "标题\n".encode("gbk") + kernel_csv(KERNELS).encode().replace(b"mul", b"m\xb3l")
    part, _ = decode(put(tmp_path / "kernel_details.csv", content))
    assert rows(part.tasks, "start_ns", "duration_ns") == rows(clean.tasks, "start_ns", "duration_ns")
    assert ("m\N{REPLACEMENT CHARACTER}l",) in rows(part.tasks, "name")

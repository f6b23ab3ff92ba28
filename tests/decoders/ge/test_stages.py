from pathlib import Path

import pytest

from npuscope.decoders.ge.stages import final_stages
from npuscope.schema.report import Report
from npuscope.schema.upload import UploadedFile


def file_named(name):
    return UploadedFile(name, Path(name), 1, "graph_onnx_dump" if "onnx" in name else "graph_dump")


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        (
            ["ge_proto_00090_graph_1_Build.txt", "ge_proto_00200_graph_11_Build.txt", "model.om"],
            [
                "ge_proto_00000_graph_1_PreRunBegin.txt",
                "ge_proto_00089_graph_1_PreRunAfterBuild.txt",
                "ge_proto_00091_graph_1_ComputeGraphBeforeLowering.txt",
                "ge_onnx_00090_graph_1_Build.pbtxt",
            ],
        ),
        (["ge_proto_10_AfterInfershape.txt"], ["ge_proto_9_PreRunBegin.txt"]),
        (
            ["ge_proto_1_Build.txt", "ge_proto_3_Failed.txt", "ge_proto_5_Build.txt", "ge_proto_6_Build.txt"],
            ["ge_proto_0_PreRunBegin.txt", "ge_proto_2_PreRunBegin.txt", "ge_proto_4_PreRunBegin.txt"],
        ),
        (["rank_0/ge_proto_1_Prepare.txt", "rank_1/ge_proto_2_Prepare.txt"], []),
        (["ge_onnx_00090_graph_1_Build.pbtxt"], []),
    ],
)
def test_one_stage_of_each_compilation_is_kept(kept, dropped):
    report = Report()
    assert [file.path for file in final_stages([file_named(name) for name in dropped + kept], report)] == kept
    assert {path for path, entry in report.files.items() if entry.reason and not entry.used} == set(dropped)

"""An unknown dimension is served as the negative number that was recorded."""

from npuscope.demo.capture.work import Kernel, Tensor
from npuscope.demo.capture.write import write_capture
from tests.decoders.exports.uploads import KERNELS, T0, decode, kernel_database, put
from tests.synthetic.csv_files import microseconds

EXPORTED, SERVED = "4294967295,8,4294967295;4294967294;3000000000", "-1,8,-1;-2;3000000000"


def shapes(path):
    return decode(path)[0].tasks["input_shapes"].to_pylist()


def test_from_a_raw_capture(tmp_path):
    inputs = [Tensor((-1, 8, -1)), Tensor((-2,)), Tensor((3_000_000_000 - (1 << 32),))]
    assert shapes(write_capture(tmp_path, [Kernel("mm", "MatMul", inputs=inputs)])) == [SERVED]


def test_from_a_csv_file(tmp_path):
    content = f'Name,Type,Start Time(us),Duration(us),Input Shapes\nmm,MatMul,{microseconds(T0)},1,"""{EXPORTED}"""\n'
    assert shapes(put(tmp_path / "kernel_details.csv", content)) == [SERVED]


def test_from_a_database(tmp_path):
    more = f"""INSERT INTO STRING_IDS VALUES (7, '"{EXPORTED}"'); ALTER TABLE COMPUTE_TASK_INFO ADD inputShapes;
        UPDATE COMPUTE_TASK_INFO SET inputShapes = 7"""
    assert shapes(kernel_database(tmp_path / "msprof.db", KERNELS[:1], more)) == [SERVED]

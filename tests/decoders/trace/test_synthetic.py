import json

import pytest

from tests.decoders.trace.builders import decode_files, rows
from tests.synthetic.trace import write_trace


@pytest.mark.parametrize("size", [1, 300_000, 26_000_000])
def test_the_counts_are_what_decoding_gives(tmp_path, size):
    counts = write_trace(tmp_path / "trace.json", size, seed=3)
    result = decode_files([tmp_path / "trace.json"], cores=2)
    part = result.part
    assert counts == (len(part.slices), len(part.tasks), len(part.flows), len(part.counters))
    assert abs((tmp_path / "trace.json").stat().st_size - size) < 100_000 + size // 50
    assert set(result.notes) == {"derived-intervals", "repeated-pieces"}
    names = result.names
    kernels = [row for row in rows(part.tasks, "kind", "name", "launch", "operator") if row[0] == "compute"]
    assert len(kernels) == counts.flows
    for _, name, launch, operator in kernels:
        assert (names[launch], names[operator]) == ("Node@launch", f"aten::{name.split('_')[-1].lower()}")


def test_a_seed_gives_one_valid_file(tmp_path):
    contents = []
    for seed in (1, 1, 2):
        write_trace(tmp_path / "trace.json", 200_000, seed)
        contents.append(json.loads((tmp_path / "trace.json").read_text()))
    assert contents[0] == contents[1] != contents[2]

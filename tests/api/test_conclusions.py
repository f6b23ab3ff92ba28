"""The corpus's known answers about steps, ranks, losses and impossible values."""

import csv
import json
import shutil

import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus
REPORTED = CORPUS / "reported"


def test_periods(client):
    with (CORPUS / "expected/step-time/periods.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    for sample in dict.fromkeys(row["sample"] for row in rows):
        profile = client.upload(CORPUS / sample)
        expected = [(row["step"], int(row["period_ns"])) for row in rows if row["sample"] == sample]
        assert [(str(step["step"] or ""), step["period_ns"]) for step in profile.items("/steps")] == expected
        assert profile.info["complete"]
        assert not {"overlong-kernel", "impossible-pmu", "zero-times"} & profile.notes().keys()


def test_work_from_before_the_capture_is_in_no_step(client):
    profile = client.upload(next(CORPUS.glob("gpu/Qwen*")))
    assert [step["kernel_count"] for step in profile.items("/steps")] == [1053]
    assert len(profile.info["devices"]) == 1


def test_iterations_of_2023(client):
    steps = client.upload(CORPUS / "exports/msprof-2023-iterations").items("/steps")
    assert [(step["step"], step["rank"]) for step in steps] == [(step, rank) for step in (1, 2, 3) for rank in (0, 1)]


def test_an_emptied_rank(client, tmp_path):
    shutil.copytree(CORPUS / "exports/torch-db-two-ranks", tmp_path / "run", copy_function=shutil.copyfile)
    next(tmp_path.rglob("ascend_pytorch_profiler_1.db")).write_bytes(b"")
    first = client.upload(tmp_path).get("/report")["notes"][0]
    assert first["incomplete"]
    assert "ascend_pytorch_profiler_1.db" in first["message"]


@pytest.mark.parametrize(
    ("name", "code", "words"), [("stall-between-steps", 1, "+100.0%"), ("unread-rank", 2, "rank1")]
)
def test_the_gate(name, code, words):
    sides = [str(REPORTED / name / side) for side in ("base", "candidate")]
    result = CliRunner().invoke(cli, ["compare", *sides, "--fail-over", "5"])
    assert (result.exit_code, words in result.stdout) == (code, True)


def test_a_cut_copy(client):
    profile = client.upload(REPORTED / "cut-copy")
    assert (profile.info["counts"]["tasks"], profile.notes()["cut-copy"]["severity"]) == (20, "warning")


def test_two_captures(client):
    collectives = client.upload(REPORTED / "two-captures").items("/collectives")
    assert [one["device_count"] for one in collectives] == [2] * 4
    caused = [sum(one["wait_ns"] for one in collectives if one["last_rank"] == rank) for rank in (0, 1)]
    assert caused == [1_400_000, 600_000]


def test_impossible_values(client):
    zeros = client.upload(REPORTED / "zero-times.json")
    assert (zeros.notes()["zero-times"]["count"], zeros.items("/steps")[0]["free_ns"]) == (2, 100_000)
    assert "k1" in client.upload(REPORTED / "overlong-kernel.json").notes()["overlong-kernel"]["message"]
    pmu = client.upload(REPORTED / "impossible-pmu")
    assert (pmu.notes()["impossible-pmu"]["count"], pmu.items("/operators")[0]["pipe_ratio"]) == (1, 0.79)


def test_private_names(client):
    profile = client.upload(REPORTED / "private-names.json")
    served = json.dumps([profile.info, *map(profile.get, ("/slices/0", "/tracks", "/trace.json", "/report"))])
    assert "t.py" in served
    assert "someone" not in served


def test_mindspore_steps(client):
    steps = client.upload(REPORTED / "mindspore").items("/steps")
    assert [(step["step"], step["rank"], step["device_id"]) for step in steps] == [(step, 11, 3) for step in (1, 2, 3)]

"""The advice about communication. A saving is held to the same simulated job without its fault."""

import json

import pytest

from npuscope.advice.registry import all_rules, run_rule
from tests.communication.jobs import ask, profile_from, uploaded
from tests.synthetic.distributed import MS, Job
from tests.synthetic.distributed_files import write_rank

CODES = ("straggler", "slow-link", "pipeline-bubble", "small-packets", "retransmission")


def results(profile):
    return {code: run_rule(profile, all_rules()[code]) for code in CODES}


def only_finding(profile, code):
    found = results(profile)
    assert [name for name, result in found.items() if result.findings] == [code]
    return found[code].findings[0]


def step_ns(job):
    return max(rank.step_ends[-1] for rank in job.ranks) / job.steps


@pytest.mark.parametrize("forms", [{0: "pieces"}, "pieces", "summary"], ids=["absent", "captured", "summaries"])
def test_a_straggler(forms):
    job = Job(4, slow_ranks={2: 2})
    finding = only_finding(uploaded(job, forms), "straggler")
    assert (finding.evidence.ranks, finding.message[:29]) == ([2], "Rank 2 delays the other ranks")
    assert finding.saving_ns == pytest.approx(step_ns(job) - step_ns(Job(4)), rel=0.05)


@pytest.mark.parametrize("algorithm", ["mesh", "ring"])
@pytest.mark.parametrize("form", ["pieces", "summary"])
def test_a_slow_link(form, algorithm):
    job = Job(4, algorithm=algorithm, slow_links={(2, 1): 4})
    finding = only_finding(uploaded(job, form), "slow-link")
    assert "HCCS link from rank 2 to rank 1 takes 4.0 times" in finding.message
    assert finding.saving_ns == pytest.approx(step_ns(job) - step_ns(Job(4, algorithm=algorithm)), rel=0.1)


@pytest.mark.parametrize("form", ["pieces", "summary"])
def test_a_slow_stage(form):
    shape = {"width": 1, "stages": 2, "batches": 8, "layers": 1}
    job, even = Job(**shape, slow_ranks={1: 2}), Job(**shape, slow_ranks={0: 1.5, 1: 1.5})
    found = results(uploaded(job, form))
    (finding,), (straggler,) = found["pipeline-bubble"].findings, found["straggler"].findings
    assert (finding.message[:27], straggler.saving_ns) == ("Stage 1 limits the pipeline", None)
    assert finding.saving_ns == pytest.approx(step_ns(job) - step_ns(even), rel=0.2)


@pytest.mark.parametrize("form", ["pieces", "summary"])
def test_small_packets(form):
    finding = only_finding(uploaded(Job(4, layers=12, layer_ns=50_000, layer_bytes=4000), form), "small-packets")
    assert finding.message.startswith("12 small collectives a step")


def test_a_sound_job_gets_no_advice_and_a_bare_one_says_what_it_lacks():
    outcomes = {code: result.outcome for code, result in results(uploaded(Job(4), "summary")).items()}
    assert outcomes == dict.fromkeys(CODES, "passed") | {"pipeline-bubble": "not_applicable"}
    bare = results(uploaded(Job(4), {0: "times"}))
    assert [code for code, result in bare.items() if result.outcome != "not_run"] == ["pipeline-bubble"]


def edited_trace(change):
    def write(folder):
        path = write_rank(folder, Job(2, steps=1, layers=1), 0, "pieces") / "ASCEND_PROFILER_OUTPUT/trace_view.json"
        path.with_name("kernel_details.csv").unlink()
        path.write_text(json.dumps(change(json.loads(path.read_text()))))

    return profile_from(write)


def test_a_retry_is_reported():
    def retried(events):
        next(one for one in events if "alg_type" in one["args"])["args"] |= {"retry": "yes", "relay": "no"}
        return events

    profile = edited_trace(retried)
    assert [(one["retry"], one["relay"]) for one in ask(profile, "collectives")["items"]] == [(True, False)]
    assert results(profile)["retransmission"].findings[0].message == "1 collective on rank 0 failed and ran again."


def test_an_rdma_transfer_lasts_until_its_handshake_ends():
    def over_rdma(events):
        call = next(one for one in events if "alg_type" in one["args"])
        piece, start = next(one for one in events if "dst rank" in one["args"]), int(float(call["ts"])) + 1
        call["dur"] = 6_000_000
        kinds = [("RDMASend", 3000, 1), ("RDMASend", 5000, 1), ("RDMASend", 4, 1), ("Notify_Wait", 0, 5_000_000)]
        kinds += [("RDMASend", 4, 1), ("Notify_Wait", 0, 6), ("Notify_Wait", 0, 40)]
        events = [one for one in events if "dst rank" not in one["args"]]
        for name, size, length in kinds:
            args = piece["args"] | {
                "task type": name,
                "size(Byte)": size,
                "transport type": "RDMA",
                "link type": "ROCE",
            }
            events.append(piece | {"name": name, "ts": str(start), "dur": length, "args": args})
            start += length
        return events

    profile = edited_trace(over_rdma)
    (link,), (call,) = (ask(profile, name)["items"] for name in ("links", "collective_calls"))
    assert (link["transport"], link["bytes"], link["transfer_ns"]) == ("RDMA", 8000, 5000 * MS + 10_000)
    assert call["wait_ns"] == 40_000
    assert "stalled for up to 5.00 s" in results(profile)["retransmission"].findings[0].message

"""Summaries in each of their forms, NCCL, and the timeline on one clock."""

import json
import re
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import pytest

from npuscope.services.alignment import on_one_clock
from npuscope.services.compare import CompareOptions, compare
from tests.communication.jobs import ask, profile_from, stragglers, uploaded
from tests.synthetic.distributed import MS, Job
from tests.synthetic.distributed_files import name_hash, write_rank

JOB = Job(2, 2, slow_ranks={3: 2})
OUTPUT = "ASCEND_PROFILER_OUTPUT"


def write_summaries(folder):
    return [write_rank(folder, JOB, rank, "summary") / OUTPUT for rank in range(JOB.size)]


def answers(profile):
    links = [(one["source_rank"], one["target_rank"], one["bytes"]) for one in ask(profile, "links")["items"]]
    steps = [(one["rank"], one["computing_ns"], one["wait_ns"]) for one in ask(profile, "steps")["items"]]
    return stragglers(profile), links, steps, len(profile.runs), profile.manifest.report.is_complete


@pytest.fixture(scope="module")
def expected():
    found = answers(profile_from(write_summaries))
    assert (found[0], len(found[1]), len(found[2]), *found[3:]) == ([3], 8, 8, 4, True)
    return found


def entries(path):
    for step, kinds in json.loads(path.read_text()).items():
        yield from ((step, key, value) for own in kinds.values() for key, value in own.items())


def cluster_output(folder):
    """The ranks' own files, regrouped as msprof-analyze does it."""
    groups = {name_hash(group.name): group for own in JOB.groups for group in own.values()}
    times, matrix = (defaultdict(lambda: defaultdict(lambda: defaultdict(dict))) for _ in range(2))
    steps = []
    for rank, output in enumerate(write_summaries(folder)):
        for step, key, value in entries(output / "communication.json"):
            times[str(groups[key.partition("@")[2]].ranks)][step][key][rank] = value
        for step, key, links in entries(output / "communication_matrix.json"):
            ranks = groups[key.partition("@")[2]].ranks
            own = {"-".join(str(ranks[int(end)]) for end in link.split("-")): value for link, value in links.items()}
            matrix[str(ranks)][step][key] |= own
        header, *lines = (output / "step_trace_time.csv").read_text().splitlines()
        steps += [line.replace(",", kind, 1) for line in lines for kind in (f",rank,{rank},", ',stage,"(0, 1)",')]
    listed = [
        {"rank_set": group.ranks, "group_name": key, "group_id": group.name, "pg_name": group.role}
        for key, group in groups.items()
    ]
    (output := folder / "cluster_analysis_output").mkdir()
    (output / "cluster_communication.json").write_text(json.dumps(times))
    (output / "cluster_communication_matrix.json").write_text(json.dumps(matrix))
    (output / "communication_group.json").write_text(json.dumps({"comm_group_parallel_info": listed}))
    (output / "cluster_step_trace_time.csv").write_text("\n".join([header.replace(",", ",Type,Index,", 1), *steps]))


def cluster_output_for_some(folder):
    cluster_output(folder)
    for rank in (1, 3):
        shutil.rmtree(next(folder.glob(f"host_{rank}_*")))


def cluster_output_alone(folder):
    cluster_output(folder)
    for rank in folder.glob("host_*"):
        shutil.rmtree(rank)


def as_databases(folder):
    for output in write_summaries(folder):
        rows = defaultdict(list)
        for step, key, value in entries(output / "communication.json"):
            times, call = value["Communication Time Info"], (*key.split("@"), step)
            rows["Time"].append((*call, *(times[name] for name in ("Start Timestamp(us)", "Elapse Time(ms)"))))
            for name, one in value["Communication Bandwidth Info"].items():
                rows["Bandwidth"] += [(*call, name, one["Transit Size(MB)"], one["Transit Time(ms)"])] * 2
        for step, key, links in entries(output / "communication_matrix.json"):
            for link, one in links.items():
                rows["Matrix"].append((*key.split("@"), step, "HCCS", one["Transit Size(MB)"], 1, *link.split("-")))
        moved = "transport_type, transit_size, transit_time"
        columns = {"Time": "start_timestamp, elapse_time", "Bandwidth": moved, "Matrix": f"{moved}, src_rank, dst_rank"}
        with closing(sqlite3.connect(output / "analysis.db")) as database, database:
            for name, own in rows.items():
                database.execute(f"CREATE TABLE CommAnalyzer{name} (hccl_op_name, group_name, step, {columns[name]})")
                database.executemany(f"INSERT INTO CommAnalyzer{name} VALUES ({','.join('?' * len(own[0]))})", own)
        for path in output.glob("*.json"):
            path.unlink()


def saved_again(folder):
    for output in write_summaries(folder):
        for path in output.glob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
        steps = (path := output / "step_trace_time.csv").read_text()
        path.write_text(
            f"Steps\n{steps.upper().replace(',', ';').replace('.', ',')}\n;;\n", "utf-8-sig", newline="\r\n"
        )


def in_one_folder(folder):
    for rank, output in enumerate(write_summaries(folder)):
        for path in output.iterdir():
            path.rename(folder / f"rank{rank}_{path.name}")
        shutil.rmtree(output.parent)


def with_a_copy(folder):
    shutil.copytree(write_summaries(folder)[0].parent, folder / "copy")


@pytest.mark.parametrize(
    "write", [cluster_output, cluster_output_for_some, cluster_output_alone, as_databases, saved_again, with_a_copy]
)
def test_every_form_of_summary_gives_the_same_answers(expected, write):
    assert answers(profile_from(write)) == expected


def test_loose_files_are_told_apart_by_the_rank_in_their_names(expected):
    profile = profile_from(in_one_folder)
    assert (stragglers(profile), answers(profile)[2]) == ([3], expected[2])


@pytest.mark.parametrize(
    ("text", "cause"), [(lambda text: text[:3000], "cut short"), (lambda text: f'{text[:-1]},"x":3}}', "not laid out")]
)
def test_a_damaged_summary_is_a_loss_with_its_cause(text, cause):
    def write(folder):
        path = write_summaries(folder)[2] / "communication.json"
        path.write_text(text(path.read_text()))

    (note,) = [note for note in profile_from(write).manifest.report.notes.values() if note.incomplete]
    assert "host_2" in note.message
    assert cause in note.message


def nccl_trace(rank, durations, **args):
    facts = {"stream": 20, "device": rank, "Collective name": "allreduce", "dtype": "BFloat16", "Group size": 4}
    facts |= {"In msg nelems": 10**6, "Out msg nelems": 10**6, "Process Group Name": "3"} | args
    events = [
        {"ph": "X", "cat": "kernel", "name": "ncclDevKernel_Generic(ncclDevComm*)", "pid": rank, "tid": 20}
        | {"ts": 1_700_000_000_000_000 + 50_000 * (place + 1) - length, "dur": length, "args": facts}
        for place, length in enumerate(durations)
    ]
    config = [{"pg_name": "3", "pg_desc": "DATA_PARALLEL_GROUP", "ranks": [0, 1, 2, 3]}]
    return json.dumps({"distributedInfo": {"rank": rank, "world_size": 4, "pg_config": config}, "traceEvents": events})


def nccl_job(*lengths):
    return profile_from(
        lambda folder: [
            (folder / f"rank{rank}.json").write_text(nccl_trace(rank, [length] * 3))
            for rank, length in enumerate(lengths)
        ]
    )


def test_nccl_gives_what_its_times_and_arguments_show():
    profile = nccl_job(20_000, 21_000, 100, 19_000)
    first, (group,) = ask(profile, "collectives")["items"][0], ask(profile, "groups")["items"]
    assert (first["operation"], first["last_rank"], first["bytes"], first["bus_bandwidth"]) == (
        "allReduce",
        2,
        None,
        30,
    )
    assert (group["group"], group["role"], group["ranks"]) == ("3", "DATA_PARALLEL_GROUP", [0, 1, 2, 3])
    assert (stragglers(profile), ask(profile, "links")["total"]) == ([2], 0)
    assert ask(nccl_job(20_000, 21_000), "stragglers")["verdict"] == "unknown"


def test_the_timeline_on_one_clock(client, tmp_path):
    for rank in range(JOB.size):
        write_rank(tmp_path, JOB, rank, "summary" if rank % 2 else "pieces", -rank * 5000 * MS)
    api = client.upload(tmp_path)
    clocks, calls = api.get("/clocks"), api.items("/collectives")[0]["ranks"]
    assert (clocks["apart"], round(clocks["items"][1]["offset_ns"] / MS)) == (True, -5000)
    assert clocks["aligned_duration_ns"] == pytest.approx(JOB.ranks[0].step_ends[-1], abs=MS)
    slices = [api.get(f"/slices/{call['slice']}", aligned=True) for call in calls]
    ends = [one["start_ns"] + one["duration_ns"] for one in slices]
    assert max(ends) - min(ends) < 10_000
    window = {"start_ns": ends[0] - 20_000, "end_ns": ends[0], "track": [one["track"] for one in slices]}
    assert api.get("/range", aligned=True, **window)["slice_count"] == 2
    lanes = api.get("/timeline", aligned=True, **window)["tracks"]
    assert [lane["slice"] for lane in lanes] == [[one["id"]] for one in slices]
    assert "ranks 1 and 3" in api.notes()["summary-only-ranks"]["message"]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("communication.json", lambda text: f"// rank 2\n{text}", "not valid JSON"),
        ("communication.json", lambda text: "\0" * len(text), "not valid JSON"),
        ("communication.json", lambda text: "", "is empty"),
        ("communication_matrix.json", lambda text: "", "is empty"),
        ("step_trace_time.csv", lambda text: "", "is empty"),
        ("communication_matrix.json", lambda text: text[40:], "not valid JSON"),
        ("step_trace_time.csv", lambda text: re.sub(r"(?m)^1,[^,]*", "1,", text), "lack a time"),
        ("step_trace_time.csv", lambda text: re.sub(r"(?m)^1,[^,]*", "1,NaN", text), "lack a time"),
    ],
)
def test_a_summary_with_a_damaged_start_or_a_blank_time_is_not_passed_over(name, damage, cause):
    def write(folder):
        path = write_summaries(folder)[2] / name
        path.write_text(damage(path.read_text()))

    (note,) = [note for note in profile_from(write).manifest.report.notes.values() if note.incomplete]
    assert name in note.message
    assert cause in note.message


def test_an_empty_summary_beside_its_runs_events_is_no_loss():
    def write(folder):
        (output := write_rank(folder, JOB, 0, "pieces") / OUTPUT).mkdir(exist_ok=True)
        (output / "communication.json").write_text("")

    report = profile_from(write).manifest.report
    (entry,) = [entry for entry in report.files.values() if entry.path.endswith("communication.json")]
    assert (report.is_complete, "is empty" in entry.reason) == (True, True)


def test_groups_with_a_damaged_start_are_called_damaged():
    def write(folder):
        cluster_output_alone(folder)
        path = folder / "cluster_analysis_output" / "communication_group.json"
        path.write_text("\0" * 40 + path.read_text()[40:])

    files = {entry.path: entry for entry in profile_from(write).manifest.report.files.values()}
    assert "not valid JSON" in files["cluster_analysis_output/communication_group.json"].reason


def matrix_alone(folder):
    for path in write_rank(folder, JOB, 0, "summary").rglob("*.*"):
        if path.is_file() and path.name != "communication_matrix.json":
            path.unlink()


def step_times_alone(communication_us):
    def write(folder):
        with closing(sqlite3.connect(folder / "analysis.db")) as database, database:
            database.execute("CREATE TABLE StepTraceTime (step, computing, communication, overlapped, free)")
            database.execute("INSERT INTO StepTraceTime VALUES ('1', 900.0, ?, 0.0, 50.0)", [communication_us])

    return write


@pytest.mark.parametrize(
    ("write", "verdict"),
    [(matrix_alone, "unknown"), (step_times_alone(300.0), "unknown"), (step_times_alone(0.0), "no_collectives")],
)
def test_summaries_that_list_no_collectives_do_not_show_that_there_were_none(write, verdict):
    found = ask(profile_from(write), "stragglers")
    assert (found["verdict"], "communication.json" in found["message"]) == (verdict, verdict == "unknown")


def test_a_rank_with_kernels_compares_beside_ranks_of_summaries():
    profile = uploaded(JOB, {0: "times", 1: "summary"})
    whole, narrowed = (
        compare(profile, profile, CompareOptions(base_rank=rank, candidate_rank=rank))[0] for rank in (None, 0)
    )
    assert (whole["complete"], narrowed["complete"]) == (False, True)


def test_each_device_of_a_merged_trace_moves_by_its_own_offset_with_its_host():
    def events(rank):
        trace = json.loads(nccl_trace(rank, [1000] * 3))["traceEvents"]
        for number, kernel in enumerate(trace, 10 * rank + 1):
            kernel |= {"ts": kernel["ts"] + rank * 7000, "args": kernel["args"] | {"correlation": number}}
            launch = {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 100 + rank, "tid": 1, "dur": 5}
            yield from (kernel, kernel | launch | {"ts": kernel["ts"] - 50, "args": {"correlation": number}})

    merged = json.dumps({"traceEvents": [*events(0), *events(1)]})
    profile = profile_from(lambda folder: (folder / "merged.json").write_text(merged))
    assert [(one["run"], one["shift_ns"]) for one in ask(profile, "clocks")["items"]] == [(0, 0), (0, 7 * MS)]
    starts = Counter(on_one_clock(profile).tables["slices"]["start_ns"].to_pylist())
    assert list(starts.values()) == [2] * 6

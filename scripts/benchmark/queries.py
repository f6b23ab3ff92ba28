"""Ten ordinary queries, ours and Perfetto's, each over HTTP on a loaded trace."""

import re
import statistics
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from scripts.benchmark import peers
from scripts.benchmark.bench import Bench
from scripts.benchmark.imports import REAL_TRACES, TRACE_BYTES
from scripts.benchmark.measuring import median_time, timed
from scripts.benchmark.results import expect, megabytes, seconds
from scripts.benchmark.workloads import repeat_trace
from tests.synthetic.trace import write_trace

TARGET = 2


class Query(NamedTuple):
    """Each gives rows of a text and an integer."""

    ours: str
    theirs: str


def _in_both(query: str) -> Query:
    """For a query that differs only in its names."""
    theirs = re.sub(r"\(args ->> '([^']+)'\)", r"extract_arg(arg_set_id, 'args.\1')", query)
    names = {"slices": "slice", "flows": "flow", "duration_ns": "dur", "parent": "parent_id"}
    names |= {"source": "slice_out", "target": "slice_in"}
    return Query(query, re.sub(r"\w+", lambda word: names.get(word[0], word[0]), theirs))


_ANCESTORS = """
    SELECT around.name, count(*) FROM (SELECT unnest(ancestors(id)) AS id FROM slices WHERE category = 'enqueue')
    JOIN slices AS around USING (id) WHERE around.category = 'cpu_op' GROUP BY 1"""
_THEIR_ANCESTORS = """
    SELECT around.name, count(*) FROM slice AS s, ancestor_slice(s.id) AS around
    WHERE s.category = 'enqueue' AND around.category = 'cpu_op' GROUP BY 1"""
QUERIES = {
    "calls of each operator": _in_both("SELECT name, count(*) FROM slices WHERE category = 'cpu_op' GROUP BY 1"),
    "time of each Python function": _in_both(
        "SELECT name, sum(duration_ns) FROM slices WHERE category = 'python_function' GROUP BY 1"
    ),
    "names that contain a text": _in_both("SELECT name, count(*) FROM slices WHERE name LIKE '%aclnn%' GROUP BY 1"),
    "the 20 longest operators": _in_both(
        "SELECT name, duration_ns FROM slices WHERE category = 'cpu_op' ORDER BY 2 DESC, 1 LIMIT 20"
    ),
    "queued calls, through flows": _in_both(
        """SELECT taken.name, sum(queued.duration_ns) FROM flows JOIN slices AS queued ON queued.id = flows.source
        JOIN slices AS taken ON taken.id = flows.target
        WHERE queued.category = 'enqueue' AND taken.category = 'dequeue' GROUP BY 1"""
    ),
    "kernel time by launch, through flows": _in_both(
        """SELECT kernel.name, sum(kernel.duration_ns) FROM flows JOIN slices AS launch ON launch.id = flows.source
        JOIN slices AS kernel ON kernel.id = flows.target
        WHERE launch.name LIKE '%launch' AND kernel.name LIKE 'aclnn%' GROUP BY 1"""
    ),
    "operators by their parent": _in_both(
        """SELECT around.name, count(*) FROM slices AS s JOIN slices AS around ON around.id = s.parent
        WHERE s.category = 'cpu_op' AND around.category = 'cpu_op' GROUP BY 1"""
    ),
    "ancestors of each launch": Query(_ANCESTORS, _THEIR_ANCESTORS),
    "a filter on args": _in_both(
        "SELECT name, count(*) FROM slices WHERE (args ->> 'Task Type') = 'AI_CORE' GROUP BY 1"
    ),
    "a group by args": _in_both(
        """SELECT (args ->> 'Input type') AS types, count(*) FROM slices
        WHERE category = 'cpu_op' AND types IS NOT NULL GROUP BY 1"""
    ),
}


def queries(bench: Bench) -> None:
    path = bench.folder / "trace_view.json"
    write_trace(path, bench.sized(TRACE_BYTES, 100_000), seed=1)
    compare_queries(bench, "synthetic", path, same_slices=True)
    if bench.corpus:
        repeat_trace(bench.corpus / REAL_TRACES["Ascend"], path, bench.sized(TRACE_BYTES))
        # Perfetto drops the slices of this trace that cross others, so its answers are counted but may differ.
        compare_queries(bench, "real", path, same_slices=False)


def compare_queries(bench: Bench, kind: str, path: Path, *, same_slices: bool) -> None:
    results, shell, equal = bench.results, bench.peers.perfetto, 0
    ours, theirs, firsts = [], [], []
    with ExitStack() as stack:
        client = stack.enter_context(bench.server())
        profile, _ = client.upload(path)
        perfetto = stack.enter_context(peers.perfetto_server(shell, path)) if shell else None
        start = timed(lambda: client.sql(profile, "SELECT 1"))
        for name, query in QUERIES.items():
            firsts.append(timed(lambda: client.sql(profile, query.ours)))  # noqa: B023
            ours.append(median_time(lambda: client.sql(profile, query.ours), bench.runs))  # noqa: B023
            answer = sorted((text, number) for text, number in client.sql(profile, query.ours)["rows"])
            expect(f"whether the query for {name} finds rows", bool(answer), True)
            if perfetto:
                their_answer = _their_answer(perfetto, query.theirs)
                equal += answer == their_answer
                if same_slices:
                    expect(name, answer, their_answer)
                theirs.append(median_time(lambda: perfetto.query(query.theirs), bench.runs))  # noqa: B023
            against = (f"Perfetto: {seconds(theirs[-1])}", f"{theirs[-1] / ours[-1]:.1f}× as fast") if theirs else ()
            results.row(f"SQL, {name}", f"{seconds(ours[-1])}, at first {seconds(firsts[-1])}", *against)
    their_mean = statistics.geometric_mean(theirs) if theirs else None
    work = f"Ten queries on the {kind} trace of {megabytes(path.stat().st_size)}, geometric mean"
    results.faster(work, statistics.geometric_mean(ours), "Perfetto", their_mean, TARGET)
    results.row("The same, each run for the first time", seconds(statistics.geometric_mean(firsts)))
    if shell:
        results.row("Answers that equal Perfetto's", f"{equal} of {len(QUERIES)}")
    results.row("Starting the sandbox", seconds(start))


def _their_answer(perfetto: peers.PerfettoServer, query: str) -> list[tuple[str, int]]:
    """The rows are joined into one text, which is found in the reply without decoding its protobuf."""
    joined = "'ROWS' || char(1) || coalesce(group_concat(a || char(2) || b || char(3), ''), '') || char(4)"
    reply = perfetto.query(f"WITH answer(a, b) AS ({query}) SELECT {joined} AS joined FROM answer")
    text = reply.partition(b"ROWS\1")[2].partition(b"\4")[0].decode()
    return sorted((name, int(number)) for name, number in re.findall(r"([^\x02]*)\x02(\d+)\x03", text))

"""All that is known of one slice or one task."""

from typing import Literal

from npuscope.schema.json_values import Row
from npuscope.services.graphs import node_named
from npuscope.services.launches import call_stack, launch_of
from npuscope.services.paging import records
from npuscope.services.slices import args_of, arrows_at, enclosing, slice_records, track_of
from npuscope.services.tasks import task_pmu, task_record
from npuscope.storage.profile import Profile, require_row

MOST_ARROWS = 1000


def slice_details(profile: Profile, slice_id: int) -> Row:
    require_row(profile.tables["slices"], slice_id, "slice")
    own, *parents = slice_records(profile, [slice_id, *enclosing(profile, slice_id, [track_of(profile, slice_id)])])
    details = own | {"args": args_of(profile, slice_id), "parents": parents}
    details["incoming"], details["incoming_count"] = _arrows(profile, slice_id, "target")
    details["outgoing"], details["outgoing_count"] = _arrows(profile, slice_id, "source")
    return details


def task_details(profile: Profile, task_id: int) -> Row:
    task, tasks = task_record(profile, task_id), profile.tables["tasks"]
    launch = launch_of(profile, task_id)
    return {
        **task,
        **{name: profile.tables["slices"][name][task["slice"]].as_py() for name in ("track", "depth")},
        **{name: tasks[name][task_id].as_py() for name in ("limiting_pipe", "pipe_ratio")},
        **launch,
        "pmu": task_pmu(tasks, task_id),
        "args": args_of(profile, task["slice"]),
        "call_stack": call_stack(profile, launch["host_calls"]),
        "node": node_named(profile, task["name"]),
    }


def _arrows(profile: Profile, slice_id: int, end: Literal["source", "target"]) -> tuple[list[Row], int]:
    rows = arrows_at(profile, end, slice_id)
    flows = records(profile.tables["flows"], rows[:MOST_ARROWS])
    others = slice_records(profile, [flow["source" if end == "target" else "target"] for flow in flows])
    return [{"kind": flow["kind"], "slice": other} for flow, other in zip(flows, others, strict=True)], len(rows)

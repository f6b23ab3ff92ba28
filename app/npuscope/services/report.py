"""The import report as served, with the reasons why a view is empty."""

from collections.abc import Iterator

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from npuscope.columns.groups import group_by
from npuscope.schema import report as stored
from npuscope.schema import tables
from npuscope.schema.json_values import Row
from npuscope.schema.report import Severity
from npuscope.services.declarations import question
from npuscope.services.work import any_kernel_has, of_kind
from npuscope.storage.profile import Profile

SEVERITIES = ("error", "warning", "info")


class ReportedFile(BaseModel):
    path: str
    kind: str
    used: bool
    reason: str | None = Field(description="Why it was not used.")


class Note(BaseModel):
    code: str
    severity: Severity
    message: str
    count: int


class Report(BaseModel):
    files: list[ReportedFile]
    notes: list[Note]


@question("/report", Report, tag="profiles")
def get_report(profile: Profile) -> Row:
    """Which files were used and why others were not, what was lost, and why a view is empty."""
    report = profile.manifest.report
    notes = sorted([*report.notes.values(), *missing_views(profile)], key=lambda note: SEVERITIES.index(note.severity))
    files = sorted(report.files.values(), key=lambda file: file.path)
    return {"files": msgspec.to_builtins(files), "notes": msgspec.to_builtins(notes)}


_LEVEL_1 = "msprof --task-time=l1, or _ExperimentalConfig(profiler_level=ProfilerLevel.Level1) in torch_npu"


def missing_views(profile: Profile) -> list[stored.Note]:
    """Graphs and memory files, uploaded alone, are not expected to fill a timeline."""
    if not len(profile.tables["slices"]):
        return []
    known = {note.code for note in profile.manifest.report.notes.values()}
    notes = profile.remember("missing views", lambda: [*_about_kernels(profile), *_about_memory(profile)])
    return [note for note in notes if note.count and note.code not in known]


def _about_kernels(profile: Profile) -> Iterator[stored.Note]:
    tasks, kernels = profile.tables["tasks"], of_kind(profile, tables.COMPUTE)
    work = kernels | of_kind(profile, tables.COMMUNICATION)
    if not work.any():
        message = (
            "No kernel was recorded, so operators, steps and gaps are empty. Profile the device with msprof "
            "--task-time=on, or with ProfilerActivity.NPU among torch_npu's activities, and let the profiler stop: "
            "a run that is killed loses its device data."
        )
        yield stored.Note("no-kernels" if len(tasks) else "no-device-data", "warning", message)
        return

    def lacks(column: str) -> bool:
        return bool(kernels.any()) and not any_kernel_has(profile, column)

    if lacks("op_type") and lacks("input_shapes"):
        if all(run.level == 0 for run in profile.manifest.runs):
            code, cause = "level-0", "The capture is at level 0, which records no operator types, shapes or PMU data."
        else:
            code = "no-operator-details"
            cause = "The kernels have no types, shapes or PMU data, as at level 0 or in a trace without its CSV files."
        yield stored.Note(code, "info", f"{cause} Capture with {_LEVEL_1}, and upload the whole folder.")
    elif lacks("limiting_pipe"):
        message = (
            "No pipe utilisation was recorded, so operators have no limiting pipe. Capture with msprof --ai-core=on "
            "--aic-metrics=PipeUtilization, or aic_metrics=AiCMetrics.PipeUtilization at level 1 in torch_npu."
        )
        yield stored.Note("no-pipe-metrics", "info", message)
    if lacks("launch") and lacks("operator"):
        message = (
            "No kernel is linked to a host call. Capture with msprof --ascendcl=on --task-time=l1, or with "
            "ProfilerActivity.CPU in torch_npu, and upload the trace or database too: CSV files hold no host side."
        )
        yield stored.Note("no-host-calls", "info", message)
    if lacks("step"):
        message = (
            "No steps were marked, so each device is one step. In torch_npu, give a schedule and call prof.step()."
        )
        yield stored.Note("no-steps", "info", message)
    else:
        devices = group_by(profile.numbers("tasks", "run")[work], profile.numbers("tasks", "device_id")[work])
        steps = profile.numbers("tasks", "step")[work]
        outside = np.count_nonzero((steps < 0) & (devices.maxima(steps) >= 0)[devices.of_row])
        message = "Some kernels or collectives were launched outside every marked step. No step counts them."
        yield stored.Note("outside-steps", "info", message, int(outside))


def _about_memory(profile: Profile) -> Iterator[stored.Note]:
    if not profile.manifest.pools:
        message = (
            "No allocations were recorded, so there are no memory pools. Capture with profile_memory=True in "
            "torch_npu, or msprof --task-memory=on, and upload the whole folder."
        )
        yield stored.Note("no-memory-data", "info", message)

"""The import report as served, with the reasons why a view is empty."""

import msgspec
import numpy as np
from pydantic import BaseModel, Field

from npuscope.columns.groups import group_by
from npuscope.schema import report as stored
from npuscope.schema.json_values import Row
from npuscope.schema.report import Severity
from npuscope.schema.vocabulary import COMMUNICATION, COMPUTE
from npuscope.services.communication.reporting import note_communication
from npuscope.services.declarations import question
from npuscope.services.step_graph import note_limits_of_the_account
from npuscope.services.tasks import any_kernel_has, of_kind
from npuscope.storage.profile import Profile

SEVERITIES = ("error", "warning", "info")


class ReportedFile(BaseModel):
    path: str
    kind: str
    used: bool
    reason: str | None = Field(description="Why it was not used.")


_FILE_FIELDS = list(ReportedFile.model_fields)


class Note(BaseModel):
    code: str
    severity: Severity
    message: str
    incomplete: bool = Field(description="Events are or may be missing, so the profile is not `complete`.")
    count: int


class Report(BaseModel):
    complete: bool
    files: list[ReportedFile]
    notes: list[Note]


@question("/report", Report, tag="profiles")
def get_report(profile: Profile) -> Row:
    """Which files were used and why others were not, what was lost, and why a view is empty."""
    report = profile.manifest.report
    empty_views = profile.remember("empty views", lambda: _empty_views(profile))
    notes = [*report.notes.values(), *empty_views]
    notes.sort(key=lambda note: (not note.incomplete, SEVERITIES.index(note.severity)))
    files = [{name: getattr(file, name) for name in _FILE_FIELDS} for file in report.files.values()]
    files.sort(key=lambda file: file["path"])
    return {"complete": report.is_complete, "files": files, "notes": msgspec.to_builtins(notes)}


def _empty_views(profile: Profile) -> list[stored.Note]:
    """Why a view is empty, and which profiler switch fills it. Graphs and memory files alone fill no timeline."""
    report = stored.Report()
    note_communication(profile, report)
    if len(profile.tables["slices"]) and not all(run.summary_only for run in profile.runs):
        _note_missing_kernel_facts(profile, report)
        report.note("no-memory-data", not profile.pools and profile.manifest.report.is_complete)
    elif len(graphs := profile.tables["graphs"]) and not profile.pools:
        report.note("dynamic-graph" if True in graphs["dynamic"].to_pylist() else "no-memory-plan")
    known = {note.code for note in profile.manifest.report.notes.values()}
    return [note for note in report.notes.values() if note.code not in known]


def _note_missing_kernel_facts(profile: Profile, report: stored.Report) -> None:
    kernels = of_kind(profile, COMPUTE)
    work = kernels | of_kind(profile, COMMUNICATION)
    if not work.any():
        code = "no-kernels" if len(kernels) else "no-device-data"
        report.note(
            code, incomplete=False, cause="No device task was recorded, so operators, steps and gaps are empty."
        )
        return

    def lacks(*columns: str) -> bool:
        return bool(kernels.any()) and not any(any_kernel_has(profile, column) for column in columns)

    if lacks("op_type", "input_shapes"):
        report.note("level-0" if all(run.level == 0 for run in profile.runs) else "no-operator-details")
    else:
        report.note("no-pipe-metrics", lacks("limiting_pipe"))
    report.note("no-host-calls", lacks("launch", "operator"))
    note_limits_of_the_account(profile, report)
    report.note("no-steps", lacks("step"))
    devices = group_by(profile.numbers("tasks", "run")[work], profile.numbers("tasks", "device_id")[work])
    steps = profile.numbers("tasks", "step")[work]
    report.note("outside-steps", np.count_nonzero((steps < 0) & (devices.maxima(steps) >= 0)[devices.of_row]))

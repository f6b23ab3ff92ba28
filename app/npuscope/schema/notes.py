"""Every note that an import report can hold, by code. `docs/report.md` is generated from this file.

A message says what happened and, unless it only informs, what to do. Words in braces are filled in.
"""

_AGAIN = "Copy it again from the machine that wrote it"
_WHOLE = "Upload the whole PROF folder"
_EXPORT = "Export it again, and let the profiler finish."
_PROFILE_THE_DEVICE = (
    "Profile the device with msprof --task-time=on, or with ProfilerActivity.NPU among torch_npu's activities, and "
    "upload the whole folder. Let the profiler stop: a run that is killed loses its device data."
)
_LEVEL_1 = (
    "Capture with msprof --task-time=l1, or _ExperimentalConfig(profiler_level=ProfilerLevel.Level1) in torch_npu, "
    "and upload the whole folder."
)

ERRORS = {
    "over-limit": "Past a limit: {cause}",
    "damaged-table": "The table {table} of {file} is damaged and was left out. Copy or export the database again.",
}

LOSSES = {
    "unread-file": "{file} was not read. {reason} If it is no part of the run, remove it from the upload.",
    "more-unread-files": "More files that could hold events were not read. The report's list of files names each.",
    "rank-without-kernels": f"Rank {{rank}} has no kernels in {{run}}, though other ranks have. {_PROFILE_THE_DEVICE}",
    "zero-times": "Some device tasks of {run} have no recorded time, and are set aside. The profiler lost their start "
    "and end. Capture fewer steps, or at a lower level.",
    "unreadable-file": "Left out: {cause}",
    "damaged-archive": "{file}: {cause} What came before that point is used. Pack and send it again.",
    "write-ahead-log": "A database was copied while a program had it open, so its latest changes are in {file} "
    "and are missing here. Close that program, then upload the database again.",
    "only-in-copy": "{copy} repeats the run in {original} but has more {table}. Upload it alone to see those.",
    "aborted-run": "The capture has no end_info: the profiled run was cut short, and its last records may be missing. "
    "Capture again, and let the profiler stop before the program ends.",
    "no-device-data": f"{{cause}} {_PROFILE_THE_DEVICE}",
    "no-host-data": f"The host's task records are missing, so tasks have no operator names. {_WHOLE}.",
    "unsupported-chip": "npuscope does not decode the device tasks of the {chip}. Export the capture with msprof and "
    "upload the export to see them.",
    "truncated-file": f"{{file}} is missing or shorter than when the profiler closed it. {_AGAIN}.",
    "damaged-records": f"{{file}} is cut short or damaged. Its intact records were kept. {_AGAIN}, or capture again.",
    "lost-records": "The task log of {folder} skips in its record counter, so the device may have dropped records. "
    "Capture fewer steps, or at a lower level.",
    "untimed-row": "Some rows of the database have no start or end, or end before they start. They were left out. "
    "Export the database again.",
    "csv-ragged-row": f"Rows of {{file}} are cut short or have extra fields, and were left out. {_AGAIN}.",
    "csv-incomplete-row": f"Rows of {{file}} have no readable {{what}}, and were left out. {_AGAIN}.",
    "untimed-summary": "Some collectives in the summaries have no start or duration, and were left out. Export them "
    "again.",
    "trace-truncated": "{file} was cut off while it was written. Its complete events are kept. What came later is "
    f"missing, which with torch_npu is often the device's side. {_EXPORT}",
    "trace-trailing-data": "{file} goes on after its list of events, and the rest was not read. Upload each trace as "
    "its own file.",
    "trace-file-unreadable": f"Some files of a sliced trace could not be read, so it may have gaps. {_EXPORT}",
    "malformed-event": "{file} has events that are damaged, or lack a valid phase, time, duration or value. They were "
    "left out. Export it again.",
}
"""Warnings that events are or may be missing. These and the errors make a profile incomplete."""

WARNINGS = {
    "repeated-steps": "Step numbers repeat on one thread, as when several captures share a file, so no step is used. "
    "Export each capture to a file of its own.",
    "untimed-iterations": "Some iterations of {file} have no end or duration, so their work is in no step. Export the "
    "capture again.",
    "cut-copy": "{copy} is a copy of {original} that was cut short. It was left out. Remove it from the upload.",
    "overlong-kernel": "Some kernels outlast later kernels of their stream, which cannot be: {kernels}. Each is "
    "counted up to the next one's start. Capture again to get its true time.",
    "impossible-pmu": "Some kernels have a core time far beyond their duration: {kernels}. Their PMU values are "
    "left out of every limiting pipe and pipe ratio. Capture again to get true ones.",
    "kernel-only-in-csv": "Some kernels of the kernel CSV are missing from the run's other files. They are kept, "
    "without host calls. Check that all the files come from one export.",
    "far-off-times": "Some {rows} lie days away from the rest and are set aside. If they are another run, upload it "
    "alone.",
    "negative-duration": "Some {rows} end before they start, and are set aside. Export the profile again.",
    "bad-counter-value": "Some counter samples are not finite numbers below 2^53, and are set aside. Export them "
    "again.",
    "bad-memory-record": "Some memory records have an impossible size or node number, and are set aside. Capture "
    "again.",
    "lost-free": "Some addresses were allocated again with no free recorded. The earlier block ends at that "
    "allocation, so take the peak from the recorded totals.",
    "no-kernels": f"No kernel was recorded, so operators, steps and gaps are empty. {_PROFILE_THE_DEVICE}",
    "retried-collectives": "Some collectives failed and were run again on {ranks}. Check the links and the HCCL log of "
    "these ranks.",
    # Raw captures
    "damaged-metadata": f"{{file}} is empty or damaged, and was left out. {_AGAIN}.",
    "missing-metadata": f"{{folder}} has {{problem}} {_WHOLE}.",
    "unknown-name": "Some names are missing from {dictionary}, and are shown as numbers. Upload the whole folder.",
    "unpaired-records": "Some {records} have no partner, and were left out. The capture began or ended during them, or "
    "records were lost. If they matter, capture again.",
    "overfull-record": "Some host records claim more tensors or contexts than they have room for. The rest were left "
    "out. Capture again if you need them.",
    # Databases and CSV files
    "csv-unreadable-number": f"Rows of {{file}} have something other than a number under {{column!r}}. {_AGAIN}.",
    # Snapshots
    "replay-mismatch": "The history of device {device} in {file} does not lead to its final state, so some sizes or "
    "lifetimes are inexact. Record it without skip_actions, roundup_power2_divisions and max_split_size_mb.",
    # Traces
    "unfinished-slice": "Some slices begin and never end. Each is shown up to the last event of its lane. To see them "
    "whole, stop the profiler later.",
    "end-without-begin": "Some end events have no begin, and were left out. To see them, start the profiler earlier.",
}

INFORMATION = {
    "repeated-run": "{copy} repeats the run in {original}. {outcome}",
    "kernel-not-in-csv": "Some kernel launches are missing from the kernel CSV, so they have no types, shapes or PMU "
    "data.",
    "allocated-before-capture": "Some freed blocks were allocated before the capture began, so they have no start or "
    "owner.",
    "no-lifetimes": "The {pool} has totals but no blocks, so what holds its memory is unknown. If the run has an "
    "operator_memory.csv, upload it with the rest.",
    "uncalled-subgraph": "{file} has subgraphs that no node calls. They are neither listed nor checked.",
    "dynamic-graph": "The graph has dynamic shapes, so its memory is allocated while it runs and it has no plan. "
    "Compile it with fixed shapes, or profile it with msprof --task-memory=on.",
    "no-memory-plan": "The graph has no memory plan. Upload the .om file, or the dump of the Build stage.",
    "level-0": f"The capture is at level 0, which records no operator types, shapes or PMU data. {_LEVEL_1}",
    "no-operator-details": "The kernels have no types, shapes or PMU data, as at level 0 or in a trace without its CSV "
    f"files. {_LEVEL_1}",
    "no-pipe-metrics": "No pipe utilisation was recorded, so operators have no limiting pipe. Capture with msprof "
    "--ai-core=on --aic-metrics=PipeUtilization, or aic_metrics=AiCMetrics.PipeUtilization at level 1 in torch_npu.",
    "no-host-calls": "No kernel is linked to a host call. Capture with msprof --ascendcl=on --task-time=l1, or with "
    "ProfilerActivity.CPU in torch_npu, and upload the trace or database too: CSV files hold no host side.",
    "no-runtime-calls": "The trace has no runtime calls, as at level 0, so a step's account counts compiling and "
    f"allocating as host-dispatch. {_LEVEL_1}",
    "unknown-waits": "Some collectives have no pieces and no match on another rank, so a step's account counts their "
    f"waiting as transfer. {_LEVEL_1}",
    "no-steps": "No steps were marked, so each device is one step. In torch_npu, give a schedule and call prof.step().",
    "outside-steps": "Some kernels or collectives were launched outside every marked step. No step counts them.",
    "no-memory-data": "No allocations were recorded, so there are no memory pools. Capture with profile_memory=True in "
    "torch_npu, or msprof --task-memory=on, and upload the whole folder.",
    "missing-ranks": "{present} of {world} ranks {are} in this upload; {missing} missing.",
    "summary-only-ranks": "Only summaries were uploaded for {ranks}. They count in steps, collectives, links and "
    "stragglers. Upload a rank's whole folder to see its kernels.",
    # Raw captures
    "undecoded-records": "{records} were not decoded.",
    "untimed-calls": "Some host calls have no recorded start or end, and were left out.",
    "calls-before-capture": "Some host calls ended before the capture began. They describe tasks but are not on the "
    "timeline.",
    "tasks-before-capture": "Some device tasks ended before the capture began, and were left out.",
    "unmatched-tasks": "Some device tasks have no host record, so they are named after their kind.",
    "unmatched-pmu": "Some PMU records belong to no task in the task log, and were left out.",
    # Databases
    "unread-table": "The database table {table} is not read.",
    "unplaced-pmu": "Some PMU values have no task or no name, and were left out.",
    # Snapshots
    "unknown-action": "Some entries of a snapshot have an unknown action. They change nothing.",
    "no-history": "{file} has no history of device {device}, so its peak is not known, only its last state. Call "
    "_record_memory_history() when the program starts.",
    "older-than-history": "Some blocks are older than the snapshot's history, so they have no call stack. Call "
    "_record_memory_history() before the model is built, with a larger max_entries.",
    # Traces
    "unknown-phase": "Trace events of these phases are not read: {phases}.",
    "derived-intervals": "The trace's Overlap Analysis lanes are not shown as slices. They are not work, and steps are "
    "computed anew.",
    "repeated-pieces": "Pieces of collectives that the trace shows on both a stream and a plane are listed once.",
    "flow-without-start": "Some arrows finish but never start.",
    "flow-without-finish": "Some arrows start but never finish.",
    "flow-without-slice": "Some arrows do not run from a host slice to a slice or task. Level 0 records no CANN calls"
    " to start them.",
}

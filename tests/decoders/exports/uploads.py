"""Builds small synthetic uploads and decodes them."""

import json
import sqlite3
from contextlib import closing

from npuscope.importer.identify import find_sources
from npuscope.importer.selection import decode_source
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext
from npuscope.storage.upload_files import list_files
from tests.synthetic.csv_files import microseconds

T0 = 1_767_225_600_000_000_000
NO_ID = 0xFFFF_FFFF


def decode_all(path, keep=lambda file: True, cores=1):
    report, parts = Report(), []
    for source in find_sources(filter(keep, list_files(path)), report):
        parts.append(decode_source(source, DecodeContext(report, cores=cores)))
    return parts, report


def decode(path, keep=lambda file: True, cores=1):
    (part,), report = decode_all(path, keep, cores)
    return part, report


def rows(table, *columns, kind=None):
    return [tuple(row[name] for name in columns) for row in table.to_pylist() if kind in (None, row.get("kind"))]


def used(report):
    return {path.rpartition("/")[2] for path, entry in report.files.items() if entry.used}


def counts(report):
    return {note.code: note.count for note in report.notes.values()}


def processes(part):
    return {track.process for track in part.tracks}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def sql(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def trace(kernels=(), python=True):
    """A trace with one framework operator, and a stream of (name, start, duration) tasks."""

    def event(pid, name, start, duration, **more):
        return {
            "ph": "X",
            "pid": pid,
            "tid": 2,
            "name": name,
            "ts": microseconds(start),
            "dur": duration / 1000,
            **more,
        }

    def named(pid, what, name):
        return {"ph": "M", "pid": pid, "tid": 2, "name": what, "args": {"name": name}}

    events = [named(7, "process_name", "Python"), event(7, "aten::add", T0, 5000, cat="cpu_op")] if python else []
    if kernels:
        events += [named(7168, "process_name", "Ascend Hardware"), named(7168, "thread_name", "Stream 2")]
    for index, (name, start, duration) in enumerate(kernels):
        args = {"Task Type": "KERNEL_AIVEC", "Physic Stream Id": 2, "Task Id": index}
        events.append(event(7168, name, start, duration, args=args))
    return json.dumps(events)


def kernel_database(path, kernels, more=""):
    """An msprof database with (name, start, duration) kernels of type FromDatabase."""
    inserts = "".join(
        f"INSERT INTO STRING_IDS VALUES ({10 + index}, '{name}');"
        f"INSERT INTO TASK VALUES ({start}, {start + duration}, 0, -1, {index}, 0, {NO_ID}, 2, {index});"
        f"INSERT INTO COMPUTE_TASK_INFO VALUES ({10 + index}, {index}, 1, 2);"
        for index, (name, start, duration) in enumerate(kernels)
    )
    return sql(
        path,
        f"""
        BEGIN;
        CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
        INSERT INTO STRING_IDS VALUES (0, 'KERNEL_AIVEC'), (1, 'AI_VECTOR_CORE'), (2, 'FromDatabase');
        CREATE TABLE TASK (startNs, endNs, deviceId, connectionId, globalTaskId, taskType, contextId, streamId, taskId);
        CREATE TABLE COMPUTE_TASK_INFO (name, globalTaskId, taskType, opType);
        {inserts} {more}; COMMIT;
        """,
    )


def kernel_csv(kernels, op_summary=False):
    """(name, start, duration) kernels of type FromCsv."""
    header = "Name,Type,Accelerator Core,Start Time(us),Duration(us)"
    if op_summary:
        header = "Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)"
    lines = [
        f"{name},FromCsv,AI_CORE,{microseconds(start)}\t,{microseconds(length)}" for name, start, length in kernels
    ]
    return "\n".join([header, *lines, ""])


KERNELS = [("add", T0 + 10_001, 2003), ("mul", T0 + 12_004, 1500), ("add", T0 + 13_504, 2001)]

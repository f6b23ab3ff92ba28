"""Small synthetic traces, and readable views of what they decode to."""

import json
from typing import NamedTuple

from npuscope.decoders.trace.read import decode_trace
from npuscope.importer.normalise import normalise
from npuscope.schema.part import Part
from npuscope.schema.privacy import without_private_text
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, UploadedFile
from tests.parts import all_args

EPOCH_NS = 1_736_412_474_758_637_410
HOST, CANN, HARDWARE, COMMUNICATION, OVERLAP = 100, *(100 * 1024 + index * 32 + 3 for index in (7, 13, 15, 23))


class Decoded(NamedTuple):
    part: Part
    report: Report

    @property
    def notes(self):
        return {note.code: note.count for note in self.report.notes.values()}

    @property
    def slices(self):
        return rows(self.part.slices, "name", "start_ns", "duration_ns")

    @property
    def names(self):
        return self.part.slices["name"].to_pylist()

    def linked(self, column):
        """The name of each task's launch or operator, by the task's name."""
        names = self.names
        return {name: None if row is None else names[row] for name, row in rows(self.part.tasks, "name", column)}

    def args(self, table):
        """As they are served, with a slice's call stack put back."""
        texts = all_args(self.part)
        objects = [None if row is None else json.loads(texts[row]) for row in table["args"].to_pylist()]
        if "call_stack" in table.column_names:
            for args, stack in zip(objects, without_private_text(table)["call_stack"].to_pylist(), strict=True):
                if stack is not None:
                    assert "Call stack" not in args
                    args["Call stack"] = stack
        return objects


def rows(table, *columns):
    return list(zip(*(table[column].to_pylist() for column in columns), strict=True))


def decode_files(locations, cores=1):
    context = DecodeContext(cores=cores)
    files = [UploadedFile(location.name, location, location.stat().st_size) for location in locations]
    return Decoded(normalise(decode_trace(files, context)), context.report)


def decode(tmp_path, content, name="trace_view.json"):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return decode_files([tmp_path / name])


def micros(nanoseconds):
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


def event(phase, name, at_ns, pid=HOST, tid=1, **members):
    return {"ph": phase, "name": name, "pid": pid, "tid": tid, "ts": micros(at_ns), **members}


def complete(name, start_ns, duration_ns, pid=HOST, tid=1, **members):
    return event("X", name, start_ns, pid, tid, dur=duration_ns / 1000, **members)


def kernel(name, start_ns, duration_ns, stream=2, task=1, kind="AI_CORE", **args):
    args = {"Model Id": 2**32 - 1, "Task Type": kind, "Physic Stream Id": stream, "Task Id": task, **args}
    return complete(name, start_ns, duration_ns, HARDWARE, stream, args=args)


def flow(phase, category, identifier, at_ns, pid=HOST, tid=1):
    return event(phase, category, at_ns, pid, tid, cat=category, id=identifier, bp="e")


def named(pid, name, threads=(), label=None):
    facts = [("process_name", 0, {"name": name}), *(("thread_name", tid, {"name": text}) for tid, text in threads)]
    facts += [("process_labels", 0, {"labels": label})] if label else []
    return [{"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args} for kind, tid, args in facts]


ASCEND = [
    *named(HOST, "Python", label="CPU"),
    *named(CANN, "CANN", label="CPU"),
    *named(HARDWARE, "Ascend Hardware", [(2, "Stream 2"), (4, "Stream 4")], "NPU"),
    *named(OVERLAP, "Overlap Analysis", [(0, "Computing")], "NPU"),
]

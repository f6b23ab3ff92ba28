"""A synthetic training loop: one host thread that launches kernels on one stream."""

from contextlib import contextmanager

from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import track_with_role
from npuscope.schema.vocabulary import Role
from tests.parts import EPOCH, host_slice, table_of, task

US, MS = 1_000, 1_000_000
PYTHON, CANN, GC = range(3)
LATENCY_NS = US


class Program:
    def __init__(self, rank=0):
        self.rank, self.now, self.busy_until = rank, 0, 0
        self.tasks, self.slices, self.steps = [], [], []

    @contextmanager
    def inside(self, name, track=PYTHON, line=None):
        """Gives the slice's row."""
        row = host_slice(self.now, 0, name, track) | {"call_stack": line}
        self.slices.append(row | {"category": "cpu_op" if track == PYTHON else None})
        position = len(self.slices) - 1
        self.now += 100
        yield position
        self.now += 100
        self.slices[position]["duration_ns"] = EPOCH + self.now - row["start_ns"]

    def spend(self, name, duration, track=PYTHON):
        with self.inside(name, track):
            self.now += duration

    def launch(self, op_type="Relu", duration=500 * US, line="train.py(9): step", **fields):
        with (
            self.inside(f"aten::{op_type.lower()}", line=line) as operator,
            self.inside(f"AscendCL@aclnn{op_type}", CANN) as call,
        ):
            self.now += 2 * US
        start = max(self.now + LATENCY_NS, self.busy_until + 100)
        self.busy_until = start + duration
        facts = {
            "op_type": op_type,
            "task_type": "AI_VECTOR_CORE",
            "stream_id": 2,
            "launch": call,
            "operator": operator,
        }
        self.tasks.append(task(start, duration, op_type, **facts | fields))

    def synchronise(self):
        with self.inside("AscendCL@aclrtSynchronizeStream", CANN):
            self.now = max(self.now, self.busy_until) + US

    def run(self, body, steps=2):
        for step in range(steps):
            start = self.now
            body(self)
            self.synchronise()
            self.steps.append({"step": step, "start_ns": EPOCH + start, "end_ns": EPOCH + self.now})
        return self

    def part(self, **fields):
        roles = Role.FRAMEWORK, Role.CANN, Role.GARBAGE_COLLECTION
        rows = {"tasks": self.tasks, "slices": self.slices, "steps": self.steps}
        return Part(
            f"rank{self.rank}",
            rank=self.rank,
            tracks=[track_with_role(role, "Thread 1") for role in roles],
            **{name: table_of(getattr(tables, name.upper()), some) for name, some in rows.items()},
            **fields,
        )


def layers(program, count=20):
    for _ in range(count):
        program.launch()

"""Simulates a data-parallel torch_npu job, with faults to plant. It knows nothing of how step time is analysed.

Each rank has a forward thread, an autograd thread, a queue thread, and a stream each for computing and communication.
A duration depends only on the seed and on which operation it belongs to, so a clean and a faulty run share their noise.
"""

import itertools
import zlib
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.synthetic.event_loop import Fifo, Loop, Signal

US, MS = 1000, 1_000_000
QUEUE_PLACES, STREAM_PLACES = 4096, 1024
FORWARD, AUTOGRAD, QUEUE = 100, 101, 102
COMPUTE, COMMUNICATION = 2, 4
FORWARD_KERNELS = {"MatMul": 1.6, "TransData": 0.04, "Gelu": 0.8}
BACKWARD_KERNELS = {"GeluGrad": 0.8, "MatMul": 1.8}
BUCKETS, LINK_BYTES = 2, 8_000_000


@dataclass(frozen=True)
class Fault:
    """What is wrong. A factor of 1 or a time of 0 is no fault."""

    loader: float = 1
    collection_ns: int = 0
    compile_ns: int = 0
    allocation_ns: int = 0
    reads_each_layer: bool = False
    conversion: float = 1
    dispatch: float = 1
    everything: float = 1
    """The rank's host and kernels are this much slower."""
    link: float = 1
    """The link between ranks 0 and 1."""
    ranks: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Job:
    ranks: int = 4
    steps: int = 3
    warm_up_steps: int = 1
    layers: int = 6
    kernel_ns: int = 800 * US
    operator_ns: int = 100 * US
    launch_ns: int = 30 * US
    loader_ns: int = 300 * US
    transfer_ns: int = 400 * US
    reads_loss: bool = False
    """Each step ends with `.item()`, so the host cannot run ahead into the next."""
    last_rank_delay_ns: int = 0
    seed: int = 0
    fault: Fault = Fault()


@dataclass
class Call:
    """A slice on a host thread."""

    thread: int
    layer: str
    name: str
    start: int
    end: int = 0
    id: int | None = None


@dataclass
class Task:
    kind: str
    name: str
    stream: int
    key: tuple = ()
    duration: int = 0
    event: Signal | None = None
    operator: Call | None = None
    call: Call | None = None
    start: int = 0
    end: int = 0
    pieces: list = field(default_factory=list)
    """Of a collective: each one's peer, operation, start and end."""


class Rank:
    def __init__(self, job, number, loop, meetings):
        self.job, self.number, self.loop, self._meetings = job, number, loop, meetings
        self.fault = job.fault if job.fault.ranks is None or number in job.fault.ranks else Fault()
        self.calls, self.tasks, self.capture_start = [], [], 0
        self.queue = Fifo(loop, QUEUE_PLACES)
        self.streams = {stream: Fifo(loop, STREAM_PLACES) for stream in (COMPUTE, COMMUNICATION)}
        self._ids = itertools.count(1)
        for actor in (self._program(), self._queue_thread(), *map(self._stream, self.streams.values())):
            loop.start(actor)

    def _drawn(self, mean, *identity, spread=0.2):
        share = zlib.crc32(repr((identity, self.number, self.job.seed)).encode()) * 2654435761 % 2**32 / 2**32
        return round(mean * (1 + spread * (2 * share - 1)))

    def _host(self, mean, *identity):
        return self._drawn(mean * self.fault.dispatch * self.fault.everything, *identity)

    @contextmanager
    def _slice(self, thread, layer, name, id=None):
        self.calls.append(call := Call(thread, layer, name, self.loop.now, id=id))
        yield call
        call.end = self.loop.now

    def _program(self):
        job = self.job
        for step in range(1 - job.warm_up_steps, job.steps + 1):
            if step == 1:
                self.capture_start = self.loop.now
            with self._slice(FORWARD, "cpu_op", f"ProfilerStep#{step}"):
                yield from self._step(step)
            yield self._host(5 * US, step, "between")
        yield from self._synchronise("aclrtSynchronizeDevice", self.streams.values(), "last")

    def _step(self, step):
        job, fault = self.job, self.fault
        yield self._host(20 * US, step, "begin") + job.last_rank_delay_ns * (self.number == job.ranks - 1)
        with self._slice(FORWARD, "cpu_op", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"):
            yield self._drawn(job.loader_ns * fault.loader * fault.everything, step, "loader")
        copy = Task("copy", "MEMCPY_ASYNC", COMPUTE, duration=self._drawn(40 * US * fault.everything, step, "copy"))
        yield from self._operator(FORWARD, "aten::copy_", "aclrtMemcpyAsync", [copy], step, "copy")
        for layer in range(job.layers):
            if layer == 1:
                yield from self._stalls(step)
            yield from self._kernels(FORWARD, FORWARD_KERNELS, step, layer)
            if fault.reads_each_layer:
                yield from self._read(step, layer)
        done, reduced = Signal(self.loop), []
        self.loop.start(self._backward(step, reduced, done))
        yield done
        waits = [Task("wait", "EVENT_WAIT", COMPUTE, event=event) for event in reduced]
        yield from self._operator(FORWARD, "c10d::wait", "aclrtStreamWaitEvent", waits, step, "wait")
        with self._slice(FORWARD, "cpu_op", "Optimizer.step#SGD.step"):
            yield from self._kernels(FORWARD, {"ApplyMomentum": 0.5}, step)
        if job.reads_loss:
            yield from self._read(step, "loss")
        yield self._host(10 * US, step, "end")

    def _stalls(self, step):
        if self.fault.collection_ns:
            with self._slice(FORWARD, "GC", "GC"):
                yield self._drawn(self.fault.collection_ns, step, "collection")
        if self.fault.allocation_ns:
            with self._slice(FORWARD, "acl", "aclrtMalloc"):
                yield self._drawn(self.fault.allocation_ns, step, "allocation")

    def _backward(self, step, reduced, done):
        job = self.job
        yield self._host(30 * US, step, "to autograd")
        for layer in reversed(range(job.layers)):
            yield from self._kernels(AUTOGRAD, BACKWARD_KERNELS, step, layer)
            if layer % (job.layers // BUCKETS) == 0 and job.ranks > 1:
                ready, finished = Signal(self.loop), Signal(self.loop)
                name = f"hcom_allReduce__123_{(step + job.warm_up_steps - 1) * BUCKETS + len(reduced)}_1"
                tasks = [
                    Task("record", "EVENT_RECORD", COMPUTE, event=ready),
                    Task("wait", "EVENT_WAIT", COMMUNICATION, event=ready),
                    Task("collective", name, COMMUNICATION),
                    Task("record", "EVENT_RECORD", COMMUNICATION, event=finished),
                ]
                reduced.append(finished)
                yield from self._operator(AUTOGRAD, "c10d::allreduce_", "HcclAllReduce", tasks, step, layer)
        yield self._host(30 * US, step, "to forward")
        done.set()

    def _kernels(self, thread, sizes, *identity):
        for kind, size in sizes.items():
            size *= self.fault.everything * (self.fault.conversion if kind == "TransData" else 1)
            duration = self._drawn(self.job.kernel_ns * size, *identity, thread, kind, "kernel", spread=0.02)
            kernel = Task("kernel", f"aclnn{kind}_{kind}AiCore_{kind}", COMPUTE, duration=duration)
            yield from self._operator(thread, f"aten::{kind.lower()}", f"aclnn{kind}", [kernel], *identity, kind)

    def _operator(self, thread, name, runtime_call, tasks, *identity):
        identity = (*identity, thread, name)
        yield self._host(self.job.operator_ns * 0.4, *identity, "python")
        with self._slice(thread, "cpu_op", name) as operator:
            yield self._host(self.job.operator_ns * 0.4, *identity, "dispatch")
            with self._slice(thread, "enqueue", f"Enqueue@{runtime_call}", next(self._ids)) as enqueue:
                yield from self.queue.room()
                yield self._host(self.job.operator_ns * 0.1, *identity, "enqueue")
                for task in tasks:
                    task.operator, task.key = operator, (*identity, task.kind, task.stream)
                self.queue.put((runtime_call, enqueue.id, tasks))
            yield self._host(self.job.operator_ns * 0.1, *identity, "return")

    def _read(self, *identity):
        yield self._host(5 * US, *identity, "before read")
        with self._slice(FORWARD, "cpu_op", "aten::item"):
            yield US
            with self._slice(FORWARD, "cpu_op", "aten::_local_scalar_dense"):
                yield US
                yield from self._synchronise("aclrtSynchronizeStream", [self.streams[COMPUTE]], *identity)
                yield US
            yield US

    def _synchronise(self, name, streams, *identity):
        yield from self.queue.emptied()
        yield self._host(3 * US, *identity, "drained")
        with self._slice(FORWARD, "acl", name):
            waited = False
            for stream in streams:
                waited |= yield from stream.emptied()
            yield self._drawn((60 if waited else 4) * US, *identity, "wake")

    def _queue_thread(self):
        while True:
            slept = yield from self.queue.filled()
            name, id, tasks = self.queue.items[0]
            key = tasks[0].key if tasks else (name, id)
            yield self._host((12 if slept else 1) * US, key, "wake")
            with self._slice(QUEUE, "dequeue", f"Dequeue@{name}", id):
                yield self._host(self.job.launch_ns * 0.2, key, "prepare")
                if self.fault.compile_ns and key[1:3] == (1, "Gelu"):
                    with self._slice(QUEUE, "acl", "aclopCompileAndExecute"):
                        yield US
                        with self._slice(QUEUE, "acl", "opCompile"):
                            yield self._drawn(self.fault.compile_ns, key, "compile")
                        yield US
                for task in tasks:
                    yield from self._launch(name, task)
                    yield self._host(self.job.launch_ns * 0.1, task.key, "next")
            self.queue.finish()

    def _launch(self, name, task):
        name = {"record": "aclrtRecordEvent", "wait": "aclrtStreamWaitEvent"}.get(task.kind, name)
        with self._slice(QUEUE, "acl", name, next(self._ids)) as task.call:
            yield self._host(self.job.launch_ns * 0.6, task.key, "launch")
            yield from self.streams[task.stream].room()
            self.streams[task.stream].put(task)
            yield self._host(self.job.launch_ns * 0.1, task.key, "launched")

    def _stream(self, stream):
        while True:
            slept = yield from stream.filled()
            task = stream.items[0]
            yield self._drawn((12 if slept else 1) * US, task.key, "fetch")
            task.start = self.loop.now
            if task.kind == "collective":
                yield from self._collective(task)
            elif task.kind == "wait":
                yield task.event
                yield 400
            else:
                yield task.duration or 20
            task.end = self.loop.now
            if task.kind == "record":
                task.event.set()
            self.tasks.append(task)
            stream.finish()

    def _collective(self, task):
        """A mesh: wait for each peer, then exchange with all at once, then wait until all are done."""
        job, (arrivals, complete) = self.job, self._meetings[task.name]
        arrivals[self.number] = self.loop.now
        if len(arrivals) == job.ranks:
            complete.set()
        yield complete
        began, peers = self.loop.now + 5 * US, [peer for peer in range(job.ranks) if peer != self.number]
        end = began + round(job.transfer_ns * job.fault.link) + 8 * US
        for peer in peers:
            moved = began + round(job.transfer_ns * (job.fault.link if {peer, self.number} == {0, 1} else 1))
            task.pieces += [
                (peer, "Notify_Record", task.start, task.start + 500),
                (peer, "Notify_Wait", task.start + US, max(arrivals[peer], task.start) + 2 * US),
                (peer, "Reduce_Inline", began, moved),
                (peer, "Notify_Wait", moved + US, end),
            ]
        yield end - self.loop.now


def simulate(job):
    loop = Loop()
    meetings = defaultdict(lambda: ({}, Signal(loop)))
    ranks = [Rank(job, number, loop, meetings) for number in range(job.ranks)]
    loop.run()
    return ranks


def true_period(ranks):
    """The mean step time of these ranks: from the end of the warm-up to the end of the last step."""

    def done(rank, step):
        mark = next(call.end for call in rank.calls if call.name == f"ProfilerStep#{step}")
        return max(mark, *(task.end for task in rank.tasks if task.key[0] == step and task.kind == "kernel"))

    job = ranks[0].job
    return sum(done(rank, job.steps) - done(rank, 0) for rank in ranks) / len(ranks) / job.steps

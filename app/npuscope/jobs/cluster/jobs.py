"""Runs one job: fetches its input, runs its stage in an isolated process, stores the result and defers what follows."""

import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from npuscope.errors import NotFound, NpuscopeError, Unavailable, WorkerCrashed
from npuscope.jobs.cluster import stages
from npuscope.jobs.cluster.node import Node
from npuscope.jobs.cluster.queue import Job
from npuscope.jobs.cluster.sweeping import sweep_builds
from npuscope.jobs.isolation import Cancelled, Progress, run_isolated
from npuscope.jobs.outcomes import Outcomes
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile
from npuscope.storage.bucket import Lost, Span
from npuscope.storage.data_folder import naming_a_full_disk
from npuscope.storage.object_store import UPLOAD_GONE, upload_key, work_key

log = logging.getLogger(__name__)
Result = TypeVar("Result")

TRANSFERS_AT_ONCE = 8


class _Order(msgspec.Struct):
    """A source, with its files in the store."""

    family: Literal["run", "graph"]
    name: str
    files: list[tuple[str, str, Span]]
    """Path, kind and bytes."""
    share: float
    """Of the upload's bytes."""


def run_job(node: Node, job: Job, cancelled: threading.Event) -> None:
    """Raises only Cancelled and Unavailable, after which the same job can run again."""
    if job.stage == "plan":
        job = replace(job, build=secrets.token_hex(6))
    try:
        with naming_a_full_disk(), node.folder.scratch() as scratch:
            _Attempt(node, job, scratch, cancelled).run()
    except (Cancelled, Unavailable):
        raise
    except Lost:
        record_failure(node, job, NotFound(UPLOAD_GONE) if job.stage == "plan" else WorkerCrashed("its input was lost"))
    except NpuscopeError as error:
        record_failure(node, job, error)
    except Exception as error:
        log.exception("a job failed", extra={"profile": job.profile_id})
        record_failure(node, job, WorkerCrashed(type(error).__name__))


def record_failure(node: Node, job: Job, error: NpuscopeError) -> None:
    outcomes = Outcomes(node.catalogue, node.store, job.build or None)
    if outcomes.fail(job.profile_id, error, earlier_crashes=job.crashes):
        node.queue.defer([replace(job, build="" if job.stage == "plan" else job.build, crashes=job.crashes + 1)])
    else:
        sweep_builds(node, job.profile_id)


class _Attempt:
    def __init__(self, node: Node, job: Job, scratch: Path, cancelled: threading.Event) -> None:
        self._node, self._job, self._scratch, self._cancelled = node, job, scratch, cancelled
        self._outcomes = Outcomes(node.catalogue, node.store, job.build)
        self._bucket = replace(node.store.bucket, between_blocks=self._stop_if_cancelled)
        self._key = partial(work_key, job.profile_id, job.build)

    def run(self) -> None:
        job = self._job
        if job.stage == "plan":
            self._outcomes.start(job.profile_id)
        entry = self._node.catalogue.get(job.profile_id)
        if entry and entry.status == "running" and entry.build == job.build:
            log.info("job started", extra={"profile": job.profile_id, "stage": job.stage, "source": job.number})
            {"plan": self._plan, "decode": self._decode, "finish": self._finish}[job.stage]()

    def _plan(self) -> None:
        job, node = self._job, self._node
        spans = self._bucket.get_folder(upload_key(job.profile_id), self._scratch / stages.UPLOAD)
        plan = self._isolated(partial(stages.plan, self._scratch, node.limits))
        if not isinstance(plan, stages.Plan):
            self._succeed(plan)
            return
        # Loose files are read straight from the kept upload. Only what came out of archives is stored again.
        files = [file for source in plan.sources for file in source.files]
        if unpacked := dict.fromkeys(file.location for file in files if file.location not in spans):
            members = {str(number): location for number, location in enumerate(unpacked)}
            spans |= self._bucket.put_files(self._key("unpacked.tar"), members)
        total = sum(file.size for file in files) + 1

        def write_order(number: int) -> None:
            source = plan.sources[number]
            stored = [(file.path, file.kind, spans[file.location]) for file in source.files]
            order = _Order(source.family, source.name, stored, sum(file.size for file in source.files) / total)
            self._bucket.put_bytes(self._key(f"source-{number}.json"), msgspec.json.encode(order))

        count = len(plan.sources)
        _for_each(write_order, count)
        self._bucket.put_bytes(self._key("report.json"), msgspec.json.encode(plan.report))
        node.catalogue.expect_sources(job.profile_id, job.build, count)
        node.queue.defer([Job(job.profile_id, "decode", job.build, count, number) for number in range(count)])

    def _decode(self) -> None:
        job, node = self._job, self._node
        order = self._read(f"source-{job.number}.json", _Order)
        files, spans = [], {}
        for number, (path, kind, span) in enumerate(order.files):
            files.append(UploadedFile(path, self._scratch / str(number), span.size, kind))
            spans[files[-1].location] = span
        self._bucket.get_files(spans)
        source = Source(order.family, order.name, tuple(files))
        self._isolated(partial(stages.decode, source, order.share, self._scratch, node.limits))
        self._bucket.put_folder(self._key(f"part-{job.number}.tar"), self._scratch / stages.PART)
        left = node.catalogue.tick_off(job.profile_id, job.build, job.number)
        self._outcomes.progress(job.profile_id, stages.overall(1 - left / job.sources))
        if not left:
            node.queue.defer([Job(job.profile_id, "finish", job.build, job.sources)])

    def _finish(self) -> None:
        parts = [self._scratch / f"part-{number}" for number in range(self._job.sources)]
        _for_each(lambda number: self._bucket.get_folder(self._key(f"part-{number}.tar"), parts[number]), len(parts))
        self._succeed(self._isolated(partial(stages.finish, parts, self._read("report.json", Report), self._scratch)))

    def _succeed(self, summary: dict[str, Any]) -> None:
        self._outcomes.succeed(self._job.profile_id, self._scratch / stages.TABLES, summary)
        sweep_builds(self._node, self._job.profile_id)

    def _read(self, name: str, kind: type[Result]) -> Result:
        return msgspec.json.decode(self._bucket.get_bytes(self._key(name)), type=kind)

    def _isolated(self, stage: Callable[[Progress], Result]) -> Result:
        progress = self._outcomes.progress_recorder(self._job.profile_id)
        return run_isolated(stage, self._node.limits, progress, self._cancelled)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled


def _for_each(transfer: Callable[[int], object], count: int) -> None:
    with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as threads:
        list(threads.map(transfer, range(count)))

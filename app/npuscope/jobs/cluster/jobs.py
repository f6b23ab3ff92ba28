"""Runs one job: fetches its input, runs its stage in an isolated process, stores the result and defers what follows."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from npuscope.errors import NotFound, NpuscopeError, StoreRefused, Unavailable, WorkerCrashed
from npuscope.importer import pipeline
from npuscope.jobs.cluster.node import Node
from npuscope.jobs.cluster.queue import Job
from npuscope.jobs.cluster.sweeping import sweep_builds
from npuscope.jobs.isolation import Cancelled, Isolation
from npuscope.jobs.outcomes import BUILD_PREFIX, Outcomes, new_build
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile
from npuscope.storage.bucket import Lost, Span
from npuscope.storage.data_folder import naming_a_full_disk
from npuscope.storage.object_store import UPLOAD_GONE, upload_key, work_key
from npuscope.storage.table_files import StaleTables, read_tables
from npuscope.storage.upload_files import list_files

log = logging.getLogger(__name__)
Result = TypeVar("Result")

TRANSFERS_AT_ONCE = 8
REFUSAL_WAIT_SECONDS = 3


class _StoredSource(msgspec.Struct):
    """A source, with its files in the store."""

    name: str
    files: list[tuple[str, str, Span]]
    """The path, kind and place in the store of each file."""
    share: float
    """Its fraction of the upload's bytes."""


def run_job(node: Node, job: Job, cancelled: Callable[[], bool]) -> None:
    """Raises only Cancelled and Unavailable, after which the same job can run again."""
    if job.stage == "plan":
        job = replace(job, build=new_build())
    try:
        with naming_a_full_disk(), node.folder.scratch() as scratch:
            _Attempt(node, job, scratch, cancelled).run()
    except StoreRefused as error:
        record_failure(node, job, error)
    except (Cancelled, Unavailable):
        raise
    except (Lost, StaleTables):
        record_failure(
            node,
            job,
            NotFound(UPLOAD_GONE)
            if job.stage == "plan"
            else WorkerCrashed("its input was lost or damaged in the store"),
        )
    except NpuscopeError as error:
        record_failure(node, job, error)
    except Exception as error:
        log.exception("a job failed", extra={"profile": job.profile_id})
        record_failure(node, job, WorkerCrashed(type(error).__name__))


def record_failure(node: Node, job: Job, error: NpuscopeError) -> None:
    outcomes = Outcomes(node.catalogue, node.store, job.profile_id, job.build or None)
    if outcomes.fail(error, job.crashes):
        again = replace(job, build="" if job.stage == "plan" else job.build, crashes=job.crashes + 1)
        node.queue.defer([again], REFUSAL_WAIT_SECONDS if isinstance(error, StoreRefused) else 0)
    else:
        with suppress(Unavailable):  # the regular sweep does the same later
            sweep_builds(node, job.profile_id)


class _Attempt:
    def __init__(self, node: Node, job: Job, scratch: Path, cancelled: Callable[[], bool]) -> None:
        self._node, self._job, self._scratch, self._cancelled = node, job, scratch, cancelled
        self._outcomes = Outcomes(node.catalogue, node.store, job.profile_id, job.build)
        self._bucket = replace(node.store.bucket, between_blocks=self._stop_if_cancelled)
        self._key = partial(work_key, job.profile_id, job.build)

    def run(self) -> None:
        job = self._job
        if job.stage == "plan":
            self._outcomes.start()
        entry = self._node.catalogue.get(job.profile_id)
        if entry is None or entry.status != "running" or entry.build != job.build:
            return
        if job.build.startswith(BUILD_PREFIX):
            log.info("job started", extra={"profile": job.profile_id, "stage": job.stage, "source": job.number})
            {"plan": self._plan, "decode": self._decode, "finish": self._finish}[job.stage]()
        else:  # The build began before an upgrade, so its parts have another format. It starts again.
            self._node.queue.defer([Job(job.profile_id)])

    def _plan(self) -> None:
        job, node = self._job, self._node
        spans = self._bucket.get_folder(upload_key(job.profile_id), upload := self._scratch / "upload")
        stage = pipeline.stage("plan_stage", list_files(upload), self._scratch, node.limits)
        plan: pipeline.Plan | pipeline.Summary = self._isolated(stage)
        if not isinstance(plan, pipeline.Plan):
            self._succeed(plan)
            return
        # Loose files are read straight from the kept upload. Only what came out of archives is stored again.
        files = [file for source in plan.sources for file in source.files]
        if unpacked := dict.fromkeys(file.location for file in files if file.location not in spans):
            members = {str(number): location for number, location in enumerate(unpacked)}
            spans |= self._bucket.put_files(self._key("unpacked.tar"), members)
        shares = plan.shares()

        def store_source(number: int) -> None:
            source = plan.sources[number]
            places = [(file.path, file.kind, spans[file.location]) for file in source.files]
            stored = _StoredSource(source.name, places, shares[number])
            self._bucket.put_bytes(self._key(f"source-{number}.json"), msgspec.json.encode(stored))

        count = len(plan.sources)
        _for_each(store_source, count)
        self._bucket.put_bytes(self._key("report.json"), msgspec.json.encode(plan.report))
        node.catalogue.expect_sources(job.profile_id, job.build, count)
        node.queue.defer([Job(job.profile_id, "decode", job.build, count, number) for number in range(count)])

    def _decode(self) -> None:
        job, node = self._job, self._node
        stored = self._read(f"source-{job.number}.json", _StoredSource)
        files, spans = [], {}
        for number, (path, kind, span) in enumerate(stored.files):
            files.append(UploadedFile(path, self._scratch / str(number), span.size, kind))
            spans[files[-1].location] = span
        self._bucket.get_files(spans)
        source, part = Source(stored.name, tuple(files)), self._scratch / "part"
        stage = pipeline.stage("decode_stage", {part: source}, stored.share, node.limits)
        Isolation(node.limits, self._cancelled).run(stage, lambda _: None)
        self._bucket.put_folder(self._key(f"part-{job.number}.tar"), part)
        left = node.catalogue.mark_decoded(job.profile_id, job.build, job.number)
        self._outcomes.record(progress=round(pipeline.overall_progress(1 - left / job.sources), 3))
        if not left:
            node.queue.defer([Job(job.profile_id, "finish", job.build, job.sources)])

    def _finish(self) -> None:
        parts = [self._scratch / f"part-{number}" for number in range(self._job.sources)]

        def fetch(number: int) -> None:
            self._bucket.get_folder(self._key(f"part-{number}.tar"), parts[number])
            read_tables(parts[number], verify=True)

        _for_each(fetch, len(parts))
        report = self._read("report.json", Report)
        self._succeed(self._isolated(pipeline.stage("finish_stage", parts, report, self._scratch)))

    def _succeed(self, summary: pipeline.Summary) -> None:
        self._outcomes.succeed(self._scratch / pipeline.TABLES, summary)
        sweep_builds(self._node, self._job.profile_id)

    def _read(self, name: str, kind: type[Result]) -> Result:
        return msgspec.json.decode(self._bucket.get_bytes(self._key(name)), type=kind)

    def _isolated(self, stage: Callable[[pipeline.Progress], Result]) -> Result:
        return Isolation(self._node.limits, self._cancelled).run(stage, self._outcomes.progress)

    def _stop_if_cancelled(self) -> None:
        if self._cancelled():
            raise Cancelled


def _for_each(transfer: Callable[[int], object], count: int) -> None:
    with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as threads:
        list(threads.map(transfer, range(count)))

"""Takes jobs from the queue until it is told to stop, and waits when the database is down."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from procrastinate import App, JobContext, PsycopgConnector, RetryStrategy, jobs
from procrastinate.exceptions import ConnectorException, JobAborted
from procrastinate.manager import JobManager

from npuscope.errors import Unavailable, WorkerCrashed
from npuscope.jobs.cluster.jobs import record_failure, run_job
from npuscope.jobs.cluster.node import Node, join_cluster
from npuscope.jobs.cluster.queue import MAINTENANCE_PRIORITY, TASK, Job
from npuscope.jobs.cluster.sweeping import sweep
from npuscope.jobs.isolation import Cancelled
from npuscope.jobs.workers import prepare_to_serve
from npuscope.runtime.resources import usable_cores
from npuscope.settings import Settings

log = logging.getLogger(__name__)

RETRY_SECONDS, POLL_SECONDS, CONNECTION_WAIT_SECONDS = 2, 1, 3
SWEEP_SCHEDULE = "*/10 * * * *"
OUTAGES = (Unavailable, ConnectorException, psycopg.OperationalError)


def run_worker(settings: Settings) -> None:
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of each attempt to reconnect
    concurrency = settings.workers if "workers" in settings.model_fields_set else usable_cores()
    with join_cluster(settings) as node:
        asyncio.run(Worker(node, concurrency, settings.stall_seconds).run())


class Worker:
    def __init__(self, node: Node, concurrency: int, stall_seconds: float) -> None:
        self._node, self._concurrency, self._stall_seconds = node, concurrency, stall_seconds
        self._interrupted: list[jobs.Job] = []
        self._connected_at = 0.0

    async def run(self) -> None:
        """Until SIGTERM or SIGINT, which put the running jobs back in the queue."""
        prepare_to_serve()
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(self._concurrency + 2))
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stopping.set)
        while not stopping.is_set():
            try:
                await self._work_while_connected(stopping)
            except OUTAGES:
                log.warning("waiting for the database")
                await asyncio.sleep(POLL_SECONDS)

    async def _work_while_connected(self, stopping: asyncio.Event) -> None:
        await asyncio.to_thread(self._node.catalogue.count)
        app, broken = self._app(), asyncio.Event()
        app.job_manager = _RememberingManager(app, self._interrupted, broken)
        async with app.open_async():
            await self._requeue_interrupted(app)
            self._connected_at = time.monotonic()
            log.info("worker ready", extra={"jobs": self._concurrency})
            working = asyncio.create_task(
                app.run_worker_async(
                    concurrency=self._concurrency,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    shutdown_graceful_timeout=0,
                    fetch_job_polling_interval=POLL_SECONDS,
                    update_heartbeat_interval=self._stall_seconds / 6,
                    stalled_worker_timeout=self._stall_seconds,
                )
            )
            tasks = [working, asyncio.create_task(stopping.wait()), asyncio.create_task(broken.wait())]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            with suppress(asyncio.CancelledError):
                await working

    def _app(self) -> App:
        pool = {"min_size": 1, "max_size": 3, "timeout": CONNECTION_WAIT_SECONDS}
        app = App(connector=PsycopgConnector(conninfo=self._node.catalogue.conninfo, **pool))  # type: ignore[arg-type]
        app.task(name=TASK, pass_context=True, retry=RetryStrategy(wait=RETRY_SECONDS))(self._ingest)
        # Each tick of a schedule runs on one worker of the cluster.
        every_few_seconds = f"* * * * * */{min(max(round(self._stall_seconds / 3), 1), 30)}"
        for name, task, cron in (
            ("recover", self._recover, every_few_seconds),
            ("sweep", self._sweep, SWEEP_SCHEDULE),
        ):
            register = app.task(name=name, pass_context=True, queueing_lock=name, priority=MAINTENANCE_PRIORITY)
            app.periodic(cron=cron)(register(task))
        return app

    def _ingest(self, context: JobContext, /, **fields: Any) -> None:
        try:
            run_job(self._node, Job(**fields), context.should_abort)
        except Cancelled:
            raise JobAborted from None

    async def _recover(self, context: JobContext, timestamp: int) -> None:
        # After an outage every worker looks stalled, and the live ones need time to requeue their own jobs.
        if time.monotonic() - self._connected_at < self._stall_seconds:
            return
        manager, silence = JobManager(context.app.connector), WorkerCrashed("it was killed, or its machine was lost")
        with suppress(*OUTAGES):
            for stalled in await manager.get_stalled_jobs(seconds_since_heartbeat=self._stall_seconds):
                await manager.finish_job(stalled, jobs.Status.FAILED, delete_job=True)  # only one worker succeeds
                if stalled.task_name == TASK:
                    fields: Any = stalled.task_kwargs
                    await asyncio.to_thread(record_failure, self._node, Job(**fields), silence)
            await asyncio.to_thread(self._node.queue.resubmit_forgotten)

    def _sweep(self, context: JobContext, timestamp: int) -> None:
        with suppress(Unavailable):
            sweep(self._node)

    async def _requeue_interrupted(self, app: App) -> None:
        """Jobs that an outage interrupted go back to the queue here, and so do not count as crashes."""
        while self._interrupted:
            try:
                await JobManager(app.connector).retry_job(self._interrupted[-1])
            except ConnectorException as error:
                if not isinstance(error.__cause__, psycopg.errors.RaiseException):  # it was recovered meanwhile
                    raise
            self._interrupted.pop()


class _RememberingManager(JobManager):
    """Procrastinate gives up on a job whose end it cannot record, and would leave it running under a live worker."""

    def __init__(self, app: App, interrupted: list[jobs.Job], broken: asyncio.Event) -> None:
        super().__init__(app.connector)
        self._interrupted, self._broken = interrupted, broken

    async def finish_job(self, job: jobs.Job, status: jobs.Status, delete_job: bool) -> None:
        with self._remembering(job):
            await super().finish_job(job, status, delete_job)

    async def retry_job(self, job: jobs.Job, *args: Any, **options: Any) -> None:
        with self._remembering(job):
            await super().retry_job(job, *args, **options)

    @contextmanager
    def _remembering(self, job: jobs.Job) -> Iterator[None]:
        try:
            yield
        except ConnectorException:
            self._interrupted += [job] if job.task_name == TASK else []
            self._broken.set()

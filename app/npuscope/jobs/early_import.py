"""Starts to import an upload's first file while it arrives, in case it is a trace and the only file."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from npuscope.errors import NpuscopeError
from npuscope.importer.pipeline import Progress, Summary, stage
from npuscope.jobs.isolation import Cancelled, Isolation
from npuscope.limits import MIB, Limits
from npuscope.schema.upload import UploadedFile
from npuscope.storage.data_folder import DataFolder

LEAST_BYTES = 8 * MIB


class LocalEarlyImport:
    """The upload's job takes it over. Until then it gives way to any other job, so it needs no worker of its own."""

    def __init__(
        self, file: UploadedFile, folder: DataFolder, limits: Limits, must_give_way: Callable[[str | None], bool]
    ) -> None:
        self.profile_id: str | None = None
        cleanup = ExitStack()
        self.scratch = cleanup.enter_context(folder.scratch())
        self._end_marker = self.scratch / "arrived"
        self._is_cancelled: Callable[[], bool] = lambda: must_give_way(self.profile_id)
        self._progress: Progress = lambda fraction: None
        self._summary: Summary | None = None
        self._done, self._released = threading.Event(), threading.Event()
        self.thread = threading.Thread(target=self._import, args=(file, limits, cleanup), daemon=True)
        self.thread.start()

    def arrived(self, profile_id: str) -> None:
        self.profile_id = profile_id
        with suppress(OSError):  # The import has ended, or will soon give up waiting.
            self._end_marker.touch()

    def take_over(self, is_cancelled: Callable[[], bool], progress: Progress) -> Summary | None:
        """Waits for the tables. After any failure it gives None, and the job starts over and reports the cause."""
        self._is_cancelled, self._progress = is_cancelled, progress
        self._done.wait()
        return self._summary

    def release(self) -> None:
        self.profile_id = None
        self._released.set()

    def _import(self, file: UploadedFile, limits: Limits, cleanup: ExitStack) -> None:
        isolation = Isolation(limits, lambda: self._released.is_set() or self._is_cancelled())
        scan = stage("stream_stage", file, self.scratch, limits, self._end_marker)
        with cleanup:
            try:
                with suppress(Cancelled, NpuscopeError, OSError):
                    self._summary = isolation.run(scan, lambda fraction: self._progress(fraction))
            finally:
                self._done.set()
            if self._summary:
                self._released.wait()

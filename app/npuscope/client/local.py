"""A profile of local files. It asks the services directly, and imports them only then."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npuscope.client.profile import MOST_COMPARED, Profile, given
from npuscope.client.progress import showing_progress
from npuscope.errors import BadInput, BadRequest
from npuscope.jobs.paths import decoded_paths
from npuscope.settings import load_local_settings
from npuscope.storage.receiving import default_name

if TYPE_CHECKING:
    import pyarrow as pa


class LocalProfile(Profile):
    def __init__(self, paths: Sequence[str | PathLike[str]], *, progress: bool) -> None:
        if "" in paths:
            raise BadInput("A path is empty. Name a file or a folder.")
        settings, places = load_local_settings(), [Path(path).expanduser() for path in paths]
        self._limits, self._held = settings.max, ExitStack()
        self._release = weakref.finalize(self, self._held.close)
        with showing_progress(progress) as show:
            decoding = decoded_paths(places, settings, lambda share: show("Decoding", share))
            self.stored, files = self._held.enter_context(decoding)
        self.id, self.name = self.stored.folder.parent.name[:12], default_name([file.path for file in files])
        self.summary, self.file_bytes = self.stored.manifest.summary, sum(file.size for file in files)

    def get(self, route: str, /, **parameters: Any) -> dict[str, Any]:
        from npuscope.services import asking

        return asking.reply(self.stored, route, given(parameters), self._limits)

    def table(self, route: str, /, **filters: Any) -> pa.Table:
        from npuscope.services import asking

        return asking.table(self.stored, route, given(filters))

    def sql(self, query: str, *, limit: int | None = None) -> pa.Table:
        import pyarrow as pa

        from npuscope.sql.sandbox import run_query

        if limit is not None and limit < 1:
            raise BadRequest("The limit must be at least 1.")
        return pa.ipc.open_stream(run_query(self.stored, query, "arrow", limit, self._limits)).read_all()

    def schema(self, table: str | None = None) -> dict[str, Any]:
        from npuscope.sql.tables import describe

        return describe(self.stored, table)

    def compare(self, candidate: Profile, **options: Any) -> dict[str, Any]:
        if not isinstance(candidate, LocalProfile):
            raise BadRequest("Local files can be compared only with local files. Upload both sides, or open both.")
        from npuscope.services import asking

        return asking.comparison(self.stored, candidate.stored, {"limit": MOST_COMPARED} | given(options))

    def close(self) -> None:
        from npuscope.sql.sandbox import close_sandboxes

        close_sandboxes(self.stored)
        self._release()

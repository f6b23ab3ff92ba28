"""A server, and the profiles on it."""

from __future__ import annotations

import time
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from npuscope.client.connection import Connection, Patience
from npuscope.client.profile import MOST_COMPARED, Profile, given
from npuscope.client.progress import Show, showing_progress
from npuscope.client.sending import FileStream, send_stream
from npuscope.errors import BadInput, BadRequest, Unavailable

if TYPE_CHECKING:
    import pyarrow as pa

_SUMMARY = ("origin_ns", "duration_ns", "complete", "runs", "ranks", "devices", "counts")


class Server(Connection):
    def profiles(self, **filters: Any) -> list[dict[str, Any]]:
        """What `GET /profiles` lists, newest first. The filters are `name` and `status`."""
        page = self.call("GET", "/profiles", params=given(filters))
        entries: list[dict[str, Any]] = page["items"]
        while page["next"]:
            page = self.call("GET", "/profiles", params=given(filters) | {"cursor": page["next"]})
            entries += page["items"]
        return entries

    def profile(self, id: str, *, progress: bool = True) -> Profile:
        """Waits if it is still being decoded."""
        entry = self.call("GET", f"/profiles/{quote(id, safe='') or '-'}")
        if entry["counts"] is None:
            with showing_progress(progress) as show:
                entry = self._decoded(id, show)
        return RemoteProfile(self, entry)

    def upload(
        self, path: str | PathLike[str], *more: str | PathLike[str], name: str | None = None, progress: bool = True
    ) -> Profile:
        """Sends files or folders as one profile, and waits for it. Calling this again resumes a broken upload."""
        places = [Path(one).expanduser() for one in (path, *more)]
        if missing := [one for one, place in zip((path, *more), places, strict=True) if not (one and place.exists())]:
            raise BadInput(f"There is no file or folder {str(missing[0])!r}.")
        with showing_progress(progress) as show:
            profile_id = send_stream(self, FileStream(places), name, show)
            try:
                return RemoteProfile(self, self._decoded(profile_id, show))
            except KeyboardInterrupt as stop:
                stop.add_note(f"The upload is safe, as the profile {profile_id}, and the server goes on decoding it.")
                raise

    def _decoded(self, profile_id: str, show: Show) -> Any:
        began, patience = time.monotonic(), Patience()
        while True:
            try:
                entry = self.call("GET", f"/profiles/{profile_id}")
            except Unavailable as error:
                patience.wait(error, f"The upload is safe, as the profile {profile_id}.")
                continue
            if entry["status"] == "failed":
                raise BadInput(entry["error"])
            if entry["status"] == "ready":
                return entry
            patience = Patience()
            show("Decoding", entry["progress"])
            time.sleep(min(0.02 + (time.monotonic() - began) / 20, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RemoteProfile(Profile):
    def __init__(self, server: Server, entry: dict[str, Any]) -> None:
        self._server, self.id, self.name = server, entry["id"], entry["name"]
        self.summary = {key: entry[key] for key in _SUMMARY}

    def get(self, route: str, /, **parameters: Any) -> dict[str, Any]:
        reply: dict[str, Any] = self._server.call("GET", self._path(route), params=given(parameters))
        return reply

    def table(self, route: str, /, **filters: Any) -> pa.Table:
        import pyarrow.parquet

        content = self._server.request("GET", f"{self._path(route)}.parquet", params=given(filters)).content
        return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()

    def sql(self, query: str, *, limit: int | None = None) -> pa.Table:
        import pyarrow

        body = {"query": query.encode(errors="replace").decode(), "limit": limit}
        content = self._server.request("POST", self._path("sql.arrow"), json=body).content
        return pyarrow.ipc.open_stream(content).read_all()

    def schema(self, table: str | None = None) -> dict[str, Any]:
        return self.get("/sql/schema", table=table)

    def compare(self, candidate: Profile, **options: Any) -> dict[str, Any]:
        if not isinstance(candidate, RemoteProfile) or candidate._server.url != self._server.url:
            raise BadRequest("A server compares only its own profiles. Upload both sides to it, or open both.")
        query = {"limit": MOST_COMPARED, **given(options), "base": self.id, "candidate": candidate.id}
        reply: dict[str, Any] = self._server.call("GET", "/compare", params=query)
        return reply

    def close(self) -> None:
        """The connection belongs to the server object."""

    def _path(self, route: str) -> str:
        return f"/profiles/{self.id}/{quote(route.lstrip('/'))}"

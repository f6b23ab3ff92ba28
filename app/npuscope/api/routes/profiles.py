"""Uploading, listing, renaming and deleting."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from npuscope.api.dependencies import CurrentLibrary, ProfileId
from npuscope.api.profile_schemas import Failure, Name, Profile, Renaming
from npuscope.api.replies import BINARY, attachment
from npuscope.api.upload_body import receive_body
from npuscope.errors import Unavailable
from npuscope.services import paging
from npuscope.storage.catalogue import PENDING, Entry, Status
from npuscope.storage.kept_upload import kept_upload
from npuscope.storage.library import Library, failure
from npuscope.storage.receiving import check_upload_size

router = APIRouter(prefix="/profiles", tags=["profiles"])


FORM = {"type": "object", "properties": {"file": {"type": "array", "items": BINARY}}, "required": ["file"]}
UPLOAD_BODY = {"application/octet-stream": {"schema": BINARY}, "multipart/form-data": {"schema": FORM}}
EXTENSIONS = re.compile(r"(\.[A-Za-z0-9]{1,8}){1,2}\Z")
SORTABLE = ("created_at", "name", "status", "upload_bytes", "id")
LONGEST_PAUSE_SECONDS = 0.5


class UploadQuery(paging.Query):
    filename: paging.Text = Field("upload", description="The file name of a raw body.")
    name: Name | None = Field(None, description="The profile's name. The default is the file's or the folder's.")
    wait: bool = Field(False, description="Answer only when decoding has ended: with 201, or with the problem.")


class ProfileQuery(paging.PageQuery):
    name: Name | None = Field(None, description="Part of the name, in any letter case.")
    status: Status | None = None


@router.post(
    "",
    status_code=202,
    responses={201: {"model": Profile, "description": "With `wait`: the ready profile."}},
    openapi_extra={"requestBody": {"required": True, "content": UPLOAD_BODY}},
)
async def upload_profile(
    request: Request, response: Response, library: CurrentLibrary, query: Annotated[UploadQuery, Query()]
) -> Profile:
    """Takes `file` parts, whose names may hold relative paths, or one raw body. Archives are unpacked."""
    size = int(request.headers.get("content-length", 0))
    check_upload_size(size, library.limits)
    await run_in_threadpool(library.check_room)
    with library.receiving(size) as receiver:
        await receive_body(request, receiver, query.filename)
        entry = await run_in_threadpool(library.add, receiver, query.name)
    response.headers["Location"] = f"{request.url.path}/{entry.id}"
    if query.wait:
        entry = await _decoded(request, library, entry)
        if entry.status == "failed":
            raise failure(entry)
        response.status_code = 202 if entry.status in PENDING else 201
    return Profile.of(entry)


async def _decoded(request: Request, library: Library, entry: Entry) -> Entry:
    """Gives up early if the client has left or the server is stopping; the upload is safe either way."""
    began = time.monotonic()
    while entry.status in PENDING and not request.app.state.stopping() and not await request.is_disconnected():
        if ended := library.queue.end_of_job(entry.id):
            await run_in_threadpool(ended.wait, LONGEST_PAUSE_SECONDS)
        else:
            await asyncio.sleep(min(0.002 + (time.monotonic() - began) / 200, LONGEST_PAUSE_SECONDS))
        with suppress(Unavailable):  # an error now would have the client send an accepted upload again
            entry = await run_in_threadpool(library.get, entry.id)
    return entry


@router.get("", response_model=paging.Page[Profile])
def list_profiles(library: CurrentLibrary, query: Annotated[ProfileQuery, Query()]) -> Any:
    """Newest first."""
    query.sort_field(SORTABLE)
    statuses, name = [query.status] if query.status else [], query.name or ""
    sort = query.sort or "-created_at"
    entries = library.catalogue.entries(*statuses, name=name, sort=sort, first=query.first, limit=query.limit)
    return query.reply([dict(Profile.of(entry)) for entry in entries], library.catalogue.count(*statuses, name=name))


@router.get("/{profile_id}")
def get_profile(library: CurrentLibrary, profile_id: ProfileId) -> Profile:
    return Profile.of(library.get_first_in_line(profile_id))


@router.get("/{profile_id}/failure", response_model=Failure)
def get_failure(library: CurrentLibrary, profile_id: ProfileId) -> Any:
    """The first 100 files and notes of a failed profile's report. Without such a report, both are empty."""
    entry = library.get(profile_id)
    report = (entry.summary or {}).get("failure") if entry.status == "failed" else None
    return report or {"files": [], "notes": []}


@router.patch("/{profile_id}")
def rename_profile(library: CurrentLibrary, profile_id: ProfileId, renaming: Renaming) -> Profile:
    return Profile.of(library.rename(profile_id, renaming.name))


@router.delete("/{profile_id}", status_code=204, response_class=Response)
def delete_profile(library: CurrentLibrary, profile_id: ProfileId) -> None:
    """Removes the upload and its tables for good."""
    library.delete(profile_id)


@router.post("/{profile_id}/rebuild", status_code=202)
def rebuild_profile(library: CurrentLibrary, profile_id: ProfileId) -> Profile:
    """Decodes the kept upload again, for instance after a limit was raised. The present tables are served meanwhile."""
    return Profile.of(library.rebuild(profile_id))


@router.get(
    "/{profile_id}/upload",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/octet-stream": {"schema": BINARY}}}},
)
def download_upload(library: CurrentLibrary, profile_id: ProfileId) -> StreamingResponse:
    """The bytes that were uploaded: the file itself, or a tar archive of several."""
    name, size, blocks = kept_upload(library, profile_id)
    title = EXTENSIONS.sub("", name)
    headers = attachment(title, profile_id, name.removeprefix(title)) | {"Content-Length": str(size)}
    return StreamingResponse(blocks, 200, headers, "application/octet-stream")

"""Uploads that can be resumed."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from msgspec.structs import asdict
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from npuscope.api.profile_schemas import Name
from npuscope.api.replies import BINARY
from npuscope.api.upload_body import pump
from npuscope.storage.unfinished import Transfer, UnfinishedUploads
from npuscope.storage.upload_stream import Checkpoint

router = APIRouter(prefix="/uploads", tags=["uploads"])

LABEL = r"^[A-Za-z0-9_-]{1,64}$"
SENDER = "A random text that the client picks for each profile it wants, and repeats when it retries."
SILENCE_SECONDS = 300


async def _uploads(request: Request) -> UnfinishedUploads:
    uploads: UnfinishedUploads = request.app.state.uploads
    return uploads


Uploads = Annotated[UnfinishedUploads, Depends(_uploads)]
Key = Annotated[str, Path(pattern=LABEL, description="Chosen by the client, such as a hash of the list of files.")]


class Upload(BaseModel):
    key: str
    offset: int = Field(description="How many bytes of the stream this server holds. 0 once the profile is made.")
    crc32: int = Field(description="The CRC-32 of those bytes, as zlib computes it.")
    size: int | None = Field(description="The size of the whole stream.")
    name: str | None = Field(description="The name of the file or folder.")
    sender: str | None = Field(description="Who wrote last. Anyone else must check `crc32` against their own files.")
    profile_id: str | None = Field(description="The profile, once this sender has finished the upload.")

    @classmethod
    def of(cls, key: str, checkpoint: Checkpoint, profile_id: str | None = None) -> "Upload":
        return cls(key=key, profile_id=profile_id, **asdict(checkpoint))


class UploadList(BaseModel):
    uploads: list[Upload]


class StatusQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sender: str | None = Field(None, pattern=LABEL, description=SENDER)
    file_bytes: int | None = Field(None, ge=0, description="The files' total size. Too much is refused here already.")


class SendQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sender: str = Field(pattern=LABEL, description=SENDER)
    offset: int = Field(0, ge=0, description="Where in the stream the body starts. A new sender may start at 0.")
    crc32: int = Field(
        0, ge=0, description="Of the stream before `offset`. Both must match the server's, or it is 409."
    )
    name: Name | None = Field(None, description="The profile's name. The default is the file's or the folder's.")


@router.get("")
def list_uploads(uploads: Uploads) -> UploadList:
    """The unfinished uploads on this server."""
    return UploadList(uploads=[Upload.of(*item) for item in uploads.checkpoints().items()])


@router.get("/{key}")
def get_upload(uploads: Uploads, key: Key, query: Annotated[StatusQuery, Query()]) -> Upload:
    """Where to continue. An unknown key has the offset 0."""
    checkpoint, profile_id = uploads.status(key, query.sender)
    if query.file_bytes is not None and not profile_id:
        uploads.check_room(key, query.file_bytes)
    return Upload.of(key, checkpoint, profile_id)


@router.put("/{key}", openapi_extra={"requestBody": {"content": {"application/octet-stream": {"schema": BINARY}}}})
async def send_upload(request: Request, uploads: Uploads, key: Key, query: Annotated[SendQuery, Query()]) -> Upload:
    """Takes the stream from `offset` on, whole or in part. The request that brings its last byte makes the profile.

    The stream is one line of JSON, such as `[{"path": "a.json", "size": 12}]`, and then the bytes of each file.
    """
    checkpoint, profile_id = await run_in_threadpool(uploads.status, key, query.sender)
    if profile_id:
        return Upload.of(key, checkpoint, profile_id)
    transfer = Transfer(uploads, key, query.sender)
    try:
        await run_in_threadpool(transfer.begin, query.offset, query.crc32)
        await pump(request, transfer.write, SILENCE_SECONDS)
        return Upload.of(key, *await run_in_threadpool(transfer.finish, query.name))
    finally:
        await run_in_threadpool(transfer.close)


@router.delete("/{key}", status_code=204, response_class=Response)
def cancel_upload(uploads: Uploads, key: Key) -> None:
    """Removes what this server holds of an unfinished upload. No profile is touched."""
    uploads.remove(key)

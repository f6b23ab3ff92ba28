"""Replies that FastAPI does not build from a model: JSON made from numpy arrays, and downloads."""

import re
from typing import Any
from urllib.parse import quote

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

from npuscope.services.paging import Selection
from npuscope.services.table_export import Format, stream_table

MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
LONGEST_NAME_BYTES = 200  # File systems take 255, and a browser adds to the name while it downloads.
BINARY = {"type": "string", "format": "binary"}
# A generated client uses the first media type that it knows. If that were CSV, it would decode Parquet as text.
_FILE_TYPES = {media_type: {"schema": BINARY} for media_type in ("application/octet-stream", *MEDIA_TYPES.values())}
TABLE_FILE: dict[str, Any] = {
    "tags": ["downloads"],
    "response_class": StreamingResponse,
    "responses": {200: {"description": "Every row that passes the filters.", "content": _FILE_TYPES}},
}
"""The options of a route that returns `table_file`."""


class ColumnsResponse(Response):
    """FastAPI does not validate these against their `response_model`. The tests' client does."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def table_file(selection: Selection, sort: str | None, format: Format, headers: dict[str, str]) -> StreamingResponse:
    return StreamingResponse(stream_table(selection, sort, format), media_type=MEDIA_TYPES[format], headers=headers)


def attachment(title: str, profile_id: str, ending: str) -> dict[str, str]:
    """The header that names a download. Characters that could end the header or name another folder are replaced.

    The id stands in for a title that is too long for a file name and, in the name that curl reads, is not ASCII.
    """
    name, fallback = re.sub(r"[\x00-\x1f\x7f/\\]", "_", title + ending), profile_id + ending
    if len(name.encode()) > LONGEST_NAME_BYTES:
        name = fallback
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name if name.isascii() else fallback)
    return {"Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"}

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


def table_file(selection: Selection, sort: str | None, name: str, format: Format) -> StreamingResponse:
    chunks = stream_table(selection, sort, format)
    return StreamingResponse(chunks, media_type=MEDIA_TYPES[format], headers=attachment(f"{name}.{format}"))


def attachment(name: str) -> dict[str, str]:
    """The header that names a download. Characters that could end the header or name another folder are replaced."""
    name = re.sub(r"[\x00-\x1f\x7f/\\]", "_", name)
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    return {"Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"}

"""SQL over one profile."""

from typing import Annotated, Any

import anyio.from_thread
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from npuscope.api.dependencies import CurrentLibrary, ProfileId
from npuscope.api.replies import BINARY, MEDIA_TYPES, attachment
from npuscope.errors import BadRequest, Unavailable
from npuscope.services import paging
from npuscope.sql.messages import FileFormat, Format
from npuscope.sql.sandbox import run_query
from npuscope.sql.tables import SqlSchema, describe
from npuscope.storage.library import Library

router = APIRouter(prefix="/profiles/{profile_id}")

_MEDIA_TYPES = MEDIA_TYPES | {"arrow": "application/vnd.apache.arrow.stream"}
_FILES = {media_type: {"schema": BINARY} for media_type in ("application/octet-stream", *_MEDIA_TYPES.values())}


class SqlDownload(paging.Query):
    query: str = Field(description="One statement that only reads, in DuckDB's SQL.", examples=["FROM operators"])
    limit: paging.Integer | None = Field(None, ge=1, description="Gives only the first rows.")


class SqlQuery(SqlDownload):
    limit: int = Field(paging.LARGEST_PAGE, ge=1, le=100_000, description="The most rows in the reply.")


class SqlResult(BaseModel):
    columns: list[str]
    rows: list[list[Any]] = Field(description="A number that JSON clients would round or refuse is given as text.")
    truncated: bool = Field(description="True if more rows follow than `limit`, or 16 MiB of values, allow.")


class SchemaQuery(paging.Query):
    table: paging.Text | None = Field(None, description="Gives only this table, always with its columns.")


@router.post("/sql", response_model=SqlResult, tags=["sql"])
def run_sql(request: Request, library: CurrentLibrary, profile_id: ProfileId, body: SqlQuery) -> Response:
    """Runs a query in a sandbox that holds only this profile. A mistake gets 400, with DuckDB's message."""
    return Response(_run(request, library, profile_id, body, "json"), media_type="application/json")


@router.post(
    "/sql.{format}",
    tags=["sql"],
    response_class=Response,
    responses={200: {"description": "Every row. A result past the limits is refused, never cut.", "content": _FILES}},
)
def download_sql(
    request: Request, library: CurrentLibrary, profile_id: ProfileId, format: FileFormat, body: SqlDownload
) -> Response:
    """A query's whole result, as one file."""
    headers = attachment(library.get(profile_id).name, profile_id, f"-query.{format}")
    return Response(_run(request, library, profile_id, body, format), 200, headers, _MEDIA_TYPES[format])


@router.get("/sql/schema", response_model=SqlSchema, tags=["sql"])
def get_sql_schema(library: CurrentLibrary, profile_id: ProfileId, query: Annotated[SchemaQuery, Query()]) -> Any:
    """The tables that a query can name, and example queries."""
    return describe(library.open(profile_id), query.table)


def _run(request: Request, library: Library, profile_id: str, body: SqlDownload, format: Format) -> bytes:
    def check() -> None:
        if request.app.state.stopping():
            raise Unavailable("The server is stopping. Send the query again.")
        if anyio.from_thread.run(request.is_disconnected):
            raise BadRequest("The query was stopped, because its client left.")

    return run_query(library.open(profile_id), body.query, format, body.limit, library.limits, check)

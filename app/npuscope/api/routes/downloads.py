"""Tables as files, and windows as traces."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeVar, cast

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field, create_model

from npuscope.api.attachments import attachment
from npuscope.api.dependencies import CurrentLibrary, ProfileId
from npuscope.schema.json_values import Row
from npuscope.services import (
    collectives,
    compare,
    findings,
    gaps,
    graphs,
    memory,
    operators,
    ranges,
    selections,
    steps,
    tasks,
    timeline,
)
from npuscope.services.paging import PageQuery, Selection, Text
from npuscope.services.paging import Query as Filter
from npuscope.services.selections import Listing
from npuscope.services.slices import WindowFilter
from npuscope.services.table_export import Format, stream_table
from npuscope.services.trace_export import stream_trace
from npuscope.storage.profile import Profile

Wanted = TypeVar("Wanted", bound=Filter)

MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
PROFILE = "/profiles/{profile_id}"

_FILE = {"schema": {"type": "string", "format": "binary"}}
# A generated client goes by the first type that it knows, and would decode Parquet as text if that were CSV.
_FILES = dict.fromkeys(["application/octet-stream", *MEDIA_TYPES.values()], _FILE)
_TABLE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"description": "Every row that passes.", "content": _FILES}},
}

router = APIRouter(tags=["downloads"])


def _unpaged(filters: type[Filter]) -> Any:
    """A list's filters and `sort`, as the annotation of a route's parameter."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for name, field in (filters.model_fields | PageQuery.model_fields).items()
        if name not in ("limit", "cursor")
    }
    return Annotated[create_model(f"{filters.__name__}Download", __base__=Filter, **fields), Query()]


def _file(selection: Selection, sort: str | None, name: str, format: Format) -> StreamingResponse:
    pieces = stream_table(selection, sort, format)
    return StreamingResponse(pieces, media_type=MEDIA_TYPES[format], headers=attachment(f"{name}.{format}"))


def _add_table(path: str, filters: type[Wanted], select: Callable[[Profile, Wanted], Selection]) -> None:
    def download(library: CurrentLibrary, profile_id: ProfileId, format: Format, query: Any) -> StreamingResponse:
        selection = select(library.open(profile_id), cast(Wanted, filters.model_construct(**dict(query))))
        return _file(selection, query.sort, f"{library.get(profile_id).name}-{path}", format)

    download.__annotations__["query"] = _unpaged(filters)
    description = f"All the {path} rows that pass the filters, as one file."
    router.get(f"{PROFILE}/{path}.{{format}}", name=f"download_{path}", description=description, **_TABLE)(download)


def _add_list(path: str, filters: type[Listing], list_page: Callable[[Profile, Listing], Row]) -> None:
    _add_table(path, filters, lambda profile, query: selections.select_list(partial(list_page, profile), query))


_add_table("tasks", tasks.TaskFilter, selections.select_tasks)
_add_table("slices", selections.SliceFilter, selections.select_slices)
_add_table("counters", WindowFilter, selections.select_counters)
_add_table("range", WindowFilter, ranges.select_range)
_add_table("operators", operators.OperatorFilter, operators.select_operators)
_add_table("steps", steps.StepFilter, steps.select_steps)
_add_table("collectives", collectives.CollectiveFilter, collectives.select_collectives)
_add_table("gaps", gaps.GapFilter, gaps.select_gaps)
_add_list("tracks", timeline.TrackQuery, timeline.list_tracks)
_add_list("memory", PageQuery, memory.list_pools)
_add_list("graphs", PageQuery, graphs.list_graphs)
_add_list("checks", findings.CheckQuery, findings.list_checks)
_add_list("findings", findings.FindingQuery, findings.list_findings)


class _Sorted(Filter):
    sort: Text | None = Field(None, description="A column's name, after a `-` for descending order.")


class LifetimeDownload(memory.LifetimeFilter, _Sorted):
    pass


class CompareDownload(compare.CompareFilter, _Sorted):
    pass


@router.get(PROFILE + "/memory/{pool}/lifetimes.{format}", **_TABLE)
def download_lifetimes(
    library: CurrentLibrary,
    profile_id: ProfileId,
    pool: int,
    format: Format,
    query: Annotated[LifetimeDownload, Query()],
) -> StreamingResponse:
    selection = selections.select_lifetimes(library.open(profile_id), pool, query)
    return _file(selection, query.sort, f"{library.get(profile_id).name}-lifetimes-{pool}", format)


@router.get(PROFILE + "/memory/{pool}/curve.{format}", **_TABLE)
def download_curve(library: CurrentLibrary, profile_id: ProfileId, pool: int, format: Format) -> StreamingResponse:
    """Every change of the pool's totals."""
    selection = selections.select_totals(library.open(profile_id), pool)
    return _file(selection, None, f"{library.get(profile_id).name}-curve-{pool}", format)


@router.get(PROFILE + "/graphs/{graph}/nodes.{format}", **_TABLE)
def download_nodes(library: CurrentLibrary, profile_id: ProfileId, graph: int, format: Format) -> StreamingResponse:
    """The graph's nodes, without their tensors."""
    selection = selections.select_nodes(library.open(profile_id), graph)
    return _file(selection, None, f"{library.get(profile_id).name}-nodes-{graph}", format)


@router.get("/compare.{format}", **_TABLE)
def download_comparison(
    library: CurrentLibrary, format: Format, query: Annotated[CompareDownload, Query()]
) -> StreamingResponse:
    """The change per operator."""
    comparison = compare.compare(library.open(query.base), library.open(query.candidate), query)
    name = f"{library.get(query.base).name}-vs-{library.get(query.candidate).name}"
    return _file(comparison.operators, query.sort, name, format)


@router.get(
    PROFILE + "/trace.json",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/json": {"schema": {"type": "object"}}}}},
)
def download_trace(
    library: CurrentLibrary, profile_id: ProfileId, query: Annotated[WindowFilter, Query()]
) -> StreamingResponse:
    """A window of some tracks as a Chrome trace, with arrows and counters. Times count from the profile's origin."""
    pieces = stream_trace(library.open(profile_id), query)
    headers = attachment(f"{library.get(profile_id).name}-trace.json")
    return StreamingResponse(pieces, media_type="application/json", headers=headers)

"""Makes the routes under a profile from the declarations in `npuscope.services`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from npuscope.api.dependencies import CurrentLibrary, ProfileId
from npuscope.api.replies import TABLE_FILE, ColumnsResponse, attachment, table_file
from npuscope.services.alignment import as_asked
from npuscope.services.declarations import Listing, Question, declared_questions
from npuscope.services.slices import WindowFilter
from npuscope.services.table_export import Format
from npuscope.services.trace_export import stream_trace
from npuscope.storage.library import Library

_PROFILE = {"library": CurrentLibrary, "profile_id": ProfileId}
"""Generated clients take parameters in the order of the API document, so keep these where they are in each route."""


def question_router() -> APIRouter:
    router = APIRouter(prefix="/profiles/{profile_id}")
    questions = sorted(declared_questions(), key=lambda question: question.path)
    for question in questions:
        if question.reply:
            _add_route(router, question)
    for question in questions:
        if isinstance(question, Listing):
            _add_download(router, question)
    trace = {"content": {"application/json": {"schema": {"type": "object"}}}}
    router.get("/trace.json", tags=["downloads"], responses={200: trace})(download_trace)
    return router


def _add_route(router: APIRouter, question: Question[..., Any]) -> None:
    parameters = question.parameters()

    def endpoint(library: Library, profile_id: str, **arguments: Any) -> Any:
        limits = {"limits": library.limits} if "limits" in parameters else {}
        reply = question.answer(library.open(profile_id), **arguments, **limits)
        return ColumnsResponse(reply) if question.has_arrays else reply

    name, description = question.function.__name__, inspect.getdoc(question.function)
    route = router.get(
        question.path, name=name, description=description, tags=[question.tag], response_model=question.reply
    )
    route(_taking(parameters | _PROFILE, endpoint))


def _add_download(router: APIRouter, listing: Listing[...]) -> None:
    table = listing.path.rpartition("/")[2]

    def endpoint(library: Library, profile_id: str, format: Format, query: Any, **ids: int) -> StreamingResponse:
        selection = listing.download(library.open(profile_id), query=query, **ids)
        ending = "-".join(["", table, *map(str, ids.values())]) + f".{format}"
        return table_file(selection, query.sort, format, attachment(library.get(profile_id).name, profile_id, ending))

    ids, query = dict.fromkeys(listing.ids, int), listing.download_query
    description = f"Every row of `{listing.path}`, as one file." if listing.reply else inspect.getdoc(listing.function)
    route = router.get(listing.path + ".{format}", name=f"download_{table}", description=description, **TABLE_FILE)
    route(_taking({**_PROFILE, **ids, "format": Format, "query": query}, endpoint))


def _taking(parameters: dict[str, Any], endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the endpoint these parameters, because FastAPI reads a route's parameters from its signature."""
    kinds = {name: kind for name, kind in parameters.items() if name not in ("profile", "limits")}
    if model := kinds.get("query"):
        kinds["query"] = Annotated[model, Query()]
    named = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in kinds.items()]
    endpoint.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    return endpoint


def download_trace(
    library: CurrentLibrary, profile_id: ProfileId, query: Annotated[WindowFilter, Query()]
) -> StreamingResponse:
    """A window of some tracks as a Chrome trace, with arrows and counters. Times count from the profile's origin."""
    chunks = stream_trace(as_asked(library.open(profile_id), query), query)
    headers = attachment(library.get(profile_id).name, profile_id, "-trace.json")
    return StreamingResponse(chunks, media_type="application/json", headers=headers)

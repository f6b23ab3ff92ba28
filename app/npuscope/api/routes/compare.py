"""The comparison of two profiles."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from npuscope.api.dependencies import CurrentLibrary
from npuscope.api.replies import TABLE_FILE, attachment, table_file
from npuscope.services.compare import CompareOptions, Comparison, compare
from npuscope.services.paging import PageQuery, Sort, Text
from npuscope.services.table_export import Format

router = APIRouter()


class _Sides(CompareOptions):
    base: Text = Field(description="A profile's id.")
    candidate: Text = Field(description="A profile's id.")


class CompareQuery(_Sides, PageQuery):
    pass


class CompareDownload(_Sides):
    sort: Sort = None


@router.get("/compare", response_model=Comparison, tags=["analysis"])
def compare_profiles(library: CurrentLibrary, query: Annotated[CompareQuery, Query()]) -> Any:
    """The change per operator, step and memory peak. Two profiles with no kernels compare by memory alone."""
    return compare(library.open(query.base), library.open(query.candidate), query).page(query)


@router.get("/compare.{format}", **TABLE_FILE)
def download_comparison(
    library: CurrentLibrary, format: Format, query: Annotated[CompareDownload, Query()]
) -> StreamingResponse:
    """The change per operator."""
    comparison = compare(library.open(query.base), library.open(query.candidate), query)
    name = f"{library.get(query.base).name}-vs-{library.get(query.candidate).name}"
    headers = attachment(name, f"{query.base}-vs-{query.candidate}", f".{format}")
    return table_file(comparison.operators, query.sort, format, headers)

"""Two profiles side by side."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from npuscope.api.dependencies import CurrentLibrary
from npuscope.api.schemas.compare import Comparison
from npuscope.services import compare

router = APIRouter(tags=["analysis"])


@router.get("/compare", response_model=Comparison)
def compare_profiles(library: CurrentLibrary, query: Annotated[compare.CompareQuery, Query()]) -> Any:
    """The change per operator, step and memory peak. A profile with no kernels is refused."""
    return compare.compare(library.open(query.base), library.open(query.candidate), query).page(query)

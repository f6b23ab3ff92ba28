"""Two profiles side by side."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from app.api.dependencies import CurrentLibrary
from app.api.schemas.compare import Comparison
from app.services.analysis import compare

router = APIRouter(tags=["analysis"])


@router.get("/compare", response_model=Comparison)
def compare_profiles(library: CurrentLibrary, query: Annotated[compare.CompareQuery, Query()]) -> Any:
    """The change per operator, step and memory peak. A profile with no kernels is refused."""
    return compare.compare(library.open(query.base), library.open(query.candidate), query).page(query)

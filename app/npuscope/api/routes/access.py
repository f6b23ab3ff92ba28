"""What the caller may do."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

router = APIRouter(tags=["operations"])


class Access(BaseModel):
    can_write: bool = Field(description="Whether it may upload, rename, rebuild and delete, and download an upload.")


@router.get("/access")
async def get_access(request: Request) -> Access:
    """What this caller may do besides reading. A wrong token gets 401."""
    return Access(can_write=request.app.state.rules.refusal("POST", "/api/v1/profiles", request.headers) is None)

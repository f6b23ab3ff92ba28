"""What a supervisor and a monitor ask for."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from npuscope.api.dependencies import CurrentLibrary
from npuscope.errors import Unavailable

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: str
    version: str


@router.get("/healthz")
async def get_health(request: Request) -> Health:
    """Answers as soon as the server is up."""
    return Health(status="ok", version=request.app.version)


@router.get("/readyz")
def get_readiness(request: Request, library: CurrentLibrary) -> Health:
    """503 unless the server can take an upload now."""
    if request.app.state.stopping():
        raise Unavailable("The server is stopping.")
    library.check_ready()
    return Health(status="ready", version=request.app.version)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> PlainTextResponse:
    """Prometheus metrics."""
    return PlainTextResponse(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)

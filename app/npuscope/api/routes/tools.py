"""Tools that need no upload and store nothing."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from npuscope.api.replies import BINARY
from npuscope.services import tools

router = APIRouter(tags=["tools"])

_OP_BODY = {"application/octet-stream": {"schema": BINARY}}


@router.post(
    "/ops/decode",
    response_model=tools.DecodedOp,
    openapi_extra={"requestBody": {"required": True, "content": _OP_BODY}},
)
async def decode_op(request: Request) -> Any:
    """Describes one serialized `OpDef`, of up to 4 MiB, and runs the checks that need no graph."""
    return await run_in_threadpool(tools.decode_op, await request.body())


@router.post("/tensors/describe", response_model=tools.DescribedTensor)
def describe_tensor(tensor: tools.RuntimeTensor) -> Any:
    """The graph description and byte sizes of a runtime tensor."""
    return tools.describe_runtime_tensor(tensor)

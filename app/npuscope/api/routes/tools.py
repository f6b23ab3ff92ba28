"""Tools that need no upload and store nothing."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from npuscope.api.schemas.tools import DecodedOp, DescribedTensor
from npuscope.services import tools as ops

router = APIRouter(tags=["tools"])

_OP_BODY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post(
    "/ops/decode", response_model=DecodedOp, openapi_extra={"requestBody": {"required": True, "content": _OP_BODY}}
)
async def decode_op(request: Request) -> Any:
    """Describes one serialized `OpDef`, of up to 4 MiB, and runs the checks that need no graph."""
    return await run_in_threadpool(ops.decode_op, await request.body())


@router.post("/tensors/describe", response_model=DescribedTensor)
def describe_tensor(tensor: ops.RuntimeTensor) -> Any:
    """The graph description and byte sizes of a runtime tensor."""
    return ops.describe_runtime_tensor(tensor)

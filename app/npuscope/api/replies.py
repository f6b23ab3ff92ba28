"""Replies that go from numpy to JSON without an object per value."""

from typing import Any

import orjson
from fastapi import Response


class ColumnsResponse(Response):
    """FastAPI does not hold these to their `response_model`; the tests' client does."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)

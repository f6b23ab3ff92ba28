"""The dependencies that FastAPI supplies to routes."""

from collections import Counter
from typing import Annotated

from fastapi import Depends, Path, Request

from npuscope.errors import BadRequest
from npuscope.storage.library import Library

REPEATABLE = {"track"}


async def _library(request: Request) -> Library:
    library: Library = request.app.state.library
    return library


CurrentLibrary = Annotated[Library, Depends(_library)]
ProfileId = Annotated[str, Path(description="The `id` that the upload was given.")]


async def refuse_repeats(request: Request) -> None:
    """FastAPI would silently use only the last value of a repeated parameter."""
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1 and name not in REPEATABLE:
            raise BadRequest(
                f"The query gives {name[:100]!r} {count} times. It takes one value, so send a request for each."
            )

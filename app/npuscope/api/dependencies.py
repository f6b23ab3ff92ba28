"""The dependencies that FastAPI supplies to routes."""

from collections import Counter
from typing import Annotated

from fastapi import Depends, Path, Request

from npuscope.errors import BadRequest
from npuscope.limits import Limits
from npuscope.storage.library import Library
from npuscope.storage.profile import Profile

REPEATABLE = {"track"}


async def _library(request: Request) -> Library:
    library: Library = request.app.state.library
    return library


async def _limits(request: Request) -> Limits:
    return (await _library(request)).limits


CurrentLibrary = Annotated[Library, Depends(_library)]
CurrentLimits = Annotated[Limits, Depends(_limits)]
ProfileId = Annotated[str, Path(description="The `id` that the upload was given.")]


def _profile(request: Request, profile_id: ProfileId) -> Profile:
    library: Library = request.app.state.library
    return library.open(profile_id)


OpenProfile = Annotated[Profile, Depends(_profile)]


async def refuse_repeats(request: Request) -> None:
    """FastAPI would silently use only the last value of a repeated parameter."""
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1 and name not in REPEATABLE:
            raise BadRequest(
                f"The query gives {name[:100]!r} {count} times. It takes one value, so ask for each apart."
            )

"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request

from app.services.library import Library
from app.services.profile import Profile


async def _library(request: Request) -> Library:
    library: Library = request.app.state.library
    return library


CurrentLibrary = Annotated[Library, Depends(_library)]
ProfileId = Annotated[str, Path(description="The `id` that the upload was given.")]


def _profile(request: Request, profile_id: ProfileId) -> Profile:
    library: Library = request.app.state.library
    return library.open(profile_id)


OpenProfile = Annotated[Profile, Depends(_profile)]


def profile_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/profiles/{profile_id}", tags=[tag])

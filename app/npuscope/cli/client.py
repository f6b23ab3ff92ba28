"""Opens what a command's PATH_OR_ID names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import lexists

import npuscope
from npuscope.errors import BadInput


def is_profile_id(path_or_id: str) -> bool:
    """A path wins over an id of the same spelling. Anything that is neither is refused."""
    if lexists(path_or_id):
        return False
    if not re.fullmatch("[0-9a-f]{12}|demo", path_or_id):
        raise BadInput(f"{path_or_id!r} is neither a file, a folder nor a profile id.")
    return True


@contextmanager
def opened(path_or_id: str, url: str, token: str | None) -> Iterator["npuscope.Profile"]:
    if is_profile_id(path_or_id):
        with npuscope.connect(url, token) as server:
            yield server.profile(path_or_id)
    else:
        with npuscope.open(path_or_id) as profile:
            yield profile

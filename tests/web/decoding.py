"""Holds the page in the state of waiting for a profile, which a small upload leaves at once."""

import re

STATUS = re.compile(r"/api/v1/profiles/\w+$")


def still_decoding(route):
    if route.request.method != "GET":
        return route.fallback()
    profile = {"id": route.request.url.rpartition("/")[2], "name": "waiting", "status": "running", "progress": 0.5}
    return route.fulfill(json=profile)

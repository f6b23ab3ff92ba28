"""Speaks the protocol of resumable uploads."""

import json
import zlib

from tests.client import API
from tests.samples import trace_bytes


def stream_of(files):
    listed = [{"path": path, "size": len(content)} for path, content in files]
    return json.dumps(listed).encode() + b"\n" + b"".join(content for _, content in files)


STREAM = stream_of([("a.json", trace_bytes())])


def put(client, key, stream=STREAM, start=0, end=None, **query):
    query = {"sender": "me", "offset": start, "crc32": zlib.crc32(stream[:start])} | query
    return client.put(f"{API}/uploads/{key}", params=query, content=stream[start:end])


def status(client, key, **query):
    return client.get(f"{API}/uploads/{key}", params=query).json()

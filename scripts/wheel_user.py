"""What scripts/check-wheel runs with the installed package. Like a user's script, it has no main guard."""

import asyncio
import sys
from importlib.resources import files
from pathlib import Path

from mcp import Client, StdioServerParameters

import npuscope

URL, QUERY = sys.argv[1], "SELECT name, duration_ns FROM slices"

assert Path(npuscope.__file__).is_relative_to(sys.prefix)
assert all((files("npuscope") / name).is_file() for name in ("py.typed", "client/lists.pyi"))

with npuscope.open("trace.json") as local, npuscope.connect(URL) as server:
    remote = server.upload("trace.json")
    assert local.slices() == remote.slices()
    assert local.sql(QUERY).to_pylist() == remote.sql(QUERY).to_pylist() == [{"name": "work", "duration_ns": 5000}]


async def ask_as_an_agent() -> None:
    command = str(Path(sys.prefix, "bin/npuscope"))
    cache = {"NPUSCOPE_CACHE_DIR": str(Path("cache").absolute())}
    async with Client(StdioServerParameters(command=command, args=["mcp", "--url", URL], env=cache)) as agent:
        for profile in ("trace.json", remote.id):
            reply = await agent.call_tool("query", {"profile": profile, "sql": QUERY})
            assert '["work",5000]' in str(reply.content), reply


asyncio.run(ask_as_an_agent())

"""`npuscope mcp`, through the SDK's own client."""

import json
import os
import sys
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from npuscope.cli.agent_tools import LONGEST_REPLY
from tests.python.conftest import TOKEN
from tests.samples import trace_bytes


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def ask(self, tool, fails=False, **arguments):
        reply = self._portal.call(self._client.call_tool, tool, arguments)
        (content,) = reply.content
        assert reply.is_error == fails, content.text
        assert len(content.text) < LONGEST_REPLY + 100
        return content.text


@pytest.fixture(scope="module")
def agent(live, tmp_path_factory):
    arguments = ["-m", "npuscope", "mcp", "--url", live.url]
    variables = {"NPUSCOPE_TOKEN": TOKEN, "HOME": str(tmp_path_factory.getbasetemp())}
    variables["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")  # the compiled loops
    command = StdioServerParameters(command=sys.executable, args=arguments, env=os.environ | variables)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(command)) as client:
        yield Agent(portal, client)


@pytest.fixture(params=["path", "id"])
def demo(request, demo_files, remote):
    return str(demo_files) if request.param == "path" else remote.id


def test_every_tool_only_reads(agent):
    tools = {tool.name: tool for tool in agent.tools()}
    assert tools.keys() == {"open", "diagnose", "operators", "schema", "query", "compare", "check", "profiles"}
    assert all(tool.annotations.read_only_hint and tool.description for tool in tools.values())
    assert tools["query"].input_schema["required"] == ["profile", "sql"]


def test_the_tools_say_what_the_api_says(agent, demo, local):
    assert f"{local.summary['counts']['tasks']:,} tasks" in agent.ask("open", profile=demo)
    assert local.get("/advice")["items"][0]["code"] in agent.ask("diagnose", profile=demo)
    count, names, first, _ = agent.ask("operators", profile=demo, rank=1, limit=2).split("\n")
    operators = local.operators(rank=1).to_pylist()
    assert count == f"2 of {len(operators)} groups."
    assert dict(zip(json.loads(names), json.loads(first), strict=True)).items() <= operators[0].items()
    assert agent.ask("query", profile=demo, sql="SELECT count(*) AS n FROM runs") == 'Rows: 1.\n["n"]\n[2]'
    assert "duration_ns BIGINT" in agent.ask("schema", profile=demo, table="gaps")
    assert "Ask for less" not in agent.ask("schema", profile=demo)
    assert agent.ask("compare", base=demo, candidate=demo, fail_over=5).endswith("No regression past 5%.")
    assert "error[overlap]" in agent.ask("check", model=demo)


def test_a_path_may_start_at_the_home_folder(agent, demo_files, tmp_path_factory):
    path = f"~/{demo_files.relative_to(tmp_path_factory.getbasetemp())}"
    assert "is ready" in agent.ask("open", profile=path)
    assert "error[overlap]" in agent.ask("check", model=path)


def test_the_servers_profiles_are_listed(agent, remote):
    assert remote.id in agent.ask("profiles", name=remote.name)


def test_a_long_reply_says_what_was_left_out(agent, remote):
    assert agent.ask("query", profile=remote.id, sql="FROM range(51)").startswith("Only the first 50 rows")
    assert "lines are left out" in agent.ask("query", profile=remote.id, sql="FROM tasks", limit=500)
    assert "[99,700 more characters]" in agent.ask("query", profile=remote.id, sql="SELECT repeat('x', 100000)")


def test_a_mistake_is_explained(agent, remote, tmp_path):
    assert "LINE 1" in agent.ask("query", fails=True, profile=remote.id, sql="SELEC")
    assert "neither a file" in agent.ask("open", fails=True, profile=str(tmp_path / "absent"))


def test_changed_files_are_read_again_and_an_incomplete_profile_says_so(agent, tmp_path):
    def count():
        return agent.ask("query", profile=str(tmp_path), sql="SELECT count(*) FROM slices")

    (tmp_path / "trace.json").write_bytes(trace_bytes(slices=3))
    assert (count().endswith("[3]"), "incomplete" in count()) == (True, False)
    (tmp_path / "trace.json").write_bytes(trace_bytes(slices=6)[:-20])
    assert (count().endswith("[5]"), "incomplete" in count()) == (True, True)

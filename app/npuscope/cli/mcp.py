"""npuscope mcp"""

from importlib.util import find_spec

import click

from npuscope.cli.options import token_option, url_option
from npuscope.cli.terminal import errors_as_messages
from npuscope.errors import CannotStart


@click.command(short_help="Serve profiles to a coding agent.")
@url_option
@token_option
def mcp(url: str, token: str | None) -> None:
    """Serve read-only tools to a coding agent, by the Model Context Protocol on standard input and output.

    A tool takes a path, which needs no server, or the id of a profile on the server at --url.
    """
    with errors_as_messages():
        if find_spec("mcp") is None:
            raise CannotStart("This needs the MCP SDK. Install npuscope with its mcp extra: pip install '.[mcp]'.")
        from npuscope.cli.agent_tools import agent_server

        agent_server(url, token).run()

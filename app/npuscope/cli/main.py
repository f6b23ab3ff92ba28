"""The npuscope command. Each subcommand imports what it needs when it runs, so that all start quickly."""

import atexit
import gc

import click

from npuscope.cli.check import check
from npuscope.cli.cluster import copy_folder, worker
from npuscope.cli.compare import compare
from npuscope.cli.diagnose import diagnose
from npuscope.cli.mcp import mcp
from npuscope.cli.open import open_paths
from npuscope.cli.serve import serve
from npuscope.cli.sql import sql
from npuscope.cli.upload import upload


@click.group(
    commands=[open_paths, serve, upload, diagnose, sql, check, compare, mcp, worker, copy_folder],
    context_settings={"max_content_width": 120},
)
@click.version_option(package_name="npuscope", message="npuscope %(version)s")
def cli() -> None:
    """Timelines, memory lifetimes and memory plan checks for Ascend NPUs, without CANN."""


def main() -> None:
    atexit.register(gc.freeze)  # Collecting garbage at the exit would take a tenth of a short command's time.
    cli(prog_name="npuscope")

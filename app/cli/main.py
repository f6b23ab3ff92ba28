"""The npuscope command. Each subcommand imports what it needs when it runs, so that all start quickly."""

import click

from app.cli.check import check
from app.cli.compare import compare
from app.cli.copy_folder import copy_folder
from app.cli.serve import serve
from app.cli.upload import upload
from app.cli.worker import worker


@click.group(commands=[serve, upload, check, compare, worker, copy_folder], context_settings={"max_content_width": 120})
@click.version_option(package_name="npuscope", message="npuscope %(version)s")
def cli() -> None:
    """Timelines, memory lifetimes and memory plan checks for Ascend NPUs, without CANN."""


def main() -> None:
    cli(prog_name="npuscope")

"""npuscope worker"""

import os
from pathlib import Path

import click

from npuscope.cli.terminal import errors_as_messages


@click.command(short_help="Decode uploads for a cluster.")
@click.option("--jobs", type=click.IntRange(min=1), help="How many to run at once. [default: one per core]")
@click.option("--data-dir", type=Path, metavar="DIR", help="Where to keep scratch files. [default: ~/.npuscope]")
def worker(jobs: int | None, data_dir: Path | None) -> None:
    """Decode uploads for the cluster that NPUSCOPE_DATABASE_URL and NPUSCOPE_STORE_URL name."""
    import asyncio
    import logging

    from npuscope.runtime.heap import use_one_heap

    use_one_heap()
    from npuscope.jobs.deployment import require_cluster
    from npuscope.runtime.logs import configure_logs
    from npuscope.settings import load_settings

    with errors_as_messages():
        settings = load_settings(data_dir=data_dir, workers=jobs)
        require_cluster(settings)
        from npuscope.jobs.cluster.node import join_cluster
        from npuscope.jobs.cluster.worker import Worker
        from npuscope.runtime.processes import usable_cores

        os.umask(0o077)
        configure_logs(settings.log_format)
        logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of each attempt to reconnect
        concurrency = settings.workers if "workers" in settings.model_fields_set else usable_cores()
        with join_cluster(settings) as node:
            asyncio.run(Worker(node, concurrency, settings.stall_seconds).run())

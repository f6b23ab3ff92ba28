"""npuscope worker and npuscope copy-folder"""

import tempfile
from pathlib import Path

import click

from npuscope.cli.terminal import errors_as_messages, plain


@click.command(short_help="Decode uploads for a cluster.")
@click.option("--jobs", type=click.IntRange(min=1), help="How many to run at once. [default: one per core]")
@click.option("--data-dir", type=Path, metavar="DIR", help="Where to keep scratch files. [default: ~/.npuscope]")
def worker(jobs: int | None, data_dir: Path | None) -> None:
    """Decode uploads for the cluster that NPUSCOPE_DATABASE_URL and NPUSCOPE_STORE_URL name."""
    from npuscope.cli.startup import prepare_process

    with errors_as_messages():
        settings = prepare_process(data_dir=data_dir, workers=jobs, cluster=True)
        from npuscope.jobs.cluster.worker import run_worker

        run_worker(settings)


@click.command(short_help="Copy a single machine's data folder into a cluster.")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def copy_folder(folder: Path) -> None:
    """Copy a data folder's profiles into the cluster that NPUSCOPE_DATABASE_URL and NPUSCOPE_STORE_URL name.

    Ids stay the same and the folder is not changed. Run it again to finish an interrupted copy.
    Exits 1 if a profile could not be copied.
    """
    from npuscope.cli.startup import prepare_process

    # Scratch files must not go to the default data folder, which is often the one being copied.
    with errors_as_messages(), tempfile.TemporaryDirectory() as scratch:
        settings = prepare_process(data_dir=scratch, cluster=True)
        from npuscope.jobs.cluster.copying import copy_profiles
        from npuscope.jobs.cluster.node import join_cluster

        found = missed = 0
        with join_cluster(settings) as node:
            for entry, verdict in copy_profiles(folder, node):
                click.echo(f"{entry.id}  {plain(entry.name)}: {verdict}")
                found, missed = found + 1, missed + verdict.startswith("not")
    click.echo(f"Profiles in the cluster: {found - missed:,} of the folder's {found:,}.")
    raise click.exceptions.Exit(1 if missed else 0)

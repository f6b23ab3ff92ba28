"""npuscope copy-folder"""

import os
import tempfile
from pathlib import Path

import click

from npuscope.cli.terminal import errors_as_messages, plain


@click.command(short_help="Copy a single machine's data folder into a cluster.")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def copy_folder(folder: Path) -> None:
    """Copy a data folder's profiles into the cluster that NPUSCOPE_DATABASE_URL and NPUSCOPE_STORE_URL name.

    Ids stay the same and the folder is not changed. Run it again to finish an interrupted copy.
    Exits 1 if a profile could not be copied.
    """
    from npuscope.jobs.deployment import require_cluster
    from npuscope.settings import load_settings

    # The default place for scratch files is the very folder that is most often copied.
    with errors_as_messages(), tempfile.TemporaryDirectory() as scratch:
        settings = load_settings(data_dir=scratch)
        require_cluster(settings)
        from npuscope.jobs.cluster.copying import copy_profiles
        from npuscope.jobs.cluster.node import join_cluster

        os.umask(0o077)
        found = missed = 0
        with join_cluster(settings) as node:
            for entry, verdict in copy_profiles(folder, node):
                click.echo(f"{entry.id}  {plain(entry.name)}: {verdict}")
                found, missed = found + 1, missed + verdict.startswith("not")
    click.echo(f"Profiles in the cluster: {found - missed:,} of the folder's {found:,}.")
    raise click.exceptions.Exit(1 if missed else 0)

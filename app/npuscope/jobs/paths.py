"""Decodes files where they lie, with no server."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from npuscope.importer.pipeline import TABLES, ingest
from npuscope.jobs.isolation import Isolation, warm_up
from npuscope.limits import Limits
from npuscope.storage.profile import Profile
from npuscope.storage.upload_files import list_paths


def decode_paths(paths: Sequence[Path], limits: Limits) -> Profile:
    """The tables are mapped, so they stay readable after their temporary folder is removed."""
    warm_up()
    with tempfile.TemporaryDirectory(prefix="npuscope-") as scratch:
        ingest(list_paths(paths), Path(scratch), limits, Isolation(limits).run, lambda _: None)
        return Profile(Path(scratch, TABLES))
